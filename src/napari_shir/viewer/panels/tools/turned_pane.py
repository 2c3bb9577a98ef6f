"""A slide pane that can be turned, since a section may lie any way up on its glass."""

from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QTransform

from napari_shir.slides import Rect
from napari_shir.viewer.background import EventLoop
from napari_shir.viewer.widgets.scale_bar import paint_scale_bar
from napari_shir.viewer.widgets.slide_pane import SlidePane, nearest_on
from napari_shir.wording import power


class TurnedPane(SlidePane):
    """Shows a section that lies `turn_deg` clockwise on its slide as if it were upright."""

    def __init__(self, loop: EventLoop) -> None:
        super().__init__(loop)
        self.turn_deg = 0.0
        self._held = QPointF()  # the place on the slide that is being dragged

    def set_turn(self, turn_deg: float) -> None:
        """Turn it about its centre."""
        if turn_deg != self.turn_deg:
            self.turn_deg = turn_deg
            self.update()

    def on_slide(self, place: QPointF) -> QPointF:
        """Return where a place on the pane lies on the slide, or would if that were larger."""
        upright = super().on_slide(place) - self.centre
        return self.centre + QTransform().rotate(self.turn_deg).map(upright)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held = self.on_slide(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.slide:
            centre = self.centre + self._held - self.on_slide(event.position())
            self.move_to(nearest_on(self.slide, centre), self.zoom)
            self._held = self.on_slide(event.position())
            self.panned.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = QRectF(self.rect())
        turn = QTransform.fromTranslate(area.center().x(), area.center().y()).rotate(-self.turn_deg)
        scale = QTransform.fromScale(self.zoom, self.zoom)
        scale.translate(-self.centre.x(), -self.centre.y())
        seen = (scale * turn).inverted()[0].mapRect(area).adjusted(-1, -1, 1, 1)
        covered = Rect.from_edges(*seen.getCoords())
        self.pixels.want(covered, self.zoom * self.devicePixelRatioF())
        with QPainter(self) as painter:
            painter.fillRect(area, QColor("black"))  # as around the reader's slide
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setTransform(turn)
            for patch in filter(None, (self.pixels.backdrop, self.pixels.detail)):
                patch.paint(painter, covered, scale)
            painter.resetTransform()
            if self.slide:
                paint_scale_bar(painter, area, self.slide.mpp / self.zoom, power(self.power))
