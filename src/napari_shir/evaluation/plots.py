"""The report's plots, as PNG files' bytes."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from napari_shir.evaluation.methods import CHANCE, COSINE, PROBE, UNTRAINED
from napari_shir.evaluation.query_results import QueryResult
from napari_shir.metrics.calibration import confidence_bins
from napari_shir.metrics.retrieval import RECALLS

_MODEL_STYLE = {"color": "#0b7285", "linewidth": 2.5}
_OTHER_COLOURS = (
    "#0b7285",
    "#2f9e44",
    "#c2255c",
    "#1c7ed6",
    "#f59f00",
    "#5c4033",
    "#212529",
    "#94d82d",
    "#e599f7",
    "#66d9e8",
)
_STYLES: dict[str, dict[str, Any]] = {
    UNTRAINED: {"color": "#a61e4d"},
    COSINE: {"color": "#845ef7"},
    PROBE: {"color": "#e8590c"},
    CHANCE: {"color": "#868e96", "linestyle": ":"},
}


def precision_recall(curves: Mapping[str, Sequence[float]]) -> bytes:
    figure, axes = _axes("Recall", "Interpolated precision")
    colours = cycle(_OTHER_COLOURS)
    for number, (method, curve) in enumerate(curves.items()):
        other = _STYLES.get(method) or {"color": next(colours), "linewidth": 1.2}
        style = other | {"linestyle": "--"} if method.endswith("-masked") else other
        axes.plot(RECALLS, curve, label=method, **(style if number else _MODEL_STYLE))
    figure.legend(frameon=False, loc="outside lower center", ncols=4, fontsize=8)
    return _png(figure)


def reliability(outcomes: Mapping[str, Sequence[QueryResult]]) -> bytes:
    """A dot for each tenth of the range of shares, its area by how many queries fell there."""
    figure, axes = _axes("Share of the leading diagnosis", "How often it was right")
    axes.plot([0, 1], [0, 1], label="calibrated", **_STYLES[CHANCE])
    for method, own in outcomes.items():
        confidence = np.array([outcome.confidence for outcome in own])
        correct = np.array([outcome.scores["top-1"] for outcome in own])
        bins = confidence_bins(confidence)
        members = [bins == number for number in np.unique(bins)]
        axes.scatter(
            [confidence[chosen].mean() for chosen in members],
            [correct[chosen].mean() for chosen in members],
            [15 + 500 * chosen.mean() for chosen in members],
            color=_STYLES.get(method, _MODEL_STYLE)["color"],
            alpha=0.7,
            label=method,
            clip_on=False,
        )
    axes.legend(frameon=False, loc="upper left")
    return _png(figure)


def _axes(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.8, 3.8), dpi=160, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, xlim=(0, 1), ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def _png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", metadata={"Software": None})
    return stream.getvalue()
