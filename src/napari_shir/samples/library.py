"""The synthetic cohort as a library."""

from pathlib import Path

from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.importing.run import has_cases
from napari_shir.progress import Progress, no_progress
from napari_shir.samples.cohort import SampleCohort, write_cohort

LIBRARY_NAME, SLIDES_NAME = "synthetic-library", "synthetic-slides"


def build_sample_library(
    folder: Path, progress: Progress = no_progress
) -> tuple[Library, SampleCohort]:
    """Draw and import whatever `folder` lacks. Readings, edits and models in it are kept."""
    cohort = write_cohort(folder / SLIDES_NAME, progress)
    library = Library(folder / LIBRARY_NAME)
    if not has_cases(library):
        import_cases(library.root, CaseSource(cohort.table), progress)
    library.add_slide(cohort.unseen_slide)
    return library, cohort
