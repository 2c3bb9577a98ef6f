"""What a pane draws over its slide. Each is a value, so that a pane can tell when one changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QBrush, QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from napari_shir.paths import View
from napari_shir.slides import Rect

# From Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
NAVY = "#0b3c5d"  # as the trail on napari's canvas
_BADGE_PX = 18
_LEAST_PX = 5  # a view at 40× is less than a pixel of the whole slide


class Figure(Protocol):
    def paint(self, painter: QPainter, to_screen: QTransform) -> None: ...


def as_qt(rect: Rect) -> QRectF:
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
        for colour, width_px in (("white", 4), (self.colour, 2)):
            painter.setPen(QPen(QColor(colour), width_px))
            painter.drawRect(_on_screen(self.rect, to_screen))


@dataclass(frozen=True)
class Trail:
    """Views by their numbers in the path."""

    views: tuple[tuple[int, Rect], ...]
    colour: str = NAVY
    is_second: bool = False  # its numbers take the far corner, so that both trails' show

    @classmethod
    def on(
        cls, slide_id: int, views: Sequence[View], colour: str = NAVY, is_second: bool = False
    ) -> "Trail":
        here = ((n, view.rect) for n, view in enumerate(views, 1) if view.slide_id == slide_id)
        return cls(tuple(here), colour, is_second)

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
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
class Wash:
    """Rectangles, each with its opacity. Where they overlap the strongest stands: none add up."""

    patches: tuple[tuple[Rect, float], ...]
    colour: str

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        film = QImage(painter.window().size(), QImage.Format.Format_ARGB32_Premultiplied)
        film.fill(0)
        with QPainter(film) as brush:
            brush.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
            for rect, opacity in sorted(self.patches, key=lambda patch: patch[1]):
                brush.fillRect(_on_screen(rect, to_screen), _tint(self.colour, opacity))
        painter.drawImage(0, 0, film)


@dataclass(frozen=True)
class Area:
    """Closed rings in the slide's pixels; a ring inside another is a hole."""

    rings: tuple[tuple[tuple[float, float], ...], ...]
    colour: str
    is_hatched: bool = False

    def paint(self, painter: QPainter, to_screen: QTransform) -> None:
        path = QPainterPath()
        for ring in self.rings:
            path.addPolygon(to_screen.map(QPolygonF([QPointF(*corner) for corner in ring])))
        hatching = QBrush(QColor(self.colour), Qt.BrushStyle.BDiagPattern)
        painter.fillPath(path, hatching if self.is_hatched else _tint(self.colour, 0.3))
