"""Opening napari with the dock, from the command line or from a script."""

import os
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication, QMainWindow

from napari_shir.api import Recommender
from napari_shir.library import Library
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.dock import PLUGIN, ShirDock

_WINDOW_PX = (1560, 940)


def open_viewer(
    library: Library | None = None,
    slide: str | os.PathLike[str] | None = None,
    recommender: Recommender | None = None,
    remember: bool = True,
) -> ShirDock:
    """Open napari with the dock. Faults in the library or the slide are shown in the dock.

    Args:
        library: The library to open. By default it is the one that the user had last.
        slide: A slide's file or folder to open.
        recommender: What answers for `library`, in place of its model server. An `Engine` must be
            made before any viewer: on Linux, loading torch afterwards crashes.
        remember: Whether to read and change the user's last library, name and blinding.

    Returns:
        The dock. Its `viewer` is napari's.
    """
    viewer = napari.Viewer(title="napari-shir", show=False)
    dock: ShirDock = viewer.window.add_plugin_dock_widget(PLUGIN, "Similar cases")[1]
    if not remember:
        dock.models.preferences.use_file(None)
    if slide:
        dock.models.slide.open(Path(slide))
    if library:
        dock.models.library.use(library, recommender)
    viewer.show()
    dock.host.get(NapariWindow).hide_layer_panels()
    _fit_to_screen(dock.window())
    return dock


def run(dock: ShirDock) -> None:
    """Run napari until its window is closed, and return once the reader's work is saved.

    Args:
        dock: What `open_viewer` returned.
    """
    napari.run()
    dock.models.close()


def _fit_to_screen(window: QMainWindow) -> None:
    screen = QApplication.primaryScreen().availableSize()
    if screen.width() < _WINDOW_PX[0] or screen.height() < _WINDOW_PX[1]:
        window.resize(screen)  # for when there is no window manager to maximise it
        window.showMaximized()
    elif window.width() < _WINDOW_PX[0]:
        window.resize(*_WINDOW_PX)
