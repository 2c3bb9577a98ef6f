"""A real napari window with the dock, driven by mouse and key events."""

import numpy as np
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QWheelEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from desks import PATIENCE_S, ModelShortcuts
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.panels.library_bar import LibraryBar

LEFT, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_KEY = Qt.KeyboardModifier.NoModifier
PATIENCE_MS = 1000 * PATIENCE_S


class Window(ModelShortcuts):
    def __init__(self, qtbot, library=None, recommender=None, size_px=(1560, 940)):
        self.qtbot = qtbot
        self.dock = open_viewer(library, recommender=recommender)
        self.viewer = self.dock.viewer
        self.dock.window().showNormal()
        self.dock.window().resize(*size_px)  # the same views on any screen
        (self.canvas,) = self.dock.window().findChildren(QOpenGLWidget)

    @property
    def models(self):
        return self.dock.models

    @property
    def host(self):
        return self.dock.host

    def settle(self):
        self.wait_until(lambda: not self.models.loop.is_busy)

    def rest(self, seconds=1.0):
        """By the dock's own clock, which stands while the window is frozen."""
        until_s = self.models.loop.clock() + seconds
        self.wait_until(lambda: self.models.loop.clock() > until_s)

    def choose(self, title):
        """From the Library menu."""
        (action,) = [x for x in self.get(LibraryBar).menu.actions() if x.text() == title]
        self.wait_until(action.isEnabled)
        action.trigger()

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def wait_for_views(self, count):
        self.wait_until(lambda: (r := self.reading) and len(r.views) == count)

    def click(self, widget):
        self.wait_until(lambda: widget.isVisible() and widget.isEnabled())
        self.qtbot.mouseClick(widget, LEFT)
        self.models.loop.run()

    def drop(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        centre, rest = self.canvas.rect().center(), (Qt.DropAction.CopyAction, data, LEFT, NO_KEY)
        QApplication.sendEvent(self.canvas, QDragEnterEvent(centre, *rest))
        QApplication.sendEvent(self.canvas, QDropEvent(QPointF(centre), *rest))

    def zoom_in(self, screen_px_per_px):
        centre = QPointF(self.canvas.rect().center())
        turn = (QPoint(), QPoint(0, 120), NO_BUTTON, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False)
        camera = self.viewer.scene.camera
        while (zoom := camera.zoom) * self.viewer.layers[0].scale[0] < screen_px_per_px:
            QApplication.sendEvent(self.canvas, QWheelEvent(centre, centre, *turn))
            self.wait_until(lambda: camera.zoom > zoom)  # napari moves its camera when it draws

    def drag(self, right, down):
        start = self.canvas.rect().center() - QPoint(right // 2, down // 2)
        self.qtbot.mousePress(self.canvas, LEFT, pos=start)
        camera, end = self.viewer.scene.camera, start + QPoint(right, down)
        centre = camera.center

        def has_followed():  # napari drops moves that come too soon after another
            self.qtbot.mouseMove(self.canvas, end)
            return self.models.drawing.sketch or camera.center != centre

        self.wait_until(has_followed)
        self.qtbot.mouseRelease(self.canvas, LEFT, pos=end)

    def on_canvas(self, x, y):
        """Where a place on the slide, at 1 µm/px, is on the screen."""
        camera = self.viewer.scene.camera
        down, right = (np.array([y, x]) - 0.5 - camera.center[-2:]) * camera.zoom
        return QPoint(
            round(self.canvas.width() / 2 + right), round(self.canvas.height() / 2 + down)
        )

    def toggle_overlays(self):
        self.qtbot.keyClick(self.canvas, Qt.Key.Key_H)

    def screen(self):
        self.viewer.canvas.overlays.scale_bar.visible = False
        return self.viewer.screenshot(canvas_only=True, flash=False)[..., :3]

    def bare_screen(self):
        self.toggle_overlays()
        pixels = self.screen()
        self.toggle_overlays()
        return pixels

    def close(self):
        self.dock.shut_down()
        self.viewer.close()
