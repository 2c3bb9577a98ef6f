"""How much of indexing on a cluster is left to the head: `shir index` and the scheduler.

    python benchmarks/cluster_head.py

The head's work depends on the numbers of slides and tasks, and not on their tiles. So the slides
are small and synthetic, the encoder is tiny, and tasks are cut to hold two slides as real ones do.
"""

import sys
import tempfile
import time
from pathlib import Path

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import numpy as np
import timm
from distributed import LocalCluster
from figures import Figures
from large_slide import bench_folder
from PIL import Image

from napari_shir import Library
from napari_shir.indexing import graph
from napari_shir.indexing.tissue import index_archive
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.encoders.card import EncoderCard
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.samples.patterns import LESIONS
from napari_shir.samples.render import render_slide
from napari_shir.slides import TILE_PX

SLIDES, ARCHIVE_SLIDES, TARGET_MINUTES = 400, 100_000, 60
_SIDE_TILES, _SAMPLE_TILES = 6, 16  # so that each slide has a sample and a rest


def _library(folder: Path) -> Library:
    side_px = _SIDE_TILES * TILE_PX
    tissue = np.asarray(render_slide(next(iter(LESIONS.values())), 0, side_px, side_px))
    (slides := folder / "slides" / "label").mkdir(parents=True)
    for number in range(SLIDES):
        Image.fromarray(np.roll(tissue, 3 * number, 0)).save(slides / f"{number}.jpg")
    import_cases(folder / "library", CaseSource(slides.parent, 1.0))
    return Library(folder / "library")


def main() -> int:
    figures = Figures(f"The head of a cluster, for {SLIDES} synthetic slides")
    card = EncoderCard(
        name="tiny", architecture="test_resnet", mean=(0.5,) * 3, std=(0.25,) * 3, licence="none"
    )
    encoder = Encoder(card, timm.create_model(card.architecture, num_classes=0))
    graph._MOST_TASK_TILES = 2 * (_SIDE_TILES**2 - _SAMPLE_TILES)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory(dir=bench_folder()) as name,
        LocalCluster(**options) as cluster,
    ):
        library = _library(Path(name))
        runtime = fastest_runtime(encoder, library.cache_folder)
        store, started = TissueStore(library, encoder.digest), time.process_time()
        report = index_archive(store, lambda: runtime, scheduler=cluster.scheduler_address)
        head_s = (time.process_time() - started) / SLIDES
    if report.problems:
        sys.exit(report.problems[0])
    figures.note("Its processor time for each slide", [1000 * head_s], " ms")
    minutes = head_s * ARCHIVE_SLIDES / 60
    figures.check(f"In proportion, for {ARCHIVE_SLIDES:,}", [minutes], "≤", TARGET_MINUTES, " min")
    return int(figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
