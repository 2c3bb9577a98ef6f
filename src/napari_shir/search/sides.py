"""A query's image and its text, each scored against every case of a roster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from napari_shir.reports.analysis import Analysis, analyse
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import Roster, Side, diagnosed_side
from napari_shir.search.overlap import Overlap
from napari_shir.search.ranking import CaseIndex, Vectors
from napari_shir.search.report_cache import CaseReport
from napari_shir.search.report_index import ReportIndex
from napari_shir.search.text_model import TextModel

if TYPE_CHECKING:
    from napari_shir.search.doc2vec import Doc2VecIndex


def without_diagnosis(vector: Vectors, shares: dict[str, float] | None) -> Vectors:
    """A trained path vector begins with one value for each label."""
    looks = vector.copy()
    looks[: len(shares or ())] = 0
    return looks


class PathSides:
    def __init__(self, roster: Roster, index: CaseIndex) -> None:
        self._roster, self._index = roster, index
        self._positions = roster.positions(index.cases)

    def side(self, vector: Vectors, shares: dict[str, float] | None) -> Side:
        looks = without_diagnosis(vector, shares)
        scores, likeness = (self._index.scores(query) for query in (vector, looks))
        spread = self._roster.spread
        return Side(spread(self._positions, scores), spread(self._positions, likeness), shares)


class ReportSides:
    def __init__(
        self,
        roster: Roster,
        reports: Sequence[CaseReport],
        rules: Rules,
        model: TextModel | None,
        texts: Callable[[list[str]], dict[str, str]],
    ) -> None:
        """`texts` gives reports by case id."""
        self.reports, self.model = reports, model
        self.index = ReportIndex([report.analysis for report in reports], rules)
        self._roster, self._texts, self._rules = roster, texts, rules
        self._positions = roster.positions([report.case for report in reports])

    def default(self, query: Analysis) -> Side:
        plain, shares = self.untrained(query), self.model.shares(query) if self.model else None
        return replace(diagnosed_side(self._roster, plain.likeness, shares), overlap=plain.overlap)

    def untrained(self, query: Analysis) -> Side:
        return self._side(self.index.likeness(query), self.index.overlap(query))

    def cosine(self, query: Analysis) -> Side:
        return self._side(self.index.cosine(query), self.index.overlap(query))

    def categories(self, query: Analysis) -> Side:
        overlap = self.index.overlap(query, by_paper_categories=True)
        return self._side(self.index.category_likeness(query), overlap)

    def doc2vec(self, text: str) -> Side:
        overlap = self.index.overlap(analyse(text, self._rules))
        return self._side(self._doc2vec.cosine(text), overlap)

    @cached_property
    def _doc2vec(self) -> "Doc2VecIndex":
        from napari_shir.search.doc2vec import Doc2VecIndex  # gensim is slow to import

        texts = self._texts(ids := [report.case.case_id for report in self.reports])
        return Doc2VecIndex([texts.get(case_id, "") for case_id in ids])  # it may be removed

    def _side(self, values: Vectors, overlap: Overlap) -> Side:
        scores = self._roster.spread(self._positions, values)
        return Side(scores, scores, overlap=overlap.spread(self._positions, len(scores)))
