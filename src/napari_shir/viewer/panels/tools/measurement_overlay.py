"""Draws the measurement over napari's canvas. A layer with text would be slow, and can crash."""

from qtpy.compat import isalive
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF, QTransform

from napari_shir.viewer import models
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.canvas_panel import CanvasPanel
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.tools.measuring import Measure, Measuring

_HINTS = {
    Measure.LENGTH: "Drag to measure. Esc cancels.",
    Measure.AREA: "Drag around it, or click its corners. Esc cancels.",
}
_INK, _RIM = QColor("#ffe14d"), QColor(20, 20, 20, 220)  # on glass and on dark tissue alike
_TICK_PX, _GAP_PX, _PADDING_PX = 7, 14, 5


class MeasurementOverlay(CanvasPanel):
    """Covers the canvas while there is a measurement, and leaves the mouse to it."""

    def __init__(
        self,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        camera: models.Camera,
        measuring: Measuring,
    ) -> None:
        super().__init__(host, napari, is_opaque=False)
        self._slide, self._camera, self._measuring = slide, camera, measuring
        camera.moved.connect(self._follow_camera)  # at once, or it would trail behind the slide

    def draw(self) -> None:
        """Show the measurement, or keep out of the canvas' way."""
        self.setVisible(
            bool(self.is_on_canvas and self._measuring.measured and self._slide.is_flat)
        )
        self.lower()  # under the toolbar, the tray and the overview
        self.update()

    def arrange(self) -> None:
        """Cover the canvas."""
        self.setGeometry(self.parentWidget().rect())

    def paintEvent(self, event: QPaintEvent) -> None:
        measuring = self._measuring
        if not (measuring.measured and self._slide.is_usable):
            return
        to_screen = self._to_screen()
        points = [to_screen.map(QPointF(*point)) for point in measuring.points]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if points:
                self._paint_measurement(painter, points)
            else:
                pointer, middle = measuring.pointer, QPointF(self.rect().center())
                place = to_screen.map(QPointF(*pointer)) if pointer else middle
                self._paint_caption(painter, _HINTS[measuring.measured], place)

    def _follow_camera(self) -> None:
        if self._measuring.measured and isalive(self):
            self.update()

    def _to_screen(self) -> QTransform:
        origin, right, down = (
            QPointF(*self._camera.pointer(*at).place) for at in ((0, 0), (1, 0), (0, 1))
        )
        right, down = right - origin, down - origin
        to_slide = QTransform(right.x(), right.y(), down.x(), down.y(), origin.x(), origin.y())
        return to_slide.inverted()[0]

    def _paint_measurement(self, painter: QPainter, points: list[QPointF]) -> None:
        shape, is_area = QPolygonF(points), self._measuring.measured is Measure.AREA
        for colour, width_px in ((_RIM, 4), (_INK, 2)):
            painter.setPen(QPen(colour, width_px))
            if is_area:
                painter.drawPolygon(shape)
            else:
                for line in _ruler_lines(*points):
                    painter.drawLine(line)
        if shape.boundingRect().adjusted(-1, -1, 1, 1).intersects(QRectF(self.rect())):
            # Beyond its right end, where it hides nothing that was measured.
            self._paint_caption(painter, self._measuring.text, max(points, key=QPointF.x))

    def _paint_caption(self, painter: QPainter, text: str, near: QPointF) -> None:
        font = painter.font()
        font.setBold(True)
        painter.setFont(font)
        metrics = painter.fontMetrics()
        width, height = metrics.horizontalAdvance(text) + 2 * _PADDING_PX, metrics.height() + 4
        left = max(0, min(near.x() + _GAP_PX, self.width() - width))
        top = max(0, min(near.y() + _GAP_PX / 2, self.height() - height))
        box = QRectF(left, top, width, height)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_RIM)
        painter.drawRoundedRect(box, 3, 3)
        painter.setPen(_INK)
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


def _ruler_lines(start: QPointF, end: QPointF) -> list[QLineF]:
    """The line, and a tick across each end."""
    line = QLineF(start, end)
    across = line.normalVector()
    across.setLength(_TICK_PX)
    half = across.p2() - across.p1()
    return [line, *(QLineF(point - half, point + half) for point in (start, end))]
