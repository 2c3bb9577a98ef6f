"""How a reader has done on the cases that they read blinded."""

from functools import partial
from pathlib import Path

from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QFileDialog, QHeaderView, QShortcut

from napari_shir.library.blinded_score import Grade, describe_by_confidence, describe_score
from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.panels.teaching.scores import ScoreRow, Scores, write_scores
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.table import ChoiceTable

_HEADINGS = ("Case", "Result", "My diagnosis", "The archive's", "Confidence", "Time")
_MINE, _THEIRS, _TIME = 2, 3, 5
_SIGNS = {Grade.RIGHT: "✓", Grade.PARTLY_RIGHT: "½", Grade.WRONG: "✗", Grade.NOT_SCORED: "–"}
_NONE_YET = "You have not finished a blinded reading of this worklist yet."
_RULE = "Your first blinded diagnosis is what counts. Click a case to reopen it."


class ScoreSheet(Window):
    """The score, how it goes by confidence, and a row for each finished case."""

    reveals = models.Reveals.NOTHING  # `Scores` gives nothing of a case that is still to be read

    def __init__(
        self,
        saves: models.SaveQueue,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        scores: Scores,
    ) -> None:
        super().__init__(windowTitle="Score sheet")
        self._reading, self._disclosure, self._scores = reading, disclosure, scores
        self._writes = saves.new_edit_queue()
        self.score, self.by_confidence = ui.label(role="heading", wrap=True), ui.label(wrap=True)
        self.table = ChoiceTable(_HEADINGS, figures=[_TIME], wide=_MINE)
        self.message = ui.Banner()
        self.save = ui.button("Save as CSV…", "Save this table for a spreadsheet.", self._ask_file)
        rule, close = ui.label(_RULE, "quiet", wrap=True), ui.button("Close", "", self.reject)
        parts = (self.score, self.by_confidence, self.table, self.message)
        self.stack(*parts, ui.row(rule, self.save, close), fill=[self.table])
        self.drop_default_buttons()
        self.resize(760, 420)
        self.table.clicked.connect(self._open_chosen)
        for key in ("Return", "Enter"):
            QShortcut(QKeySequence(key), self.table).activated.connect(self._open_chosen)
        reading.switched.connect(self._close_for_blind_reading)

    def present(self) -> None:
        """Open it with the newest results."""
        self.message.say(None)
        self._scores.mark_stale()
        self.place_beside_dock()
        super().present()

    def draw(self) -> None:
        """Show the results, and load them if they are out of date."""
        self._scores.load()
        rows = self._scores.rows
        readings = [row.reading for row in rows or ()]
        loading = self._scores.problem or "Loading…"
        self.score.setText(loading if rows is None else describe_score(readings) or _NONE_YET)
        self.by_confidence.setText(describe_by_confidence(readings))
        self.table.offer({row.reading.case_id: _cells(row) for row in rows or ()})
        self.table.horizontalHeader().setSectionResizeMode(_THEIRS, QHeaderView.ResizeMode.Stretch)
        self.save.setEnabled(bool(rows))

    def save_as(self, file: Path) -> None:
        """Write the table to a CSV file, and say how that went."""
        self._writes.submit(
            partial(write_scores, self._scores.rows or [], file),
            lambda _: self.message.say(f"Saved as {file}."),
            lambda error: self.message.say(str(error), is_error=True),
        )

    def _ask_file(self) -> None:
        title, name = "Save the score sheet", "score-sheet.csv"
        if file := QFileDialog.getSaveFileName(self, title, name, "CSV (*.csv)")[0]:
            self.save_as(Path(file))

    def _open_chosen(self) -> None:
        if self.table.chosen is not None:
            self._scores.open_case(self.table.chosen)
            self.hide()  # it would cover the slide

    def _close_for_blind_reading(self) -> None:
        if self._reading.reading and self._disclosure.reading is None:
            self.dismiss()


def _cells(row: ScoreRow) -> tuple[str, ...]:
    graded, path = row.reading, row.reading.path
    mine = "; ".join(path.diagnosis) or "None"
    if path.amended_diagnosis:
        mine += f" (later: {'; '.join(path.amended_diagnosis)})"
    minutes, seconds = divmod(round(graded.duration_s or 0), 60)
    return (
        row.title,
        f"{_SIGNS[graded.grade]} {graded.grade.capitalize()}",
        mine,
        "; ".join(graded.labels) or "None",
        (path.confidence or "").capitalize(),
        "" if graded.duration_s is None else f"{minutes}:{seconds:02}",
    )
