"""Draws a synthetic cohort of H&E colon slides from random numbers, for the demo and the tests.

`cohort.py` writes the files and makes their library. To see how a slide is drawn, start with
`render_slide` in `render.py`. What each kind of tissue is made of is data, in `patterns.py`. Any
change to the order of random draws changes every slide.
"""

from napari_shir.samples.cohort import SampleCohort, write_cohort, write_sample_slide
from napari_shir.samples.patterns import LABELS

__all__ = ["LABELS", "SampleCohort", "write_cohort", "write_sample_slide"]
