"""The dock's first page: the overlay, the differential and the matches, or similar regions."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu, QWidget

from napari_shir.api import Diagnosis, Match
from napari_shir.options import SearchOptions
from napari_shir.paths.journal import ShowingKind
from napari_shir.viewer.blinding import blinded_notes
from napari_shir.viewer.cases.worklist import Worklist
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import Banner, button, column, label, pop_up
from napari_shir.viewer.widgets.overlay_panel import OverlayPanel
from napari_shir.viewer.widgets.regions import RegionsPanel
from napari_shir.viewer.widgets.results import ResultsPanel
from napari_shir.wording import UNFAMILIAR

_BLINDED = "Blinded. Read as usual, then choose Finish… to give your diagnosis and see the matches."
_NO_SLIDE = (
    "Similar cases appear here as you read. Drop a slide on the window, or open one under Cases."
)


class MatchesPage(QWidget):
    report_asked = Signal(str)

    def __init__(self, controller: Controller, worklist: Worklist) -> None:
        super().__init__()
        self._controller, self._worklist = controller, worklist
        self.empty = label(_NO_SLIDE, "quiet", wrap=True)
        self.overlay, self.results, self.regions = OverlayPanel(), ResultsPanel(), RegionsPanel()
        self.blinded, self.answer = Banner(tone="caution"), Banner()
        self.no_matches = Banner()  # why there are none
        self.stop, self.resume = button("Stop"), button("Go on")
        self.mapping, self.suggestion = Banner(self.stop, self.resume), Banner()
        self.notes = label(role="quiet", wrap=True)
        self.search_menu = QMenu(self)
        self.search_view = self.search_menu.addAction("This view")
        self.draw_region = self.search_menu.addAction("Draw a rectangle or polygon")
        self._asked: tuple[str, SearchOptions | None] | None = None
        self._logged: object = None
        layout = column(self.empty, self.blinded, self.answer, self.overlay, spacing=5)
        layout.addWidget(self.no_matches)
        layout.addWidget(self.results, 1)
        layout.addWidget(self.regions, 1)
        # These come and go below the cards, which therefore never move.
        for part in (self.notes, self.mapping, self.suggestion):
            layout.addWidget(part)
        self.setLayout(layout)
        self._connect()
        self._show_advice()

    def show_state(self, is_cramped: bool) -> None:
        controller = self._controller
        workspace, reading, is_blind = controller.workspace, controller.reading, controller.is_blind
        self.blinded.say(_BLINDED if is_blind else None)
        self.empty.setVisible(not (is_blind or controller.advice or controller.stage.path))
        self.answer.say(self._answer())
        verdicts = reading.logbook.verdicts if reading and reading.views else None
        for panel in (self.results, self.regions):
            panel.list.show_state(controller.visiting, verdicts)
            panel.search.setVisible(reading is not None and not is_blind)
            panel.search.setEnabled(controller.is_on_slide)
        self.overlay.setVisible(reading is not None and not is_blind)
        self.overlay.overlays.setChecked(controller.painter.is_shown)
        self.suggestion.say(
            controller.tools.suggestion.describe() if controller.tools.suggestion else None
        )
        if workspace:
            guide, status = workspace.guide, workspace.adviser.status
            trained = bool(guide.labels or not status or status.model)
            self.overlay.show_state(guide, trained, is_cramped)
            self.results.by_look.setChecked(workspace.inquiry.order == "resemblance")
            self.mapping.say(guide.progress())
            self.stop.setVisible(not guide.stopped)
            self.resume.setVisible(guide.stopped)
        self._log_what_is_shown()

    def _answer(self) -> str | None:
        """After a blinded reading: the reader's diagnosis beside the case's."""
        reading = self._controller.reading
        if not (reading and reading.blinded and reading.conclusion and reading.case):
            return None
        mine, known = "; ".join(reading.conclusion.diagnosis), "; ".join(reading.case.labels)
        return f"You said: {mine}\nThe case has: {known or 'no diagnosis'}"

    def _log_what_is_shown(self) -> None:
        """What reached the screen: not an answer that waits under the mouse, or on another page."""
        shown: tuple[ShowingKind, Sequence[Match], Sequence[Diagnosis]]
        if self.regions.isVisible():
            shown = (ShowingKind.REGIONS, self.regions.list.matches, ())
        elif self.results.isVisible():
            shown = (ShowingKind.MATCHES, self.results.list.matches, self.results.diagnoses)
        else:
            return
        if (current := (self._controller.reading, shown)) != self._logged:
            self._logged = current
            if shown[1]:
                self._controller.note_showing(*shown)

    def _connect(self) -> None:
        controller, overlay = self._controller, self.overlay
        on_workspace = controller.on_workspace
        controller.advised.connect(self._show_advice)
        self._worklist.changed.connect(self._show_advice)
        overlay.overlays.clicked.connect(controller.painter.show)
        overlay.view_chosen.connect(controller.go_to)
        overlay.label_chosen.connect(controller.tools.choose_overlay)
        overlay.seen.clicked.connect(on_workspace(lambda w: w.guide.set_whole_slide(False)))
        overlay.whole_slide.clicked.connect(on_workspace(lambda w: w.guide.set_whole_slide(True)))
        self.stop.clicked.connect(on_workspace(lambda w: w.guide.stop()))
        self.resume.clicked.connect(on_workspace(lambda w: w.guide.resume()))
        for panel in (self.results, self.regions):
            panel.list.is_withheld = self._worklist.is_withheld
            panel.list.match_chosen.connect(controller.visit)
            panel.list.report_chosen.connect(self.report_asked)
            panel.list.judged.connect(lambda match, change: controller.judge(match, **change))
            panel.search.setToolTip("Find archived regions like one part of this slide.")
            panel.search.clicked.connect(partial(pop_up, self.search_menu, panel.search))
        by_look = self.results.by_look
        by_look.clicked.connect(
            on_workspace(lambda w: w.inquiry.order_by_look(by_look.isChecked()))
        )
        self.search_view.triggered.connect(controller.tools.search_view)
        self.draw_region.triggered.connect(controller.tools.draw_region)
        self.regions.back.clicked.connect(on_workspace(lambda w: w.regions.clear()))

    def _show_advice(self) -> None:
        try:
            self._draw_advice()
        except Exception:
            parts: list[QWidget] = [self.results, self.regions, *self.overlay.thumbnails]
            for part in (self.notes, *parts):
                part.hide()  # they may still hold the last patient's answer
            raise

    def _draw_advice(self) -> None:
        controller = self._controller
        advice, workspace, reading = controller.advice, controller.workspace, controller.reading
        query = workspace.regions.query if workspace else None
        if workspace:
            self.overlay.show_advice(advice, workspace.pictures)
            if query:
                self.regions.show_query(query, workspace.pictures, bool(controller.blinding))
        earlier, self._asked = self._asked, (advice.text, advice.options) if advice else None
        if is_new := self._asked != earlier:
            self.results.list.verticalScrollBar().setValue(0)
        self.results.show_result(
            advice.result if advice else None,
            workspace.pictures if workspace else None,
            at_once=is_new,
            pins=list(reading.pins.values()) if reading and advice else (),
        )
        self.results.setVisible(query is None)
        self.regions.setVisible(query is not None)
        # That the tissue is unfamiliar is said in the differential's place.
        notes = [x for x in advice.result.notes if x != UNFAMILIAR] if advice and not query else []
        reasons: list[str] = []
        if advice and not query and controller.blinding:
            notes = blinded_notes(notes)
        if advice and not advice.result.matches:
            reasons, notes = notes, []
        self.no_matches.say("\n".join(reasons))
        self.notes.setText("\n".join(notes))
        self.notes.setVisible(bool(notes))
