"""An evaluation's figures, with their intervals."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_shir.evaluation.answers import PROBE, QueryResult
from napari_shir.metrics import retrieval
from napari_shir.metrics.calibration import calibration_error
from napari_shir.metrics.labels import labels_of
from napari_shir.wording import counted

METRICS = (*retrieval.RETRIEVAL_METRICS, "top-1", "top-3", "ECE")

Scores = dict[str, float]
Intervals = dict[str, tuple[float, float]]
ResultsByMethod = Mapping[str, Sequence[QueryResult]]  # the model first; the same queries in each


class QueryGroup(BaseModel, frozen=True):
    """The queries of one label, or of one fold."""

    queries: int
    methods: dict[str, Scores]


class Comparison(BaseModel, frozen=True):
    """The figures of several methods on the same queries and candidates. The model comes first."""

    queries: int
    patients: int
    methods: dict[str, Scores]
    intervals: dict[str, Intervals]  # 95%, by method and metric
    gain_over_probe: Intervals  # of the model, paired by patient; empty where there is no probe
    precision_at_recall: dict[str, list[float]]  # at recalls of 0, 0.1, … 1
    classes: dict[str, QueryGroup]
    folds: dict[str, QueryGroup]
    notes: list[str]


class Evaluation(Comparison, frozen=True):
    """The content of `results.json`. It compares slides, or reports if slides are too few."""

    format_version: int = 1
    recipe: str
    compares: str  # "slides" or "reports"
    encoder: str | None
    scales: dict[str, float]  # by fold
    excluded_column: str | None
    relevance: str
    reports: Comparison | None  # in a library with both: by report alone
    fused: Comparison | None  # and by both together
    folder: Path  # holds report.html, results.json and the TREC files


def summarise(outcomes: ResultsByMethod) -> Comparison:
    """Average each method's results, overall, by label and by fold, with intervals by patient."""
    model = next(iter(outcomes))
    queries = outcomes[model]
    patients = [query.case.patient_key for query in queries]
    everyone, draws = np.ones((1, len(queries))), retrieval.resample_patients(patients)
    resampled = {
        method: {metric: np.array(_measure(own, metric, draws)) for metric in METRICS}
        for method, own in outcomes.items()
    }

    def part(chosen: Sequence[bool]) -> QueryGroup:
        weights = np.array([chosen], np.float64)
        methods = {
            method: {metric: _measure(own, metric, weights)[0] for metric in METRICS}
            for method, own in outcomes.items()
        }
        return QueryGroup(queries=sum(chosen), methods=methods)

    labels, folds = labels_of(q.case for q in queries), sorted({q.fold for q in queries})
    notes = []
    if unanswerable := sum(not query.is_answerable for query in queries):
        notes.append(
            f"No candidate shares a label for {counted(unanswerable, 'case')}; every method's "
            "ranking scores 0 there."
        )
    return Comparison(
        queries=len(queries),
        patients=len(set(patients)),
        methods=part([True] * len(queries)).methods,
        intervals={
            method: {metric: retrieval.interval(values.tolist()) for metric, values in own.items()}
            for method, own in resampled.items()
        },
        gain_over_probe={
            metric: retrieval.interval((resampled[model][metric] - values).tolist())
            for metric, values in resampled.get(PROBE, {}).items()
        },
        precision_at_recall={
            method: [_measure(own, point, everyone)[0] for point in retrieval.CURVE]
            for method, own in outcomes.items()
        },
        classes={x: part([x in query.case.labels for query in queries]) for x in labels},
        folds={fold: part([query.fold == fold for query in queries]) for fold in folds},
        notes=notes,
    )


def _measure(
    outcomes: Sequence[QueryResult], metric: str, weights: NDArray[np.float64]
) -> list[float]:
    if metric != "ECE":
        values = np.array([outcome.scores[metric] for outcome in outcomes])
        return retrieval.average(metric, values, weights)
    confidence = np.array([outcome.confidence for outcome in outcomes])
    correct = np.array([outcome.scores["top-1"] for outcome in outcomes])
    return [calibration_error(confidence, correct, row) for row in weights]
