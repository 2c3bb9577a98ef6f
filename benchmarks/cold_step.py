"""One whole cold step (read, encode, DRA-Net, search) against the paper's encoder work alone.

    python benchmarks/cold_step.py

Each round reads a new 1,792 × 1,344 px view of the large slide, with the engine's caches empty.
That is 48 tiles for the model, and 12 at 1 µm/px for resemblance. The archive is small:
search at scale has a benchmark of its own.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import numpy as np
from agreement import check_agreement
from figures import Figures, seconds
from large_slide import large_slide
from peak import peak_flops, tile_flops
from reference import WINDOWS, reference
from small_archive import TISSUE, small_archive

from napari_shir import Engine, Library, View
from napari_shir.library import TileFeatures
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.model.runtime.interface import Runtime, fastest_runtime
from napari_shir.model.runtime.onnx_runtime import exported_runtime
from napari_shir.model.trained import TrainedModel
from napari_shir.slides import Rect, TileGrid

WIDTH_PX, HEIGHT_PX, SCALE, TILES = 1792, 1344, 0.5, 48
ROUNDS, TARGET = 7, 9


class ColdSteps:
    def __init__(self, library: Library) -> None:
        self.engine = Engine(library)
        self.slide = library.add_slide(large_slide())
        self.model = TrainedModel.load(library.models_folder / library.state().active_model)
        self.runtime = fastest_runtime(self.model.encoder, library.cache_folder)
        self._pool = ThreadPoolExecutor(self.runtime.threads)
        self._rects = self._solid_views()
        self.whole()
        self.stages()

    def whole(self) -> float:
        path = [View.of(self.slide.id, next(self._rects))]
        self.engine.clear_caches()
        return seconds(lambda: self.engine.recommend(path))

    def stages(self) -> dict[str, float]:
        """The seconds of each stage alone, on all its threads."""
        rect, grid = next(self._rects), TileGrid(self.slide, SCALE)
        path, pixels = [View.of(self.slide.id, rect)], []
        stages = {"Open the slide": seconds(lambda: grid.slide)}
        tiles = grid.tiles(rect)
        stages["Read"] = seconds(
            lambda: pixels.extend(self._pool.map(lambda t: grid.read_tissue(t).pixels, tiles))
        )
        self.pixels = np.stack(pixels)
        stages["Encode"] = self.encode(self.runtime)
        found = encode_tiles(self.runtime, grid, tiles, self._pool.map)
        view = TileFeatures(tuple(found), np.array([own.quadrants for own in found.values()]))
        stages["DRA-Net's view network"] = seconds(lambda: self.model.code_views([view]))
        self.engine.recommend(path)
        stages["Path network and search"] = seconds(lambda: self.engine.recommend(path))
        return stages

    def encode(self, runtime: Runtime) -> float:
        size = runtime.batch_size
        batches = [self.pixels[start : start + size] for start in range(0, TILES, size)]
        return seconds(lambda: list(self._pool.map(runtime, batches)))

    def _solid_views(self):
        """Views in which every tile is tissue, since glass would make a step cheaper."""
        slide, grid = self.slide.open(), TileGrid(self.slide, SCALE)
        for y in range(0, slide.height - HEIGHT_PX, 2 * HEIGHT_PX):
            for x in range(0, slide.width - WIDTH_PX, 2 * WIDTH_PX):
                tiles = grid.tiles(rect := Rect(x, y, WIDTH_PX, HEIGHT_PX))
                if sum(grid.read_tissue(tile).holds_tissue for tile in tiles) == TILES:
                    yield rect


def note_stages(figures: Figures, rounds: Sequence[dict[str, float]]) -> None:
    for stage in rounds[0]:
        figures.note(f"  {stage}", [1000 * times[stage] for times in rounds], " ms")


def main() -> int:
    library = small_archive()
    steps = ColdSteps(library)
    runtime, encoder = steps.runtime, steps.model.encoder
    kind = f"{type(runtime).__name__}, {runtime.threads} threads, {runtime.device}"
    figures = Figures(f"The cold step: {TILES} tiles of {TISSUE} tissue ({kind})")
    general = exported_runtime(encoder, library.cache_folder)
    steps.encode(general)
    times, stages = defaultdict(list), []
    with reference(runtime.threads) as paper, reference(runtime.threads, True) as tuned:
        for _ in range(ROUNDS):  # in turns, so that all meet the same machine
            times["paper"].append(paper())
            times["tuned"].append(tuned())
            times["peak"].append(peak_flops(runtime.threads))
            times["step"].append(steps.whole())
            stages.append(steps.stages())
            times["general"].append(steps.encode(general))
    figures.note(f"Reference, {WINDOWS} windows", times["paper"], " s")
    figures.note("Cold step", [1000 * step for step in times["step"]], " ms")
    note_stages(figures, stages)
    ratios = np.divide(times["paper"], times["step"]).tolist()
    figures.check("Faster than the reference", ratios, "≥", TARGET, "×")
    figures.note("The reference with glibc's allocator tuned", times["tuned"], " s")
    figures.note("Faster than that", np.divide(times["tuned"], times["step"]).tolist(), "×")
    figures.note("Encode with ONNX Runtime instead", [1000 * s for s in times["general"]], " ms")
    if runtime.device == "cpu":
        flops, peak = TILES * tile_flops(encoder), max(times["peak"])
        figures.note("Peak, by a large matrix product", [peak / 1e9], " GFLOP/s")
        shares = [100 * flops / own["Encode"] / peak for own in stages]
        figures.note(f"The encoder's share of it, for {flops / 1e9:.0f} GFLOP", shares, "%")
    check_agreement(figures, library, steps.model)
    return int(figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
