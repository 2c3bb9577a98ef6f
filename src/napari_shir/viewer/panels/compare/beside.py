"""Keeps the visited match beside the reader's slide, at the same magnification."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QMainWindow, QWidget

from napari_shir.api import Match
from napari_shir.errors import ShirError
from napari_shir.paths import View
from napari_shir.viewer.compare.match_panel import MatchPanel
from napari_shir.viewer.compare.visit import Visit
from napari_shir.viewer.controller import Controller


class BesideSection(QObject):
    report_asked = Signal(str)  # a case's id

    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self._lane = controller.lanes.open("match")
        self._match: Match | None = None
        self._own_side: View | None = None  # of the pair, where the canvas cannot show it
        self._own_slide: Path | None = None  # when the visit began
        self.panel: MatchPanel | None = None  # made for the first visit
        controller.archive_changed.connect(self._read_again)

    @property
    def has_pointer(self) -> bool:
        return self.panel is not None and self.panel.isVisible() and self.panel.underMouse()

    def show_state(self) -> None:
        if (match := self._controller.visiting) is not self._match:
            self._match = match
            self._show(match)
        if match and (panel := self.panel):
            panel.follow(self._own_power())
            if self._own_side and (workspace := self._controller.workspace):
                panel.own_side.set(workspace.pictures.get(self._own_side))
            panel.same.setVisible(self._controller.is_on_slide)
            panel.back.setText("Back to my slide" if self._controller.reading else "Close")

    def close_windows(self) -> None:
        self._controller.end_visit()
        self._controller.archive_changed.disconnect(self._read_again)
        self._lane.drop_newest()
        if panel := self.panel:
            self.panel = None
            with suppress(RuntimeError):  # the window is being closed
                panel.clear()
                panel.hide()
                panel.deleteLater()

    def _own_power(self) -> float | None:
        view = self._controller.on_screen
        return view.magnification if view else None

    def _show(self, match: Match | None) -> None:
        self._lane.drop_newest()
        panel = self.panel = self.panel or self._make_panel()
        panel.setVisible(match is not None)
        stage, earlier = self._controller.stage, self._own_slide
        self._own_slide = stage.path
        if match:
            panel.parentWidget().layout().activate()  # the canvas has half of its room from now on
            self._own_side = None if self._controller.show_own_side() else match.query_view
            view, reading = match.query_view, self._controller.reading
            number = reading.number_of(view) if view and reading else None
            panel.announce(match, number, has_inset=self._own_side is not None)
            self._read_again()
            return
        panel.clear()
        if stage.path not in (None, earlier):  # a new slide, which was fitted to half the room
            panel.parentWidget().layout().activate()
            stage.show_whole_slide()
            stage.hold_camera()

    def _read_again(self) -> None:
        """The case may have been given another diagnosis, or been removed."""
        match, workspace = self._match, self._controller.workspace
        if match and match.view and workspace:
            read = partial(Visit.read, workspace.library, match.case_id, match.view)
            self._lane.submit(read, self._take, self._give_up, only_if_newest=True)

    def _take(self, visit: Visit) -> None:
        if self.panel and visit != self.panel.visit:
            self.panel.show_visit(visit)

    def _give_up(self, error: ShirError) -> None:
        self._controller.warn(error)
        self._controller.end_visit()

    def _make_panel(self) -> MatchPanel:
        panel = MatchPanel(self._controller.lanes.open("match-pixels"))
        panel.closed.connect(self._controller.end_visit)
        panel.pane.failed.connect(self._give_up)
        panel.pane.zoomed.connect(self._zoom_own_slide)
        panel.report.clicked.connect(self._ask_for_report)
        # It shares the canvas' own room, and so lies beside it however the docks are arranged.
        window = self._dock
        while not isinstance(window, QMainWindow):
            window = window.parentWidget()
        room = window.centralWidget().layout()
        room.setStretch(0, 1)
        room.addWidget(panel, 1)
        return panel

    def _ask_for_report(self) -> None:
        if self._match:
            self.report_asked.emit(self._match.case_id)

    def _zoom_own_slide(self) -> None:
        controller, panel = self._controller, self.panel
        if panel is None or not panel.same.isChecked():
            return
        if self._own_power():
            controller.stage.zoom_to(panel.pane.power)
            controller.recorder.ignore_this_place(controller.reading)
        else:
            panel.same.setChecked(False)
