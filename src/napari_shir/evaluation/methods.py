"""What is compared in one fold, and how a method's scores become an answer."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from napari_shir.library import Case
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.ranking import NEIGHBOURS, Hit
from napari_shir.training.validation.rankings import Method

UNTRAINED, COSINE, PROBE, CHANCE = "untrained", "cosine", "probe", "chance"


@dataclass(frozen=True)
class FoldMethods:
    """Methods that answer the same queries from the same candidates. The model comes first."""

    methods: dict[str, Method]
    queries: list[Case]
    candidates: list[Case]


@dataclass(frozen=True)
class MethodAnswer:
    hits: list[Hit]  # every candidate, best first
    shares: dict[str, float]  # the differential, best first


def answer_of(side: SideScores, case_order: CaseOrder, allowed: Collection[str]) -> MethodAnswer:
    """Every allowed case is ranked, but of reports only those that really match have a vote."""
    is_allowed = np.array([case.case_id in allowed for case in case_order.cases], bool)
    votes = side.overlap.matches(is_allowed) if side.overlap else is_allowed
    hits = [hit for hit in case_order.rank(side.scores).best(len(votes)) if is_allowed[hit.path]]
    return MethodAnswer(hits, _differential([hit for hit in hits if votes[hit.path]], side.shares))


def shuffled(hits: Sequence[Hit], random: np.random.Generator) -> MethodAnswer:
    """One draw of chance."""
    drawn = [hits[position] for position in random.permutation(len(hits))]
    return MethodAnswer(drawn, _differential(drawn, None))


def _differential(hits: list[Hit], shares: dict[str, float] | None) -> dict[str, float]:
    """A method with no shares of its own takes those of its nearest cases, as the dock does."""
    if shares is None:
        counts = Counter(label for hit in hits[:NEIGHBOURS] for label in hit.case.labels)
        shares = {label: count / counts.total() for label, count in counts.items()}
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))
