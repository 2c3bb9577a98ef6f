"""The diagnosed cases at one moment, for the searches that score them all, such as by text."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_shir.engine.report_tables import IndexedReports, ReportTables
from napari_shir.library import Case, Library, patient_key
from napari_shir.progress import Progress
from napari_shir.reports.analysis import Analysis, content_digest, is_whole_report
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.numbering import CaseNumbering
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.report_cache import analysed_texts, load_reports
from napari_shir.search.text.text_model import TextModel

_TEXTS_AT_ONCE = 200  # a long read would block the catalogue's writers
_REPORTS_WITHOUT_INDEX = 200  # a filter reads so few by themselves, rather than wait for the index


class ParsedCases:
    """Caches parsed cases and reports, so that a new snapshot reads only what has changed."""

    def __init__(self, library: Library, numbering: CaseNumbering, progress: Progress) -> None:
        self._library, self._rows, self._progress = library, numbering.rows, progress
        self.tables = ReportTables(library, numbering.rows, progress)
        self._cases: dict[int, Case] = {}
        self._report_digests: dict[int, str] = {}

    def cases(self, numbers: Sequence[int]) -> list[Case]:
        """Return the cases with these numbers."""
        known = self._cases
        return [known.get(n) or known.setdefault(n, self._rows[n].parsed()) for n in numbers]

    def analyses(self, numbers: Sequence[int], rules: Rules) -> dict[str, Analysis]:
        """Load the analyses of these cases' reports, by case id."""
        reports = load_reports(self._library, self.cases(numbers), rules, self._progress)
        return {report.case.case_id: report.analysis for report in reports}

    def report_digests(self, numbers: Sequence[int]) -> list[str]:
        """Return their reports' digests, which cost far less than an analysis."""
        new = [number for number in numbers if number not in self._report_digests]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            ids = {n: self._rows[n].case_id for n in new[start : start + _TEXTS_AT_ONCE]}
            texts = self._library.reports.texts(ids.values())
            self._report_digests |= {
                n: content_digest(texts.get(key, "")) for n, key in ids.items()
            }
        return [self._report_digests[number] for number in numbers]


class CaseSnapshot:
    """The diagnosed cases in one fixed order. Each part is made when a query first needs it."""

    def __init__(
        self, library: Library, numbering: CaseNumbering, parsed: ParsedCases, model: str | None
    ) -> None:
        self._library, self._rows, self._parsed = library, numbering.rows, parsed
        self._diagnosed = diagnosed = numbering.diagnosed()
        with_report = numbering.with_report[: len(diagnosed)]
        self._with_report = np.flatnonzero(with_report & diagnosed)
        self._undiagnosed_reports = np.flatnonzero(with_report & ~diagnosed)
        self._text_model = model

    @cached_property
    def rules(self) -> Rules:
        """The library's rules for finding categories in a report."""
        return self._library.reports.rules()

    @cached_property
    def numbers(self) -> NDArray[np.intp]:
        """Each case's number in the `CaseNumbering`, by its place in `case_order`."""
        numbers = np.flatnonzero(self._diagnosed).tolist()
        return np.array(sorted(numbers, key=self._rows.case_ids.__getitem__), np.intp)

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """The inverse of `numbers`, with -1 for a case that is not diagnosed."""
        places = np.full(len(self._diagnosed), -1)
        places[self.numbers] = np.arange(len(self.numbers))
        return places

    @cached_property
    def case_order(self) -> CaseOrder:
        """The cases, sorted by id."""
        return CaseOrder(self._parsed.cases(self.numbers.tolist()))

    def by_number(self, side: SideScores) -> SideScores:
        """Rearrange scores from the order of `case_order` to that of the cases' numbers."""
        scores, likeness = np.full((2, len(self._diagnosed)), np.nan, np.float32)
        scores[self.numbers], likeness[self.numbers] = side.scores, side.likeness
        return SideScores(scores, likeness, side.shares)

    @cached_property
    def reports(self) -> ReportScorer:
        """The scorer of texts against these cases' reports."""
        library, model = self._library, None
        if self._text_model:
            model = TextModel.load(library.models_folder / self._text_model)
            model = model.under_present_names(library)
        indexed = self._indexed
        positions = self.places[indexed.numbers]
        return ReportScorer(self.case_order, indexed.index, positions, model, library.reports.texts)

    def passages(self, query: Analysis, case_ids: list[str]) -> dict[str, str]:
        """Quote why these cases' reports matched. A case with no report is left out."""
        reports = analysed_texts(self._library, case_ids, self.rules)
        return dict(
            zip(reports, self._indexed.index.passages(query, reports.values()), strict=True)
        )

    def categories(self, numbers: Sequence[int], key: str) -> list[str | None]:
        """Return diagnosed cases' values of a category. A case with no report may be given one."""
        ids, stated = self._rows.case_ids, dict[int, str]()
        unread = np.intersect1d(np.array(numbers, np.intp), self._with_report).tolist()
        if len(unread) > _REPORTS_WITHOUT_INDEX:
            indexed, unread = self._indexed, []
            stated = dict(zip(indexed.numbers.tolist(), indexed.index.stated(key), strict=True))
        # The numbering goes on, and a filter remembers what it is told of each number.
        unread += [n for n in numbers if n >= len(self._diagnosed) and self._rows[n].labels]
        values = self._library.reports.corrections(ids[n] for n in numbers if n not in stated)
        for case_id, analysis in self._parsed.analyses(unread, self.rules).items():
            values[case_id] |= analysis.categories
        return [(stated[n] if n in stated else values[ids[n]].get(key)) or None for n in numbers]

    def patients_with_report(self, text: str) -> set[str]:
        """Find the one patient whose report this text is, even in an undiagnosed case.

        A few words could be anybody's, and a text that several patients have is a template.
        """
        if not is_whole_report(text):
            return set()
        content, waiting = content_digest(text), self._undiagnosed_reports.tolist()
        indexed = self._indexed
        copies = indexed.numbers[indexed.contents == content.encode()]
        patients = {self._rows[number].patient_id for number in copies.tolist()}
        others = zip(waiting, self._parsed.report_digests(waiting), strict=True)
        patients |= {self._rows[n].patient_id for n, own in others if own == content}
        return patients if len(set(map(patient_key, patients))) == 1 else set()

    @cached_property
    def _indexed(self) -> IndexedReports:
        """Two threads may each make their own, in different orders. So read it once in a method."""
        by_id = self.numbers[np.isin(self.numbers, self._with_report)]  # as an import reads them
        return self._parsed.tables.indexed(by_id, self.rules)
