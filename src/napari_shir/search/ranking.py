"""How cases are scored and ranked. The engine, validation and evaluation all use this."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Scores = NDArray[np.float32]  # one for each case; NaN for a case that is left out
Mask = NDArray[np.bool_]  # one for each case; those that came after it was made are not in it

NEIGHBOURS = 10  # the nearest cases, whose labels make the differential without a model
DIAGNOSIS_WEIGHT = 0.88  # so that looks decide only between diagnoses that are nearly tied
_SAMPLING_STEP = 31


def agreement(label_sets: Iterable[Collection[str]], shares: Mapping[str, float]) -> Scores:
    """Compute the cosine between a differential and each set of known labels."""
    length = sum(share**2 for share in shares.values()) ** 0.5
    lacks = shares.keys().isdisjoint  # true of most sets, where an archive has thousands
    sums = (
        0 if lacks(own) else sum(shares.get(x, 0) for x in own) / len(own) ** 0.5
        for own in label_sets
    )
    return np.fromiter(sums, np.float32) / max(length, 1e-12)


def label_counts(
    label_sets: Iterable[Collection[str]], chosen: NDArray[np.integer]
) -> Counter[str]:
    """Count the cases that have each label. `chosen` holds the number of each case's set."""
    counts: dict[str, int] = {}
    for labels, count in zip(label_sets, np.bincount(chosen).tolist(), strict=False):
        for label in labels if count else ():
            counts[label] = counts.get(label, 0) + count
    return Counter(counts)


def case_scores(agreements: Scores, likeness: Scores, weight: float = DIAGNOSIS_WEIGHT) -> Scores:
    """Score cases: the differential decides which diagnoses lead, and likeness orders each."""
    return weight * agreements + (1 - weight) * likeness


def best_first(scores: Scores, count: int) -> NDArray[np.intp]:
    """Find the `count` highest scores that are not NaN, and any that tie with the last."""
    # The best of a sample are no better than the best of all, so whatever is below them can go.
    sample = scores[::_SAMPLING_STEP]
    sample = sample[~np.isnan(sample)]
    least = np.partition(sample, -count)[-count] if 0 < count < len(sample) else -np.inf
    known = np.flatnonzero(scores >= least)
    if len(known) > count:
        own = scores[known]
        known = known[own >= np.partition(own, -count)[-count]]
    return known[np.argsort(-scores[known], kind="stable")]
