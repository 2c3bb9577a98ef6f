"""Indexing the large slide against the bare encoder, and the memory that it takes.

python benchmarks/indexing_speed.py
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import numpy as np
from figures import Figures, seconds, watching_memory
from large_slide import MPP, large_slide

from napari_shir import Library
from napari_shir.indexing.features import index_regions
from napari_shir.library import FeatureSpec, FeatureStore
from napari_shir.model.pretrained import default_encoder
from napari_shir.model.runtimes import Runtime, fastest_runtime
from napari_shir.slides import Rect, Region, SlideFile, Tile, TileGrid, describe_slide

WIDTH_PX, HEIGHT_PX = 1792, 1344
ROUNDS = 3
_SECONDS_A_ROUND = 6
_MANY_VIEWS = 3000


def measure_indexing(figures: Figures) -> list[float]:
    """→ each round's tiles a second, as a percentage of the bare encoder's."""
    slide, cache_folder = describe_slide(large_slide()), large_slide().parent / "encoder"
    runtime = fastest_runtime(default_encoder(cache_folder), cache_folder)
    apart = [
        Region(slide, Rect(x, y, WIDTH_PX, HEIGHT_PX))
        for y in range(0, slide.height - HEIGHT_PX, HEIGHT_PX)
        for x in range(0, slide.width - WIDTH_PX, WIDTH_PX)
    ]
    corners = np.random.default_rng(0).integers(0, 12_000, (_MANY_VIEWS, 2)).tolist()
    overlapping = [Region(slide, Rect(x, y, WIDTH_PX, HEIGHT_PX)) for x, y in corners]
    _index(runtime, apart[:2])
    _bare_rate(runtime, slide, 64)
    view_count = round(_SECONDS_A_ROUND * _bare_rate(runtime, slide, 64) / 48)
    bare, indexed = [], []
    with watching_memory() as sizes:
        for _ in range(ROUNDS):  # in turns, so that both meet the same machine
            bare.append(_bare_rate(runtime, slide, 24 * view_count))
            indexed.append(_index(runtime, apart[:view_count]))
        crowded = _index(runtime, overlapping)
    figures.note(f"Bare encoder, {runtime.threads} threads, {runtime.device}", bare, " tiles/s")
    figures.note(f"Indexing {min(view_count, len(apart))} views", indexed, " tiles/s")
    figures.note(f"Indexing {_MANY_VIEWS:,} overlapping views", [crowded], " tiles/s")
    figures.check("Most memory", [max(sizes) / 1e9], "≤", 3, " GB")
    return (100 * np.divide(indexed, bare)).tolist()


def _bare_rate(runtime: Runtime, slide: SlideFile, tile_count: int) -> float:
    opened, grid, size = slide.open(), TileGrid(slide, MPP), runtime.batch_size
    batch = np.stack([grid.read(opened, Tile(column, 0)) for column in range(size)])
    count = max(runtime.threads, tile_count // size)
    with ThreadPoolExecutor(runtime.threads) as pool:
        return (
            count
            * size
            / seconds(lambda: list(pool.map(lambda _: len(runtime(batch)), range(count))))
        )


def _index(runtime: Runtime, views: list[Region]) -> float:
    """Tiles a second, from an empty store until the last one is catalogued."""
    with tempfile.TemporaryDirectory(dir=large_slide().parent) as folder:
        store = FeatureStore(Library(Path(folder)), FeatureSpec(runtime.encoder.digest, MPP))
        reports = []
        time_s = seconds(lambda: reports.append(index_regions(store, lambda: runtime, views)))
        if store.missing(views):
            sys.exit(f"Some views were not indexed: {reports[0].problems}")
    return reports[0].encoded_tiles / time_s


def main() -> int:
    figures = Figures("Indexing the large slide")
    figures.check("Share of the bare encoder's speed", measure_indexing(figures), "≥", 85, "%")
    return int(figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
