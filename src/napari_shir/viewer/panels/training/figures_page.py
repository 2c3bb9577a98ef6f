"""The last run in figures: its learning curves, and its scores beside the baselines'."""

import math
from collections import defaultdict
from collections.abc import Sequence

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_shir.api.training import FINAL_FIT, FINE_TUNING, HELD_OUT_LOSS, LOSS, TRIAL, TrainReport
from napari_shir.api.types import Activity
from napari_shir.viewer.panels.training.state import TrainingState
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.table import Table

_NO_RUN = "The scores of a training appear here. Those of earlier models are under Models."
_METRICS = (
    "P@5 is the share of the five best matches that have the case's diagnosis. MAP scores the "
    "whole ranking. 1 is perfect."
)
_TITLES = {FINE_TUNING: "Fine-tuning", TRIAL: "Trial", FINAL_FIT: "All cases"}
_CURVES = {
    LOSS: ("— Training loss", QColor(31, 155, 180)),
    HELD_OUT_LOSS: ("● Loss on held-out patients", QColor(222, 125, 20)),
}
_GROUND = QColor(128, 128, 128, 30)
_GAP_PX, _AXIS_PX, _INSET_PX = 8, 30, 5


class CurvesPlot(QWidget):
    """Plots the loss of each stage of a run, side by side."""

    def __init__(self) -> None:
        super().__init__(minimumHeight=130, maximumHeight=300)
        self.stages: dict[str, list[Activity]] = {}
        self._shown: Sequence[Activity] = ()

    def show_points(self, points: Sequence[Activity]) -> None:
        """Plot a run's reports. They only ever grow, so their number shows any change."""
        if len(points) != len(self._shown):
            self._shown, self.stages = tuple(points), defaultdict(list)
            for point in self._shown:
                self.stages[point.stage].append(point)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, line_px = QPainter(self), self.fontMetrics().height() + 3
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if not self.stages:
            painter.fillRect(self.rect(), _GROUND)
            painter.setOpacity(0.7)
            painter.drawText(self.rect(), Qt.AlignCenter, "Learning curves appear here.")
            return
        width_px = (self.width() + _GAP_PX) / max(2, len(self.stages))
        for number, (stage, points) in enumerate(self.stages.items()):
            area = QRectF(number * width_px, 0, width_px - _GAP_PX, self.height())
            plot = area.adjusted(_AXIS_PX, line_px, 0, -line_px)
            painter.drawText(area.adjusted(_AXIS_PX, 0, 0, 0), _TITLES.get(stage, stage))
            _draw_stage(painter, plot, points)
        left_px = _AXIS_PX
        for name, (text, colour) in _CURVES.items():
            if any(name in point.values for point in self._shown):
                painter.setPen(colour)
                painter.drawText(left_px, self.height() - 3, text)
                left_px += self.fontMetrics().horizontalAdvance(text) + 2 * _GAP_PX


def _draw_stage(painter: QPainter, plot: QRectF, points: Sequence[Activity]) -> None:
    """Draw one stage. Steps run to the right, and the loss up from zero."""
    top = max(filter(math.isfinite, (v for p in points for v in p.values.values())), default=0) or 1
    painter.save()
    painter.fillRect(plot, _GROUND)
    axis = QRectF(plot.left() - _AXIS_PX, plot.top(), _AXIS_PX - 4, plot.height())
    painter.setOpacity(0.7)
    painter.drawText(axis, Qt.AlignRight | Qt.AlignTop, f"{top:.{int(top < 10)}f}")
    painter.drawText(axis, Qt.AlignRight | Qt.AlignBottom, "0")
    inner = plot.adjusted(_INSET_PX, _INSET_PX, -_INSET_PX, 0)
    painter.drawText(inner, Qt.AlignLeft | Qt.AlignBottom, f"{points[-1].total:,} steps")
    painter.setOpacity(1)
    for name, (_, colour) in _CURVES.items():
        places = [
            QPointF(
                inner.left() + inner.width() * point.done / point.total,
                inner.bottom() - inner.height() * point.values[name] / top,
            )
            for point in points
            if math.isfinite(point.values.get(name, math.nan))
        ]
        painter.setPen(QPen(colour, 1.5))
        painter.setBrush(colour)
        painter.drawPolyline(QPolygonF(places))
        for place in places if name == HELD_OUT_LOSS else ():
            painter.drawEllipse(place, 2, 2)
    painter.restore()


class FiguresPage(QWidget):
    """The training window's Figures tab."""

    def __init__(self, training: TrainingState) -> None:
        super().__init__()
        self._training = training
        self._drawn: TrainReport | None = None
        self.curves, self.scores = CurvesPlot(), Table(figures=range(1, 4))
        self.notes = ui.label(_NO_RUN, "quiet", wrap=True)
        self.scores.hide()
        parts = (self.scores, self.notes, self.curves)
        self.setLayout(ui.column(*parts, spacing=8, margins=(0, 6, 0, 0)))
        self.layout().setStretch(0, 100)  # the result comes before the curves
        self.layout().setStretch(2, 10)
        self.layout().addStretch(1)

    def draw(self) -> None:
        """Show the curves so far, and the scores once the run has ended."""
        run, report = self._training.run, self._training.report
        self.curves.show_points(run.curves if run else ())
        if report is not self._drawn:  # not at each step of a run
            self._drawn = report
            self._draw_scores(report)

    def _draw_scores(self, report: TrainReport | None) -> None:
        headings, *table = (report.table() if report else []) or [()]
        later_headings = [n for n, cells in enumerate(table) if cells[1:] == headings[1:]]
        self.scores.fill(headings, table, later_headings)
        self.scores.setVisible(bool(table))
        rows_px = self.scores.verticalHeader().defaultSectionSize() * len(table)
        header_px = self.scores.horizontalHeader().sizeHint().height()
        self.scores.setMaximumHeight(rows_px + header_px + 4)
        self.notes.setText(_notes(report) if report else _NO_RUN)


def _notes(report: TrainReport) -> str:
    notes = [_METRICS, *report.table_notes()] if report.table() else []
    reasons = dict.fromkeys(part.reason for part in (report, report.reports) if part)
    return " ".join([*notes, report.validation_summary(), *filter(None, reasons)])
