"""A pane's pixels, read off the Qt thread."""

from collections.abc import Callable
from dataclasses import dataclass

from qtpy.QtGui import QImage

from napari_shir.errors import ShirError
from napari_shir.slides import Rect, SlideFile
from napari_shir.slides.open_slides import OpenSlides
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.widgets.basics import as_image

_BACKDROP_PX = 1024
_OPEN_SLIDES = 4


@dataclass(frozen=True)
class _Order:
    rect: Rect
    width_px: int
    height_px: int

    @classmethod
    def of(cls, rect: Rect, zoom: float) -> "_Order":
        zoom = min(zoom, 1)  # enlarging is left to the painter
        return cls(rect, max(1, round(rect.width * zoom)), max(1, round(rect.height * zoom)))


@dataclass(frozen=True)
class Patch:
    rect: Rect
    image: QImage


class Feed:
    """One read is under way at a time, and the next is of wherever the pane has got to."""

    def __init__(
        self, lane: Lane, on_patch: Callable[[], None], on_error: Callable[[ShirError], None]
    ) -> None:
        self.backdrop: Patch | None = None  # the whole slide, coarsely
        self.detail: Patch | None = None
        self._lane, self._on_patch, self._on_error = lane, on_patch, on_error
        self._slides = OpenSlides(_OPEN_SLIDES)
        self._slide: SlideFile | None = None
        self._wanted: _Order | None = None
        self._served: _Order | None = None
        self._is_reading = self._needs_backdrop = False

    def start(self, slide: SlideFile | None) -> None:
        self._lane.drop_newest()
        self._slide, self._is_reading, self._needs_backdrop = slide, False, True
        self.backdrop = self.detail = self._wanted = self._served = None
        if slide is None:
            self._slides.clear()  # an open file cannot be moved on Windows

    def want(self, rect: Rect, device_px_per_px: float) -> None:
        if self._slide and (inside := rect.intersection(self._slide.bounds)):
            self._wanted = _Order.of(inside, device_px_per_px)
            self._read_next()

    def _read_next(self) -> None:
        if (slide := self._slide) is None or (order := self._wanted) is None or self._is_reading:
            return
        # What is looked at comes first, and then the backdrop, once.
        is_backdrop = self._needs_backdrop and self.detail is not None
        if is_backdrop:
            self._needs_backdrop = False
            order = _Order.of(slide.bounds, _BACKDROP_PX / max(slide.width, slide.height))
        elif order == self._served:
            return
        else:
            self._served = order  # even if it fails: one damaged tile spoils only itself

        def work() -> Patch:
            pixels = self._slides.open(slide).read(order.rect, order.width_px, order.height_px)
            return Patch(order.rect, as_image(pixels).convertToFormat(QImage.Format.Format_RGB32))

        def done(patch: Patch) -> None:
            self._is_reading = False
            if not is_backdrop:
                self.detail = patch
            if self.backdrop is None and patch.rect == slide.bounds:
                self.backdrop, self._needs_backdrop = patch, False
            self._on_patch()
            self._read_next()

        def fail(error: ShirError) -> None:
            self._is_reading = False
            self._on_error(error)

        self._is_reading = True
        self._lane.submit(work, done, fail, only_if_newest=True)
