"""Per-query scores of a ranking in which ties are the rule."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

TOP = 5
_TIE_DRAWS = 10


class Scores(BaseModel, frozen=True):
    """Each query's patient, and its value of each metric."""

    patients: list[str]  # one a query
    metrics: dict[str, list[float]]  # likewise


def score(
    similarity: NDArray[np.floating],
    asked: NDArray[np.float32],
    archived: NDArray[np.float32],
    patients: Sequence[str],
) -> Scores:
    """Score each query's ranking, averaging over random orders of tied candidates.

    `similarity` is queries × archive. `asked` and `archived` are their labels, of 0 and 1.
    """
    random, draws = np.random.default_rng(0), []
    relevant, ranks = asked @ archived.T > 0, np.arange(1, len(archived) + 1)
    for _ in range(_TIE_DRAWS):
        shuffled = random.permutation(len(archived))
        order = shuffled[np.argsort(-similarity[:, shuffled], axis=1, kind="stable")]
        hits = np.take_along_axis(relevant, order, axis=1)
        votes = (archived[order[:, :TOP]] * (1 - 1e-3 * ranks[:TOP, None])).sum(1)  # nearer wins
        draws.append(
            {
                "P@5": hits[:, :TOP].sum(1) / TOP,
                "P@20": hits[:, :20].sum(1) / 20,
                "R@5": hits[:, :TOP].any(1),
                "MRR": (hits / ranks).max(1),
                "MAP": (hits * hits.cumsum(1) / ranks).sum(1) / hits.sum(1).clip(1),
                "Vote": asked[np.arange(len(asked)), votes.argmax(1)],
            }
        )
    metrics = {name: np.mean([draw[name] for draw in draws], 0).tolist() for name in draws[0]}
    return Scores(patients=list(patients), metrics=metrics)
