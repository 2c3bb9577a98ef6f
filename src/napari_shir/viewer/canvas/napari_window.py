"""All that the plugin assumes about napari's own widgets, for which napari has no public API.

If a release of napari rearranges its window, this is the only file to mend.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QLabel, QMainWindow, QOpenGLWidget, QStatusBar, QWidget

from napari_shir.viewer.background import Callback, Event
from napari_shir.viewer.state.slide import CurrentSlide


class NapariWindow:
    """napari's main window and canvas. They are known once `attached` has been emitted."""

    def __init__(self, slide: CurrentSlide) -> None:
        self.window: Any = None
        self.canvas: Any = None
        self.beside: QWidget | None = None  # the panel that has last shared the canvas' room
        self.attached = Event()
        self.beside_added = Event()  # with a panel, the first time that it is shown there
        self._frame: Any = None
        slide.viewer.layers.events.removing.connect(self._enter_canvas_context)

    def attach(self, dock: QWidget) -> None:
        """Find the window and the canvas from the dock, the first time that it is shown in them."""
        if self.canvas is None and isinstance(window := dock.window(), QMainWindow):
            self.window, self._frame = window, dock.parentWidget()
            self.canvas = window.centralWidget().findChild(QOpenGLWidget)
            self.attached.emit()

    def show_beside_canvas(self, panel: QWidget, widths: int = 1) -> None:
        """Give a panel this many times the canvas' width, and close any other that is there.

        A dock would lie wherever docks are arranged.
        """
        room, earlier, self.beside = self.window.centralWidget().layout(), self.beside, panel
        if earlier not in (None, panel) and earlier.isVisible():
            earlier.close()
        if room.indexOf(panel) < 0:
            room.addWidget(panel)
            self.beside_added.emit(panel)
        room.setStretch(0, 1)
        room.setStretchFactor(panel, widths)
        panel.show()

    def drop_targets(self) -> list[QWidget]:
        """Return the widgets that take a dropped file."""
        return [widget for widget in self.window.findChildren(QWidget) if widget.acceptDrops()]

    def intercept_dock_close(self, holds_back: Callable[[Callback], bool]) -> None:
        """Have the dock's × ask `holds_back` first, which gets a function that closes the dock.

        That button sends no event that could be refused: it calls a method of the dock's frame.
        """
        close = partial(type(self._frame).destroyOnClose, self._frame)
        self._frame.destroyOnClose = lambda: holds_back(close) or close()

    def set_spinner_speed(self, percent: int) -> None:
        """Set the speed of the status bar's spinner, each frame of which redraws the window."""
        for bar in self.window.findChildren(QStatusBar) if self.window else ():
            for movie in filter(None, map(QLabel.movie, bar.findChildren(QLabel))):
                movie.setSpeed(percent)

    def hide_layer_panels(self) -> None:
        """Hide the docks on the left. napari's Window menu brings them back."""
        for panel in self.window.findChildren(QDockWidget):
            if self.window.dockWidgetArea(panel) == Qt.DockWidgetArea.LeftDockWidgetArea:
                panel.hide()

    def _enter_canvas_context(self) -> None:
        # napari frees a removed layer in whichever OpenGL context is current. After the dock has
        # been painted that is the window's own, and the next frame can crash.
        if self.canvas is not None:
            with suppress(RuntimeError):  # the window is being closed
                self.canvas.makeCurrent()
