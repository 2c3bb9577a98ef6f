"""The whole slide in a corner of the canvas: where the reader is, and what they have seen."""

from contextlib import suppress
from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QLayout

from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import POWER_KEYS
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets.event_filter import EventFilter
from napari_shir.viewer.widgets.figures import BLUE, ORANGE, Box, Shading
from napari_shir.viewer.widgets.slide_pane import SlidePane, nearest_on
from napari_shir.viewer.widgets.ui import STYLE, column, label, row, small_button
from napari_shir.wording import power

_HEIGHT_PX = (48, 140)  # least and most
_INSET_PX = 6
_SEEN_POWERS, _SEEN_OPACITIES = (4, 10, 40), (0.3, 0.5, 0.8)
_STYLE = 'QPushButton[role="small"] { padding: 1px 3px; } QLabel { padding: 0; }'


class _MapPane(SlidePane):
    chosen = Signal(float, float)  # x and y on the slide

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.slide and event.buttons() & Qt.MouseButton.LeftButton:
            place = nearest_on(self.slide, self.on_slide(event.position()))
            self.chosen.emit(place.x(), place.y())

    mousePressEvent = mouseMoveEvent

    def wheelEvent(self, event: QWheelEvent) -> None:
        """It always shows the whole slide."""


class SlideMap(Panel):
    """Lies on napari's canvas. A click on its picture or on a magnification moves the camera."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
    ) -> None:
        super().__init__(styleSheet=STYLE + _STYLE, cursor=Qt.CursorShape.ArrowCursor)
        self._napari, self._slide, self._camera = napari, slide, camera
        self._reading, self._disclosure = reading, disclosure
        self._seen_views: list[View] = []
        self._seen = Shading((), BLUE)
        self.map, self.power = _MapPane(loop), label(role="strong")
        self.map.setCursor(Qt.CursorShape.CrossCursor)
        self.map.setToolTip("Click or drag to move there. Blue is what you have seen.")
        self.map.chosen.connect(camera.centre_on)
        self.power.setFixedWidth(self.fontMetrics().horizontalAdvance("0000×"))
        self.powers = {
            x: small_button(f"{x}×", f"Zoom to {x}× (key {key}).", partial(camera.zoom_to, x))
            for key, x in POWER_KEYS.items()
        }
        self.fold = small_button("▴", "Hide or show the picture of the whole slide.", self._fold)
        self._controls = row(self.power, *self.powers.values(), self.fold, spacing=2)
        self.setLayout(column(self.map, self._controls, spacing=2, margins=(3, 3, 3, 3)))
        self.layout().setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)  # or the slide shows through
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # or the canvas pans too
        self.hide()
        napari.attached.connect(self._enter_canvas)
        host.closing.connect(self._leave_canvas)

    def draw(self) -> None:
        """Show the open slide, with what has been seen shaded and the screen outlined."""
        reading, view = self._reading.reading, self._camera.view
        slide = reading.slide if reading and self._slide.is_usable and self._napari.canvas else None
        if slide != self.map.slide:
            self._show_slide(slide)
        if slide:
            shown = self._disclosure.reading
            seen = [x for x in shown.views if x.slide_id == slide.id] if shown else []
            if seen != self._seen_views:
                self._seen_views = seen
                self._seen = Shading(tuple((x.rect, _opacity(x)) for x in seen), BLUE)
            self.power.setText(power(view.magnification) if view and view.magnification else "")
            self.map.set_figures((self._seen, Box(view.rect, ORANGE)) if view else (self._seen,))

    def _enter_canvas(self) -> None:
        self.setParent(self._napari.canvas)
        EventFilter(self, self._keep_in_corner, self._napari.canvas, self)
        self.draw()

    def _leave_canvas(self) -> None:
        with suppress(RuntimeError):  # the window is being closed
            self._show_slide(None)
            self.deleteLater()

    def _show_slide(self, slide: SlideRecord | None) -> None:
        self.map.set_slide(slide)
        self.setVisible(slide is not None)
        if slide:
            height_px = self._controls.sizeHint().width() * slide.height / slide.width
            self.map.setFixedHeight(int(np.clip(height_px, *_HEIGHT_PX)))
            self.map.fit(slide.bounds)

    def _keep_in_corner(self, event: QEvent) -> None:
        """It takes the top right: the scale bar is below, and the views' numbers are top left."""
        if event.type() == QEvent.Type.Resize:
            self.move(self.parentWidget().width() - self.width() - _INSET_PX, _INSET_PX)

    def _fold(self) -> None:
        self.map.setVisible(self.map.isHidden())
        self.fold.setText("▾" if self.map.isHidden() else "▴")


def _opacity(view: View) -> float:
    return float(np.interp(view.magnification or 0, _SEEN_POWERS, _SEEN_OPACITIES))
