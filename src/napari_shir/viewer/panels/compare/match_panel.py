"""The panel that shows up to four open matches beside the reader's slide."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QFileDialog, QGridLayout, QMenu, QSizePolicy

from napari_shir.api import Match
from napari_shir.errors import ShirError
from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import Escape
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.compare.match_pane import MatchPane
from napari_shir.viewer.panels.compare.snapshot import FILE_NAME, SnapshotPart, Snapshots
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.panels.notes.summaries import ReportSummaries
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.slide_field import SlideField

_COLUMNS = 2


class MatchPanel(Panel):
    """Shares the canvas' room while a match is open, and keeps to its magnification."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        keys: models.Keys,
        notices: models.Notices,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        camera: models.Camera,
        disclosure: models.Disclosure,
        open_match: models.OpenMatch,
        thumbnails: models.Thumbnails,
        reports: Reports,
        summaries: ReportSummaries,
        snapshots: Snapshots,
    ) -> None:
        super().__init__(styleSheet=ui.STYLE)
        self._loop, self._napari, self._keys, self._notices = loop, napari, keys, notices
        self._library, self._slide, self._camera = library, slide, camera
        self._disclosure, self._open_match, self._thumbnails = disclosure, open_match, thumbnails
        self._reports, self._summaries, self._snapshots = reports, summaries, snapshots
        self.panes: list[MatchPane] = []  # those of the open matches, in their order
        self._spare_panes: list[MatchPane] = []
        self._current: Match | None = None
        tip = "Zoom all the slides together. That adds no view."
        self.same = ui.toggle("Same magnification", tip, self._match_magnification)
        step = open_match.step
        self.previous = ui.small_button("Previous", "The previous match (P).", partial(step, -1))
        self.next = ui.small_button("Next", "The next match (N).", partial(step, 1))
        self.menu = QMenu(self)
        self.save = ui.action(self.menu, "Save as PNG…", self._save_snapshot)
        self.copy = ui.action(self.menu, "Copy to the clipboard", self._copy_snapshot)
        tip = "A picture of this comparison, with scale bars and no identifiers."
        self.snapshot = ui.small_button("Snapshot ▾", tip)
        self.snapshot.clicked.connect(partial(ui.pop_up, self.menu, self.snapshot))
        self.back = ui.small_button("", "Close the comparison (Esc).", open_match.close)
        controls = (self.previous, self.next, self.same, ui.SPARE, self.snapshot, self.back)
        self._grid = QGridLayout(spacing=4)
        bar = ui.row(*controls, stretch=3, spacing=3)
        self.setLayout(ui.column(bar, self._grid, spacing=2, fill=[self._grid]))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hide()
        host.closing.connect(self._leave_window)
        loop.watch(self._follow_matches, open_match)

    @property
    def current(self) -> MatchPane | None:
        """The pane of the match whose pair the reader's slide shows."""
        return next((pane for pane in self.panes if pane.match == self._current), None)

    def draw(self) -> None:
        """Show the summaries and insets that are ready, and keep to the canvas' magnification."""
        if self._current is None:
            return
        self._keys.set_escape(Escape.BESIDE_SLIDE, self._open_match.close)
        for pane in self.panes:
            self._draw_pane(pane)
        self._match_magnification()
        self.same.setVisible(self._slide.is_usable or len(self.panes) > 1)
        self.previous.setEnabled(self._open_match.neighbour(-1) is not None)
        self.next.setEnabled(self._open_match.neighbour(1) is not None)
        self.snapshot.setEnabled(all(pane.shown for pane in self.panes))
        own = "Back to my slide" if self._disclosure.reading else "Close"
        self.back.setText("Back to the gallery" if self._open_match.is_gallery_open else own)

    def snapshot_parts(self) -> list[SnapshotPart]:
        """Return the reader's field and each match's, as they are now, all of one size."""
        panes = [x for x in self.panes if x.pane.slide]
        if not panes:
            return []
        parts, size = [], (panes[0].pane.width(), panes[0].pane.height())
        if (slide := self._slide.record) and self._camera.view:
            height, width = self._camera.screen_px
            middle = self._camera.pointer(width / 2, height / 2)
            field = SlideField(slide, middle.place, slide.mpp * middle.px_per_screen_px, *size)
            parts.append(SnapshotPart("My slide", field))
        for x in panes:
            if theirs := x.pane.slide:
                centre = x.pane.centre.x(), x.pane.centre.y()
                field = SlideField(theirs, centre, theirs.mpp / x.pane.zoom, *size)
                parts.append(SnapshotPart(f"Match: {x.diagnosis.full_text}", field))
        return parts

    def closeEvent(self, event: QCloseEvent) -> None:
        """Another panel is taking its place. Unless that is the gallery, the gallery stays away."""
        if self._open_match.match:
            self._open_match.is_gallery_open = False
        self._open_match.close()
        self._follow_matches()  # at once, before that panel takes Esc

    def _follow_matches(self) -> None:
        """Open or close. It is no part of `draw`, because it moves the reader's camera."""
        matches, current = self._open_match.matches, self._open_match.match
        if (matches, current) == (tuple(pane.match for pane in self.panes), self._current):
            return
        earlier, self._current = self._current, current
        self._arrange(matches)
        if current is None:
            self._napari.hide_beside_canvas(self)
            self._keys.set_escape(Escape.BESIDE_SLIDE, None)
            return
        self._napari.show_beside_canvas(self, min(len(matches), _COLUMNS))
        self._napari.lay_out_canvas()
        if current != earlier:
            is_on_canvas = self._open_match.show_own_side()
            for pane in self.panes:
                is_inset = pane.match == current and not is_on_canvas
                pane.inset = current.query_view if is_inset else None
            self.same.setChecked(True)
        self.draw()

    def _arrange(self, matches: tuple[Match, ...]) -> None:
        """Give each match a pane. One that was open already stays where it has been moved to."""
        kept = {pane.match: pane for pane in self.panes if pane.match in matches}
        for pane in self.panes:
            self._grid.removeWidget(pane)
            if pane.match not in kept:
                pane.set_match(None)
                pane.hide()
                self._spare_panes.append(pane)
        self.panes = [kept.get(match) or self._pane_for(match) for match in matches]
        for position, pane in enumerate(self.panes):
            self._grid.addWidget(pane, *divmod(position, _COLUMNS))
            pane.show()

    def _pane_for(self, match: Match) -> MatchPane:
        pane = self._spare_panes.pop() if self._spare_panes else self._new_pane()
        view, reading = match.query_view, self._disclosure.reading
        pane.inset = None
        pane.set_match(match, reading.number_of(view) if view and reading else None)
        return pane

    def _new_pane(self) -> MatchPane:
        pane, open_match = MatchPane(self._loop, self._library), self._open_match
        pane.chosen.connect(open_match.add)
        pane.removed.connect(open_match.remove)
        pane.report_chosen.connect(lambda match: self._reports.open(match.case_id))
        pane.placed.connect(self.draw)
        pane.fitted.connect(partial(self.same.setChecked, False))
        pane.failed.connect(partial(self._give_up, pane))
        pane.pane.zoomed.connect(partial(self._zoom_others, pane))
        return pane

    def _draw_pane(self, pane: MatchPane) -> None:
        case = pane.shown.case if pane.shown else None
        summary = self._summaries.get(case.case_id) if case and case.has_report else ""
        pane.summary.set(summary or ("No report" if case and not case.has_report else ""), summary)
        pane.own_side.set(self._thumbnails.get(pane.inset) if pane.inset else None)
        pane.own_side.setVisible(pane.inset is not None)
        ui.set_flag(pane.heading, "chosen", len(self.panes) > 1 and pane is self.current)

    def _give_up(self, pane: MatchPane, error: ShirError) -> None:
        """Close a match, and tell the reader why it cannot be shown."""
        if pane.match:
            self._notices.warn(error)
            self._open_match.remove(pane.match)

    def _match_magnification(self) -> None:
        """With no slide of the reader's own, the current match sets it."""
        view, current = self._camera.view, self.current
        power = (view and view.magnification) or (current and current.pane.power)
        if power and self.same.isChecked():
            for pane in self.panes:
                pane.pane.zoom_to(power)

    def _zoom_others(self, zoomed: MatchPane) -> None:
        if self.same.isChecked():
            for pane in self.panes:
                pane.pane.zoom_to(zoomed.pane.power)
            if self._camera.view:
                self._camera.zoom_to(zoomed.pane.power)
                self._camera.mark_passive()

    def _copy_snapshot(self) -> None:
        if parts := self.snapshot_parts():
            self._snapshots.copy(parts)

    def _save_snapshot(self) -> None:
        if parts := self.snapshot_parts():
            dialog = QFileDialog(self.window(), "Save the snapshot", filter="PNG (*.png)")
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix("png")
            dialog.selectFile(FILE_NAME)
            dialog.fileSelected.connect(lambda name: self._snapshots.save(parts, Path(name)))
            dialog.open()

    def _leave_window(self) -> None:
        self._open_match.close()
        self._napari.restore_layer_panels()
        with suppress(RuntimeError):  # the window is being closed
            self._arrange(())
            self.hide()
            self.deleteLater()
