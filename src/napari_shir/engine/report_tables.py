"""Keeps the tables of a library's reports, so that a change or a start reads only a few reports.

One large table has the reports as they once were, and a large library saves it. A small one has
those that have come or changed since.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Library, postponing_erasure
from napari_shir.library.cases.archive import archive_version, descends_from
from napari_shir.library.catalogue.case_rows import CaseRow
from napari_shir.library.table_cache import TableCache, packed, unpacked
from napari_shir.progress import Progress
from napari_shir.reports.analysis import TERMS_VERSION
from napari_shir.reports.categories import Rules
from napari_shir.search.numbered_rows import NumberedRows
from napari_shir.search.text.report_cache import load_reports
from napari_shir.search.text.report_index import ReportIndex
from napari_shir.search.text.report_table import ReportTable
from napari_shir.search.text.term_matrix import Terms

LEAST_REPORTS = 2_000  # fewer are laid out anew in a moment
_MOST_CHANGED = 1 / 20  # of the large table; with more, it is made anew


@dataclass(frozen=True, eq=False)
class IndexedReports:
    """An index of some cases' reports. The arrays follow its order."""

    index: ReportIndex
    numbers: NDArray[np.intp]  # of their cases
    contents: NDArray[np.bytes_]  # digests by which a copy is recognised


@dataclass(frozen=True, eq=False)
class _CaseReports:
    reports: ReportTable
    versions: NDArray[np.int64]  # of their cases
    contents: NDArray[np.bytes_]
    rules_digest: str


class ReportTables:
    """Indexes the reports of a library's cases, again and again as they change. Thread-safe."""

    def __init__(self, library: Library, rows: NumberedRows, progress: Progress) -> None:
        self._library, self._rows, self._progress = library, rows, progress
        self._lock = threading.Lock()
        self._first_revision = archive_version(library).state.archive_revision
        self._large: _CaseReports | None = None

    def indexed(self, numbers: NDArray[np.intp], rules: Rules) -> IndexedReports:
        """Index these cases' reports, except that of a case which has been removed meanwhile."""
        rows = [self._rows[number] for number in numbers.tolist()]
        versions = _versions(rows)
        with self._lock:
            if self._large is None or self._large.rules_digest != rules.digest:
                self._large = self._load(rules) if len(rows) >= LEAST_REPORTS else None
            if self._large is None or _is_outdated(self._large, versions):
                self._large = None  # frees its memory
                self._large = self._read_all(rows, rules)
            tables = [self._large]
            if new := np.flatnonzero(~np.isin(versions, self._large.versions)).tolist():
                common = self._large.reports.terms.common
                tables.append(self._read([rows[n] for n in new], rules, common))
        held = np.concatenate([table.versions for table in tables])
        is_current, order = np.isin(held, versions), versions.argsort()
        return IndexedReports(
            ReportIndex([table.reports for table in tables], is_current, rules),
            numbers[order[versions[order].searchsorted(held[is_current])]],
            np.concatenate([table.contents for table in tables])[is_current],
        )

    def _read(self, rows: Sequence[CaseRow], rules: Rules, common: Terms | None) -> _CaseReports:
        cases, row_of = [row.parsed() for row in rows], {row.case_id: row for row in rows}
        reports = load_reports(self._library, cases, rules, self._progress)
        return _CaseReports(
            ReportTable.of([report.analysis for report in reports], rules, common),
            _versions([row_of[report.case.case_id] for report in reports]),
            np.array([report.content for report in reports], "S"),
            rules.digest,
        )

    def _read_all(self, rows: Sequence[CaseRow], rules: Rules) -> _CaseReports:
        cache, table = TableCache(self._library, "reports"), self._read(rows, rules, None)
        if len(rows) >= LEAST_REPORTS:
            revision = archive_version(self._library).state.archive_revision
            if descends_from(self._library, self._first_revision):  # else `rows` are another's
                made_from = packed([revision, rules.digest, TERMS_VERSION])
                own = {"versions": table.versions, "contents": table.contents}
                with postponing_erasure(self._library):
                    cache.save({"made_from": made_from, **own, **table.reports.columns()})
        return table

    def _load(self, rules: Rules) -> _CaseReports | None:
        columns = TableCache(self._library, "reports").load() or {}
        with suppress(LookupError, ValueError):
            revision, *reading = unpacked(columns["made_from"])
            if reading == [rules.digest, TERMS_VERSION] and descends_from(self._library, revision):
                reports = ReportTable.restored(columns)
                return _CaseReports(reports, columns["versions"], columns["contents"], rules.digest)
        return None


def _versions(rows: Sequence[CaseRow]) -> NDArray[np.int64]:
    """Identify cases as they are now. A change's number alone comes again after a restore."""
    return np.array([row.change ^ row.paths_stamp for row in rows], np.int64)


def _is_outdated(table: _CaseReports, versions: NDArray[np.int64]) -> bool:
    kept = np.count_nonzero(np.isin(versions, table.versions))
    return bool(max(len(versions), len(table.versions)) - kept > _MOST_CHANGED * kept)
