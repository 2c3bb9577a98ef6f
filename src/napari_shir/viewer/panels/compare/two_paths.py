"""Replay's second page: what two readers examined, and the stars that one of them missed."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFrame, QScrollArea, QWidget

from napari_shir.paths import Origin, View
from napari_shir.paths.coverage import LEAST_POWER, Scrutiny
from napari_shir.paths.overlap import MissedStar, Overlap
from napari_shir.viewer.models import EventLoop, Thumbnails
from napari_shir.viewer.panels.compare.player import MARGIN, SIDE_PX
from napari_shir.viewer.panels.compare.replay import (
    PathPair,
    ReplayedPath,
    diagnosis_text,
    reader_name,
)
from napari_shir.viewer.panels.compare.timeline import TimeSource, clock_text
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import BLUE, GREEN, ORANGE, Area, NumberedViews, Target
from napari_shir.viewer.widgets.slide_pane import SlidePane
from napari_shir.wording import counted, power

_TIME_WORDS = {TimeSource.CAMERA: "on the slide", TimeSource.TIMES: "from first view to last"}
_PICTURE_PX = (128, 96)
_STAR_MARGIN = 0.15


class _ReaderCard(QFrame):
    def __init__(self, colour: str) -> None:
        super().__init__(styleSheet=f"_ReaderCard {{ border-left: 6px solid {colour}; }}")
        self.name, self.facts = ui.Line("heading"), ui.label(wrap=True)
        self.setLayout(ui.column(self.name, self.facts, spacing=1, margins=(8, 0, 0, 0)))

    def set(self, replayed: ReplayedPath, least: Scrutiny, area_mm2: float, shared: float) -> None:
        """Show a reader's path, the area that it covers, and the share that the other's does."""
        path, timeline = replayed.path, replayed.timeline
        views, looking_s = counted(len(path.views), "view"), timeline.looking_s
        lines = (
            None if path.origin is Origin.PROPOSED else f"Diagnosis: {diagnosis_text(path)}",
            f"{views}, with no times"
            if looking_s is None
            else f"{views}, {clock_text(looking_s)} {_TIME_WORDS[timeline.source]}",
            f"{least.verb.capitalize()} {area_mm2:,.2f} mm², of which the other "
            f"{least.verb} {shared:.0%}"
            if area_mm2
            else f"{least.verb.capitalize()} nothing",
        )
        self.name.set(reader_name(path) + " (blinded)" * path.blinded)
        self.facts.setText("\n".join(filter(None, lines)))


class MissedStarCard(ui.Clickable):
    """A picture of a starred place, with its label and note, and how the other reader saw it."""

    def __init__(self, star: MissedStar) -> None:
        super().__init__()
        self.view, self.picture = star.view, ui.Picture()
        self.picture.setFixedSize(*_PICTURE_PX)
        self.title, self.seen = ui.Line("strong"), ui.Line("quiet")
        self.label, self.note = ui.Line(), ui.TwoLines("quote")
        at = f" at {power(star.view.magnification)}" if star.view.magnification else ""
        self.title.set(f"★ View {star.number}{at}")
        self.seen.set(f"Only {star.seen.verb}" if star.seen else "Not seen at all")
        self.label.set(star.mark.label or "", tip=star.mark.label or "")
        self.label.setHidden(not star.mark.label)
        self.note.set(star.mark.note, tip=star.mark.note)
        words = ui.column(self.title, self.seen, self.label, self.note, ui.SPARE, spacing=1)
        self.setToolTip("Go there. It has a green box on the slide.")
        self.setLayout(ui.row(self.picture, words, stretch=1, margins=(3, 3, 3, 3)))


class TwoPaths(QWidget):
    """Outlines what each of two readers examined, and lists the stars that either missed."""

    def __init__(self, loop: EventLoop, pictures: Thumbnails) -> None:
        super().__init__()
        self.pair: PathPair | None = None
        self.cards: list[MissedStarCard] = []
        self.remarks: list[str] = []  # the headings of the list
        self._pictures = pictures
        self.pane, self.slide = SlidePane(loop, has_scale_bar=True), QComboBox()
        tip = "Show each route's views in their order."
        self.numbers = ui.toggle("Numbers", tip, self._draw_figures)
        self.whole = ui.small_button("Whole slide", "Show all of the slide.", self._show_slide)
        self.first, self.second = _ReaderCard(BLUE), _ReaderCard(ORANGE)
        self.overlap, self.meaning = ui.Line("heading"), ui.label(role="quiet", wrap=True)
        self._stars = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self._stars.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        shared = ui.column(self.overlap, self.meaning, spacing=1)
        controls = ui.row(self.slide, self.whole, self.numbers)
        parts = (self.first, self.second, shared, self._stars, controls)
        ui.keep_room_when_hidden(self.slide)
        self._side = ui.holder(ui.column(*parts, spacing=10, fill=[self._stars]))
        self._side.setFixedWidth(SIDE_PX)
        self.setLayout(ui.row(self.pane, self._side))
        self.slide.activated.connect(lambda: self._show_slide())

    def show_pair(self, pair: PathPair | None) -> None:
        """Show two paths, beginning with their first slide, or with None show nothing."""
        earlier, self.pair = self.pair, pair
        self._side.setVisible(pair is not None)
        if pair is None:
            self.cards, self.remarks = [], []
            self._stars.setWidget(QWidget())
            self.pane.set_slide(None)
        elif pair is not earlier:
            found = pair.overlap
            self.first.set(pair.first, found.least, found.first_mm2, found.of_first)
            self.second.set(pair.second, found.least, found.second_mm2, found.of_second)
            self.overlap.set(f"Overlap {found.over_union:.0%}")
            self.meaning.setText(_meaning(found))
            self.slide.clear()
            for number, slide_id in enumerate(found.slides, 1):
                self.slide.addItem(f"Slide {number} of {len(found.slides)}", slide_id)
            self.slide.setVisible(len(found.slides) > 1)
            self._list_stars(pair)
            self._show_slide()
        for card in self.cards:
            card.picture.set(self._pictures.get(card.view))

    def _list_stars(self, pair: PathPair) -> None:
        self.cards, self.remarks, parts = [], [], []
        for starrer, other in ((pair.second, pair.first), (pair.first, pair.second)):
            if not any(mark.starred for mark in starrer.path.marks.values()):
                continue
            cards = [MissedStarCard(star) for star in pair.missed(starrer, other)]
            one, another = reader_name(starrer.path), reader_name(other.path)
            if cards:
                self.remarks.append(f"Starred by {one}, not examined by {another}")
            else:
                self.remarks.append(f"{another} looked as closely at all that {one} starred.")
            parts += [ui.label(self.remarks[-1], "heading" if cards else "", wrap=True), *cards]
            self.cards += cards
        for card in self.cards:
            card.clicked.connect(partial(self._go_to, card.view))
        parts = parts or [ui.label("Neither reader starred a view.", "quiet", wrap=True)]
        self._stars.setWidget(ui.holder(ui.column(*parts, ui.SPARE)))  # Qt deletes the last one

    def _go_to(self, view: View) -> None:
        self.slide.setCurrentIndex(self.slide.findData(view.slide_id))
        self._show_slide(view)

    def _show_slide(self, star: View | None = None) -> None:
        if self.pair:
            self.pane.set_slide(slide := self.pair.slides[self.slide.currentData()])
            self.pane.fit(*((star.rect, _STAR_MARGIN) if star else (slide.bounds, MARGIN)))
            self._draw_figures()
            for card in self.cards:
                ui.set_flag(card, "chosen", card.view == star)

    def _draw_figures(self) -> None:
        if pair := self.pair:
            slide = pair.slides[self.slide.currentData()]
            covered = pair.overlap.slides[slide.id]
            # One is wider, so that both show where they coincide.
            areas = Area(covered.second, ORANGE, 4), Area(covered.first, BLUE, 2)
            stars = [Target(x.view.rect, GREEN) for x in self.cards if x.view.slide_id == slide.id]
            paths = (
                NumberedViews.on(slide.id, pair.first.path.views, BLUE),
                NumberedViews.on(slide.id, pair.second.path.views, ORANGE, is_second=True),
            )
            numbers = [x.without_whole_slide(slide.bounds) for x in paths]
            self.pane.set_figures((*areas, *(numbers if self.numbers.isChecked() else ()), *stars))


def _meaning(found: Overlap) -> str:
    least, where = found.least, ", on every slide" * (len(found.slides) > 1)
    if least is Scrutiny.GLANCED:
        counts = f"Neither reached {LEAST_POWER[Scrutiny.SCREENED]}×, so every view counts"
    else:
        counts = f"Only views at {LEAST_POWER[least]}× or more count"
    return f"Both {least.verb} {found.shared_mm2:,.2f} mm². {counts}{where}."
