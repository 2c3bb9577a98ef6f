"""The paper's Figs. 5 to 7."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from benchmarks.studies.measured import Measured
from benchmarks.studies.methods import PATH_LENGTHS
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def loss_curves(rows: Sequence[Measured], file: Path) -> None:
    """Plot each row's training loss (Fig. 5)."""
    axes = _axes(xlabel="Epoch", ylabel="Loss on paths")
    for own in rows:
        losses = own.curve("loss")
        axes.plot(np.arange(len(losses)) + 1, losses, label=own.row.name)
    axes.legend(frameon=False)
    axes.figure.savefig(file)


def accuracy_by_length(rows: Sequence[Measured], file: Path) -> None:
    """Plot P@5 against the number of views seen (Fig. 6)."""
    axes = _axes(xlabel="Views seen, at most", ylabel="P@5", xscale="log")
    for name, group in groupby(rows, lambda own: own.row.name.strip("`")):
        points = [(own.values("P@5").mean(), *own.range_of(own.values("P@5"))) for own in group]
        means, lows, highs = zip(*points, strict=True)
        axes.plot(PATH_LENGTHS, means, marker="o", markersize=3, label=name)
        axes.fill_between(PATH_LENGTHS, lows, highs, alpha=0.15)
    axes.set_xticks(PATH_LENGTHS, map(str, PATH_LENGTHS))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="lower right")
    axes.figure.savefig(file)


def stage_times(times_ms: Mapping[str, float], file: Path) -> None:
    """Plot the time of each stage (Fig. 7)."""
    axes = _axes(xlabel="CPU time, ms")
    names = [",\n".join(name.rsplit(", ", 1)) for name in times_ms]
    bars = axes.barh(names, list(times_ms.values()))
    axes.bar_label(bars, [f"{ms:.{0 if ms > 10 else 2}f}" for ms in times_ms.values()], padding=2)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.figure.savefig(file)


def _axes(**settings: str) -> Axes:
    axes = Figure(figsize=(4, 2.8), dpi=100, layout="constrained").add_subplot(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


OF_STUDY = {"paper": loss_curves, "supervision": loss_curves, "length": accuracy_by_length}
