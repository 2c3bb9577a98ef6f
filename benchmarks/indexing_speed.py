"""From slides' files to searchable tissue, against LazySlide with the same encoder and scale.

    python benchmarks/indexing_speed.py [biopsies] [large]

Both start with their encoder loaded. LazySlide gets the fastest of several sizes of batch and
numbers of workers. Of the large slide it encodes only some tiles, and the rest count in proportion.
By default it drops the tiles at the tissue's edge, so it is also run with our rule for keeping one.
"""

import csv
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import numpy as np
from figures import Figures, seconds, watching_memory
from large_slide import bench_folder, large_slide
from lazyslide_peer import Peer, PeerSettings, lazyslide
from peak import peak_flops, tile_flops

from napari_shir import Library
from napari_shir.indexing.tissue import index_tissue
from napari_shir.indexing.worker import in_reading_order
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.encoders.pretrained import default_encoder
from napari_shir.model.runtime.interface import Runtime, fastest_runtime
from napari_shir.slides import TileGrid, describe_slide
from napari_shir.slides.tissue.detection import MIN_TISSUE_SHARE

SCALE, TARGET = 1.0, 4
_BATCH_SIZES, _WORKERS = (1, 2, 4, 16), (0, 1, 2)
_TRIAL_TILES, _PEER_TILES, _STAGE_TILES = 64, 1000, 256


class Indexed(NamedTuple):
    tile_count: int
    time_s: float
    most_bytes: int  # resident
    stored_bytes: int


def biopsies() -> list[Path]:
    """The real H&E slides, if there is real data."""
    if not (data := os.environ.get("SHIR_TEST_DATA")):
        return []
    table = Path(data) / "biopsies" / "cases.csv"
    with table.open(newline="", encoding="utf-8") as stream:
        return [table.parent / r["slide"] for r in csv.DictReader(stream) if r["stain"] == "H&E"]


@contextmanager
def _unseen(files: Sequence[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """A new folder with the files under new paths, so that no cache of this process knows them."""
    with tempfile.TemporaryDirectory(dir=bench_folder()) as name:
        links = [Path(name) / file.name for file in files]
        for file, link in zip(files, links, strict=True):
            (os.link if file.parent == bench_folder() else shutil.copyfile)(file, link)
        yield Path(name), links


def index_files(runtime: Runtime, files: Sequence[Path], scheduler: str | None = None) -> Indexed:
    """Index the slides into an empty library, here or on a cluster."""
    with _unseen(files) as (folder, own), watching_memory() as sizes:
        started = time.perf_counter()
        store = TissueStore(Library(folder / "library"), runtime.encoder.digest)
        slides = [describe_slide(file, SCALE if file.suffix == ".png" else None) for file in own]
        report = index_tissue(store, lambda: runtime, slides, scheduler=scheduler)
        time_s = time.perf_counter() - started
        if report.problems:
            sys.exit(report.problems[0])
        stored = sum(file.stat().st_size for file in store.folder.rglob("*"))
    return Indexed(report.encoded_tiles, time_s, max(sizes), stored)


def encoder_rate(runtime: Runtime, tile_count: int) -> float:
    """Tiles a second of the encoder alone, on all its threads."""
    grid, size = TileGrid(describe_slide(large_slide()), SCALE), runtime.batch_size
    tiles = grid.tissue_under(grid.file.bounds)[:size]
    batch = np.stack([grid.read_tissue(tile).pixels for tile in tiles])
    count = max(runtime.threads, tile_count // size)
    runtime(batch)
    with ThreadPoolExecutor(runtime.threads) as pool:
        time_s = seconds(lambda: list(pool.map(lambda _: len(runtime(batch)), range(count))))
    return count * size / time_s


def _note_stages(figures: Figures, runtime: Runtime, files: Sequence[Path], whole: Indexed) -> None:
    """Time each stage alone, in seconds of one core. Reading and encoding are of a sample."""
    stages = dict.fromkeys(("Opening and finding tissue", "Reading and resampling"), 0.0)
    with _unseen(files) as (_, own):
        for file in own:
            started, grid = time.perf_counter(), TileGrid(describe_slide(file), SCALE)
            tiles = grid.tissue_under(grid.file.bounds)
            stages["Opening and finding tissue"] += time.perf_counter() - started
            some = in_reading_order(tiles)[:_STAGE_TILES]
            read_s = seconds(lambda: [grid.read_tissue(tile) for tile in some])  # noqa: B023
            stages["Reading and resampling"] += read_s * len(tiles) / len(some)
    rate, threads = encoder_rate(runtime, 2 * _STAGE_TILES), runtime.threads
    stages["Encoding"] = threads * whole.tile_count / rate
    stages["Fitting, projecting, writing and waiting"] = threads * whole.time_s - sum(
        stages.values()
    )
    for name, time_s in stages.items():
        figures.note(f"  {name}", [time_s], " core-seconds")
    flops, peak = tile_flops(runtime.encoder), peak_flops(threads)
    figures.note("Peak in single precision, by a large matrix product", [peak / 1e9], " GFLOP/s")
    figures.note("The encoder alone, as a share of that", [100 * flops * rate / peak], "%")


def _best_settings(peer: Peer, file: Path, channels_last: bool) -> PeerSettings:
    tried = [PeerSettings(*own, channels_last) for own in product(_BATCH_SIZES, _WORKERS)]
    peer(file, tried[0], _TRIAL_TILES // 4)
    best = min(tried, key=lambda settings: peer(file, settings, _TRIAL_TILES).encoding_s)
    print(f"  LazySlide's best of {len(tried)}: {best}", flush=True)
    return best


def _peer_variants(peer: Peer, file: Path) -> dict[str, PeerSettings]:
    """The ways to run LazySlide, by name. Each form of its network gets its own best settings."""
    plain, changed = (_best_settings(peer, file, channels_last) for channels_last in (False, True))
    our_rule = {"most_glass": 1 - MIN_TISSUE_SHARE}
    return {
        "LazySlide, with its own rule for tiles": plain,
        "With our rule": plain._replace(**our_rule),
        "With our rule, and its network made channels-last": changed._replace(**our_rule),
    }


def _compare(
    figures: Figures,
    runtime: Runtime,
    peer: Peer,
    files: list[Path],
    variants: dict[str, PeerSettings],
) -> None:
    ours = index_files(runtime, files)
    figures.note(f"{ours.tile_count:,} tiles", [ours.time_s], " s")
    figures.note("That is", [ours.tile_count / ours.time_s], " tiles/s")
    for name, settings in variants.items():
        runs = [peer(file, settings, _PEER_TILES) for file in files]
        count, time_s = sum(run.tile_count for run in runs), sum(run.total_s for run in runs)
        figures.note(f"{name}, {count:,} tiles", [time_s], " s")
        by_tile = ours.tile_count / ours.time_s / (count / time_s)
        figures.note("  Faster than that, tile for tile", [by_tile], "×")
        figures.check("  Faster than that, on the slides", [time_s / ours.time_s], "≥", TARGET, "×")
    figures.check("Most memory", [ours.most_bytes / 1e9], "≤", 2, " GB")
    figures.check("Disk for each tile", [ours.stored_bytes / ours.tile_count], "≤", 2500, " B")
    _note_stages(figures, runtime, files, ours)


def main(names: Sequence[str]) -> int:
    sets = {"biopsies": biopsies(), "large": [large_slide()]}
    sets = {name: sets[name] for name in names or sets if sets[name]}
    cache_folder = bench_folder() / "encoder"
    runtime = fastest_runtime(default_encoder(cache_folder), cache_folder)
    figures = Figures(f"Indexing at {SCALE:g} µm/px, on {runtime.threads} threads")
    with lazyslide(bench_folder() / "lazyslide", runtime.encoder.card.name, SCALE) as peer:
        variants = _peer_variants(peer, next(iter(sets.values()))[0])
        for name, files in sets.items():
            print(f"{name.capitalize()}:", flush=True)
            _compare(figures, runtime, peer, files, variants)
    return int(figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
