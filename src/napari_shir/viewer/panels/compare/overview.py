"""The whole slide in a corner of the canvas: where the reader is, and what they have seen."""

from contextlib import suppress
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QFrame, QLayout, QWidget

from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.viewer.compare.figures import BLUE, ORANGE, Box, Wash
from napari_shir.viewer.compare.pane import SlidePane
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.keys import POWER_KEYS
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.widgets.basics import STYLE, column, label, row, small_button
from napari_shir.wording import power

_HEIGHT_PX = (48, 140)  # least and most
_INSET_PX, _BORDER_PX = 6, 2
_SEEN_POWERS, _SEEN_OPACITIES = (4, 10, 40), (0.3, 0.5, 0.8)
_STYLE = 'QPushButton[role="small"] { padding: 1px 3px; } QLabel { padding: 0; }'


class _Map(SlidePane):
    chosen = Signal(float, float)  # x and y on the slide

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.slide and event.buttons() & Qt.MouseButton.LeftButton:
            x, y = self.frame.on_slide(event.position().x(), event.position().y(), self.size_px)
            self.chosen.emit(min(max(x, 0), self.slide.width), min(max(y, 0), self.slide.height))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """It always shows the whole slide."""


class Overview(QFrame):
    def __init__(self, lane: Lane, canvas: QWidget) -> None:
        super().__init__(canvas)
        self.map, self.power = _Map(lane), label(role="strong")
        self.map.setCursor(Qt.CursorShape.CrossCursor)
        self.map.setToolTip("Click or drag to move there. Blue is what you have seen.")
        self.power.setFixedWidth(self.fontMetrics().horizontalAdvance("0000×"))
        self.powers = {
            times: small_button(f"{times}×", f"Zoom to {times}× (key {key}).")
            for key, times in POWER_KEYS.items()
        }
        self.fold = small_button("▴", "Hide or show the picture of the whole slide.")
        self._controls = row(self.power, *self.powers.values(), self.fold)
        self._controls.setSpacing(2)
        layout = column(self.map, spacing=_BORDER_PX)
        layout.addLayout(self._controls)
        layout.setContentsMargins(*[_BORDER_PX] * 4)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        self.setStyleSheet(STYLE + _STYLE)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # or the canvas pans too
        self.fold.clicked.connect(self._fold)

    def set_slide(self, slide: SlideRecord | None) -> None:
        self.map.set_slide(slide)
        self.setVisible(slide is not None)
        if slide:
            height_px = self._controls.sizeHint().width() * slide.height / slide.width
            self.map.setFixedHeight(int(np.clip(height_px, *_HEIGHT_PX)))
            self.map.fit(slide.bounds)

    def keep_in_corner(self) -> None:
        """Top right: the scale bar is below, and the trail's numbers are at the top left."""
        self.move(self.parentWidget().width() - self.width() - _INSET_PX, _INSET_PX)

    def _fold(self) -> None:
        self.map.setVisible(self.map.isHidden())
        self.fold.setText("▾" if self.map.isHidden() else "▴")


class OverviewSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller = controller
        self.widget: Overview | None = None
        self._seen = Wash((), BLUE)
        controller.path_changed.connect(self._note_what_is_seen)

    def attach(self, canvas: QWidget) -> None:
        """Called once napari's canvas is known."""
        self.widget = widget = Overview(self._controller.lanes.open("overview"), canvas)
        widget.hide()
        widget.map.chosen.connect(self._centre_on)
        for times, control in widget.powers.items():
            control.clicked.connect(partial(self._zoom_to, times))

    def show_state(self) -> None:
        if (widget := self.widget) is None:
            return
        controller, view = self._controller, self._controller.on_screen
        slide = controller.reading.slide if controller.reading and controller.is_on_slide else None
        if slide != widget.map.slide:
            widget.set_slide(slide)
        if slide:
            widget.keep_in_corner()
            widget.power.setText(power(view.magnification) if view and view.magnification else "")
            widget.map.set_figures((self._seen, Box(view.rect, ORANGE)) if view else (self._seen,))

    def close_windows(self) -> None:
        self._controller.path_changed.disconnect(self._note_what_is_seen)
        if widget := self.widget:
            self.widget = None
            with suppress(RuntimeError):  # the window is being closed
                widget.set_slide(None)
                widget.deleteLater()

    def _note_what_is_seen(self) -> None:
        reading = None if self._controller.is_blind else self._controller.reading
        views = [v for v in reading.views if v.slide_id == reading.slide.id] if reading else []
        self._seen = Wash(tuple((view.rect, _opacity(view)) for view in views), BLUE)

    def _centre_on(self, x: float, y: float) -> None:
        if self._controller.is_on_slide:
            self._controller.stage.centre_on(x, y)

    def _zoom_to(self, times: int, *_checked: bool) -> None:
        if self._controller.is_on_slide:
            self._controller.stage.zoom_to(times)


def _opacity(view: View) -> float:
    return float(np.interp(view.magnification or 0, _SEEN_POWERS, _SEEN_OPACITIES))
