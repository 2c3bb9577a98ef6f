"""Choosing DRA-Net's part in the vote, and the temperature, on held-out patients."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import ttest_1samp

from napari_shir.library import Case
from napari_shir.metrics.calibration import Values, calibrated_losses, fit_temperature
from napari_shir.metrics.splits import FOLDS, deal_folds

_FEWEST_PATIENTS = 8
_LEAST_GAIN = 0.02  # in log loss
_MOST_P = 0.01


class Mixing(NamedTuple):
    """How a model's parts become shares."""

    dranet_vote: float
    temperature: float


def choose_mixing(logits: Mapping[float, Values], truth: Values, cases: Sequence[Case]) -> Mixing:
    """`logits` (cases × labels) are by vote. The first vote holds unless another is clearly better.

    On a dozen patients the best of several is mostly the luckiest, so the gain must pass a paired
    t-test over patients.
    """
    _, patients = np.unique([case.patient_key for case in cases], return_inverse=True)
    counts, (cautious, *others) = np.bincount(patients), logits
    losses = {
        v: np.bincount(patients, calibrated_losses(logits[v], truth)) / counts for v in logits
    }

    def is_clearly_better(vote: float) -> bool:
        gains = losses[cautious] - losses[vote]
        if len(gains) < _FEWEST_PATIENTS or not gains.mean() >= _LEAST_GAIN:
            return False
        return bool(ttest_1samp(gains, 0, alternative="greater").pvalue <= _MOST_P)

    vote = min(filter(is_clearly_better, others), key=lambda v: losses[v].mean(), default=cautious)
    return Mixing(vote, fit_temperature(logits[vote], truth))


def cross_fitted_mixings(
    logits: Mapping[float, Values], truth: Values, cases: Sequence[Case]
) -> list[Mixing]:
    """For each case, what the other patients choose, so that none judges a choice of its own."""
    dealt = deal_folds(cases, FOLDS)
    folds, by_fold = np.array([dealt[case.case_id] for case in cases]), {}
    for fold in set(dealt.values()):
        rest = np.flatnonzero(folds != fold)
        own = {vote: values[rest] for vote, values in logits.items()}
        by_fold[fold] = choose_mixing(own, truth[rest], [cases[n] for n in rest.tolist()])
    return [by_fold[dealt[case.case_id]] for case in cases]
