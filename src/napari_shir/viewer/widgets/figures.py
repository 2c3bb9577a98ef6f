"""What a `SlidePane` draws over its slide. Each is a value, so the pane sees when one changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen, QPolygonF, QTransform

from napari_shir.paths import View
from napari_shir.paths.coverage import Rings, shows_whole_slide
from napari_shir.slides import Rect

# From Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
NAVY = "#0b3c5d"  # as the path on napari's canvas
_BADGE_PX, _POINTER_PX = 18, 9
_LEAST_PX = 5  # a view at 40× is less than a pixel of the whole slide


class Figure(Protocol):
    """Something that is drawn over a slide."""

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        """Draw it. `to_screen` maps the slide's pixels to the pane's."""


def as_qt(rect: Rect) -> QRectF:
    """Convert a rectangle to Qt's kind."""
    return QRectF(rect.x, rect.y, rect.width, rect.height)


def _on_screen(rect: Rect, to_screen: QTransform) -> QRectF:
    box = to_screen.mapRect(as_qt(rect))
    wider, taller = (max(0, _LEAST_PX - side) / 2 for side in (box.width(), box.height()))
    return box.adjusted(-wider, -taller, wider, taller)


def _tint(colour: str, opacity: float) -> QColor:
    tint = QColor(colour)
    tint.setAlphaF(opacity)
    return tint


@dataclass(frozen=True)
class Box:
    """A rectangle with a white rim, which shows on glass and on dark tissue alike."""

    rect: Rect
    colour: str

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        """Draw the rim, and then the line."""
        box = _on_screen(self.rect, to_screen)
        for colour, width_px in (("white", 4), (self.colour, 2)):
            painter.setPen(QPen(QColor(colour), width_px))
            painter.drawRect(box)
            for line in self._pointers(box):
                painter.drawLine(line)

    def _pointers(self, box: QRectF) -> list[QLineF]:
        return []


class Target(Box):
    """A box with four lines that point at it while it is small, so that it is found at once."""

    def _pointers(self, box: QRectF) -> list[QLineF]:
        if max(box.width(), box.height()) >= 2 * _POINTER_PX:
            return []
        x, y = box.center().x(), box.center().y()
        return [
            QLineF(box.left(), y, box.left() - _POINTER_PX, y),
            QLineF(box.right(), y, box.right() + _POINTER_PX, y),
            QLineF(x, box.top(), x, box.top() - _POINTER_PX),
            QLineF(x, box.bottom(), x, box.bottom() + _POINTER_PX),
        ]


@dataclass(frozen=True)
class NumberedViews:
    """Views as boxes, each with its number in the path, joined by lines."""

    views: tuple[tuple[int, Rect], ...]
    colour: str = NAVY
    is_second: bool = False  # its numbers take the far corner, clear of the first path's

    @classmethod
    def on(
        cls, slide_id: int, views: Sequence[View], colour: str = NAVY, is_second: bool = False
    ) -> "NumberedViews":
        """Number a path's views, and keep those that lie on this slide."""
        here = ((n, view.rect) for n, view in enumerate(views, 1) if view.slide_id == slide_id)
        return cls(tuple(here), colour, is_second)

    def without_whole_slide(self, bounds: Rect) -> "NumberedViews":
        """Leave out the views of the whole slide, whose boxes would point to nothing."""
        kept = (pair for pair in self.views if not shows_whole_slide(pair[1], bounds))
        return replace(self, views=tuple(kept))

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        """Draw the lines, the boxes and then the numbers."""
        boxes = [_on_screen(rect, to_screen) for _, rect in self.views]
        corners = [box.bottomRight() if self.is_second else box.topLeft() for box in boxes]
        colour = QColor(self.colour)
        painter.setPen(QPen(_tint(self.colour, 0.6), 1))
        for start, end in pairwise(corners):
            painter.drawLine(QLineF(start, end))
        painter.setPen(QPen(colour, 2))
        for box in boxes:
            painter.drawRect(box)
        font = painter.font()
        font.setPixelSize(11)
        font.setBold(True)
        painter.setFont(font)
        painter.setBrush(colour)
        painter.setPen(QColor("black" if colour.lightnessF() > 0.4 else "white"))
        for (number, _), box, corner in zip(self.views, boxes, corners, strict=True):
            badge = QRectF(0, 0, max(_BADGE_PX, 8 * len(str(number)) + 4), _BADGE_PX)
            outward = QLineF(box.center(), corner)
            outward.setLength(max(outward.length(), _BADGE_PX))  # clear of a small view
            badge.moveCenter(outward.p2())
            painter.drawRoundedRect(badge, _BADGE_PX / 2, _BADGE_PX / 2)
            painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, str(number))


@dataclass(frozen=True)
class Tint:
    """A translucent picture, stretched over a rectangle of the slide."""

    rect: Rect
    rgba: bytes  # row by row
    columns: int

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        """Draw the picture."""
        rows = len(self.rgba) // (4 * self.columns)
        image = QImage(self.rgba, self.columns, rows, QImage.Format.Format_RGBA8888)
        painter.drawImage(to_screen.mapRect(as_qt(self.rect)), image)


@dataclass(frozen=True)
class Area:
    """The outline of a region, which leaves its tissue in true stain."""

    rings: Rings
    colour: str
    width_px: float = 2
    is_dotted: bool = False

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        """Draw each ring."""
        style = Qt.PenStyle.DotLine if self.is_dotted else Qt.PenStyle.SolidLine
        painter.setPen(QPen(QColor(self.colour), self.width_px, style))
        for ring in self.rings:
            painter.drawPolygon(to_screen.map(QPolygonF([QPointF(*corner) for corner in ring])))
