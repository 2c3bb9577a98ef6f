"""Panning with the arrow keys.

napari's key bindings will not do: a list that was clicked keeps the arrows from them, and a held
key reaches them only as the keyboard's own halting repeats.
"""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import (
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QTabBar,
    QTextEdit,
    QWidget,
)

from napari_shir.viewer import models
from napari_shir.viewer.background import Timer
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import PanelHost

_WAYS = {  # right and down
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
# As shares of the screen. The large step leaves an overlap, so that no tissue is skipped.
_STEP, _LARGE_STEP = 0.1, 0.8
_SPEED, _HIGH_SPEED = 0.7, 2.0  # screens a second
_HOLD_S, _FRAME_S, _LONGEST_FRAME_S = 0.25, 1 / 60, 0.15
_Modifier = Qt.KeyboardModifier
_OTHER_MODIFIERS = _Modifier.ControlModifier | _Modifier.AltModifier | _Modifier.MetaModifier
_TEXT_BOXES = (QLineEdit, QTextEdit, QPlainTextEdit, QAbstractSpinBox)
_STEPPED_CONTROLS = (QAbstractItemView, QAbstractSlider, QComboBox, QTabBar)


class ArrowKeys(QObject):
    """A press pans one step, and a held key glides. Shift goes further and faster."""

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        camera: models.Camera,
    ) -> None:
        super().__init__(host.dock)
        self._loop, self._dock, self._napari = loop, host.dock, napari
        self._slide, self._camera = slide, camera
        self._held: set[Qt.Key] = set()
        self._is_fast, self._moved_s = False, 0.0
        self._timer = Timer(loop, self._glide)
        napari.attached.connect(self._listen)
        slide.replaced.connect(self._held.clear)
        host.closing.connect(self.deleteLater)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind in (QEvent.Type.FocusOut, QEvent.Type.WindowDeactivate):
            self._held.clear()  # the release will go elsewhere
        if kind not in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease):
            return False
        if event.key() == Qt.Key.Key_Shift:
            self._is_fast = kind == QEvent.Type.KeyPress
        if event.key() not in _WAYS:
            return False
        if kind == QEvent.Type.KeyPress:
            return self._press(event, watched)
        if not event.isAutoRepeat():
            self._held.discard(event.key())
        return False

    def _listen(self) -> None:
        self._napari.window.installEventFilter(self)
        self._napari.canvas.installEventFilter(self)
        QApplication.instance().focusChanged.connect(self._follow_focus)
        self._follow_focus(None, QApplication.focusWidget())

    def _follow_focus(self, _earlier: QWidget | None, focused: QWidget | None) -> None:
        # A filter on the whole application would run for every event of every widget.
        floating_dock = self._dock and self._dock.window()
        if focused and focused.window() in (self._napari.window, floating_dock):
            focused.installEventFilter(self)

    def _press(self, event: QKeyEvent, widget: QWidget) -> bool:
        if event.isAutoRepeat():
            return event.key() in self._held
        slide = self._slide
        can_pan = slide.layer is not None and slide.is_flat and slide.viewer.dims.ndim == 2
        if not can_pan or event.modifiers() & _OTHER_MODIFIERS or self._keeps_arrows(widget):
            return False
        self._is_fast = bool(event.modifiers() & _Modifier.ShiftModifier)
        self._pan({event.key()}, _LARGE_STEP if self._is_fast else _STEP)
        if not self._held:
            self._moved_s = self._loop.clock() + _HOLD_S
            self._timer.start(_HOLD_S)
        self._held.add(event.key())
        return True

    def _keeps_arrows(self, widget: QWidget) -> bool:
        """Typing always does. A list or the like does, until the mouse is back on the slide."""
        if isinstance(widget, QComboBox) and widget.isEditable():
            return True
        if isinstance(widget, _TEXT_BOXES) and not widget.isReadOnly():
            return True
        is_stepped = isinstance(widget, (*_TEXT_BOXES, *_STEPPED_CONTROLS))
        return is_stepped and not self._napari.canvas.underMouse()

    def _glide(self) -> None:
        if self._held:
            earlier_s, self._moved_s = self._moved_s, self._loop.clock()
            passed_s = min(self._moved_s - earlier_s, _LONGEST_FRAME_S)  # a stall makes no jump
            self._pan(self._held, passed_s * (_HIGH_SPEED if self._is_fast else _SPEED))
            self._timer.start(_FRAME_S)

    def _pan(self, keys: set[Qt.Key], screens: float) -> None:
        right, down = map(sum, zip(*(_WAYS[key] for key in keys), strict=True))
        height, width = self._camera.screen_px
        self._camera.pan(right * screens * width, down * screens * height)
