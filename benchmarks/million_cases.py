"""How soon a library of a million cases answers its first query.

    python benchmarks/million_cases.py [CASES]

Each start is a new process, timed from the end of its imports. It opens the library, loads the
model and the index, and encodes and answers a view. Each case has one slide of one tile.
"""

import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from figures import Figures, seconds, watching_memory
from large_archive import crop_views, large_library

from napari_shir import Engine, Library

ROUNDS, TARGET_S = 3, 5


def start(root: Path) -> tuple[float, float, float]:
    """The seconds until the first answer, those of the next one, and the most memory in GB."""
    import napari_shir.engine.image_engine  # noqa: F401

    first, second = crop_views(Library(root), 2, seed=1)
    with watching_memory() as sizes:
        began = time.perf_counter()
        engine = Engine(Library(root))
        assert engine.recommend([first]).matches
        ready_s = time.perf_counter() - began
        return ready_s, seconds(lambda: engine.recommend([second])), max(sizes) / 1e9


def main(count: int) -> int:
    root = large_library(count, tiles_a_slide=1)
    figures = Figures(f"Starting to serve {count:,} synthetic cases")
    shutil.rmtree(root / "cache" / "tables", ignore_errors=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        (uncached_s, _, _), *later = processes.map(start, [root] * (1 + ROUNDS))
    ready_s, next_s, sizes_gb = zip(*later, strict=True)
    figures.note("The first answer of the very first start", [uncached_s], " s")
    figures.check("The first answer of a later start", ready_s, "≤", TARGET_S, " s")
    figures.note("The next answer, with encoding its view", next_s, " s")
    figures.note("Most memory", sizes_gb, " GB")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main(int([*sys.argv[1:], 1_000_000][0])))
