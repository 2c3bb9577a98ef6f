"""A scrolling list of picture cards, one for each match."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget

from napari_shir.api import Match
from napari_shir.api.types import DEFAULT_TOP
from napari_shir.paths import Verdict
from napari_shir.viewer.keys import pass_on_keys
from napari_shir.viewer.likeness import explain_resemblance, likeness
from napari_shir.viewer.pictures import Pictures
from napari_shir.viewer.widgets.basics import (
    Clickable,
    Line,
    Picture,
    TwoLines,
    row,
    set_flag,
    set_plain_tip,
    small_button,
    toggle,
)

_PICTURE_PX, _ABOVE_PASSAGE_PX = (100, 64), (80, 54)


class MatchCard(Clickable):
    def __init__(self) -> None:
        super().__init__()
        self.match: Match | None = None
        self.picture, self.labels, self.case_id = Picture(), Line("strong"), Line()
        self.resemblance, self.passage = Line(), TwoLines()
        self.report = small_button("Report", "Read this case's report in full.")
        self.pin = toggle("Pin", "Keep this case at the top of the list.")
        self.useful = toggle("✓", "This match was useful.")
        self.useless = toggle("✗", "This match was not useful.")
        verdict = row(self.resemblance, self.pin, self.useful, self.useless)
        verdict.setSpacing(2)
        text = QVBoxLayout()
        text.setSpacing(2)
        text.addStretch()
        text.addWidget(self.labels)
        text.addLayout(row(self.case_id, self.report))
        text.addLayout(verdict)
        text.addStretch()
        top = row(self.picture, stretch=-1)
        top.setSpacing(10)
        top.addLayout(text, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(3, 3, 6, 3)
        layout.setSpacing(1)
        layout.addLayout(top)
        layout.addWidget(self.passage)

    def set(self, match: Match, picture_px: tuple[int, int]) -> None:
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
        set_plain_tip(self, "\n".join(filter(None, lines)))

    def show_verdict(self, verdict: Verdict | None, can_judge: bool) -> None:
        self.pin.setChecked(bool(verdict and verdict.pinned))
        self.useful.setChecked(bool(verdict and verdict.useful))
        self.useless.setChecked(bool(verdict and verdict.useful is False))
        for control in (self.pin, self.useful, self.useless):
            control.setVisible(can_judge)


class CardList(QScrollArea):
    match_chosen = Signal(object)
    report_chosen = Signal(str)
    judged = Signal(object, dict)  # a match, and what has changed in the verdict on it

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[MatchCard] = []
        self.matches: tuple[Match, ...] = ()  # those on the screen
        self.is_withheld: Callable[[str], bool] = lambda case_id: False
        self._layout = QVBoxLayout(holder := QWidget())
        self._layout.setContentsMargins(0, 0, 2, 0)
        self._layout.setSpacing(4)
        self._layout.addStretch()
        self._make_cards(DEFAULT_TOP)
        self.setWidget(holder)
        self.setWidgetResizable(True)
        pass_on_keys(self)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def show_matches(self, matches: Sequence[Match], pictures: Pictures | None) -> None:
        self.matches = matches = tuple(m for m in matches if not self.is_withheld(m.case_id))
        self._make_cards(len(matches))
        size = _ABOVE_PASSAGE_PX if any(match.passage for match in matches) else _PICTURE_PX
        for position, card in enumerate(self.cards):
            card.setVisible(position < len(matches))
            if pictures and position < len(matches):
                card.set(matches[position], size)
                if view := matches[position].view:
                    card.picture.set(pictures.get(view))
                else:
                    card.picture.set(None, "No slide")

    def show_state(self, visited: Match | None, verdicts: Mapping[str, Verdict] | None) -> None:
        """`verdicts` is None where there is no path to keep them with."""
        for card, match in zip(self.cards, self.matches, strict=False):
            set_flag(card, "chosen", visited is not None and match.case_id == visited.case_id)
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
