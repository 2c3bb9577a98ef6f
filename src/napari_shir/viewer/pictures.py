"""Thumbnails of views, read in the background."""

from cachetools import LRUCache
from psygnal import Signal

from napari_shir.library import Library
from napari_shir.paths import View
from napari_shir.slides import Pixels
from napari_shir.slides.open_slides import OpenSlides
from napari_shir.viewer.lanes import Lane

_SIDE_PX = 256  # sharp on a screen of double density
_CACHED_PICTURES, _OPEN_SLIDES = 500, 16


class Pictures:
    arrived = Signal()

    def __init__(self, library: Library) -> None:
        self._library = library
        self._slides = OpenSlides(_OPEN_SLIDES)
        self._pictures: LRUCache[View, Pixels | None] = LRUCache(_CACHED_PICTURES)
        # A slide that cannot be read keeps its blank picture; a click on it says why.
        self.lane = Lane("pictures", lambda error: None)

    def get(self, view: View) -> Pixels | None:
        """The picture if it is there; otherwise `arrived` follows."""
        if view not in self._pictures:
            self._pictures[view] = None
            self.lane.submit(lambda: self._read(view), lambda pixels: self._keep(view, pixels))
        return self._pictures[view]

    def _read(self, view: View) -> Pixels | None:
        slide = self._slides.open(self._library.slide(view.slide_id))
        rect = view.rect.intersection(slide.bounds)
        return slide.thumbnail(rect, _SIDE_PX) if rect else None

    def _keep(self, view: View, pixels: Pixels | None) -> None:
        self._pictures[view] = pixels
        self.arrived.emit()
