"""Rows with their stored results, joined over the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from benchmarks.studies.catalogue import STUDIES, Row
from benchmarks.studies.methods import PATHS
from benchmarks.studies.results import Result
from benchmarks.studies.runner import Runner

from napari_shir.metrics.retrieval import average, interval, resample_patients


@dataclass(frozen=True)
class Measured:
    """A row with its stored result for each fold."""

    row: Row
    results: list[Result]  # one a fold

    @property
    def patients(self) -> list[str]:
        """Each query's patient, over all the folds."""
        return [name for result in self.results for name in result.scores[self.row.asked].patients]

    def values(self, metric: str) -> np.ndarray:
        """Return each query's score, over all the folds."""
        return np.concatenate([own.scores[self.row.asked].metrics[metric] for own in self.results])

    def curve(self, name: str) -> np.ndarray:
        """Average a training curve over the folds."""
        return np.mean([result.curves[name] for result in self.results], 0)

    def range_of(self, values: np.ndarray) -> tuple[float, float]:
        """Return the 95% interval of the mean of these per-query values, by patient."""
        return interval(average("", values, resample_patients(self.patients)))


def measured(runner: Runner, rows: Sequence[Row], folds: Sequence[str]) -> list[Measured]:
    """Load the rows that have run, on those folds that all of them have."""
    stored = {
        row: own
        for row in rows
        if not runner.obstacle(row.variant)
        if (own := {f: result for f in folds if (result := runner.stored(row.variant, f))})
    }
    shared = [fold for fold in folds if all(fold in own for own in stored.values())]
    return [Measured(row, [own[fold] for fold in shared]) for row, own in stored.items() if shared]


def other_rows(runner: Runner, shown: Sequence[Row], folds: Sequence[str]) -> list[Measured]:
    """Load every other ranking of whole paths that has run on all these folds, best MAP first."""
    seen, found = {runner.settled(row.variant) for row in shown}, []
    for name, study in STUDIES.items():
        for row in study.rows:
            variant = runner.settled(row.variant)
            if row.asked == PATHS and not variant.validates and variant not in seen:
                seen.add(variant)
                named = replace(row, name=f"`{name}`: {row.name}", in_paper=())
                found += measured(runner, [named], folds)
    whole = [own for own in found if len(own.results) == len(folds)]
    return sorted(whole, key=lambda own: -own.values("MAP").mean())
