"""Puts the gallery beside the reader's slide, and binds the keys for it and for the matches."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QSizePolicy

from napari_shir.api import Match
from napari_shir.paths import View
from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import Escape
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.gallery.board import GalleryBoard
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets import ui

_WIDTHS = 3  # of the canvas


class Gallery(Panel):
    """While it is open, it gives way to any match that is opened, and comes back after it."""

    reveals = models.Reveals.OPEN_CASE
    refusal = "The gallery opens once you have given your diagnosis."

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        keys: models.Keys,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
        open_match: models.OpenMatch,
        board: GalleryBoard,
    ) -> None:
        super().__init__()
        self._host, self._napari, self._keys = host, napari, keys
        self._slide, self._camera, self._open_match = slide, camera, open_match
        self.board = board
        self._is_placed = self._was_open = False
        self._field: View | None = None  # what the canvas shows when the gallery next appears
        self._last_opened: Match | None = None
        self.setLayout(ui.column(board))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hide()
        board.back.clicked.connect(self.dismiss)
        keys.bind("G", self._toggle)
        keys.bind("N", partial(open_match.step, 1))
        keys.bind("P", partial(open_match.step, -1))
        reading.switched.connect(self.dismiss)
        host.closing.connect(self._leave_window)
        loop.watch(self._follow, open_match)

    def present(self) -> None:
        """Open it, in place of any open match."""
        if self._napari.canvas is not None:
            self._open_match.close()
            if not self._open_match.is_gallery_open:
                view = self._camera.view  # all of it stays in sight, in less room
                self._field = view and replace(view, magnification=None)
                self._open_match.is_gallery_open = True

    def dismiss(self) -> None:
        """Close it, and take the reader back to where they were."""
        self._open_match.is_gallery_open = False

    def closeEvent(self, event: QCloseEvent) -> None:
        """Another panel is taking its place."""
        if self._open_match.match:
            self._field, self._is_placed = self._camera.view, False
        else:
            self.dismiss()
            self._leave()

    def _toggle(self) -> None:
        if self._is_placed:
            self.dismiss()
        else:
            self._host.open(Gallery)

    def _follow(self) -> None:
        open_match = self._open_match
        if open_match.is_gallery_open and open_match.match:
            self._last_opened = open_match.match
        is_due = open_match.is_gallery_open and open_match.match is None
        self._keys.set_escape(Escape.GALLERY, self.dismiss if is_due else None)
        if is_due and not self._is_placed:
            self._enter()
        elif self._was_open and not open_match.is_gallery_open:
            self._leave()

    def _enter(self) -> None:
        self._is_placed = self._was_open = True
        self._camera.hold()
        self.board.show()  # blinding may have hidden it
        self._napari.show_beside_canvas(self, _WIDTHS)
        self._napari.lay_out_canvas()
        if self._field and self._slide.is_usable:
            self._camera.make_detour(self._field)
        if self._last_opened:
            self.board.bring_forward(self._last_opened)

    def _leave(self) -> None:
        self._last_opened, self._field, self._was_open = None, None, False
        self.board.clear()
        if self._is_placed:
            self._is_placed = False
            self._camera.end_detour()
            self._napari.hide_beside_canvas(self)

    def _leave_window(self) -> None:
        self.dismiss()
        with suppress(RuntimeError):  # the window is being closed
            self._leave()
            self.deleteLater()
