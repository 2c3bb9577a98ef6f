"""The dock's two lists: the differential with its matches, and the regions like one region."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from qtpy.QtCore import QEvent, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_shir.api import Diagnosis, Match, Recommendation
from napari_shir.api.types import LIKELY_DIAGNOSES, first_of_each_case
from napari_shir.viewer.panels.matches.cards import CardList, PictureSource, SummarySource
from napari_shir.viewer.search.regions import RegionQuery
from napari_shir.viewer.widgets import ui
from napari_shir.wording import UNFAMILIAR

_BAR_COLOUR = QColor(31, 155, 180, 130)
_UNCALIBRATED_TIP = (
    "These shares are unchecked: too few patients could be held out, or the cases searched have "
    "other diagnoses than the model learned. Trust only their order."
)
_BY_LOOK_TIP = "Put the most alike cases first, whatever their diagnoses."
_COUNTS_TIP = "How many of the most alike cases have each diagnosis. It is no probability."
_GALLERY_TIP = "Large pictures of your tissue beside theirs, by diagnosis (G)."
_CARDS_A_CONTENDER = 2


def contenders_first(result: Recommendation) -> list[Match]:
    """Order the best match first, and then the likely diagnoses' own in turn.

    Six cards of the leading diagnosis would read as six confirmations.
    """
    own = (diagnosis.matches[:_CARDS_A_CONTENDER] for diagnosis in result.likely_diagnoses())
    in_turn = [match for turn in zip_longest(*own) for match in turn if match]
    return first_of_each_case((*result.matches[:1], *in_turn, *result.matches))


class DiagnosisRow(ui.Clickable):
    """One diagnosis of the differential. Its background is a bar as long as its share."""

    def __init__(self) -> None:
        super().__init__()
        self.name, self.amount = ui.Line(), ui.label()
        self.diagnosis: Diagnosis | None = None
        self._length = 0.0
        self.setLayout(ui.row(self.name, self.amount, margins=(6, 0, 6, 0)))

    def set(self, diagnosis: Diagnosis, neighbours: int) -> None:
        """Show a diagnosis, which may be counted among this many neighbours."""
        self.diagnosis = diagnosis
        length = diagnosis.count / neighbours if diagnosis.share is None else diagnosis.share
        if length != self._length:  # each repaint puts the whole window together again
            self._length = length
            self.update()
        self.name.set(diagnosis.label)
        self.amount.setText(diagnosis.amount(neighbours))
        tip = f"{diagnosis.label}\nClick for the best matches with this diagnosis."
        ui.set_plain_tip(self, tip)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BAR_COLOUR)
        painter.drawRoundedRect(QRectF(0, 0, self.width() * self._length, self.height()), 4, 4)


class ResultList(QWidget):
    """The differential and the matches. They hold still under the mouse, so clicks land right."""

    reordered = Signal()  # by the mouse, and not by `show_result`

    def __init__(self, picture_of: PictureSource, summary_of: SummarySource) -> None:
        super().__init__()
        self.differential_heading = ui.label("Differential", "heading")
        self.basis, self.waiting = ui.label(role="quiet"), ui.label("new", "quiet")
        self.waiting.setToolTip("Newer matches appear when the mouse leaves this list.")
        self.matches_heading = ui.Line("heading")
        self.rows = [DiagnosisRow() for _ in range(LIKELY_DIAGNOSES)]
        self.unfamiliar, self.list = ui.Banner(tone="caution"), CardList(picture_of, summary_of)
        self.gallery = ui.small_button("Gallery", _GALLERY_TIP)
        self.by_look = ui.toggle("By look", _BY_LOOK_TIP)
        self.diagnoses: Sequence[Diagnosis] = ()  # those on the screen
        self._shown: Recommendation | None = None
        self._pins: Sequence[Match] = ()
        self._newest_pins: Sequence[Match] = ()
        self._newest: Recommendation | None = None
        self._chosen_label: str | None = None
        self._is_by_look = False
        for diagnosis_row in self.rows:
            diagnosis_row.clicked.connect(partial(self._choose_label, diagnosis_row))
        differential = (ui.row(self.differential_heading, self.basis), *self.rows, self.unfamiliar)
        title = ui.row(self.matches_heading, self.waiting, self.by_look, self.gallery)
        self.setLayout(ui.column(*differential, 3, title, self.list, spacing=3, fill=[self.list]))
        self._draw()

    def show_result(
        self,
        result: Recommendation | None,
        at_once: bool = False,
        pins: Sequence[Match] = (),
        is_by_look: bool = False,
    ) -> None:
        """Show a result under the pins. `at_once` is for one that the reader waits to see."""
        self._newest, self._newest_pins, self._is_by_look = result, pins, is_by_look
        is_held = self.underMouse() and self._shown and self._shown.matches
        if result is None or at_once or not is_held:
            self._shown, self._pins = result, pins
        self._draw()

    def leaveEvent(self, event: QEvent) -> None:
        self._shown, self._pins = self._newest, self._newest_pins
        self._draw()
        self.reordered.emit()

    def _draw(self) -> None:
        result = self._shown
        self.diagnoses = diagnoses = result.likely_diagnoses() if result else []
        chosen = next((d for d in diagnoses if d.label == self._chosen_label), None)
        self._chosen_label = chosen.label if chosen else None
        pinned = {match.case_id for match in self._pins}
        ordered = (
            (result.matches if self._is_by_look else contenders_first(result)) if result else []
        )
        others = [match for match in ordered if match.case_id not in pinned]
        matches = chosen.matches if chosen else [*self._pins, *others]
        for heading in (self.differential_heading, self.basis):
            heading.setVisible(bool(diagnoses))
        # With no matches, as for another stain, the answer's own notes say why.
        is_unfamiliar = bool(result and result.unfamiliar and result.matches)
        self.unfamiliar.say(UNFAMILIAR if is_unfamiliar else None)
        title = "Least distant cases" if is_unfamiliar else "Similar cases"
        title = f"Best: {chosen.label}" if chosen else title
        self.matches_heading.set(title if matches else "")
        self.gallery.setVisible(bool(matches))
        has_two_orders = result and diagnoses and any(result.tiles)
        self.by_look.setVisible(bool(has_two_orders and matches and not chosen))
        self.waiting.setVisible(self._newest is not result and self._newest != result)
        if not (result and diagnoses) or diagnoses[0].share is None:
            basis, tip = "among the most alike cases", _COUNTS_TIP
        else:
            basis, tip = (
                ("", "") if result.calibrated else ("trust only the order", _UNCALIBRATED_TIP)
            )
        self.basis.setText(basis)
        self.basis.setToolTip(tip)
        for position, diagnosis_row in enumerate(self.rows):
            diagnosis_row.setVisible(position < len(diagnoses))
            if result and position < len(diagnoses):
                diagnosis_row.set(diagnoses[position], result.neighbours)
                ui.set_flag(diagnosis_row, "chosen", diagnoses[position] is chosen)
        self.list.show_matches(matches)

    def _choose_label(self, clicked: DiagnosisRow) -> None:
        name = clicked.diagnosis.label if clicked.diagnosis else None
        self._chosen_label = None if name == self._chosen_label else name
        self._draw()
        self.reordered.emit()


class RegionList(QWidget):
    """The region that was searched for, and a card for each region like it."""

    def __init__(self, picture_of: PictureSource, summary_of: SummarySource) -> None:
        super().__init__()
        self._picture_of, self.picture, self.heading = picture_of, ui.Picture(), ui.Line("heading")
        self.picture.setFixedSize(68, 46)
        (caption := ui.Line()).set("Your region")
        self.extent = ui.label("The dashed box is what was compared.", "quiet", wrap=True)
        self.back = ui.button("Back to cases", "Show the matches of your whole route again.")
        self.gallery = ui.small_button("Gallery", _GALLERY_TIP)
        self.note, self.list = ui.Banner(tone="caution"), CardList(picture_of, summary_of)
        top = ui.row(self.picture, caption, self.back, stretch=1)
        title = ui.row(self.heading, self.gallery)
        self.setLayout(ui.column(top, self.extent, self.note, title, self.list, fill=[self.list]))

    def show_query(self, query: RegionQuery) -> None:
        """Show a region, with its result once it has one."""
        result = query.result
        self.picture.set(self._picture_of(query.searched or query.view))
        self.extent.setVisible(query.searched is not None)
        is_unfamiliar = result and result.unfamiliar and result.matches
        title = "Least distant regions" if is_unfamiliar else "Similar regions"
        self.heading.set(title if result else "Searching…")
        self.gallery.setVisible(bool(result and result.matches))
        self.note.say(" ".join(result.notes) if result else None)
        self.list.show_matches(result.matches if result else ())
        if result is None:
            self.list.verticalScrollBar().setValue(0)
