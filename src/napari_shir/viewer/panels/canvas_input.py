"""What the mouse and the window tell the models: drawing, measuring, drops and being away."""

from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QCursor, QKeySequence
from qtpy.QtWidgets import QApplication, QShortcut

from napari_shir.paths import View
from napari_shir.viewer.canvas.keys import Escape
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.canvas.sketch import Point
from napari_shir.viewer.models import Camera, CurrentSlide, DrawingTool, EventLoop, Keys, Recorder
from napari_shir.viewer.napari_reader import is_slide_name
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.tools.measuring import Measuring
from napari_shir.viewer.recording.recorder import Presence
from napari_shir.viewer.widgets.event_filter import EventFilter

_Kind = QEvent.Type
_PRESSES = (_Kind.MouseButtonPress, _Kind.MouseButtonDblClick)
_MOUSE_EVENTS = (*_PRESSES, _Kind.MouseMove, _Kind.MouseButtonRelease)
_PRESENCE_EVENTS = {_Kind.ActivationChange, _Kind.WindowStateChange, _Kind.Show, _Kind.Hide}
_PRESENCE_EVENTS |= {_Kind.Enter, _Kind.Leave, _Kind.MouseButtonPress}


class CanvasInput(QObject):
    """Listens to napari's canvas and window for as long as the dock is open."""

    def __init__(
        self,
        loop: EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        slide: CurrentSlide,
        camera: Camera,
        drawing: DrawingTool,
        recorder: Recorder,
        keys: Keys,
        measuring: Measuring,
    ) -> None:
        super().__init__(host.dock)
        self._loop, self._napari, self._slide = loop, napari, slide
        self._camera, self._drawing, self._recorder = camera, drawing, recorder
        self._usual_cursor: QCursor | None = None
        self._last_view: View | None = None
        self._took_press = self._is_away = self._was_active = False
        self._escape = QShortcut(QKeySequence(Qt.Key.Key_Escape), host.dock, enabled=False)
        self._keys, self._measuring = keys, measuring
        self._escape.activated.connect(keys.escape)
        loop.watch(self._offer_escape, keys, drawing)
        napari.attached.connect(self._listen)
        napari.beside_added.connect(lambda panel: EventFilter(self, self._hear_presence, panel))
        host.closing.connect(self._stop)

    def _listen(self) -> None:
        napari, self._recorder.presence = self._napari, self._presence
        self._camera.find_mouse = self._find_mouse
        EventFilter(self, self._take_drop, *napari.drop_targets())
        EventFilter(self, self._take_mouse, napari.canvas)
        EventFilter(self, self._hear_presence, napari.canvas, napari.window)
        QApplication.instance().focusWindowChanged.connect(self._hear_focus)  # a floating dock's
        self._loop.watch(self._show_cursor, self._drawing, self._measuring, self._camera)

    def _stop(self) -> None:
        self._drawing.cancel()
        self._measuring.clear()
        with suppress(RuntimeError):  # the window is being closed
            self._show_cursor()
        self.deleteLater()

    def _take_drop(self, event: QEvent) -> bool:
        # napari's own reader claims slides too, so napari would ask which to use each time.
        # With Shift or Alt, the user asks napari for a stack or for that choice.
        if event.type() != _Kind.Drop or event.modifiers() != Qt.KeyboardModifier.NoModifier:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        if len(paths) != 1 or not is_slide_name(paths[0]):
            return False
        event.acceptProposedAction()
        self._slide.open(paths[0])
        return True

    def _take_mouse(self, event: QEvent) -> bool:
        # Drawing changes no mode of napari's, so none is left behind, and the wheel still zooms.
        if (kind := event.type()) not in _MOUSE_EVENTS:
            return False
        is_move, tool = kind == _Kind.MouseMove, self._tool_in_hand()
        if (event.buttons() if is_move else event.button()) & ~Qt.MouseButton.LeftButton:
            return False
        if kind == _Kind.MouseButtonPress:
            self._took_press = tool is not None
        if tool:
            pointer = self._camera.pointer(event.pos().x(), event.pos().y())
            if kind == _Kind.MouseButtonRelease:
                tool.release(pointer)
            else:
                tool.move(pointer, is_press=not is_move)
        # The rest of a drag or double click that ended the drawing must not pan or zoom.
        return self._took_press and not (is_move and event.buttons() == Qt.MouseButton.NoButton)

    def _tool_in_hand(self) -> DrawingTool | Measuring | None:
        if self._drawing.sketch:
            return self._drawing
        return self._measuring if self._measuring.tool else None

    def _find_mouse(self) -> Point | None:
        canvas = self._napari.canvas
        place = canvas.mapFromGlobal(QCursor.pos())
        is_on_slide = canvas.underMouse() and canvas.childAt(place) is None  # not on the overview
        return (place.x(), place.y()) if is_on_slide and canvas.rect().contains(place) else None

    def _offer_escape(self) -> None:
        drawing = self._drawing
        self._keys.set_escape(Escape.DRAWING, drawing.cancel if drawing.sketch else None)
        self._escape.setEnabled(self._keys.can_escape)

    def _show_cursor(self) -> None:
        canvas, is_drawing = self._napari.canvas, self._tool_in_hand() is not None
        if is_drawing and canvas.cursor().shape() != Qt.CursorShape.CrossCursor:
            self._usual_cursor = canvas.cursor()  # napari puts it back at every zoom
            canvas.setCursor(Qt.CursorShape.CrossCursor)
        elif not is_drawing and self._usual_cursor is not None:
            canvas.setCursor(self._usual_cursor)
            self._usual_cursor = None

    def _hear_presence(self, event: QEvent) -> None:
        if event.type() in _PRESENCE_EVENTS:
            self._recorder.wake()

    def _hear_focus(self) -> None:
        self._recorder.wake()

    def _presence(self) -> Presence:
        window, beside, view = self._napari.window, self._napari.beside, self._camera.view
        # A floating dock counts as its window. A bare X server activates none, so no one leaves.
        is_active = window.isActiveWindow()
        if is_active or self._was_active:
            self._is_away = not is_active
        elif view != self._last_view and self._napari.canvas.underMouse():
            self._is_away = False  # the wheel turns a slide while another program has the keys
        self._was_active, self._last_view = is_active, view
        is_hidden = window.isMinimized() or not window.isVisible()
        is_on_match = beside is not None and beside.isVisible() and beside.underMouse()
        button_down = QApplication.mouseButtons() != Qt.MouseButton.NoButton
        return Presence(button_down, self._is_away or is_hidden or is_on_match)
