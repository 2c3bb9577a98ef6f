"""A synthetic cohort of H&E colon slides, drawn from random numbers alone, for the demo."""

from napari_shir.samples.cohort import SampleCohort, write_cohort, write_sample_slide
from napari_shir.samples.patterns import LABELS

__all__ = ["LABELS", "SampleCohort", "write_cohort", "write_sample_slide"]
