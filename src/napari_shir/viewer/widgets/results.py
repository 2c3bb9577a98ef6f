"""The differential, and a card for each match."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QEvent, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_shir.api import Diagnosis, Match, Recommendation
from napari_shir.api.types import LIKELY_DIAGNOSES
from napari_shir.viewer.pictures import Pictures
from napari_shir.viewer.widgets.basics import (
    Banner,
    Clickable,
    Line,
    label,
    row,
    set_flag,
    set_plain_tip,
    small_button,
    toggle,
)
from napari_shir.viewer.widgets.cards import CardList
from napari_shir.wording import UNFAMILIAR

_BAR_COLOUR = QColor(31, 155, 180, 130)
_UNCALIBRATED_TIP = (
    "These shares are unchecked: too few patients could be held out, or the cases searched have "
    "other diagnoses than the model learned. Trust only their order."
)
_COUNTS_TIP = "How many of the most alike cases have each diagnosis. It is no probability."


class DiagnosisRow(Clickable):
    """Its background is a bar as long as the diagnosis' share."""

    def __init__(self) -> None:
        super().__init__()
        self.name, self.amount = Line(), label()
        self.diagnosis: Diagnosis | None = None
        self._length = 0.0
        layout = row(self.name, self.amount)
        layout.setContentsMargins(6, 0, 6, 0)
        self.setLayout(layout)

    def set(self, diagnosis: Diagnosis, neighbours: int) -> None:
        self.diagnosis = diagnosis
        self._length = diagnosis.count / neighbours if diagnosis.share is None else diagnosis.share
        self.name.set(diagnosis.label)
        self.amount.setText(diagnosis.amount(neighbours))
        set_plain_tip(self, f"{diagnosis.label}\nClick for the best matches with this diagnosis.")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BAR_COLOUR)
        painter.drawRoundedRect(QRectF(0, 0, self.width() * self._length, self.height()), 4, 4)


class ResultsPanel(QWidget):
    """Holds still under the mouse, so that a click lands on what the reader saw."""

    def __init__(self) -> None:
        super().__init__()
        self.differential_heading = label("Differential", "heading")
        self.basis, self.waiting = label(role="quiet"), label("new", "quiet")
        self.waiting.setToolTip("Newer matches appear when the mouse leaves this list.")
        self.matches_heading = Line("heading")
        self.rows = [DiagnosisRow() for _ in range(LIKELY_DIAGNOSES)]
        self.unfamiliar, self.list = Banner(tone="caution"), CardList()
        self.search = small_button("Search region…")
        self.by_look = toggle(
            "By look", "Put the most alike cases first, whatever their diagnoses."
        )
        self.diagnoses: Sequence[Diagnosis] = ()  # those on the screen
        self._shown: Recommendation | None = None
        self._pins: Sequence[Match] = ()
        self._newest_pins: Sequence[Match] = ()
        self._newest: Recommendation | None = None
        self._pictures: Pictures | None = None
        self._chosen_label: str | None = None

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addLayout(row(self.differential_heading, self.basis))
        for diagnosis_row in self.rows:
            diagnosis_row.clicked.connect(partial(self._choose_label, diagnosis_row))
            layout.addWidget(diagnosis_row)
        layout.addWidget(self.unfamiliar)
        layout.addSpacing(3)
        layout.addLayout(row(self.matches_heading, self.waiting, self.by_look, self.search))
        layout.addWidget(self.list, 1)
        self._draw()

    def show_result(
        self,
        result: Recommendation | None,
        pictures: Pictures | None,
        at_once: bool = False,
        pins: Sequence[Match] = (),
    ) -> None:
        """`at_once` is for an answer that the reader has just asked for, and waits to see."""
        self._newest, self._pictures, self._newest_pins = result, pictures, pins
        is_held = self.underMouse() and self._shown and self._shown.matches
        if result is None or at_once or not is_held:
            self._shown, self._pins = result, pins
        self._draw()

    def leaveEvent(self, event: QEvent) -> None:
        self._shown, self._pins = self._newest, self._newest_pins
        self._draw()

    def _draw(self) -> None:
        result = self._shown
        self.diagnoses = diagnoses = result.likely_diagnoses() if result else []
        chosen = next((d for d in diagnoses if d.label == self._chosen_label), None)
        self._chosen_label = chosen.label if chosen else None
        pinned = {match.case_id for match in self._pins}
        others = [m for m in result.matches if m.case_id not in pinned] if result else []
        matches = chosen.matches if chosen else [*self._pins, *others]
        for heading in (self.differential_heading, self.basis):
            heading.setVisible(bool(diagnoses))
        # With no matches, as for another stain, the answer's own notes say why.
        is_unfamiliar = bool(result and result.unfamiliar and result.matches)
        self.unfamiliar.say(UNFAMILIAR if is_unfamiliar else None)
        title = "Least distant cases" if is_unfamiliar else "Similar cases"
        title = f"Best: {chosen.label}" if chosen else title
        self.matches_heading.set(title if matches else "")
        # Otherwise the order is by look already, or there is no tissue to go by.
        has_two_orders = result and result.trained and any(result.tiles) and not is_unfamiliar
        self.by_look.setVisible(bool(has_two_orders and matches and not chosen))
        self.waiting.setVisible(self._newest != result)
        if result and result.trained and diagnoses and diagnoses[0].share is None:
            self.basis.setText("nearest cases")
            self.basis.setToolTip(_COUNTS_TIP)
        elif result and result.trained:
            self.basis.setText("" if result.calibrated else "not calibrated")
            self.basis.setToolTip("" if result.calibrated else _UNCALIBRATED_TIP)
        else:
            self.basis.setText("untrained: nearest cases")
            self.basis.setToolTip(_COUNTS_TIP)
        for position, diagnosis_row in enumerate(self.rows):
            diagnosis_row.setVisible(position < len(diagnoses))
            if result and position < len(diagnoses):
                diagnosis_row.set(diagnoses[position], result.neighbours)
                set_flag(diagnosis_row, "chosen", diagnoses[position] is chosen)
        self.list.show_matches(matches, self._pictures)

    def _choose_label(self, clicked: DiagnosisRow) -> None:
        name = clicked.diagnosis.label if clicked.diagnosis else None
        self._chosen_label = None if name == self._chosen_label else name
        self._draw()
