"""How a case is scored. The engine, validation and evaluation all come through here."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]

DIAGNOSIS_WEIGHT = 0.88  # so that looks decide only between diagnoses that are nearly tied


def agreement(label_sets: Iterable[Collection[str]], shares: Mapping[str, float]) -> Scores:
    """For each set of known labels, its cosine with a differential."""
    length = sum(share**2 for share in shares.values()) ** 0.5
    sums = (sum(shares.get(x, 0) for x in own) / max(1, len(own)) ** 0.5 for own in label_sets)
    return np.fromiter(sums, np.float32) / max(length, 1e-12)


def case_scores(agreements: Scores, likeness: Scores, weight: float = DIAGNOSIS_WEIGHT) -> Scores:
    """The differential decides which diagnoses lead, and likeness orders the cases within one."""
    return weight * agreements + (1 - weight) * likeness


def best_first(scores: Scores, count: int) -> NDArray[np.intp]:
    """The positions of the `count` highest that are not NaN, and of any that tie with the last."""
    known = np.flatnonzero(~np.isnan(scores))
    if len(known) > count:
        own = scores[known]
        known = known[own >= np.partition(own, -count)[-count]]
    return known[np.argsort(-scores[known], kind="stable")]
