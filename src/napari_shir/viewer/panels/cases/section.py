"""The worklist, a case's window, the list of labels, and the history."""

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_shir.viewer.cases.bar import CaseBar
from napari_shir.viewer.cases.case_window import CaseWindow
from napari_shir.viewer.cases.history_window import HistoryWindow
from napari_shir.viewer.cases.labels_window import LabelsWindow
from napari_shir.viewer.cases.page import CasesPage
from napari_shir.viewer.cases.worklist import Worklist
from napari_shir.viewer.controller import Controller


class CasesSection(QObject):
    replay_asked = Signal(int)  # a path's id
    report_asked = Signal(str)  # a case's id
    case_opened = Signal()

    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self.worklist = worklist = Worklist(controller)
        self.bar, self.page = CaseBar(worklist), CasesPage(worklist)
        self.case_window = CaseWindow(controller, dock)
        self.labels_window = LabelsWindow(controller, dock)
        self.history_window = HistoryWindow(controller, dock)
        worklist.opened.connect(lambda: self.case_opened.emit())
        worklist.report_asked.connect(lambda case_id: self.report_asked.emit(case_id))
        self.page.details_asked.connect(self.case_window.present_case)
        self.case_window.replay_asked.connect(self.replay_asked)
        self.case_window.report_asked.connect(self.report_asked)

    def show_state(self) -> None:
        """Called on every tick."""
        self.worklist.tick()

    def close_windows(self) -> None:
        """Called when the dock closes."""
        self.case_window.dismiss()
        self.labels_window.dismiss()
        self.history_window.dismiss()

    def step(self, by: int) -> None:
        self.worklist.step(by)

    def edit_labels(self) -> None:
        self.labels_window.present()

    def show_history(self) -> None:
        self.history_window.present()
