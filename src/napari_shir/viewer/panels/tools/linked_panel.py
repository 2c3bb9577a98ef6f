"""The panel that shows another slide of the case beside the reader's."""

import math
from functools import partial

from qtpy.compat import isalive
from qtpy.QtCore import QPointF, QSignalBlocker, Qt
from qtpy.QtGui import QCloseEvent, QColor
from qtpy.QtWidgets import QSizePolicy, QSlider

from napari_shir.viewer import models
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.canvas.sketch import Pointer
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.tools.linked_slide import LinkedSlide
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.slide_pane import SlidePane

_MOST_TURN_DEG = 210  # a section that lies upside down can be adjusted both ways
_ALIGNING = "Aligning the tissue…"
_LINKED = "Out of line? Unlink, drag it into place, and link again."
_UNLINKED = "Drag it until both show the same place, then link again."


class LinkedSlidePanel(Panel):
    """Takes half of the canvas' room while another slide is open, and moves with the canvas."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        camera: models.Camera,
        worklist: Worklist,
        linked: LinkedSlide,
    ) -> None:
        super().__init__(styleSheet=ui.STYLE)
        self._napari, self._camera = napari, camera
        self._worklist, self._linked = worklist, linked
        self._is_placed = False
        self.pane = SlidePane(loop, has_scale_bar=True, surround=QColor("black"))  # as the canvas
        self.hint = ui.Line("quiet")
        self.title = ui.Line("strong", Qt.TextElideMode.ElideMiddle)
        self.back = ui.small_button(
            "Close", "Give the room back to your slide (Esc).", linked.close
        )
        self.link = ui.toggle("Linked", "Pan and zoom the two slides together.", self._toggle_link)
        self.align = ui.small_button(
            "Align", "Align the two by their tissue again.", linked.realign
        )
        self.turn = QSlider(Qt.Orientation.Horizontal, pageStep=15)
        self.turn.setRange(-_MOST_TURN_DEG, _MOST_TURN_DEG)
        self.turn.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.turn.setToolTip("Turn this slide, so that it lies as yours does.")
        self.degrees = ui.label(minimumWidth=self.fontMetrics().horizontalAdvance("-180° "))
        controls = (self.link, self.align, ui.label("Turn"), self.turn, self.degrees)
        parts = (ui.row(self.title, self.back), self.pane, ui.row(*controls, stretch=3), self.hint)
        self.setLayout(ui.column(*parts, spacing=3, fill=[self.pane], margins=(2, 0, 0, 2)))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hide()
        self.turn.valueChanged.connect(self._turn)
        for signal in (self.pane.panned, self.pane.zoomed):
            signal.connect(lambda: linked.lead(self._centre()))
        self.pane.failed.connect(linked.give_up)
        camera.moved.connect(partial(loop.call_soon, self._follow_camera))
        host.closing.connect(self._leave_window)
        loop.watch(self._open_or_close, linked)

    def draw(self) -> None:
        """Show the other slide once it is aligned, with its name and whether it is linked."""
        linked, worklist = self._linked, self._worklist
        other, is_aligned = linked.other, linked.alignment is not None
        title = ""
        if other and other in worklist.slides and worklist.names:
            title = worklist.names.slide_title(worklist.slides.index(other) + 1, other)
        self.title.set(title, tip=title)
        self.pane.set_slide(other if is_aligned else None)
        self.link.setChecked(linked.is_linked)
        for control in (self.link, self.align, self.turn):
            control.setEnabled(is_aligned)
        hint = (_LINKED if linked.is_linked else _UNLINKED) if is_aligned else _ALIGNING
        self.hint.set(hint, tip=hint)
        if linked.alignment and linked.is_linked:
            self._show_turn(linked.alignment.turn_deg)
        self._follow_camera()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._linked.close()

    def _open_or_close(self) -> None:
        """It is no part of `draw`, because it moves the reader's camera."""
        is_open = self._linked.other is not None
        if self._napari.canvas is None or is_open == self._is_placed:
            return
        self._is_placed = is_open
        self._camera.hold()
        if is_open:
            self._napari.show_beside_canvas(self)
        else:
            self._napari.hide_beside_canvas(self)

    def _follow_camera(self) -> None:
        if centre := self._linked.follow():
            self.pane.move_to(QPointF(*centre.place), 1 / centre.px_per_screen_px)

    def _centre(self) -> Pointer:
        return Pointer((self.pane.centre.x(), self.pane.centre.y()), 1 / self.pane.zoom)

    def _toggle_link(self) -> None:
        if self._linked.is_linked:
            self._linked.unlink()
        else:
            self._linked.link(self._centre(), self.pane.turn_deg)

    def _turn(self, clockwise_deg: int) -> None:
        self._show_turn(-clockwise_deg)
        if self._linked.is_linked:
            self._linked.link(self._centre(), self.pane.turn_deg)

    def _show_turn(self, turn_deg: float) -> None:
        self.pane.set_turn(turn_deg)
        if round(self.turn.value() + turn_deg) % 360:
            with QSignalBlocker(self.turn):
                self.turn.setValue(round(math.remainder(-turn_deg, 360)))
        self.degrees.setText(f"{self.turn.value()}°")

    def _leave_window(self) -> None:
        self._linked.close()
        if isalive(self):  # or the window is being closed
            self.pane.set_slide(None)
            self.hide()
            self.deleteLater()
