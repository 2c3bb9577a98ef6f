"""Replay's second page: two paths on the whole slide, and their overlap."""

from dataclasses import dataclass

from qtpy.QtWidgets import QComboBox, QFrame, QWidget

from napari_shir.paths import Origin
from napari_shir.paths.overlap import Overlap, overlap
from napari_shir.viewer.compare.figures import BLUE, ORANGE, Area, Trail
from napari_shir.viewer.compare.history import History, clock_text, diagnosis_text, reader_name
from napari_shir.viewer.compare.pane import SlidePane
from napari_shir.viewer.compare.player import SIDE_PX
from napari_shir.viewer.compare.timeline import Pace
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.widgets.basics import (
    Line,
    column,
    keep_room_when_hidden,
    label,
    row,
    toggle,
)
from napari_shir.wording import counted

_MARGIN = 0.06
_TIME_WORDS = {Pace.CAMERA: "on the slide", Pace.TIMES: "from first view to last"}


@dataclass(frozen=True)
class Pairing:
    first: History
    second: History
    overlap: Overlap

    @classmethod
    def of(cls, first: History, second: History) -> "Pairing":
        mpps = {key: slide.mpp for key, slide in {**first.slides, **second.slides}.items()}
        return cls(first, second, overlap(first.path.views, second.path.views, mpps))


class _ReaderCard(QFrame):
    def __init__(self, colour: str) -> None:
        super().__init__()
        self.name, self.facts = Line("heading"), label(wrap=True)
        self.setStyleSheet(f"_ReaderCard {{ border-left: 6px solid {colour}; }}")
        layout = column(self.name, self.facts, spacing=1)
        layout.setContentsMargins(8, 0, 0, 0)
        self.setLayout(layout)

    def set(self, history: History, area_mm2: float, seen_by_other: float) -> None:
        path, timeline = history.path, history.timeline
        views, looking_s = counted(len(path.views), "view"), timeline.looking_s
        lines = (
            None if path.origin is Origin.PROPOSED else f"Diagnosis: {diagnosis_text(path)}",
            f"{views}, with no times"
            if looking_s is None
            else f"{views}, {clock_text(looking_s)} {_TIME_WORDS[timeline.pace]}",
            f"{area_mm2:,.2f} mm², of which the other saw {seen_by_other:.0%}",
        )
        self.name.set(reader_name(path) + " (blinded)" * path.blinded)
        self.facts.setText("\n".join(filter(None, lines)))


class TwoPaths(QWidget):
    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.pairing: Pairing | None = None
        self.pane, self.slide = SlidePane(lane), QComboBox()
        self.numbers = toggle("Numbers", "Show each path's views in their order.")
        self.numbers.setChecked(True)
        self.first, self.second = _ReaderCard(BLUE), _ReaderCard(ORANGE)
        self.overlap, self.meaning = Line("heading"), label(wrap=True)
        side = column(self.first, self.second, spacing=14)
        side.addLayout(column(self.overlap, self.meaning, spacing=1))
        side.addStretch()
        side.addLayout(row(self.slide, self.numbers))
        keep_room_when_hidden(self.slide)
        self._side = QWidget()
        self._side.setLayout(side)
        self._side.setFixedWidth(SIDE_PX)
        self.setLayout(row(self.pane, self._side))
        self.slide.activated.connect(self._show_slide)
        self.numbers.clicked.connect(self._draw)

    def show_pairing(self, pairing: Pairing | None) -> None:
        self.pairing = pairing
        self._side.setVisible(pairing is not None)
        if pairing is None:
            self.pane.set_slide(None)
            return
        found = pairing.overlap
        self.first.set(pairing.first, found.first_mm2, found.of_first)
        self.second.set(pairing.second, found.second_mm2, found.of_second)
        self.overlap.set(f"Overlap {found.over_union:.0%}")
        self.meaning.setText(
            f"Both saw {found.shared_mm2:,.2f} mm², which is hatched. The overlap is that area "
            f"over all that either saw{', on every slide' * (len(found.slides) > 1)}."
        )
        self.slide.clear()
        for number, slide_id in enumerate(found.slides, 1):
            self.slide.addItem(f"Slide {number} of {len(found.slides)}", slide_id)
        self.slide.setVisible(len(found.slides) > 1)
        self._show_slide()

    def _show_slide(self) -> None:
        if pairing := self.pairing:
            slide = {**pairing.first.slides, **pairing.second.slides}[self.slide.currentData()]
            self.pane.set_slide(slide)
            self.pane.fit(slide.bounds, _MARGIN)
            self._draw()

    def _draw(self) -> None:
        if pairing := self.pairing:
            covered = pairing.overlap.slides[slide_id := self.slide.currentData()]
            areas = (
                Area(covered.first, BLUE),
                Area(covered.second, ORANGE),
                Area(covered.shared, "black", is_hatched=True),
            )
            trails = (
                Trail.on(slide_id, pairing.first.path.views, BLUE),
                Trail.on(slide_id, pairing.second.path.views, ORANGE, is_second=True),
            )
            self.pane.set_figures((*areas, *trails) if self.numbers.isChecked() else areas)
