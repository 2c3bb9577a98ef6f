"""Turning a method's scores for one query into an answer, scoring it, and writing it out.

Runs and judgements are in TREC's text formats, so that trec_eval can check the figures.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from napari_shir.library import Case
from napari_shir.metrics.retrieval import score_ranking
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.ranking import NEIGHBOURS
from napari_shir.training.validation.rankings import Method

UNTRAINED, COSINE, PROBE, CHANCE = "untrained", "cosine", "probe", "chance"
_SHOWN_MATCHES = 5
QRELS = "qrels.txt"


@dataclass(frozen=True)
class FoldMethods:
    """Methods that answer the same queries from the same candidates. The model comes first."""

    methods: dict[str, Method]
    queries: list[Case]
    candidates: list[Case]


@dataclass(frozen=True)
class MethodAnswer:
    """One method's ranking and differential for one query."""

    hits: list[Case]  # every candidate, best first
    shares: dict[str, float]  # the differential, best first


def answer_of(side: SideScores, case_order: CaseOrder, allowed: Collection[str]) -> MethodAnswer:
    """Rank every allowed case. Among reports, only real matches count towards the differential."""
    is_allowed = np.array([case.case_id in allowed for case in case_order.cases], bool)
    votes = side.overlap.matches(is_allowed) if side.overlap else is_allowed
    order, cases = case_order.rank(side.scores), case_order.cases
    hits, voters = ([cases[n] for n in order[own[order]].tolist()] for own in (is_allowed, votes))
    return MethodAnswer(hits, _differential(voters, side.shares))


def shuffled(hits: Sequence[Case], random: np.random.Generator) -> MethodAnswer:
    """Make one random answer, for the baseline of chance."""
    drawn = [hits[position] for position in random.permutation(len(hits))]
    return MethodAnswer(drawn, _differential(drawn, None))


def _differential(hits: list[Case], shares: dict[str, float] | None) -> dict[str, float]:
    """Sort the shares. A method that has none counts its nearest cases, as the dock does."""
    if shares is None:
        counts = Counter(label for hit in hits[:NEIGHBOURS] for label in hit.labels)
        shares = {label: count / counts.total() for label, count in counts.items()}
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


@dataclass(frozen=True)
class QueryResult:
    """How one method did on one query."""

    case: Case
    fold: str
    scores: dict[str, float]
    diagnosis: str | None  # the head of the differential
    confidence: float  # its share
    best: list[Case]
    is_answerable: bool  # whether any candidate shares a label


def is_relevant(query: Case, match: Case) -> bool:
    """Say whether a match counts as a hit, which it does if it shares a label with the query."""
    return not set(query.labels).isdisjoint(match.labels)


def score_query(case: Case, fold: str, answers: Sequence[MethodAnswer]) -> QueryResult:
    """Score a query's answer, or average the scores of several, such as draws of chance."""
    rows = []
    for answer in answers:
        relevant = [is_relevant(case, hit) for hit in answer.hits]
        right = [label in case.labels for label in answer.shares]
        rows.append(score_ranking(relevant) | {"top-1": any(right[:1]), "top-3": any(right[:3])})
    scores = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    confidence = float(np.mean([max(answer.shares.values(), default=0) for answer in answers]))
    first = answers[0]
    diagnosis, best = next(iter(first.shares), None), first.hits[:_SHOWN_MATCHES]
    return QueryResult(case, fold, scores, diagnosis, confidence, best, any(relevant))


def append_run(folder: Path, method: str, query: Case, hits: Sequence[Case]) -> None:
    """Add a query's ranking to a method's run file.

    The scores count down from the top, because trec_eval would order equal scores by their ids.
    """
    with (folder / f"{method}.run").open("a", encoding="ascii") as file:
        file.writelines(
            f"{_token(query)} Q0 {_token(hit)} {rank} {len(hits) - rank + 1} {method}\n"
            for rank, hit in enumerate(hits, 1)
        )


def append_judgements(folder: Path, query: Case, candidates: Sequence[Case]) -> None:
    """Add each candidate's relevance to a query to the file of judgements."""
    with (folder / QRELS).open("a", encoding="ascii") as file:
        file.writelines(
            f"{_token(query)} 0 {_token(case)} {is_relevant(query, case):d}\n"
            for case in candidates
        )


def _token(case: Case) -> str:
    return quote(case.case_id, safe="")  # fields are divided by spaces
