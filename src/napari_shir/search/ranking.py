"""How cases are scored and ranked. The engine, validation and evaluation all use this."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Case
from napari_shir.library.records import patient_key

Vectors = NDArray[np.float32]
Scores = NDArray[np.float32]  # one for each case; NaN for a case that is left out
Mask = NDArray[np.bool_]  # one for each case; those that came after it was made are not in it

NEIGHBOURS = 10  # the nearest cases, whose labels make the differential without a model
DIAGNOSIS_WEIGHT = 0.88  # so that looks decide only between diagnoses that are nearly tied


def agreement(label_sets: Iterable[Collection[str]], shares: Mapping[str, float]) -> Scores:
    """Compute the cosine between a differential and each set of known labels."""
    length = sum(share**2 for share in shares.values()) ** 0.5
    sums = (sum(shares.get(x, 0) for x in own) / max(1, len(own)) ** 0.5 for own in label_sets)
    return np.fromiter(sums, np.float32) / max(length, 1e-12)


def case_scores(agreements: Scores, likeness: Scores, weight: float = DIAGNOSIS_WEIGHT) -> Scores:
    """Score cases: the differential decides which diagnoses lead, and likeness orders each."""
    return weight * agreements + (1 - weight) * likeness


def best_first(scores: Scores, count: int) -> NDArray[np.intp]:
    """Find the `count` highest scores that are not NaN, and any that tie with the last."""
    known = np.flatnonzero(~np.isnan(scores))
    if len(known) > count:
        own = scores[known]
        known = known[own >= np.partition(own, -count)[-count]]
    return known[np.argsort(-scores[known], kind="stable")]


@dataclass(frozen=True)
class Hit:
    """A case in a `Ranking`."""

    case: Case
    path: int  # the position of the case's best path in the index
    score: float


class CaseIndex:
    """Ranks cases exactly, from a vector for each path. A case scores by its best path."""

    def __init__(self, cases: Sequence[Case], vectors: Vectors) -> None:
        """`cases` holds each path's case, and `vectors` is paths × dimensions."""
        self.cases, self._vectors = cases, vectors
        self._case_numbers = np.unique([case.case_id for case in cases], return_inverse=True)[1]
        self._paths_of_patient = defaultdict(list)
        paths_of_label = defaultdict(list)
        for path, case in enumerate(cases):
            self._paths_of_patient[case.patient_key].append(path)
            for label in case.labels:
                paths_of_label[label].append(path)
        self._paths_of_label = {label: np.array(paths) for label, paths in paths_of_label.items()}

    def rank(self, query: Vectors, excluded_patients: Collection[str]) -> "Ranking":
        """Rank every case but those patients' against a vector. Ties keep the index's order."""
        return self.rank_by(self.scores(query), excluded_patients)

    def scores(self, query: Vectors) -> Vectors:
        """Compute each path's dot product with the query."""
        return self._vectors @ query if self.cases else np.empty(0, np.float32)

    def rank_by(self, scores: Vectors, excluded_patients: Collection[str]) -> "Ranking":
        """Rank the cases by a given score for each path. A path that scores NaN is left out."""
        allowed = ~np.isnan(scores)
        for patient in excluded_patients:
            allowed[self._paths_of_patient.get(patient_key(patient), [])] = False
        order = np.argsort(-scores, kind="stable")
        order = order[allowed[order]]
        best_of_each_case = np.sort(np.unique(self._case_numbers[order], return_index=True)[1])
        return Ranking(self, order[best_of_each_case], scores)

    def paths_with(self, label: str) -> NDArray[np.intp]:
        """Return the positions of the paths whose case has this label."""
        return self._paths_of_label.get(label, np.empty(0, np.intp))


@dataclass(frozen=True)
class Ranking:
    """The cases of a `CaseIndex`, best first."""

    index: CaseIndex
    order: NDArray[np.intp]  # each case's best path
    scores: Vectors  # of every path

    def best(self, count: int, label: str | None = None) -> list[Hit]:
        """List the first `count` cases, with this label if one is given."""
        order = self.order
        if label is not None:
            order = order[np.isin(order, self.index.paths_with(label))]
        return [Hit(self.index.cases[p], p, float(self.scores[p])) for p in order[:count].tolist()]
