"""Cases' reports: reading one, correcting its categories, and replacing its text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.library import Case, Library
from napari_shir.library.reports import CaseCategory
from napari_shir.reports import read_report
from napari_shir.viewer.backlog import Backlog, Save
from napari_shir.viewer.changes import Correction, ReportText
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.saver import Saver


@dataclass(frozen=True)
class CaseReport:
    case: Case
    text: str  # empty when the case has none
    categories: tuple[CaseCategory, ...]


class ReportFile:
    """Every call names its case, so that a late reply cannot reach another patient's report."""

    opened = Signal(CaseReport)
    saved = Signal(CaseReport)
    delayed = Signal(object)  # a change that waits for the library to be back
    drafted = Signal(str, str)  # a case's id, and a file's text that is not saved yet
    failed = Signal(str, ShirError)

    def __init__(self, library: Library, saver: Saver) -> None:
        self.lane = Lane("reports", lambda error: None)
        self._library, self._saver = library, saver
        self._backlog = Backlog(library, "A change to a report")

    def open(self, case_id: str) -> None:
        self.lane.submit(
            lambda: self._read(case_id),
            self.opened.emit,
            self._failure(case_id),
            only_if_newest=True,
        )

    def correct(self, case_id: str, key: str, value: str | None) -> None:
        """None withdraws a correction."""
        self._change(Correction(case_id, key, value))

    def set_text(self, case_id: str, text: str) -> None:
        self._change(ReportText(case_id, text))

    def draft_from(self, case_id: str, path: Path) -> None:
        self.lane.submit(
            lambda: read_text_file(path),
            lambda text: self.drafted.emit(case_id, text),
            self._failure(case_id),
        )

    def _change(self, change: Correction | ReportText) -> None:
        def write() -> CaseReport:
            change.save(self._library)
            return self._read(change.case_id)

        delayed = partial(self.delayed.emit, change)
        save = Save(change, write, self.saved.emit, self._failure(change.case_id), delayed)
        self._saver.save(self._backlog, save, self.lane)

    def _read(self, case_id: str) -> CaseReport:
        reports = self._library.reports
        text, categories = reports.text(case_id) or "", tuple(reports.categories(case_id))
        return CaseReport(self._library.case(case_id), text, categories)

    def _failure(self, case_id: str) -> Callable[[ShirError], None]:
        return lambda error: self.failed.emit(case_id, error)


def read_text_file(path: Path) -> str:
    try:
        text = read_report(path)
    except ShirError as error:
        message = str(error)  # worded to follow a table's row number
        raise ShirError(f"T{message[1:]}" if message.startswith("the ") else message) from error
    if not text:
        raise ShirError(f"{path} holds no text.")
    return text
