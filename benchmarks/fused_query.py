"""A fused query of a 10,000-case library, with its slide already encoded.

    python benchmarks/fused_query.py [CASES]

The library is synthetic: this measures speed only. With SHIR_TEST_DATA, its reports are shuffled
lines of real ones, so that they have a real length and vocabulary.
"""

import csv
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from figures import Figures, seconds
from large_archive import crop_views, grow, small_library

from napari_shir import Engine, Library
from napari_shir.engine import TrainOptions

ROUNDS, TARGET_S, REPORT_LINES = 15, 0.2, 100


def report_lines(random: np.random.Generator) -> list[str]:
    """Return lines to make reports of: real ones if there is test data, or else random words."""
    if data := os.environ.get("SHIR_TEST_DATA"):
        with (Path(data) / "prostate" / "cases.csv").open(encoding="utf-8", newline="") as file:
            return [x for row in csv.DictReader(file) for x in row["report"].splitlines() if x]
    return [" ".join(f"w{n}" for n in random.zipf(1.3, 7) % 20_000) for _ in range(30_000)]


def main(count: int) -> int:
    """Time fused queries among `count` cases, and return how many targets were missed."""
    random = np.random.default_rng(0)
    lines = report_lines(random)

    def report() -> str:
        return "\n".join(lines[n] for n in random.integers(len(lines), size=REPORT_LINES))

    def give_reports(library: Library) -> None:
        with library.catalogue.write() as db:
            ids = db.execute("SELECT id FROM cases WHERE report IS NULL").fetchall()
            db.executemany(
                "UPDATE cases SET report = ? WHERE id = ?", [(report(), *x) for x in ids]
            )

    figures = Figures(f"A query by image and text among {count:,} synthetic cases")
    with tempfile.TemporaryDirectory() as name:
        library = Library(shutil.copytree(small_library(), Path(name) / "library"))
        give_reports(library)
        engine = Engine(library)
        engine.train(TrainOptions("quick", activate=True))
        grow(library, count, tiles_a_slide=1)
        give_reports(library)
        path = crop_views(library, 3, seed=1)

        def ask() -> float:
            text = report()
            return seconds(lambda: engine.recommend(path, text=text))

        figures.note("The first, which reads every report once", [ask()], " s")
        figures.check("Query", [ask() for _ in range(ROUNDS)], "≤", TARGET_S, " s")
        library.reports.set_text("G0000000", report())
        figures.note("The first after a report has changed", [ask()], " s")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main(int([*sys.argv[1:], 10_000][0])))
