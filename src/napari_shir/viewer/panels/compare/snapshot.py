"""A picture of the comparison, for a talk or a colleague, that identifies nobody.

It is drawn afresh from the slides and the diagnoses. A grab of the screen would show case ids.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qtpy.QtCore import QBuffer, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFont, QImage, QPainter
from qtpy.QtWidgets import QApplication

from napari_shir.atomic import staged
from napari_shir.slides import OpenSlides, magnification
from napari_shir.viewer import models
from napari_shir.viewer.background import WorkQueue
from napari_shir.viewer.widgets.scale_bar import paint_scale_bar
from napari_shir.viewer.widgets.slide_field import SlideField
from napari_shir.wording import DISCLAIMER, power

FILE_NAME = "comparison.png"
_DENSITY = 2  # of the screen's, so that it stays sharp in print
_GAP_PX, _CAPTION_PX, _FONT_PX = 8, 22, 13


@dataclass(frozen=True)
class SnapshotPart:
    """One slide of the comparison, as it is on the screen."""

    caption: str
    field: SlideField


class Snapshots:
    """Reads a comparison's pictures in the background, and saves or copies them as one."""

    def __init__(self, loop: models.EventLoop, notices: models.Notices) -> None:
        self._notices, self._work = notices, WorkQueue(loop)

    def copy(self, parts: Sequence[SnapshotPart]) -> None:
        """Put the picture on the clipboard."""

        def take(image: QImage) -> None:
            QApplication.clipboard().setImage(image)
            self._notices.tell("The snapshot is on the clipboard.")

        self._make(parts, take)

    def save(self, parts: Sequence[SnapshotPart], path: Path) -> None:
        """Write the picture as a PNG file."""

        def take(image: QImage) -> None:
            tell = partial(self._notices.tell, "The snapshot is saved.")
            self._work.submit(partial(_write, image, path), lambda _: tell())

        self._make(parts, take)

    def _make(self, parts: Sequence[SnapshotPart], take: Callable[[QImage], None]) -> None:
        def read() -> list[QImage]:
            return [part.field.read(OpenSlides(1), _DENSITY) for part in parts]

        # Not every platform can draw text off the Qt thread.
        self._work.submit(read, lambda pictures: take(_compose(parts, pictures)))


def _arrange(fields: Sequence[SlideField]) -> list[QRectF]:
    """Lay pictures out in one row or, from four on, in two."""
    columns = len(fields) if len(fields) < 4 else (len(fields) + 1) // 2
    across = max(field.width_px for field in fields) + _GAP_PX
    down = max(field.height_px for field in fields) + _CAPTION_PX
    areas = []
    for position, field in enumerate(fields):
        row, column = divmod(position, columns)
        corner = _GAP_PX + column * across, _CAPTION_PX + row * down
        areas.append(QRectF(*corner, field.width_px, field.height_px))
    return areas


def _compose(parts: Sequence[SnapshotPart], pictures: Sequence[QImage]) -> QImage:
    areas = _arrange([part.field for part in parts])
    width = max(area.right() for area in areas) + _GAP_PX
    height = max(area.bottom() for area in areas) + _CAPTION_PX
    image = QImage(round(width * _DENSITY), round(height * _DENSITY), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_DENSITY)
    image.fill(QColor("white"))
    plain = QFont()
    plain.setPixelSize(_FONT_PX)
    (bold := QFont(plain)).setBold(True)
    with QPainter(image) as painter:
        for part, picture, area in zip(parts, pictures, areas, strict=True):
            painter.drawImage(area, picture)
            painter.setFont(plain)
            scale = part.field.um_per_px
            paint_scale_bar(painter, area, scale, power(magnification(scale)))
            painter.setFont(bold)
            text = painter.fontMetrics().elidedText(part.caption, Qt.ElideRight, int(area.width()))
            painter.drawText(area.topLeft() - QPointF(0, 5), text)
        painter.setFont(plain)
        painter.setPen(QColor("gray"))
        painter.drawText(QPointF(_GAP_PX, height - 6), DISCLAIMER)
    image.setDevicePixelRatio(1)
    return image


def _write(image: QImage, path: Path) -> None:
    image.save(encoded := QBuffer(), "PNG")  # Qt would not say why a file cannot be written
    with staged(path) as file:
        file.write_bytes(encoded.data().data())
