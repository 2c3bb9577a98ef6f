"""A scale bar and short tags, painted over a picture of tissue."""

import math

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter

_INSET_PX, _PADDING_PX, _BAR_PX = 5, 4, 3
_LONGEST_SHARE, _LONGEST_PX = 0.3, 160
_PLATE = QColor(255, 255, 255, 215)


def bar_length_um(most_um: float) -> float:
    """Return the longest round length, such as 20, 50 or 100 µm, that is at most this long."""
    decade = 10.0 ** math.floor(math.log10(most_um))
    return max((step * decade for step in (2, 5) if step * decade <= most_um), default=decade)


def paint_scale_bar(painter: QPainter, area: QRectF, um_per_px: float, note: str = "") -> None:
    """Paint a scale bar in a picture's lower left corner, with a note after its length."""
    length_um = bar_length_um(min(area.width() * _LONGEST_SHARE, _LONGEST_PX) * um_per_px)
    length = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    text = " · ".join(filter(None, (length, note)))
    metrics, length_px = painter.fontMetrics(), length_um / um_per_px
    width_px = length_px + metrics.horizontalAdvance(text) + 3 * _PADDING_PX
    plate = QRectF(0, 0, width_px, metrics.height() + 2)
    plate.moveBottomLeft(area.bottomLeft() + QPointF(_INSET_PX, -_INSET_PX))
    _paint_plate(painter, plate, text, _PLATE)
    bar = QRectF(plate.left() + _PADDING_PX, plate.center().y() - _BAR_PX / 2, length_px, _BAR_PX)
    painter.fillRect(bar, QColor("black"))


def paint_tag(painter: QPainter, area: QRectF, text: str, colour: QColor = _PLATE) -> None:
    """Paint a few words in a picture's upper left corner."""
    metrics, room_px = painter.fontMetrics(), area.width() - 2 * (_INSET_PX + _PADDING_PX)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(room_px))
    plate = QRectF(0, 0, metrics.horizontalAdvance(text) + 2 * _PADDING_PX, metrics.height() + 2)
    plate.moveTopLeft(area.topLeft() + QPointF(_INSET_PX, _INSET_PX))
    _paint_plate(painter, plate, text, colour)


def _paint_plate(painter: QPainter, plate: QRectF, text: str, colour: QColor) -> None:
    painter.fillRect(plate, colour)
    painter.setPen(QColor("black"))
    align = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
    painter.drawText(plate.adjusted(0, 0, -_PADDING_PX, 0), align, text)
