"""Training's time and peak memory as the archive grows: python benchmarks/training_scale.py

The features are SYNTHETIC: noise around a centre for each label, written straight into the feature
store and the tissue index. So no time goes on the encoder, and nothing here is evidence of
accuracy. From there it is `shir train`'s own run with a frozen encoder: the first fit, the trial,
the final fit and the checks.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np
import tifffile
from figures import Figures, watching_memory

from napari_shir.indexing.tissue_tasks import searchable_entry
from napari_shir.library import FeatureSpec, FeatureStore, Library
from napari_shir.library.catalogue.path_rows import insert_path, insert_views
from napari_shir.library.catalogue.slide_rows import save_slide
from napari_shir.library.embeddings.features import write_pack
from napari_shir.library.embeddings.tissue_packs import PackEntry, TileSpan
from napari_shir.library.embeddings.tissue_store import ProjectionFit, TissueStore
from napari_shir.library.labels.names import set_labels
from napari_shir.paths import Origin, View
from napari_shir.search.regions.projection import Projection
from napari_shir.slides import TILE_PX, Region, SlideFile, Tile
from napari_shir.slides.identity import fingerprint
from napari_shir.slides.tissue_vectors import TissueVectors

SCALE = 1.0
LABELS = 6
TILES_A_PACK = 512  # as indexing writes them
NOISE_TILES = 4096


@dataclass(frozen=True)
class Size:
    """The dimensions of a synthetic archive."""

    name: str
    cases: int
    views: int  # in all
    columns: int = 1  # of a view's tiles
    rows: int = 1


@dataclass(frozen=True)
class Cost:
    """The time and memory that one training run took."""

    seconds: float
    cpu_seconds: float
    peak_gb: float
    stage_cpu_seconds: Counter[str]


COLON = Size("The colon cohort's size", 256, 1653)
TENFOLD = Size("Ten times that", 2560, 16_530)
PAPER = Size("The paper's size", 1000, 10_000, 8, 6)  # 15 × 11 = 165 windows


def write_library(root: Path, size: Size) -> None:
    """Write a library in which a case is one slide of flat colour, read from top to bottom."""
    from napari_shir.model.encoders.pretrained import default_encoder

    library, random = Library(root), np.random.default_rng(0)
    encoder = default_encoder(library.cache_folder)
    store = FeatureStore(library, FeatureSpec(encoder.digest, SCALE))
    noise = random.standard_normal((NOISE_TILES, 2, 2, encoder.channels), np.float32)
    centres = 0.1 * random.standard_normal((LABELS, encoder.channels), np.float32)
    pools = [(noise + centre).astype(np.float16) for centre in centres]
    counts = list(map(len, np.array_split(range(size.views), size.cases)))
    width, height = size.columns * TILE_PX, size.rows * TILE_PX
    pixels = np.full((max(counts) * height, width, 3), (190, 110, 170), np.uint8)
    tifffile.imwrite(root / "flat.tiff", pixels, tile=(256, 256), compression="zlib")
    flat, regions = (root / "flat.tiff").read_bytes(), []
    with library.catalogue.write() as db:
        for number, count in enumerate(counts):
            name = f"case-{number:05}"
            (file := root / f"{name}.tiff").write_bytes(flat + name.encode())  # its own fingerprint
            slide = save_slide(db, SlideFile(file, fingerprint(file), width, len(pixels), SCALE))
            db.execute("INSERT INTO cases (id, patient_id) VALUES (?, ?)", (name, name))
            db.execute("UPDATE slides SET case_id = ? WHERE id = ?", (name, slide.id))
            set_labels(db, "case", name, [f"Synthetic {number % LABELS}"])
            views = [View(slide.id, 0, n * height, width, height) for n in range(count)]
            insert_views(db, insert_path(db, Origin.IMPORTED), views)
            regions.append([Region(slide, view.rect) for view in views])
    features, tiles_of = {}, {}
    with store.writing():
        for number, own in enumerate(regions):
            for region in own:
                top = region.rect.y // TILE_PX
                tiles = [Tile(x, top + y) for y in range(size.rows) for x in range(size.columns)]
                tiles_of[region.key] = tiles
                for tile, row in zip(tiles, random.choice(NOISE_TILES, len(tiles)), strict=True):
                    features[region.slide.content_key, tile] = pools[number % LABELS][row]
            if len(features) + len(own) * len(tiles) > TILES_A_PACK or own is regions[-1]:
                store.add(write_pack(store.folder, store.spec, features, tiles_of))
                features, tiles_of = {}, {}
    write_tissue_index(library, encoder, [own[0].slide for own in regions], pools)


def write_tissue_index(library: Library, encoder, slides: list[SlideFile], pools) -> None:
    """Index every tile of every slide, with features drawn from its label's pool."""
    random, fit = np.random.default_rng(1), ProjectionFit(SCALE, 16, 16 * len(slides))
    sample = np.concatenate([pool[:256, 0, 0] for pool in pools], dtype=np.float32)
    projection = Projection.fit(sample, encoder.channel_groups)
    pools = [projection(pool).astype(np.float16) for pool in pools]

    def entry(number: int, slide: SlideFile) -> PackEntry:
        shape = slide.height // TILE_PX, slide.width // TILE_PX
        tiles = np.argwhere(np.ones(shape))[:, ::-1].astype(np.int32)
        vectors = pools[number % LABELS][random.choice(NOISE_TILES, len(tiles))]
        tissue, key = np.ones(vectors.shape[:3], np.float16), slide.content_key
        whole = TissueVectors(key, SCALE, TILE_PX, tiles, tiles * TILE_PX, vectors, tissue, True)
        return searchable_entry(whole, TileSpan(0, len(tiles), len(tiles)), fit)

    store = TissueStore(library, encoder.digest)
    store.serve(store.add_generation(fit, projection.arrays(), starmap(entry, enumerate(slides))))


def train(root: Path, size: Size, epochs: int) -> Cost:
    """Train on the library, and measure what that costs."""
    from napari_shir.training import job
    from napari_shir.training.recipes import RECIPES

    # With no least number of steps and few tiles of evidence, fixed costs hide little growth.
    changes = {"epochs": epochs, "min_steps": 1, "evidence_tiles": 48}
    RECIPES["frozen"] = RECIPES["frozen"].model_copy(update=changes)
    stages: Counter[str] = Counter()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last_s
        stages[stage] += (now_s := time.process_time()) - last_s
        last_s = now_s

    start_s = time.perf_counter()
    start_cpu_s = last_s = time.process_time()
    options = job.TrainOptions("frozen", SCALE, activate=True)
    with watching_memory() as sizes:
        report = job.train(Library(root), options, progress)
    if report.cases != size.cases or any(stage.startswith("Indexing") for stage in stages):
        raise RuntimeError("The run did not train on exactly the stored features.")
    seconds, cpu_seconds = time.perf_counter() - start_s, time.process_time() - start_cpu_s
    return Cost(seconds, cpu_seconds, max(sizes) / 1e9, stages)


def measure(size: Size, epochs: int, figures: Figures) -> Cost:
    """Write a library of this size, train on it in a new process, and print the cost."""
    fresh = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="shir-training-") as folder:
        write_library(Path(folder), size)
        with ProcessPoolExecutor(1, fresh) as pool:
            cost = pool.submit(train, Path(folder), size, epochs).result()
    tiles = size.views * size.columns * size.rows
    print(f"{size.name}: {size.cases:,} cases, {size.views:,} views, {tiles:,} tiles", flush=True)
    figures.note("time", [cost.seconds], " s")
    figures.note("processor time", [cost.cpu_seconds], " s")
    print("    " + "; ".join(f"{name} {s:.0f} s" for name, s in cost.stage_cpu_seconds.items()))
    figures.check("peak memory", [cost.peak_gb], "≤", 6, " GB")
    return cost


def main() -> int:
    """Measure three sizes, and return how many targets were missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=1, help="the default recipe has 20")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size, to try it out")
    arguments = parser.parse_args()
    figures = Figures(f"Training (synthetic features, epochs: {arguments.epochs})")
    sizes = [
        Size(s.name, s.cases // arguments.shrink, s.views // arguments.shrink, s.columns, s.rows)
        for s in (COLON, TENFOLD, PAPER)
    ]
    costs = [measure(size, arguments.epochs, figures) for size in sizes]
    print("Growth over the colon cohort's size")
    for size, cost in zip(sizes[1:], costs[1:], strict=True):
        growth = round(size.views * size.columns * size.rows / sizes[0].views)
        name = f"{size.name}, with {growth}× the tiles"
        figures.check(name, [cost.seconds / costs[0].seconds], "≤", growth, "×")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
