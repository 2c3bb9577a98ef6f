"""What there is to learn from, the run's choices, its curves and its result."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from magicgui.widgets import ComboBox, Container, LineEdit
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF, QShowEvent
from qtpy.QtWidgets import QWidget

from napari_shir.api.training import FINAL_FIT, FINE_TUNING, HELD_OUT_LOSS, LOSS, TRIAL, TrainReport
from napari_shir.api.types import Activity
from napari_shir.library.cases.label_counts import (
    ENOUGH_PATIENTS,
    FEWEST_TO_CHECK,
    LabelCount,
    LabelCounts,
)
from napari_shir.library.models.store import EncoderUse
from napari_shir.options import DEFAULT_ENCODER, ENCODER_LICENCES, RECIPE_NOTES
from napari_shir.slides.scale import MODEL_SCALES
from napari_shir.viewer.panels.training.state import TrainingOverview, TrainingState
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.forms import align_captions
from napari_shir.viewer.widgets.table import Table
from napari_shir.wording import counted

_KEPT, _OTHER = "", "other"  # the encoder of the model in use, and one that is typed
_UNKNOWN_LICENCE = "Its licence is shown after training. Many pathology models are non-commercial."
_HEADINGS = ("Label", "Cases", "Readings", "Proposed", "Reports", "")
_COUNTS_TIP = "A case with no diagnostic reading is learned from a proposed path."
_METRICS = (
    "P@5 is the share of the five best matches that have the case's diagnosis. MAP scores the "
    "whole ranking. 1 is perfect."
)
_TITLES = {FINE_TUNING: "Encoder", TRIAL: "Trial", FINAL_FIT: "All cases"}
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


class TrainingForm(QWidget):
    """The recipe, scale and encoder of a run, with a note on the recipe and on the licence."""

    def __init__(self) -> None:
        super().__init__()
        self._in_use: EncoderUse | None = None
        scales = [("Automatic", 0), *((f"{scale:g} µm/px", scale) for scale in MODEL_SCALES)]
        self.recipe = ComboBox(choices=list(RECIPE_NOTES), label="Recipe")
        self.scale = ComboBox(choices=scales, label="Scale")
        self.encoder = ComboBox(choices=self._encoders, label="Encoder")
        self.other = LineEdit(label="Name")
        self.other.native.setPlaceholderText("timm name, Hugging Face id, or file")
        self.recipe_note, self.licence = ui.label("", "quiet", True), ui.label("", "quiet", True)
        controls = [self.recipe, self.scale, self.encoder, self.other]
        self.controls: Container[Any] = Container(widgets=controls)
        self.controls.margins = (0, 0, 0, 0)
        box = self.encoder.native
        box.setMinimumContentsLength(10)  # a long name must not widen the window
        box.setSizeAdjustPolicy(box.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setLayout(ui.column(self.controls.native, self.recipe_note, self.licence))
        self.controls.changed.connect(self._explain)
        self._explain()

    @property
    def encoder_name(self) -> str:
        """The chosen or typed encoder. It is empty to keep that of the model in use."""
        return self.other.value.strip() if self.encoder.value == _OTHER else self.encoder.value

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to type."""
        return self.encoder.value != _OTHER or bool(self.encoder_name)

    def offer(self, in_use: EncoderUse | None) -> None:
        """Put the encoder of the model in use first in the list."""
        if in_use != self._in_use:
            self._in_use = in_use
            self.encoder.reset_choices()
            self._explain()

    def showEvent(self, event: QShowEvent) -> None:
        align_captions(self.controls.native)

    def _encoders(self, _box: object) -> list[tuple[str, str]]:
        kept = self._in_use.name if self._in_use else DEFAULT_ENCODER
        others = [(name, name) for name in ENCODER_LICENCES if name != kept]
        return [(kept, _KEPT), *others, ("Another…", _OTHER)]

    def _explain(self) -> None:
        self.other.visible = self.encoder.value == _OTHER
        self.recipe_note.setText(f"{self.recipe.value}: {RECIPE_NOTES[self.recipe.value]}")
        kept = self._in_use.licence if self._in_use else ENCODER_LICENCES[DEFAULT_ENCODER]
        licence = {**ENCODER_LICENCES, _KEPT: kept}.get(self.encoder.value)
        self.licence.setText(f"Encoder's licence: {licence}" if licence else _UNKNOWN_LICENCE)


class TrainPage(QWidget):
    """The training window's Train tab."""

    def __init__(self, training: TrainingState) -> None:
        super().__init__()
        self._training = training
        self._drawn: object = None
        self.counts, self.readiness = Table(figures=range(1, 5)), ui.label("", "quiet", wrap=True)
        self.form, self.start = TrainingForm(), ui.button("Train", on_click=self._train)
        self.curves, self.outcome = CurvesPlot(), ui.Banner()
        self.scores, self.notes = Table(figures=range(1, 4)), ui.label("", "quiet", wrap=True)
        ui.set_plain_tip(self.counts.horizontalHeader(), _COUNTS_TIP)
        self.form.controls.changed.connect(self._enable_start)

        choices = (self.counts, self.readiness, self.form, self.start)
        left = ui.column(*choices, spacing=8, fill=[self.counts])
        right = ui.column(self.curves, self.outcome, self.scores, self.notes, spacing=8)
        right.setStretch(0, 10)
        right.setStretch(2, 100)  # the result comes before the curves
        right.addStretch(1)
        self.setLayout(ui.row(left, right, spacing=14, margins=(0, 6, 0, 0)))
        self.layout().setStretch(1, 1)

    def draw(self) -> None:
        """Show the counts and the last run."""
        training = self._training
        if (training.overview, training.report) != self._drawn:  # not at each step of a run
            self._drawn = (training.overview, training.report)
            self._draw_counts(training.overview)
            self._draw_scores(training.report)
        self.form.setEnabled(training.job is None)
        self._enable_start()
        self.curves.show_points(training.run.curves if training.run else ())
        if report := training.report:
            held = f" {report.reason} You can still choose it under Models."
            self.outcome.say(report.summary() + ("" if report.activated else held))
        elif (run := training.run) and run is not training.job:
            self.outcome.say(str(run.failure or "Training was cancelled."), bool(run.failure))
        else:
            self.outcome.say(None)

    def _draw_counts(self, overview: TrainingOverview | None) -> None:
        labels = overview.counts.labels if overview else []
        self.counts.fill(_HEADINGS, [_cells(count) for count in labels])
        self.counts.setColumnHidden(_HEADINGS.index("Reports"), not any(c.reports for c in labels))
        self.readiness.setText(_readiness(overview.counts) if overview else "Counting…")
        self.form.offer(overview.encoder_in_use if overview else None)

    def _draw_scores(self, report: TrainReport | None) -> None:
        headings, *table = (report.table() if report else []) or [()]
        later_headings = [n for n, cells in enumerate(table) if cells[1:] == headings[1:]]
        self.scores.fill(headings, table, later_headings)
        self.scores.setVisible(bool(table))
        rows_px = self.scores.verticalHeader().defaultSectionSize() * len(table)
        header_px = self.scores.horizontalHeader().sizeHint().height()
        self.scores.setMaximumHeight(rows_px + header_px + 4)
        self.notes.setText(_notes(report) if report else "")
        self.notes.setVisible(report is not None)

    def _enable_start(self) -> None:
        overview, is_free = self._training.overview, self._training.job is None
        can_train = overview is not None and overview.counts.can_train
        self.start.setEnabled(can_train and is_free and self.form.is_complete)

    def _train(self) -> None:
        self._training.train(self.form.recipe.value, self.form.encoder_name, self.form.scale.value)


def _cells(count: LabelCount) -> tuple[str, ...]:
    figures = (count.cases, count.readings, count.proposed, count.reports)
    return count.label, *(f"{figure:,}" for figure in figures), _shortage(count)


def _shortage(count: LabelCount) -> str:
    if count.patients < FEWEST_TO_CHECK:
        return "too few"
    return "few" if count.patients < ENOUGH_PATIENTS else ""


def _readiness(counts: LabelCounts) -> str:
    if not counts.can_train:
        return "Training needs cases with at least two different diagnoses."
    total = f"{counted(counts.cases, 'case')}, {counted(counts.readings, 'reading')}."
    if not any(map(_shortage, counts.labels)):
        return total
    return (
        f"{total} A label with fewer than {ENOUGH_PATIENTS} patients is learned poorly, and one "
        f"with fewer than {FEWEST_TO_CHECK} cannot be checked."
    )


def _notes(report: TrainReport) -> str:
    notes = [_METRICS, *report.table_notes()] if report.table() else []
    if not report.standings.rows:
        notes.insert(0, report.validation_summary())
    if report.problems:
        notes.append(f"Left out: {counted(len(report.problems), 'slide')}. {report.problems[0]}")
    return " ".join(notes)
