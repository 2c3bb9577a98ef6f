"""A slide drawn by QPainter. A second OpenGL canvas in the window can crash napari."""

from collections.abc import Sequence
from dataclasses import replace

from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_shir.library import SlideRecord
from napari_shir.slides import Rect
from napari_shir.slides.scale import magnification
from napari_shir.viewer.compare.feed import Feed, Patch
from napari_shir.viewer.compare.figures import Figure, as_qt
from napari_shir.viewer.compare.frame import Frame, Size
from napari_shir.viewer.lanes import Lane

_SURROUND = QColor(96, 96, 96)  # neither glass nor either theme's background
_ZOOM_PER_NOTCH, _NOTCH = 1.25, 120
_MOST_POWER, _LEAST_SLIDE_PX = 200, 64


class SlidePane(QWidget):
    """Drag to pan, and turn the wheel to zoom."""

    zoomed = Signal()  # by the user
    failed = Signal(object)

    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.slide: SlideRecord | None = None
        self.frame = Frame()
        self.figures: tuple[Figure, ...] = ()
        self.feed = Feed(lane, self.update, self.failed.emit)
        self._fitted: tuple[Rect, float] | None = None  # it stays fitted as the pane is resized
        self._grip: QPointF | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.OpenHandCursor)

    @property
    def power(self) -> float:
        return magnification(self.slide.mpp / self.frame.zoom) if self.slide else 0.0

    @property
    def size_px(self) -> Size:
        return self.width(), self.height()

    def set_slide(self, slide: SlideRecord | None) -> None:
        if slide != self.slide:
            self.slide, self.figures = slide, ()
            self.feed.start(slide)
            self.update()

    def set_figures(self, figures: Sequence[Figure]) -> None:
        if tuple(figures) != self.figures:
            self.figures = tuple(figures)
            self.update()

    def fit(self, rect: Rect, margin: float = 0.0) -> None:
        self._move(Frame.fitting(rect, self.size_px, margin))
        self._fitted = (rect, margin)

    def zoom_to(self, power: float) -> None:
        if self.slide:
            self._move(replace(self.frame, zoom=power / magnification(self.slide.mpp)))

    def resizeEvent(self, event: object) -> None:
        if self._fitted:
            self.fit(*self._fitted)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.slide and self._grip is not None:
            shift, self._grip = event.position() - self._grip, event.position()
            self._move(self.frame.dragged(shift.x(), shift.y()).within(self.slide.bounds))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if (slide := self.slide) and (notches := event.angleDelta().y() / _NOTCH):
            now, at = self.frame.zoom, event.position()
            least = min(now, _LEAST_SLIDE_PX / max(slide.width, slide.height))
            most = max(now, _MOST_POWER / magnification(slide.mpp))
            zoom = min(max(now * _ZOOM_PER_NOTCH**notches, least), most)
            self._move(self.frame.zoomed(zoom, at.x(), at.y(), self.size_px).within(slide.bounds))
            self.zoomed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, covered = self.frame, self.frame.covered(self.size_px)
        # Asked for here, so that a hidden pane reads nothing and a new screen's density counts.
        self.feed.want(covered, frame.zoom * self.devicePixelRatioF())
        to_screen = QTransform.fromTranslate(self.width() / 2, self.height() / 2)
        to_screen.scale(frame.zoom, frame.zoom).translate(-frame.x, -frame.y)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), _SURROUND)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for patch in filter(None, (self.feed.backdrop, self.feed.detail)):
                _paint_patch(painter, patch, covered, to_screen)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for figure in self.figures:
                painter.save()
                figure.paint(painter, to_screen)
                painter.restore()

    def _move(self, frame: Frame) -> None:
        self._fitted = None
        if frame != self.frame:
            self.frame = frame
            self.update()


def _paint_patch(painter: QPainter, patch: Patch, covered: Rect, to_screen: QTransform) -> None:
    """Only its part on the screen: at high power the whole is too large for Qt's coordinates."""
    if part := patch.rect.intersection(covered):
        whole, image = patch.rect, patch.image
        across, down = image.width() / whole.width, image.height() / whole.height
        left, top = (part.x - whole.x) * across, (part.y - whole.y) * down
        source = QRectF(left, top, part.width * across, part.height * down)
        painter.drawImage(to_screen.mapRect(as_qt(part)), image, source)
