"""Writing synthetic slides as pyramidal TIFFs, and the demo's cohort, case table and library."""

import csv
import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from napari_shir.atomic import staged
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.importing.run import has_cases
from napari_shir.progress import Progress, no_progress
from napari_shir.samples.fields import MPP
from napari_shir.samples.patterns import LABELS, LESIONS
from napari_shir.samples.render import render_slide

STAGE = "Drawing synthetic slides"
MAX_THREADS = 4  # each holds about 300 MB of density maps
WIDTH_PX, HEIGHT_PX, TILE_PX = 3072, 2304, 256
JPEG_QUALITY = 88
UM_PER_CM = 10_000
DESCRIPTION = "Synthetic H&E slide drawn by napari-shir. Not patient tissue."

LIBRARY_NAME, SLIDES_NAME = "synthetic-library", "synthetic-slides"
UNSEEN_NAME = "synthetic-unseen.tiff"


@dataclass(frozen=True)
class SampleCohort:
    """The files of a cohort that has been written."""

    table: Path  # `cases.csv`, with `case_id`, `slide` (relative to the table) and `label`
    unseen_slide: Path  # a slide to browse, which the table does not list
    unseen_label: str


@dataclass(frozen=True)
class _PlannedSlide:
    name: str
    label: str
    seed: int


_UNSEEN = _PlannedSlide(UNSEEN_NAME, "Synthetic carcinoma", seed=0)


def write_cohort(
    folder: Path, progress: Progress = no_progress, cases_per_label: int = 6
) -> SampleCohort:
    """Write the cohort into `folder`, keeping any of its slides that are already there."""
    if cases_per_label < 1:
        raise ValueError(f"cases_per_label must be at least 1, not {cases_per_label}.")
    # Labels take turns, so a file keeps its label when the cohort is written again at another size.
    cases = {
        f"SYN-{number:03}": _PlannedSlide(f"slides/synthetic-{number:03}.tiff", label, seed=number)
        for number, label in enumerate(LABELS * cases_per_label, start=1)
    }
    _write_missing(folder, [*cases.values(), _UNSEEN], progress)

    table = folder / "cases.csv"
    with staged(table) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(("case_id", "slide", "label"))
        writer.writerows((case_id, slide.name, slide.label) for case_id, slide in cases.items())
    return SampleCohort(table, folder / _UNSEEN.name, _UNSEEN.label)


def write_unseen_slide(folder: Path) -> Path:
    """Write only the slide to browse, so that the viewer need not wait for the others."""
    _write_missing(folder, [_UNSEEN], no_progress)
    return folder / _UNSEEN.name


def _write_missing(folder: Path, slides: list[_PlannedSlide], progress: Progress) -> None:
    missing = [slide for slide in slides if not (folder / slide.name).exists()]
    kept = len(slides) - len(missing)
    progress(STAGE, kept, len(slides))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    try:
        jobs = [
            pool.submit(write_sample_slide, folder / slide.name, slide.label, slide.seed)
            for slide in missing
        ]
        for done, job in enumerate(as_completed(jobs), start=kept + 1):
            job.result()
            progress(STAGE, done, len(slides))
    finally:
        # A progress callback cancels by raising, and should not then wait for the whole queue.
        pool.shutdown(cancel_futures=True)


def write_sample_slide(
    file: Path, label: str, seed: int, width_px: int = WIDTH_PX, height_px: int = HEIGHT_PX
) -> None:
    """Draw a slide with one of `LABELS` at 1 µm/px. The same arguments give the same file."""
    if label not in LESIONS:
        raise ValueError(f"No synthetic slide has the label {label!r}. Choose from {LABELS}.")
    if min(width_px, height_px) < TILE_PX:
        raise ValueError(f"A slide needs at least {TILE_PX} px a side, not {width_px}x{height_px}.")
    levels = [render_slide(LESIONS[label], seed, width_px, height_px)]
    while max(levels[-1].size) > 2 * TILE_PX:
        levels.append(levels[-1].reduce(2))

    with staged(file) as partial, tifffile.TiffWriter(partial) as tiff:
        for index, level in enumerate(levels):
            px_per_cm = UM_PER_CM / (MPP * 2**index)
            tiff.write(
                np.asarray(level),
                photometric="rgb",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"level": JPEG_QUALITY},
                resolution=(px_per_cm, px_per_cm),
                resolutionunit="CENTIMETER",
                description=DESCRIPTION,
                metadata=None,
                subifds=None if index else len(levels) - 1,
                subfiletype=1 if index else 0,
            )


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
