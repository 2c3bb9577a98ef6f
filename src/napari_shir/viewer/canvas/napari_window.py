"""All that the plugin assumes about napari's own widgets, for which napari has no public API.

If a release of napari rearranges its window, this is the only file to mend.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QByteArray, Qt
from qtpy.QtWidgets import QDockWidget, QLabel, QMainWindow, QOpenGLWidget, QStatusBar, QWidget

from napari_shir.viewer.background import Callback, Event, Evented
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.state.slide import CurrentSlide

_LAYER_PANELS = ("layer controls", "layer list")


class NapariWindow(Evented):
    """napari's main window and canvas. They are known once `attached` has been emitted."""

    def __init__(self, slide: CurrentSlide, camera: Camera) -> None:
        self.window: Any = None
        self.canvas: Any = None
        self.beside: QWidget | None = None  # the panel that has last shared the canvas' room
        self.attached = Event()
        self.beside_added = Event()  # with a panel, the first time that it is shown there
        self.are_layer_panels_shown = True  # napari's layer controls or its layer list
        self._slide, self._camera = slide, camera
        self._frame: Any = None
        self._shown_with: dict[QWidget, Path | None] = {}  # the slide beside which each appeared
        self._layer_panels: list[QDockWidget] = []
        self._hidden: set[QDockWidget] = set()  # by the plugin, which must put them back
        self._has_made_room = False  # from then on, only the user hides the layer panels
        slide.replaced.connect(self._make_room_for_new_slide)
        slide.viewer.layers.events.removing.connect(self._enter_canvas_context)

    def attach(self, dock: QWidget) -> None:
        """Find the window and the canvas from the dock, the first time that it is shown in them."""
        if self.canvas is None and isinstance(window := dock.window(), QMainWindow):
            self.window, self._frame = window, dock.parentWidget()
            self.canvas = window.centralWidget().findChild(QOpenGLWidget)
            self._find_layer_panels()
            if self._slide.layer is not None:
                self.hide_layer_panels()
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
            panel.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
            panel.setFocusProxy(self.canvas)  # or the keys would go on typing in the notes
            self.beside_added.emit(panel)
        room.setStretch(0, 1)
        room.setStretchFactor(panel, widths)
        self._shown_with[panel] = self._slide.path
        panel.show()
        self.canvas.setFocus()

    def hide_beside_canvas(self, panel: QWidget) -> None:
        """Give a panel's room back. A slide that has opened meanwhile is fitted to all of it."""
        panel.hide()
        if self._slide.path not in (None, self._shown_with.pop(panel, None)):
            self._fit_whole_slide()

    def lay_out_canvas(self) -> None:
        """Resize the canvas now for the panels that have come or gone, and not when Qt is idle."""
        self.window.layout().activate()
        self.window.centralWidget().layout().activate()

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
        """Give the room of napari's layer controls and list to the slides."""
        self._has_made_room = True
        for panel in self._layer_panels:
            if not panel.isHidden():
                panel.hide()
                self._hidden.add(panel)
        self._follow_layer_panels()

    def toggle_layer_panels(self) -> None:
        """Hide napari's layer controls and list, or show them. The slide keeps its place."""
        self._has_made_room = True
        self._camera.hold()
        if self.are_layer_panels_shown:
            self.hide_layer_panels()
        else:
            for panel in self._layer_panels:
                panel.show()
            self._follow_layer_panels()

    def restore_layer_panels(self) -> None:
        """Put back the panels that the plugin has hidden, as the dock closes."""
        self._has_made_room = True
        if self.window is not None:
            vars(self.window).pop("saveState", None)
        with suppress(RuntimeError):  # the window is being closed
            for panel in list(self._hidden):
                panel.show()
            self._follow_layer_panels()

    def _find_layer_panels(self) -> None:
        found = (self.window.findChild(QDockWidget, name) for name in _LAYER_PANELS)
        self._layer_panels = [panel for panel in found if panel is not None]
        for panel in self._layer_panels:  # napari's Window menu also shows and hides them
            panel.visibilityChanged.connect(self._follow_layer_panels)
        self._follow_layer_panels()
        self.window.saveState = self._state_with_layer_panels

    def _follow_layer_panels(self) -> None:
        with suppress(RuntimeError):  # the window is being closed
            self._hidden = {panel for panel in self._hidden if panel.isHidden()}
            self.are_layer_panels_shown = not all(x.isHidden() for x in self._layer_panels)

    def _state_with_layer_panels(self, version: int = 0) -> QByteArray:
        """napari saves this as it closes, and would start without the panels the next day."""
        hidden = set(self._hidden)
        for panel in hidden:
            panel.show()
        state = QMainWindow.saveState(self.window, version)
        for panel in hidden:
            panel.hide()
        self._hidden = hidden
        return state

    def _make_room_for_new_slide(self) -> None:
        if self.window and self._slide.layer is not None and not self._has_made_room:
            self.hide_layer_panels()
            self._fit_whole_slide()

    def _fit_whole_slide(self) -> None:
        """Fit the slide to the room that the canvas has just been given."""
        self.lay_out_canvas()
        self._camera.show_whole_slide()
        self._camera.hold()

    def _enter_canvas_context(self) -> None:
        # napari frees a removed layer in whichever OpenGL context is current. After the dock has
        # been painted that is the window's own, and the next frame can crash.
        if self.canvas is not None:
            with suppress(RuntimeError):  # the window is being closed
                self.canvas.makeCurrent()
