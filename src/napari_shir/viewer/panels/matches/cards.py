"""A scrolling list of picture cards, one for each match."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QScrollArea

from napari_shir.api import Match
from napari_shir.api.types import DEFAULT_TOP
from napari_shir.paths import Verdict, View
from napari_shir.slides import Pixels
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.event_filter import pass_on_keys

PictureSource = Callable[[View], Pixels | None]
_PICTURE_PX, _ABOVE_PASSAGE_PX = (100, 64), (80, 54)
# The least resemblance that earns each phrase. A half is the usual best match of another patient.
_LIKENESS = ((0.75, "Very alike"), (0.3, "Alike"), (0.08, "Partly alike"), (0, "Barely alike"))


def likeness(resemblance: float | None) -> str:
    """Say a pair's resemblance in a word or two, or nothing where there is no pair."""
    if resemblance is None:
        return ""
    return next(words for least, words in _LIKENESS if resemblance >= least)


def explain_resemblance(resemblance: float | None) -> str:
    """Say what a pair's resemblance means, or nothing where there is no pair."""
    if resemblance is None:
        return ""
    return (
        f"These two look more alike than {min(resemblance, 0.99):.0%} of the best matches between "
        "this archive's own patients. Diagnoses play no part in that."
    )


class MatchCard(ui.Clickable):
    """One match: its picture, diagnosis and resemblance, and the reader's verdict on it."""

    def __init__(self) -> None:
        super().__init__()
        self.match: Match | None = None
        self.picture, self.labels, self.case_id = ui.Picture(), ui.Line("strong"), ui.Line()
        self.resemblance, self.passage = ui.Line(), ui.TwoLines("quote")
        self.report = ui.small_button("Report", "Read this case's report in full.")
        self.pin = ui.toggle("Pin", "Keep this case at the top of the list.")
        self.useful = ui.toggle("✓", "This match was useful.")
        self.useless = ui.toggle("✗", "This match was not useful.")
        verdict = ui.row(self.resemblance, self.pin, self.useful, self.useless, spacing=2)
        lines = (self.labels, ui.row(self.case_id, self.report), verdict)
        text = ui.column(ui.SPARE, *lines, ui.SPARE, spacing=2)
        top = ui.row(self.picture, text, stretch=1, spacing=10)
        self.setLayout(ui.column(top, self.passage, spacing=1, margins=(3, 3, 6, 3)))

    def set(self, match: Match, picture_px: tuple[int, int]) -> None:
        """Show a match, with a picture of this width and height."""
        self.match = match
        self.picture.setFixedSize(*picture_px)
        self.labels.set("; ".join(match.labels))
        self.case_id.set(match.case_id)
        by_report = "By report" if "report" in match.sides else ""
        self.resemblance.set(likeness(match.resemblance) or by_report)
        self.passage.set(match.passage)
        self.passage.setVisible(bool(match.passage))
        self.report.setVisible(match.has_report)
        passage = [f"“{match.passage}”"] if match.passage else []
        why = [f"Matched by {' and '.join(match.sides)}.", explain_resemblance(match.resemblance)]
        action = "Click to see it beside your slide." if match.view else "Click to read its report."
        lines = [match.case_id, *match.labels, *why, *passage, action]
        ui.set_plain_tip(self, "\n".join(filter(None, lines)))

    def show_verdict(self, verdict: Verdict | None, can_judge: bool) -> None:
        """Show the reader's pin and verdict, if they can give one."""
        self.pin.setChecked(bool(verdict and verdict.pinned))
        self.useful.setChecked(bool(verdict and verdict.useful))
        self.useless.setChecked(bool(verdict and verdict.useful is False))
        for control in (self.pin, self.useful, self.useless):
            control.setVisible(can_judge)


class CardList(QScrollArea):
    """A scrolling list of matches. Its cards are made once and used again."""

    match_chosen = Signal(object)
    report_chosen = Signal(str)
    judged = Signal(object, dict)  # a match, and what has changed in the verdict on it

    def __init__(self, picture_of: PictureSource) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.cards: list[MatchCard] = []
        self.matches: tuple[Match, ...] = ()  # those on the screen
        self._picture_of = picture_of
        self._layout = ui.column(ui.SPARE, margins=(0, 0, 2, 0))
        holder = ui.holder(self._layout)
        self._make_cards(DEFAULT_TOP)
        self.setWidget(holder)
        pass_on_keys(self)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def show_matches(self, matches: Sequence[Match]) -> None:
        """Show these matches, with those of their pictures that are ready."""
        self.matches = tuple(matches)
        self._make_cards(len(matches))
        size = _ABOVE_PASSAGE_PX if any(match.passage for match in matches) else _PICTURE_PX
        for position, card in enumerate(self.cards):
            card.setVisible(position < len(matches))
            if position < len(matches):
                card.set(matches[position], size)
                if view := matches[position].view:
                    card.picture.set(self._picture_of(view))
                else:
                    card.picture.set(None, "No slide")

    def show_verdicts(self, visited: Match | None, verdicts: Mapping[str, Verdict] | None) -> None:
        """Mark the open match, and show the verdicts: None where no path could keep any."""
        for card, match in zip(self.cards, self.matches, strict=False):
            ui.set_flag(card, "chosen", visited is not None and match.case_id == visited.case_id)
            card.show_verdict((verdicts or {}).get(match.case_id), verdicts is not None)

    def _make_cards(self, count: int) -> None:
        while len(self.cards) < count:
            self._layout.insertWidget(len(self.cards), card := MatchCard())
            self.cards.append(card)
            self._connect(card)

    def _connect(self, card: MatchCard) -> None:
        def judge(**change: bool | None) -> None:
            self.judged.emit(card.match, change)

        card.clicked.connect(partial(self._choose, card))
        card.report.clicked.connect(partial(self._choose_report, card))
        card.pin.clicked.connect(lambda on: judge(pinned=on))
        card.useful.clicked.connect(lambda on: judge(useful=True if on else None))
        card.useless.clicked.connect(lambda on: judge(useful=False if on else None))

    def _choose(self, card: MatchCard) -> None:
        if card.match and card.match.view:
            self.match_chosen.emit(card.match)
        else:
            self._choose_report(card)

    def _choose_report(self, card: MatchCard) -> None:
        if card.match:
            self.report_chosen.emit(card.match.case_id)
