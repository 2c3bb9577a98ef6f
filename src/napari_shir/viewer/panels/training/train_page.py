"""What there is to learn from, the run's choices, its curves and its result."""

from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_shir.api.training import TrainReport
from napari_shir.viewer.training.coach import Coach, readiness, shortage
from napari_shir.viewer.training.curves import CurvesPlot
from napari_shir.viewer.training.form import TrainingForm
from napari_shir.viewer.widgets.basics import Banner, button, column, label, set_plain_tip
from napari_shir.viewer.widgets.table import Table
from napari_shir.wording import counted

_HEADINGS = ("Label", "Cases", "Readings", "Proposed", "Reports", "")
_COUNTS_TIP = "A case with no diagnostic reading is learned from a proposed path."
_METRICS = (
    "P@5 is the share of the five best matches that have the case's diagnosis. MAP scores the "
    "whole ranking. 1 is perfect."
)


class TrainPage(QWidget):
    def __init__(self, coach: Coach) -> None:
        super().__init__()
        self._coach = coach
        self.counts, self.readiness = Table(figures=range(1, 5)), label("", "quiet", wrap=True)
        self.form, self.start = TrainingForm(), button("Train")
        self.curves, self.outcome = CurvesPlot(), Banner()
        self.standings, self.notes = Table(figures=range(1, 4)), label("", "quiet", wrap=True)
        self._outcome: tuple[str | None, bool] = (None, False)
        set_plain_tip(self.counts.horizontalHeader(), _COUNTS_TIP)

        left = column(self.counts, self.readiness, self.form, self.start, spacing=8)
        left.setStretch(0, 1)
        right = column(self.curves, self.outcome, self.standings, self.notes, spacing=8)
        right.setStretch(0, 10)
        right.setStretch(2, 100)  # the result comes before the curves
        right.addStretch(1)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.setSpacing(14)
        layout.addLayout(left, 1)
        layout.addLayout(right, 1)
        self.start.clicked.connect(self._train)

    def show_changes(self) -> None:
        stock, report = self._coach.stock, self._coach.report
        labels = stock.census.labels if stock else []
        rows = [
            (
                c.label,
                *(f"{n:,}" for n in (c.cases, c.readings, c.proposed, c.reports)),
                shortage(c),
            )
            for c in labels
        ]
        self.counts.fill(_HEADINGS, rows)
        self.counts.setColumnHidden(_HEADINGS.index("Reports"), not any(c.reports for c in labels))
        self.readiness.setText(readiness(stock.census) if stock else "Counting…")
        self.form.offer(stock.encoder_in_use if stock else None)

        headings, *table = (report.table() if report else []) or [()]
        later_headings = [number for number, row in enumerate(table) if row[1:] == headings[1:]]
        self.standings.fill(headings, table, later_headings)
        self.standings.setVisible(bool(table))
        rows_px = self.standings.verticalHeader().defaultSectionSize() * len(table)
        self.standings.setMaximumHeight(
            rows_px + self.standings.horizontalHeader().sizeHint().height() + 4
        )
        self.notes.setText(_notes(report) if report else "")
        self.notes.setVisible(report is not None)

    def show_state(self) -> None:
        coach = self._coach
        can_train = coach.stock is not None and coach.stock.census.can_train
        self.form.setEnabled(coach.job is None)
        self.start.setEnabled(can_train and coach.job is None and self.form.is_complete)
        self.curves.show_points(coach.run.curves if coach.run else ())
        if (outcome := self._ending()) != self._outcome:
            self._outcome = outcome
            self.outcome.say(*outcome)

    def _ending(self) -> tuple[str | None, bool]:
        """How the last run ended, and whether that was an error."""
        coach = self._coach
        if report := coach.report:
            held = f" {report.reason} You can still choose it under Models."
            return report.summary() + ("" if report.activated else held), False
        if coach.run is None or coach.run is coach.job:
            return None, False
        return coach.run.failure or "Training was cancelled.", bool(coach.run.failure)

    def _train(self) -> None:
        self._coach.train(self.form.recipe.value, self.form.encoder_name, self.form.scale.value)


def _notes(report: TrainReport) -> str:
    notes = [_METRICS, *report.table_notes()] if report.table() else []
    if not report.standings.rows:
        notes.insert(0, report.validation_summary())
    if report.problems:
        notes.append(f"Left out: {counted(len(report.problems), 'slide')}. {report.problems[0]}")
    return " ".join(notes)
