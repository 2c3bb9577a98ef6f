"""How one method did on one query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_shir.evaluation.methods import MethodAnswer
from napari_shir.library import Case
from napari_shir.metrics.retrieval import score_ranking
from napari_shir.search.ranking import Hit

_SHOWN_MATCHES = 5


@dataclass(frozen=True)
class QueryResult:
    case: Case
    fold: str
    scores: dict[str, float]
    diagnosis: str | None  # the head of the differential
    confidence: float  # its share
    best: list[Hit]
    is_answerable: bool  # whether any candidate shares a label


def is_relevant(query: Case, match: Case) -> bool:
    return not set(query.labels).isdisjoint(match.labels)


def judge(case: Case, fold: str, answers: Sequence[MethodAnswer]) -> QueryResult:
    """Several answers, such as draws of chance, are averaged."""
    rows = []
    for answer in answers:
        relevant = [is_relevant(case, hit.case) for hit in answer.hits]
        right = [label in case.labels for label in answer.shares]
        rows.append(score_ranking(relevant) | {"top-1": any(right[:1]), "top-3": any(right[:3])})
    scores = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    confidence = float(np.mean([max(answer.shares.values(), default=0) for answer in answers]))
    first = answers[0]
    diagnosis, best = next(iter(first.shares), None), first.hits[:_SHOWN_MATCHES]
    return QueryResult(case, fold, scores, diagnosis, confidence, best, any(relevant))
