"""Reads the two sides of a pair at one physical scale, and draws each with a scale bar."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPaintEvent

from napari_shir.errors import ShirError
from napari_shir.library import Library, SlideRecord
from napari_shir.paths import View
from napari_shir.slides import OpenSlides, Rect
from napari_shir.viewer import models
from napari_shir.viewer.background import WorkQueue
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import ORANGE, Box, as_qt
from napari_shir.viewer.widgets.scale_bar import paint_scale_bar, paint_tag
from napari_shir.viewer.widgets.slide_field import SlideField

_OPEN_SLIDES = 8
_BOXED_BELOW_SHARE = 0.5  # of the picture; otherwise the picture is, near enough, the match


@dataclass(frozen=True)
class PairRequest:
    """The two views of a pair, either of which may be missing, and the size of each picture."""

    views: tuple[View | None, View | None]  # mine and theirs
    width_px: int
    height_px: int
    density: float


@dataclass(frozen=True)
class PairSide:
    """The picture of one side of a pair, with the tissue around it that fills the picture."""

    field: SlideField
    matched: Rect
    image: QImage


Sides = list[PairSide | None]  # mine and theirs; None for one that is missing or cannot be read


class PairReader:
    """Reads pairs in the order that they are asked for. Only the pictures on show are kept."""

    def __init__(
        self, loop: models.EventLoop, library: models.CurrentLibrary, slide: models.CurrentSlide
    ) -> None:
        self._library, self._slide = library, slide
        self._reads, self._slides = WorkQueue(loop), OpenSlides(_OPEN_SLIDES)

    def read(
        self, request: PairRequest, done: Callable[[Sides], None], is_wanted: Callable[[], bool]
    ) -> None:
        """Read a pair in the background, unless it is no longer wanted by its turn."""
        if library := self._library.library:
            work = partial(self._read, library, self._slide.record, request)
            self._reads.submit(work, done, is_wanted=is_wanted)

    def stop(self) -> None:
        """Drop all reads, and let go of the slides' files."""
        self._reads.restart()
        self._slides.clear()

    def _read(self, library: Library, own: SlideRecord | None, request: PairRequest) -> Sides:
        size = request.width_px, request.height_px
        found: dict[int, tuple[SlideRecord, Rect]] = {}
        for side, view in enumerate(request.views):
            with suppress(ShirError):
                if view:  # a read-only library does not list the reader's slide
                    slide = own if own and own.id == view.slide_id else library.slide(view.slide_id)
                    found[side] = slide, view.rect
        fits = (x.mpp * max(r.width / size[0], r.height / size[1]) for x, r in found.values())
        um_per_px = max(fits, default=1.0)  # the larger of the two fills its picture
        sides: Sides = [None, None]
        for side, (slide, rect) in found.items():
            centre = as_qt(rect).center()
            field = SlideField(slide, (centre.x(), centre.y()), um_per_px, *size)
            with suppress(ShirError):  # a click on the pair says why
                sides[side] = PairSide(field, rect, field.read(self._slides, request.density))
        return sides


class PairPicture(ui.Clickable):
    """Shows one side of a pair, or says why it cannot."""

    def __init__(self, tag: str) -> None:
        super().__init__()
        self.side: PairSide | None = None
        self.stand_in, self._tag = "", tag

    def set(self, side: PairSide | None, stand_in: str = "") -> None:
        """Show a side, or with None a grey field that says `stand_in`."""
        self.side, self.stand_in = side, stand_in
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = QRectF(self.rect())
        with QPainter(self) as painter:
            painter.fillRect(area, QColor(128, 128, 128, 50))
            if (side := self.side) is None:
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(area.adjusted(20, 0, -20, 0), flags, self.stand_in)
                return
            # It is never stretched, so the scale bar is true while a new size is being read.
            painter.drawImage(0, 0, side.image)
            box = side.field.to_picture.mapRect(as_qt(side.matched))
            if box.width() * box.height() < _BOXED_BELOW_SHARE * area.width() * area.height():
                Box(side.matched, ORANGE).paint(painter, side.field.to_picture)
            paint_tag(painter, area, self._tag)
            paint_scale_bar(painter, area, side.field.um_per_px)
