"""How fast reports are read for search, which `shir import` does once for each.

python benchmarks/report_reading.py [REPORTS]
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from figures import Figures, seconds
from fused_query import report

from napari_shir import Library
from napari_shir.library import CaseSource, import_cases
from napari_shir.progress import no_progress
from napari_shir.search.text.report_cache import load_reports


def main(count: int) -> None:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        with (table := Path(name) / "cases.csv").open("w", encoding="utf-8", newline="") as file:
            rows = ((f"C{n}", "A label", report(random)) for n in range(count))
            csv.writer(file).writerows([("case_id", "label", "report"), *rows])
        import_cases(root := Path(name) / "library", CaseSource(table))
        library = Library(root)
        cases, rules = library.cases(), library.reports.rules()
        time_s = seconds(lambda: load_reports(library, cases, rules, no_progress))
    figures = Figures(f"Reading {count:,} synthetic reports, all different")
    figures.note("In all", [time_s], " s")
    figures.note("Each", [1000 * time_s / count], " ms")


if __name__ == "__main__":
    main(int([*sys.argv[1:], 4_000][0]))
