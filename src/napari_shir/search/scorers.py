"""A query's image and its text, each scored against every case of a `CaseOrder`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Case
from napari_shir.reports.analysis import Analysis, analyse
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import CaseOrder, SideScores, diagnosed_side
from napari_shir.search.ranking import Mask, Vectors
from napari_shir.search.text.report_cache import AnalysedReport
from napari_shir.search.text.report_index import ReportIndex, TermOverlap
from napari_shir.search.text.text_model import TextModel

if TYPE_CHECKING:
    from napari_shir.search.text.doc2vec import Doc2VecIndex


def hash_vector(hash_code: Vectors) -> Vectors:
    """Turn a hash code into a vector whose dot products rank as Hamming distance does."""
    return (np.sign(hash_code) / len(hash_code) ** 0.5).astype(np.float32)


class PathScorer:
    """Scores cases by the dot product of whole vectors, as the papers' methods do."""

    def __init__(self, case_order: CaseOrder, paths: Sequence[tuple[Case, Vectors]]) -> None:
        """`paths` holds each path's case and vector. A case scores by its best path."""
        self._case_order, self._vectors = case_order, np.array([vector for _, vector in paths])
        self._positions = case_order.positions([case for case, _ in paths])

    def side(self, vector: Vectors, shares: dict[str, float] | None = None) -> SideScores:
        """Score every case against a vector. `shares` are passed on, and change no score."""
        by_path = self._vectors @ vector if len(self._vectors) else np.empty(0, np.float32)
        scores = self._case_order.spread(self._positions, by_path)
        return SideScores(scores, scores, shares)


class ReportScorer:
    """Scores cases by their reports. Each method that scores is one way to compare texts."""

    def __init__(
        self,
        case_order: CaseOrder,
        index: ReportIndex,
        positions: NDArray[np.intp],
        model: TextModel | None,
        texts: Callable[[list[str]], dict[str, str]],
    ) -> None:
        """`positions` places the index's reports. `texts` gives them by case id, for `doc2vec`."""
        self.index, self.model = index, model
        self._case_order, self._positions, self._texts = case_order, positions, texts

    @classmethod
    def of(
        cls,
        case_order: CaseOrder,
        reports: Sequence[AnalysedReport],
        rules: Rules,
        model: TextModel | None,
        texts: Callable[[list[str]], dict[str, str]] = lambda ids: {},
    ) -> "ReportScorer":
        """Index these reports, and make their scorer."""
        index = ReportIndex.of([report.analysis for report in reports], rules)
        return cls(case_order, index, case_order.positions([x.case for x in reports]), model, texts)

    def default(self, query: Analysis) -> SideScores:
        """Score by the text model's differential first, if there is one, and then by likeness."""
        return self.diagnosed(query, self.model.shares(query) if self.model else None)

    def diagnosed(
        self,
        query: Analysis,
        shares: dict[str, float] | None,
        allowed: Mask | None = None,
        unfiltered: Mask | None = None,
    ) -> SideScores:
        """Score the `allowed` cases by these `shares` first. `diagnosed_side` has the rest."""
        plain = self.untrained(query)
        likeness = plain.likeness
        if allowed is not None:
            likeness = np.where(allowed, likeness, np.float32(np.nan))
        side = diagnosed_side(self._case_order, likeness, shares, unfiltered)
        is_balanced = bool(self.model and self.model.card.is_balanced)
        return replace(side, overlap=plain.overlap, is_balanced=is_balanced)

    def untrained(self, query: Analysis) -> SideScores:
        """Score by shared terms and categories, with no model."""
        with ThreadPoolExecutor(1, "likeness") as other_core:
            likeness = other_core.submit(self.index.likeness, query)
            overlap = self.index.overlap(query)
            return self._side(likeness.result(), overlap)

    def cosine(self, query: Analysis) -> SideScores:
        """Score by the cosine of the terms alone, as a baseline."""
        return self._side(self.index.cosine(query), self.index.overlap(query))

    def categories(self, query: Analysis) -> SideScores:
        """Score by the second paper's five categories alone."""
        overlap = self.index.overlap(query, by_paper_categories=True)
        return self._side(self.index.category_likeness(query), overlap)

    def doc2vec(self, text: str) -> SideScores:
        """Score by the second paper's doc2vec cosine. The first call trains doc2vec."""
        overlap = self.index.overlap(analyse(text, self.index.rules))
        return self._side(self._doc2vec.cosine(text)[self._positions.argsort().argsort()], overlap)

    @cached_property
    def _doc2vec(self) -> "Doc2VecIndex":
        from napari_shir.search.text.doc2vec import Doc2VecIndex  # gensim is slow to import

        # What it learns depends on the order, which in the index depends on past changes.
        ids = [self._case_order.cases[n].case_id for n in np.sort(self._positions).tolist()]
        texts = self._texts(ids)
        return Doc2VecIndex([texts.get(case_id, "") for case_id in ids])  # it may be removed

    def _side(self, values: Vectors, overlap: TermOverlap) -> SideScores:
        scores = self._case_order.spread(self._positions, values)
        return SideScores(scores, scores, overlap=overlap.spread(self._positions, len(scores)))
