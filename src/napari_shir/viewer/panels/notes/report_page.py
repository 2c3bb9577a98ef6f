"""The dock's Report tab: the open case's own report, or another that the reader has asked for."""

from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QKeyEvent

from napari_shir.errors import ShirError
from napari_shir.library import Case
from napari_shir.viewer import models
from napari_shir.viewer.background import WorkQueue
from napari_shir.viewer.background.changes import Correction, ReportText
from napari_shir.viewer.canvas.keys import Escape
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.panels.notes.report_view import ReportView
from napari_shir.viewer.panels.notes.reports import CaseReport, Reports
from napari_shir.viewer.widgets import ui

_NO_SLIDE = "Open a case to read its report here."
_NO_CASE = "This slide belongs to no case yet, so it has no report."


class ReportPage(Panel):
    """Shows one report at a time, and says whose it is. It reads nothing while another tab is up.

    Another case's report lasts until the reader leaves the tab or the slide.
    """

    reveals = models.Reveals.OPEN_CASE
    left = Signal()  # the dock returns to the tab before

    def __init__(
        self,
        loop: models.EventLoop,
        notices: models.Notices,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        notebook: models.Notebook,
        keys: models.Keys,
        reports: Reports,
    ) -> None:
        super().__init__()
        self.view: ReportView | None = None
        self._notices, self._library, self._reading = notices, library, reading
        self._disclosure, self._notebook = disclosure, notebook
        self._keys, self._reports, self._reads = keys, reports, WorkQueue(loop)
        self._is_in_front = False
        self._opened_under: object = (reading.reading, disclosure.exclusions)
        self._lay_out()
        self.hide()
        self.visibility_changed.connect(self._follow_tab)
        reports.opened.connect(self._open)
        reports.saved.connect(self._show_saved)
        reports.delayed.connect(self._show_delay)
        reports.drafted.connect(self._show_draft)
        reports.failed.connect(self._refuse)
        library.closing.connect(self._forget)
        library.edited.connect(self._read)
        reading.switched.connect(self._follow_reading)

    def present(self) -> None:
        """Bring the tab to the front."""
        super().present()
        self.show()

    def leave(self) -> None:
        """Return to the tab before."""
        if self._is_in_front:
            self.left.emit()
            self.hide()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:  # the text box keeps it from the window's shortcut
            self.leave()
        else:
            super().keyPressEvent(event)

    def _lay_out(self) -> None:
        self.whose, self.case = ui.Line("strong"), ui.Line()
        self.back = ui.small_button("Back", "Return to the tab before (Esc).", self.leave)
        self._header = ui.Banner(self.back)
        self._header.message.hide()
        self._header.layout().insertLayout(0, ui.column(self.whose, self.case, spacing=0), 1)
        self._header.layout().setContentsMargins(8, 2, 4, 2)
        self.message = ui.label(role="quiet", wrap=True, alignment=Qt.AlignmentFlag.AlignCenter)
        self.setLayout(ui.column(self._header, self.message, fill=[self.message]))

    @property
    def _own_id(self) -> str | None:
        reading = self._disclosure.reading
        return reading.slide.case_id if reading else None

    def _follow_tab(self, is_in_front: bool) -> None:
        if is_in_front == self._is_in_front:
            return
        self._is_in_front = is_in_front
        self._keys.set_escape(Escape.REPORT, self.leave if is_in_front else None)
        if not (is_in_front or (self.view and self.view.is_own)):
            self._show(None)
        self._read()

    def _follow_reading(self) -> None:
        """Nothing of the last slide stays, and another case's report goes with its match."""
        now = (self._reading.reading, self._disclosure.exclusions)
        earlier, self._opened_under, view = self._opened_under, now, self.view
        if now[0] is None or now != earlier:  # or else the reading has only been finished
            if view and view.has_draft:
                text = f"Your draft is kept. It returns with the report of {view.case_id}."
                self._notices.tell(text, names_cases=True)
            self._forget()
            if view and not view.is_own:
                self.leave()
        self._read()

    def _forget(self) -> None:
        self._reports.cancel_opening()
        self._reads.drop_latest()
        self._show(None)

    def _read(self) -> None:
        """Read the report that is shown again, or with none shown the open case's own."""
        self._reads.drop_latest()
        case_id, library = self.view.case_id if self.view else self._own_id, self._library.library
        if not self._is_in_front:
            return
        if case_id and library:
            read = partial(CaseReport.read, library, case_id)
            self._reads.submit_latest(read, self._show, self._show_failure)
        else:
            self.message.setText(_NO_CASE if self._disclosure.reading else _NO_SLIDE)

    def _open(self, report: CaseReport) -> None:
        if self._disclosure.allows(self.reveals):
            self._show(report)
            self.present()
            self._reads.drop_latest()  # it is fresh
            if self.view:
                self.view.highlight()

    def _show(self, report: CaseReport | None) -> None:
        """Show this report, in a view of its own unless it is the one that is shown already."""
        reading, view, page = self._disclosure.reading, self.view, None
        if report and reading and report.case.case_id == self._own_id:
            page = self._notebook.page_of(reading, is_report=True)
        if view and report and (view.case_id, view.draft_page) == (report.case.case_id, page):
            view.show_report(report)
        else:
            if view:
                self.layout().removeWidget(view)
                view.dismiss()
            self.view = ReportView(self._reports, self._notebook, report, page) if report else None
            if self.view:
                self.layout().addWidget(self.view, 1)
        self.message.setText("")
        self.message.setVisible(report is None)
        self._draw_header(report.case if report else None)

    def _draw_header(self, case: Case | None) -> None:
        reading = self._disclosure.reading
        own, is_own = reading.case if reading else None, bool(self.view and self.view.is_own)
        if is_own:
            whose = "This case's report"
        elif case and own and own.patient_key == case.patient_key:
            whose = "This patient's report, from another case"
        else:
            whose = "Another patient's report" if reading else "A report from the archive"
        names = " · ".join([case.case_id, *(() if is_own else case.labels)]) if case else ""
        self.whose.set(whose if case else "")
        self.case.set(names, tip=names)
        self._header.setProperty("tone", "" if is_own else "caution")
        self._header.style().polish(self._header)
        self._header.setVisible(case is not None)

    def _show_failure(self, error: ShirError) -> None:
        if self.view and self.view.has_draft:
            self.view.problem.say(str(error), is_error=True)
        else:  # its case may have been removed
            self._show(None)
            self.message.setText(str(error))

    def _view_of(self, case_id: str) -> ReportView | None:
        return self.view if self.view and self.view.case_id == case_id else None

    def _show_saved(self, report: CaseReport) -> None:
        if view := self._view_of(report.case.case_id):
            view.show_report(report, was_saved=True)

    def _show_delay(self, change: Correction | ReportText) -> None:
        if view := self._view_of(change.case_id):
            view.show_delay(change)

    def _show_draft(self, case_id: str, text: str) -> None:
        if (view := self._view_of(case_id)) and view.is_own:
            view.show_draft(text)

    def _refuse(self, case_id: str, error: ShirError) -> None:
        if self._is_in_front and (view := self._view_of(case_id)):
            view.refuse(str(error))
        else:
            self._notices.warn(error)
