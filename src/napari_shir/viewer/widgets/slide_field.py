"""A still picture of a place on a slide, at a given physical scale."""

from dataclasses import dataclass

from qtpy.QtCore import QRectF
from qtpy.QtGui import QImage, QPainter, QTransform

from napari_shir.slides import OpenSlides, Rect, SlideFile
from napari_shir.viewer.widgets.figures import as_qt
from napari_shir.viewer.widgets.slide_pane import SURROUND
from napari_shir.viewer.widgets.ui import as_image


@dataclass(frozen=True)
class SlideField:
    """What a picture shows. Its size and scale are in logical screen pixels."""

    slide: SlideFile
    centre: tuple[float, float]  # x and y, in the slide's pixels
    um_per_px: float
    width_px: int
    height_px: int

    @property
    def to_picture(self) -> QTransform:
        """Maps the slide's pixels to the picture's."""
        zoom, (x, y) = self.slide.mpp / self.um_per_px, self.centre
        middle = QTransform.fromTranslate(self.width_px / 2, self.height_px / 2)
        return middle.scale(zoom, zoom).translate(-x, -y)

    def read(self, slides: OpenSlides, density: float) -> QImage:
        """Read it with `density` pixels to each logical one. This belongs on a worker."""
        size = round(self.width_px * density), round(self.height_px * density)
        picture = QImage(*size, QImage.Format.Format_RGB32)
        picture.setDevicePixelRatio(density)
        picture.fill(SURROUND)
        area = self.to_picture.inverted()[0].mapRect(QRectF(0, 0, self.width_px, self.height_px))
        # It has a pixel to spare, so that rounding leaves no bare edge.
        covered = Rect.from_edges(*area.adjusted(-1, -1, 1, 1).getCoords())
        if inside := covered.intersection(self.slide.bounds):
            target = self.to_picture.mapRect(as_qt(inside))
            width, height = (max(1, round(x * density)) for x in (target.width(), target.height()))
            pixels = slides.open(self.slide).read(inside, width, height)
            with QPainter(picture) as painter:
                painter.drawImage(target, as_image(pixels))
        return picture
