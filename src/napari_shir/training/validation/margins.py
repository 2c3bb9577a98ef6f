"""How far a model's trial is ahead of guessing and of the untrained search, for its verdict."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from napari_shir.api import verdict
from napari_shir.library import Case
from napari_shir.metrics.labels import label_matrix
from napari_shir.training.validation.chance import Predictions
from napari_shir.training.validation.rankings import Scores

_ROUNDING = 1e-9


def margins(predictions: Predictions, new: Scores, untrained: Scores) -> dict[str, float]:
    """Compute the figures that a `TrainingVerdict` reads, on the cases that `new` scores."""
    scored = [n for n, case in enumerate(predictions.cases) if case.case_id in new]
    cases = [predictions.cases[n] for n in scored]
    truth = label_matrix(cases, predictions.labels).astype(float)
    named = truth[np.arange(len(cases)), predictions.logits[scored].argmax(1)]
    guessed = truth[:, truth.sum(0).argmax()]
    figures = {
        verdict.TOP_1: float(named.mean()),
        verdict.COMMONEST_TOP_1: float(guessed.mean()),
        verdict.COMMONEST_P: _sign_test(cases, named - guessed),
    }
    if both := [case for case in cases if case.case_id in untrained]:
        ours, theirs = (np.array([own[c.case_id]["MAP"] for c in both]) for own in (new, untrained))
        figures[verdict.UNTRAINED_MAP] = float(theirs.mean())
        figures[verdict.UNTRAINED_P] = _sign_test(both, ours - theirs)
    return figures


def _sign_test(cases: Sequence[Case], gains: ArrayLike) -> float:
    """Return how often luck alone favours a model for this many patients. Each counts once."""
    _, patients = np.unique([case.patient_key for case in cases], return_inverse=True)
    sums = np.bincount(patients, gains)
    wins, losses = int((sums > _ROUNDING).sum()), int((sums < -_ROUNDING).sum())
    return float(binomtest(wins, wins + losses, alternative="greater").pvalue) if wins else 1.0
