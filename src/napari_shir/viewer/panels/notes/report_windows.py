"""The open report windows of one library: at most one a case."""

from functools import partial

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_shir.errors import ShirError
from napari_shir.viewer.changes import Correction, ReportText
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.report_file import CaseReport, ReportFile
from napari_shir.viewer.widgets.basics import place_beside
from napari_shir.viewer.widgets.report_window import ReportWindow


class ReportWindows(QObject):
    failed = Signal(object)  # for a case that has no window to say so

    def __init__(self, controller: Controller, reports: ReportFile, dock: QWidget) -> None:
        super().__init__(dock)
        self.windows: dict[str, ReportWindow] = {}
        self._controller, self._reports, self._dock = controller, reports, dock
        self._terms: object = None
        self._own_case_id: str | None = None
        reports.opened.connect(self._show)
        reports.saved.connect(self._update)
        reports.delayed.connect(self._show_delay)
        reports.drafted.connect(self._show_draft)
        reports.failed.connect(self._refuse)

    def close(self) -> None:
        self._reports.lane.drop_newest()
        for case_id, window in list(self.windows.items()):
            if window.has_draft and not self._controller.blinding:
                self._controller.tell(
                    f"Your draft is kept. It returns with the report of {case_id}."
                )
            window.accept()

    def follow_reading(self) -> None:
        """Reports close with their slide. The case's own comes back with its next slide."""
        controller, reading = self._controller, self._controller.reading
        terms = (reading, controller.blinding)
        if reading and terms == self._terms:  # it has only been finished
            return
        self._terms = terms
        own = [case_id for case_id, window in self.windows.items() if window.is_own]
        self._own_case_id = own[0] if own else self._own_case_id
        self.close()
        if reading:
            case_id, self._own_case_id = self._own_case_id, None
            if case_id and case_id == reading.slide.case_id and not controller.is_blind:
                self._reports.open(case_id)

    def _show(self, report: CaseReport) -> None:
        case_id, reading = report.case.case_id, self._controller.reading
        is_own = reading is not None and reading.slide.case_id == case_id
        for other_id, other in list(self.windows.items()):
            if (other_id, other.is_own) != (case_id, is_own) and not other.has_draft:
                other.accept()
        if case_id not in self.windows:
            self.windows[case_id] = self._make_window(report, is_own)
        window = self.windows[case_id]
        window.show_report(report)
        window.show()
        window.raise_()
        window.activateWindow()

    def _make_window(self, report: CaseReport, is_own: bool) -> ReportWindow:
        case_id, reports = report.case.case_id, self._reports
        window = ReportWindow(report, is_own, self._dock)
        place_beside(window, self._dock)
        window.corrected.connect(partial(reports.correct, case_id))
        window.submitted.connect(partial(reports.set_text, case_id))
        controller = self._controller
        if is_own and controller.workspace and controller.reading:
            window.box.file_given.connect(partial(reports.draft_from, case_id))
            root, notebook = controller.workspace.library.root, controller.notebook
            page = notebook.page_of(root, controller.reading, is_report=True)
            if draft := notebook.read(page):  # its window closed with its slide, or with napari
                window.show_draft(draft)
            window.drafted.connect(partial(notebook.write, page))
        window.finished.connect(lambda: self.windows.pop(case_id).deleteLater())
        return window

    def _update(self, report: CaseReport) -> None:
        if window := self.windows.get(report.case.case_id):
            window.show_report(report)

    def _show_delay(self, change: Correction | ReportText) -> None:
        if window := self.windows.get(change.case_id):
            window.show_delay(change.text if isinstance(change, ReportText) else None)

    def _show_draft(self, case_id: str, text: str) -> None:
        if window := self.windows.get(case_id):
            window.show_draft(text)

    def _refuse(self, case_id: str, error: ShirError) -> None:
        if window := self.windows.get(case_id):
            window.refuse(str(error))
        else:
            self.failed.emit(error)
