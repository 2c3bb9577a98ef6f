"""What the reader said of the case on the screen, once their reading is finished."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from napari_shir.viewer import models
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.teaching.score_sheet import ScoreSheet
from napari_shir.viewer.panels.teaching.scores import Scores
from napari_shir.viewer.widgets import ui

_DIAGNOSIS_KEY = "D"


class OwnReading(Panel):
    """Two lines: the reader's diagnosis, and when they gave it or what the case has."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        host: PanelHost,
        visible: models.VisibleState,
        current: models.CurrentReading,
        keys: models.Keys,
        scores: Scores,
    ) -> None:
        super().__init__()
        self._host, self._visible, self._current = host, visible, current
        self.said, self.when = ui.Line("strong"), ui.label(role="quiet")
        self.detail = ui.Line()
        tip = f"Change your diagnosis ({_DIAGNOSIS_KEY})"
        self.amend = ui.small_button("Amend…", tip, self._open_form)
        open_sheet = partial(host.open, ScoreSheet)
        self.scores = ui.small_button("Scores", "Open your score sheet.", open_sheet)
        above, below = ui.row(self.said, self.amend), ui.row(self.detail, self.when, self.scores)
        self.setLayout(ui.column(above, below, spacing=1))
        self.hide()
        keys.bind(_DIAGNOSIS_KEY, self._open_form)
        scores.completed.connect(open_sheet)

    def draw(self) -> None:
        """Show the finished reading, or hide."""
        reading = self._visible.reading
        said = detail = when = tip = ""
        if reading and (conclusion := reading.conclusion) and (at := reading.endings.finished_at):
            endings, confidence = reading.endings, conclusion.confidence
            said = f"You said: {_names(conclusion.diagnosis)}"
            when = _time(at)
            facts = [said, f"Finished {when}" + " (blinded)" * reading.blinded]
            if confidence:
                facts.append(f"Confidence: {confidence}")
            if endings.amended_at:
                facts.append(f"Amended {_time(endings.amended_at)}")
            detail = ", ".join(filter(None, (confidence, "amended" * bool(endings.amended_at))))
            if endings.amended_diagnosis:
                facts[-1] += f" to {_names(endings.amended_diagnosis)}"
                said += f" (later: {_names(endings.amended_diagnosis)})"
            if reading.blinded and reading.case:
                facts.append(detail := f"Archive: {_names(reading.case.labels)}")
            tip = "\n".join(facts)
        self.said.set(said, tip)
        self.detail.set(detail[:1].upper() + detail[1:], tip)
        for part in (self.detail, self.when):  # the time alone is not worth a line
            part.setVisible(bool(detail))
        self.when.setText(when)
        self.scores.setVisible(bool(reading and reading.blinded and reading.case))
        self.setVisible(bool(said))

    def _open_form(self) -> None:
        if self._current.reading and not self._current.is_concluding:
            self._host.open(FinishDialog)


def _names(labels: Sequence[str]) -> str:
    return "; ".join(labels) or "no diagnosis"


def _time(time: datetime) -> str:
    """Write a local time as briefly as its age allows."""
    time, now = time.astimezone(), datetime.now().astimezone()
    if time.date() == now.date():
        return f"{time:%H:%M}"
    return f"{time.day} {time:%b}" + (f", {time:%H:%M}" if time.year == now.year else f" {time:%Y}")
