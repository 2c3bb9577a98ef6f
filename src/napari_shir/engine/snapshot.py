"""The diagnosed cases at one moment, for the searches that score them all, such as by text."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Case, Library, patient_key
from napari_shir.progress import Progress
from napari_shir.reports.analysis import content_digest, is_whole_report
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.numbering import CaseNumbering
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.report_cache import AnalysedReport, load_reports
from napari_shir.search.text.text_model import TextModel

_TEXTS_AT_ONCE = 200  # a long read would block the catalogue's writers


class ParsedCases:
    """Caches parsed cases and reports, so that a new snapshot reads only what has changed."""

    def __init__(self, library: Library, numbering: CaseNumbering, progress: Progress) -> None:
        self._library, self._rows, self._progress = library, numbering.rows, progress
        self._cases: dict[int, Case] = {}
        self._reports: dict[int, AnalysedReport | None] = {}
        self._report_digests: dict[int, str] = {}
        self._rules_digest = ""
        self._reading = threading.Lock()

    def cases(self, numbers: Sequence[int]) -> list[Case]:
        """Return the cases with these numbers."""
        known = self._cases
        return [known.get(n) or known.setdefault(n, self._rows[n].parsed()) for n in numbers]

    def reports(self, numbers: Sequence[int], rules: Rules) -> list[AnalysedReport | None]:
        """Return these cases' analysed reports; None for a case with no report or no label."""
        with self._reading:
            if rules.digest != self._rules_digest:
                self._reports, self._rules_digest = {}, rules.digest
            known, rows = self._reports, self._rows
            new = [n for n in numbers if rows[n].has_report and rows[n].labels and n not in known]
            if new:
                read = load_reports(self._library, self.cases(new), rules, self._progress)
                by_id = {report.case.case_id: report for report in read}
                known |= {number: by_id.get(rows[number].case_id) for number in new}
            return list(map(known.get, numbers))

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
        self._undiagnosed_reports = np.flatnonzero(
            numbering.with_report[: len(diagnosed)] & ~diagnosed
        )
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
        reports = list(filter(None, self._parsed.reports(self.numbers.tolist(), self.rules)))
        return ReportScorer(self.case_order, reports, self.rules, model, library.reports.texts)

    def categories(self, numbers: Sequence[int]) -> list[Mapping[str, str]]:
        """Return these cases' categories. One with no report may still have been given some."""
        given = self._library.reports.corrections()
        reports = self._parsed.reports(numbers, self.rules)
        return [
            report.analysis.categories
            if report
            else {key: value for key, value in given[self._rows[number].case_id].items() if value}
            for number, report in zip(numbers, reports, strict=True)
        ]

    def patients_with_report(self, text: str) -> set[str]:
        """Find the one patient whose report this text is, even in an undiagnosed case.

        A few words could be anybody's, and a text that several patients have is a template.
        """
        if not is_whole_report(text):
            return set()
        content, waiting = content_digest(text), self._undiagnosed_reports.tolist()
        patients = set(self._patients_by_report.get(content, ()))
        others = zip(waiting, self._parsed.report_digests(waiting), strict=True)
        patients |= {self._rows[n].patient_id for n, own in others if own == content}
        return patients if len(set(map(patient_key, patients))) == 1 else set()

    @cached_property
    def _patients_by_report(self) -> dict[str, list[str]]:
        patients: dict[str, list[str]] = {}
        for report in self.reports.reports:
            patients.setdefault(report.content, []).append(report.case.patient_id)
        return patients
