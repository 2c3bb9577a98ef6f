"""The memory and the time that importing a viewer's log of a million rows takes.

    python benchmarks/long_log.py [ROWS]

The logs are synthetic readings of the large slide: 30 rows a second, with moves and rests at
zooms from 1× to 20×. `shir paths import` reads each in a process of its own.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from figures import Figures
from large_slide import large_slide

from napari_shir.api.managed import shir_command

TARGET_MB, ROW_MS, CANVAS_PX = 500, 33, (1600, 1000)
QUPATH = ["Timestamp", "X", "Y", "Width", "Height", "Canvas width", "Canvas height"]
QUPATH += ["Downsample factor", "Rotation"]
DATED = ["time", "x", "y", "width", "height", "magnification", "reader", "cursor_x", "cursor_y"]


def viewports() -> Iterator[tuple[int, int, int, int, float]]:
    """The left, the top, the width, the height and the downsample of one row after another."""
    random, middle = np.random.default_rng(0), np.array([50_000, 40_000])
    while True:
        goal, downsample = random.uniform(0, [100_000, 80_000]), float(random.uniform(1, 4.5) ** 2)
        width, height = (round(side * downsample) for side in CANVAS_PX)
        way = np.linspace(middle, middle := goal, random.integers(20, 80)).astype(int).tolist()
        for x, y in way + way[-1:] * random.integers(0, 60):
            yield x - width // 2, y - height // 2, width, height, downsample


def write_logs(folder: Path, count: int) -> dict[str, Path]:
    qupath, dated, start = folder / "qupath.tsv", folder / "dated.csv", datetime(2025, 3, 31)
    with qupath.open("w") as unbroken, dated.open("w") as table:
        unbroken.write("\t".join(QUPATH))
        print(*DATED, sep=",", file=table)
        for number, (*rect, downsample) in enumerate(islice(viewports(), count)):
            cells = (number * ROW_MS, *rect, *CANVAS_PX, round(downsample, 4), 0.0)
            print(*cells, sep="\t", end="", file=unbroken)
            at = (start + timedelta(milliseconds=number * ROW_MS)).isoformat(" ", "milliseconds")
            cells = (at, *rect, round(20 / downsample, 2), "A reader", *rect[:2])
            print(*cells, sep=",", file=table)
    return {"A table with dates": dated, "QuPath's, with no line breaks": qupath}


def imported(log: Path) -> tuple[float, float, str]:
    """The most memory in MB, the seconds, and what the command says first."""
    library, start, most = log.with_suffix(""), time.perf_counter(), 0
    command = shir_command("paths", "import", library, log, "--slide", large_slide())
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                most = max(most, sum(own.memory_info().rss for own in family))
            time.sleep(0.02)
        assert process.returncode == 0
        return most / 1e6, time.perf_counter() - start, process.stdout.readline().decode().strip()


def main(count: int) -> int:
    figures = Figures(f"Importing a viewer's log of {count:,} rows")
    with tempfile.TemporaryDirectory() as name:
        for title, log in write_logs(Path(name), count).items():
            most_mb, time_s, said = imported(log)
            title += f", of {log.stat().st_size / 1e6:.0f} MB"
            figures.check(f"{title}: most memory", [most_mb], "≤", TARGET_MB, " MB")
            figures.note(f"  {said} Time", [time_s], " s")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main(int([*sys.argv[1:], 1_000_000][0])))
