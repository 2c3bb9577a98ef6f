"""A fused query of a 100,000-case library, with its slide already encoded.

    python benchmarks/fused_query.py [CASES]

The library is synthetic: this measures speed only. With SHIR_TEST_DATA, its reports are shuffled
lines of real ones, so that they have a real length and vocabulary. They repeat, or reading them
would take a long time, but the index holds and scores every copy.
"""

import csv
import os
import shutil
import sys
from functools import cache
from operator import truediv
from pathlib import Path

import numpy as np
from figures import Figures, seconds
from large_archive import crop_views, grow, small_library
from large_slide import bench_folder
from shir_processes import import_torch_s, shir_s

from napari_shir import Engine, Library
from napari_shir.atomic import staged
from napari_shir.engine import TrainOptions

ROUNDS, TARGET_MS, REPORT_LINES, DISTINCT_REPORTS = 15, 100, 100, 2_000
FEW_WORDS, COMMANDS = 4, 5


@cache
def report_lines() -> list[str]:
    """Return lines to make reports of: real ones if there is test data, or else random words."""
    if data := os.environ.get("SHIR_TEST_DATA"):
        with (Path(data) / "prostate" / "cases.csv").open(encoding="utf-8", newline="") as file:
            return [x for row in csv.DictReader(file) for x in row["report"].splitlines() if x]
    random = np.random.default_rng(0)
    return [" ".join(f"w{n}" for n in random.zipf(1.3, 7) % 20_000) for _ in range(30_000)]


def report(random: np.random.Generator) -> str:
    lines = report_lines()
    return "\n".join(lines[n] for n in random.integers(len(lines), size=REPORT_LINES))


def library_with_reports(count: int) -> Library:
    """It has a model of slides and one of reports."""
    random = np.random.default_rng(0)

    def give_reports(library: Library) -> None:
        texts = [report(random) for _ in range(DISTINCT_REPORTS)]
        with library.catalogue.write() as db:
            ids = db.execute("SELECT id FROM cases WHERE report IS NULL").fetchall()
            rows = (
                (texts[n % len(texts)], *ids[x]) for x, n in enumerate(random.permutation(len(ids)))
            )
            db.executemany("UPDATE cases SET report = ? WHERE id = ?", rows)

    if not (root := bench_folder() / f"archive-{count}-with-reports").exists():
        with staged(root) as unfinished:
            library = Library(shutil.copytree(small_library(), unfinished))
            give_reports(library)
            Engine(library).train(TrainOptions("quick", activate=True))
            grow(library, count, tiles_a_slide=1)
            give_reports(library)
            Engine(library).recommend(text=report(random))  # reads the reports, as an import does
    return Library(root)


def main(count: int) -> int:
    """Time fused queries among `count` cases, and return how many targets were missed."""
    library, random = library_with_reports(count), np.random.default_rng(1)
    figures = Figures(f"A query by image and text among {count:,} synthetic cases")
    engine, path = Engine(library), crop_views(library, 3, seed=1)

    def ask(text: str) -> float:
        return 1000 * seconds(lambda: engine.recommend(path, text=text))

    figures.note("The first, which loads the indexes", [ask(report(random)) / 1000], " s")
    times_ms = [ask(report(random)) for _ in range(ROUNDS)]
    figures.check("With a whole report", times_ms, "≤", TARGET_MS, " ms")
    times_ms = [ask(" ".join(report(random).split()[:FEW_WORDS])) for _ in range(ROUNDS)]
    figures.check("With a few words", times_ms, "≤", TARGET_MS, " ms")
    library.reports.set_text("G0000000", report(np.random.default_rng()))
    figures.note("The first after a report has changed", [ask(report(random)) / 1000], " s")
    words = ("recommend", library.root, "--text", " ".join(report(random).split()[:FEW_WORDS]))
    own, torch = zip(*[(shir_s(*words), import_torch_s()) for _ in range(COMMANDS)], strict=True)
    figures.note("`shir recommend` with a few words, and no server", own, " s")
    figures.check("  Relative to importing torch", list(map(truediv, own, torch)), "≤", 1, "×")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main(int([*sys.argv[1:], 100_000][0])))
