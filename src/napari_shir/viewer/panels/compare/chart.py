"""How the differential changed along a path."""

from collections.abc import Sequence

from qtpy.QtCore import QLineF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_shir.api import Diagnosis
from napari_shir.api.types import DEFAULT_TOP
from napari_shir.paths.journal import ShowingKind, ShownDiagnosis
from napari_shir.viewer.panels.compare.replayed_path import TimedAnswer, answer_at
from napari_shir.viewer.widgets.figures import GREEN, ORANGE, PURPLE
from napari_shir.wording import counted

_COLOURS = ("#3d9bd6", ORANGE, GREEN, PURPLE)  # a blue that shows on both themes
_GRID = QColor(128, 128, 128, 90)
_PLOT_PX, _AXIS_PX, _KEY_PX = 110, 40, 18
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class DifferentialChart(QWidget):
    """Plots each leading diagnosis as a stepped line, over a key with its present amount."""

    chosen = Signal(float)  # the position that was clicked

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[str] = []
        self._answers: list[TimedAnswer] = []
        self._position_s, self._length_s = 0.0, 1.0
        self._most_cases = DEFAULT_TOP
        self.setFixedHeight(_PLOT_PX + _KEY_PX * (len(_COLOURS) + 1))

    def set_answers(self, answers: Sequence[TimedAnswer], length_s: float) -> None:
        """Plot these answers along a timeline of this length."""
        self._answers = [answer for answer in answers if answer.kind is ShowingKind.MATCHES]
        self._length_s = length_s
        diagnoses = [d for answer in self._answers for d in answer.differential]
        self._most_cases = max([DEFAULT_TOP, *(d.count for d in diagnoses)])
        last = self._answers[-1].differential[:2] if self._answers else ()
        ranked = [*last, *sorted(diagnoses, key=self._height, reverse=True)]
        self.labels = list(dict.fromkeys(d.label for d in ranked))[: len(_COLOURS)]
        self.update()

    def set_position(self, position_s: float) -> None:
        """Move the line that marks the present."""
        self._position_s = position_s
        self.update()

    def amount(self, label: str) -> str:
        """Return a diagnosis' present share or count, or a dash if it was not a likely one."""
        found = _find(answer_at(self._answers, self._position_s, ShowingKind.MATCHES), label)
        if found is None or found.share is None:
            return counted(found.count, "case") if found else "–"
        return Diagnosis(label=label, share=found.share, count=0, matches=()).amount(0)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        plot = self._plot()
        self.chosen.emit((event.position().x() - plot.left()) / plot.width() * self._length_s)

    mousePressEvent = mouseMoveEvent

    def paintEvent(self, event: QPaintEvent) -> None:
        plot = self._plot()
        has_shares = any(d.share is not None for a in self._answers for d in a.differential)
        top = "100%" if has_shares or not self.labels else str(self._most_cases)
        with QPainter(self) as painter:
            text_pen = painter.pen()
            for text, y in ((top, plot.top()), ("0", plot.bottom())):
                painter.drawText(QRectF(0, y - 8, _AXIS_PX - 4, 16), _RIGHT, text)
            painter.setPen(_GRID)
            for y in (plot.top(), plot.center().y(), plot.bottom()):
                painter.drawLine(QLineF(plot.left(), y, plot.right(), y))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for place, (label, colour) in enumerate(zip(self.labels, _COLOURS, strict=False)):
                key = QRectF(0, plot.bottom() + _KEY_PX * (place + 0.5), self.width(), _KEY_PX)
                painter.setPen(QPen(QColor(colour), 2.5))
                painter.drawPath(self._line(label))
                painter.drawLine(QLineF(4, key.center().y(), 20, key.center().y()))
                painter.setPen(text_pen)
                name = self.fontMetrics().elidedText(label, Qt.ElideRight, self.width() - 95)
                painter.drawText(key.adjusted(26, 0, 0, 0), _LEFT, name)
                painter.drawText(key, _RIGHT, self.amount(label))
            painter.setPen(text_pen)
            x = self._x(self._position_s)
            painter.drawLine(QLineF(x, plot.top() - 4, x, plot.bottom() + 4))

    def _plot(self) -> QRectF:
        return QRectF(_AXIS_PX, _KEY_PX / 2, self.width() - _AXIS_PX - 2, _PLOT_PX)

    def _x(self, position_s: float) -> float:
        plot = self._plot()
        return plot.left() + plot.width() * position_s / self._length_s

    def _height(self, diagnosis: ShownDiagnosis) -> float:
        return diagnosis.count / self._most_cases if diagnosis.share is None else diagnosis.share

    def _line(self, label: str) -> QPainterPath:
        """The line has a gap where the label was not listed: its share is unknown, not zero."""
        plot, line, goes_on = self._plot(), QPainterPath(), False
        ends = [*(answer.position_s for answer in self._answers[1:]), self._length_s]
        for answer, end_s in zip(self._answers, ends, strict=True):
            if found := _find(answer, label):
                y = plot.bottom() - plot.height() * self._height(found)
                (line.lineTo if goes_on else line.moveTo)(self._x(answer.position_s), y)
                line.lineTo(self._x(end_s), y)
            goes_on = found is not None
        return line


def _find(answer: TimedAnswer | None, label: str) -> ShownDiagnosis | None:
    return next((d for d in answer.differential if d.label == label), None) if answer else None
