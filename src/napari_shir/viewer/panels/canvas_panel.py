"""The base of the panels that lie on napari's canvas."""

from qtpy.compat import isalive
from qtpy.QtCore import QEvent, Qt

from napari_shir.viewer import models
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets.event_filter import EventFilter
from napari_shir.viewer.widgets.ui import STYLE

INSET_PX = 6  # from the canvas' edges


class CanvasPanel(Panel):
    """Moves onto the canvas once there is one, and leaves it when the dock closes."""

    reveals = models.Reveals.NOTHING

    def __init__(self, host: PanelHost, napari: NapariWindow, is_opaque: bool = True) -> None:
        super().__init__(styleSheet=STYLE)
        self.is_on_canvas, self._napari = False, napari
        if is_opaque:
            self.setCursor(Qt.CursorShape.ArrowCursor)
            self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
            self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)  # or the canvas pans too
        else:
            self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()
        napari.attached.connect(self._enter_canvas)
        host.closing.connect(self._leave_canvas)

    def arrange(self) -> None:
        """Take its size and place. Called whenever the canvas is resized."""

    def release(self) -> None:
        """Let go of any file that it has open. Called as the dock closes."""

    def _enter_canvas(self) -> None:
        self.setParent(self._napari.canvas)
        self.is_on_canvas = True
        EventFilter(self, self._hear_canvas, self._napari.canvas)
        self.draw()
        self.arrange()

    def _hear_canvas(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.Resize:
            self.arrange()

    def _leave_canvas(self) -> None:
        self.is_on_canvas = False
        if isalive(self):  # or the window is being closed
            self.release()
            self.hide()
            self.deleteLater()
