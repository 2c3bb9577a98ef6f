"""Cases' reports: reading one, correcting its categories, and replacing its text."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.library import Case, Library
from napari_shir.library.reports import CaseCategory
from napari_shir.reports.diagnosis import DiagnosisLine
from napari_shir.viewer.background import Event, WorkQueue
from napari_shir.viewer.background.changes import Correction, ReportText
from napari_shir.viewer.background.save_queue import PendingSaves, Save
from napari_shir.viewer.models import CurrentLibrary, Disclosure, EventLoop, Reveals, SaveQueue
from napari_shir.viewer.search.query import read_text_file


@dataclass(frozen=True)
class CaseReport:
    """A case with its report's text, diagnosis line and organ's categories."""

    case: Case
    text: str  # empty when the case has none
    categories: tuple[CaseCategory, ...]
    diagnosis: DiagnosisLine | None

    @classmethod
    def read(cls, library: Library, case_id: str) -> "CaseReport":
        """Read a case's report. This belongs off the Qt thread."""
        found = library.reports.findings(case_id)
        return cls(library.case(case_id), found.text, found.categories, found.diagnosis)


class Reports:
    """Reads and changes the open library's reports. `ReportPage` shows what it emits.

    Every call names its case, so that a late reply cannot reach another patient's report.
    """

    def __init__(
        self, loop: EventLoop, saves: SaveQueue, library: CurrentLibrary, disclosure: Disclosure
    ) -> None:
        self.opened, self.saved = Event(), Event()  # with a `CaseReport`
        self.delayed = Event()  # with a change that waits for the library to be back
        self.drafted = Event()  # with a case's id, and a file's text that is not saved yet
        self.failed = Event()  # with a case's id and a `ShirError`
        self._loop, self._saves, self._library, self._disclosure = loop, saves, library, disclosure
        self._reads, self._files = WorkQueue(loop), WorkQueue(loop)
        self._pending: PendingSaves | None = None
        library.closing.connect(self.cancel_opening)
        library.closing.connect(self._files.restart)

    def open(self, case_id: str) -> None:
        """Bring up a case's report in the Report tab, unless the reader is blind."""
        if (library := self._library.library) and self._disclosure.allows(Reveals.OPEN_CASE):
            read = partial(CaseReport.read, library, case_id)
            self._reads.submit_latest(read, self.opened.emit, partial(self.failed.emit, case_id))

    def cancel_opening(self) -> None:
        """Drop a report that has been asked for and has not been read yet."""
        self._reads.drop_latest()

    def set_text(self, case_id: str, text: str) -> None:
        """Replace a case's report."""
        self._save(ReportText(case_id, text))

    def correct(self, case_id: str, key: str, value: str | None) -> None:
        """Correct one category of a case's report, or with None withdraw the correction."""
        self._save(Correction(case_id, key, value))

    def draft_from(self, case_id: str, path: Path) -> None:
        """Read a text file or a PDF, and emit `drafted`."""
        done, fail = partial(self.drafted.emit, case_id), partial(self.failed.emit, case_id)
        self._files.submit(partial(read_text_file, path), done, fail)

    def _save(self, change: Correction | ReportText) -> None:
        if (library := self._library.library) is None:
            return

        def write() -> CaseReport:
            change.save(library)
            return CaseReport.read(library, change.case_id)

        # Once another library is open, a case of the same id is another patient's.
        def done(report: CaseReport) -> None:
            if library is self._library.library:
                self.saved.emit(report)
                self._library.refresh()

        def refuse(error: ShirError) -> None:
            if library is self._library.library:
                self.failed.emit(change.case_id, error)
            else:
                self._loop.failed.emit(error)

        def delay() -> None:
            if library is self._library.library:
                self.delayed.emit(change)

        if self._pending is None or self._pending.library is not library:
            self._pending = PendingSaves(library, "A change to a report")
        self._saves.save(self._pending, Save(change, write, done, refuse, delay))
