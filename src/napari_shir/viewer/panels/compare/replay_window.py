"""The window in which a path is replayed, and its second page, which compares two paths."""

from qtpy.QtWidgets import QComboBox, QFrame, QStackedWidget, QWidget

from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.models import EventLoop, Reveals
from napari_shir.viewer.panels.compare.player import MARGIN, SIDE_PX, Player
from napari_shir.viewer.panels.compare.replay import PathPair, Replay, ReplayedPath
from napari_shir.viewer.panels.compare.timeline import TimeSource, clock_text
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import BLUE, ORANGE, Area, NumberedViews
from napari_shir.viewer.widgets.slide_pane import SlidePane
from napari_shir.wording import counted

_TIME_WORDS = {TimeSource.CAMERA: "on the slide", TimeSource.TIMES: "from first view to last"}


class _ReaderCard(QFrame):
    def __init__(self, colour: str) -> None:
        super().__init__(styleSheet=f"_ReaderCard {{ border-left: 6px solid {colour}; }}")
        self.name, self.facts = ui.Line("heading"), ui.label(wrap=True)
        self.setLayout(ui.column(self.name, self.facts, spacing=1, margins=(8, 0, 0, 0)))

    def set(self, replayed: ReplayedPath, area_mm2: float, seen_by_other: float) -> None:
        """Show a reader's path, the area that it covers, and how much of that the other saw."""
        path, timeline = replayed.path, replayed.timeline
        views, looking_s = counted(len(path.views), "view"), timeline.looking_s
        lines = (
            None if path.origin is Origin.PROPOSED else f"Diagnosis: {_diagnosis_text(path)}",
            f"{views}, with no times"
            if looking_s is None
            else f"{views}, {clock_text(looking_s)} {_TIME_WORDS[timeline.source]}",
            f"{area_mm2:,.2f} mm², of which the other saw {seen_by_other:.0%}",
        )
        self.name.set(_reader_name(path) + " (blinded)" * path.blinded)
        self.facts.setText("\n".join(filter(None, lines)))


class TwoPaths(QWidget):
    """Shows what each of two readers saw, in their colours, with what both saw hatched."""

    def __init__(self, loop: EventLoop) -> None:
        super().__init__()
        self.pair: PathPair | None = None
        self.pane, self.slide = SlidePane(loop), QComboBox()
        tip = "Show each path's views in their order."
        self.numbers = ui.toggle("Numbers", tip, self._draw_figures)
        self.numbers.setChecked(True)
        self.first, self.second = _ReaderCard(BLUE), _ReaderCard(ORANGE)
        self.overlap, self.meaning = ui.Line("heading"), ui.label(wrap=True)
        shared = ui.column(self.overlap, self.meaning, spacing=1)
        parts = (self.first, self.second, shared, ui.SPARE, ui.row(self.slide, self.numbers))
        ui.keep_room_when_hidden(self.slide)
        self._side = ui.holder(ui.column(*parts, spacing=14))
        self._side.setFixedWidth(SIDE_PX)
        self.setLayout(ui.row(self.pane, self._side))
        self.slide.activated.connect(self._show_slide)

    def show_pair(self, pair: PathPair | None) -> None:
        """Show two paths, beginning with their first slide, or with None show nothing."""
        earlier, self.pair = self.pair, pair
        self._side.setVisible(pair is not None)
        if pair is None:
            self.pane.set_slide(None)
        elif pair is not earlier:
            found = pair.overlap
            self.first.set(pair.first, found.first_mm2, found.of_first)
            self.second.set(pair.second, found.second_mm2, found.of_second)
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
        if self.pair:
            self.pane.set_slide(slide := self.pair.slides[self.slide.currentData()])
            self.pane.fit(slide.bounds, MARGIN)
            self._draw_figures()

    def _draw_figures(self) -> None:
        if pair := self.pair:
            covered = pair.overlap.slides[slide_id := self.slide.currentData()]
            areas = (
                Area(covered.first, BLUE),
                Area(covered.second, ORANGE),
                Area(covered.shared, "black", is_hatched=True),
            )
            numbers = (
                NumberedViews.on(slide_id, pair.first.path.views, BLUE),
                NumberedViews.on(slide_id, pair.second.path.views, ORANGE, is_second=True),
            )
            self.pane.set_figures((*areas, *numbers) if self.numbers.isChecked() else areas)


class ReplayWindow(Window):
    """Offers a case's paths, over the player or the comparison of two."""

    reveals = Reveals.OPEN_CASE
    refusal = "Replay is closed in blinded mode until your diagnosis is saved."

    def __init__(self, loop: EventLoop, replay: Replay) -> None:
        super().__init__(styleSheet=ui.STYLE)
        self._replay = replay
        self._listed: object = None
        self.player, self.two_paths, self._pages = Player(loop), TwoPaths(loop), QStackedWidget()
        self.first, self.second, self.problem = ui.DropDown(), ui.DropDown(), ui.Banner()
        captioned = (ui.label("Path"), self.first, ui.label("Compare with"), self.second)
        choices = ui.row(*captioned, stretch=1)
        choices.setStretch(3, 1)
        parts = (choices, self.problem, self._pages)
        self.setLayout(ui.column(*parts, spacing=6, fill=[self._pages], margins=(8, 8, 8, 8)))
        for page in (self.player, self.two_paths):
            self._pages.addWidget(page)
            page.pane.failed.connect(replay.fail)
        for choice in (self.first, self.second):
            choice.activated.connect(self._choose)
        self.resize(1080, 640)
        self.drop_default_buttons()
        self.finished.connect(replay.close)
        replay.opened.connect(super().present)
        replay.closed.connect(self.dismiss)
        replay.closed.connect(self.draw)  # which stops play, and lets go of the slides' files

    def present(self, path_id: int | None = None) -> None:
        """Open on this path, or else on those of the open slide, once they have been listed."""
        self._replay.open(path_id)

    def draw(self) -> None:
        """List the paths, and show the player for one or the comparison for two."""
        replay = self._replay
        if replay.paths is not self._listed:
            self._listed = replay.paths
            self._list_paths()
        self.first.setCurrentIndex(self.first.findData(replay.first_id))
        self.second.setCurrentIndex(max(0, self.second.findData(replay.second_id)))
        self._pages.setCurrentWidget(self.two_paths if replay.second_id else self.player)
        self.player.show_path(replay.path, replay.series, lists_matches=not replay.is_blinded)
        self.two_paths.show_pair(replay.pair)
        self.problem.say(replay.problem, is_error=True)

    def _list_paths(self) -> None:
        paths = self._replay.paths
        # A case that was imported from a folder is named after its file.
        case_id = paths[0].case_id if paths and not self._replay.is_blinded else None
        self.setWindowTitle(f"Replay: {case_id}" if case_id else "Replay")
        entries = [(_describe(path), path.id) for path in paths]
        self.first.offer(entries)
        self.second.offer([("No other path", None), *entries])
        self.second.setEnabled(len(paths) > 1)

    def _choose(self) -> None:
        self._replay.choose(self.first.currentData(), self.second.currentData())


def _reader_name(path: BrowsingPath) -> str:
    """Say whose path it is."""
    return "Proposed path" if path.origin is Origin.PROPOSED else path.reader or "Unnamed reader"


def _diagnosis_text(path: BrowsingPath) -> str:
    """Say the reader's diagnosis, or why there is none."""
    is_open = not path.finished and path.origin is Origin.RECORDED
    return "; ".join(path.diagnosis) or ("not finished" if is_open else "no diagnosis")


def _describe(path: BrowsingPath) -> str:
    """Describe a path in one line, to choose it by."""
    began = path.views[0].seen_at or path.finished_at
    is_read = path.origin is not Origin.PROPOSED
    parts = (
        _reader_name(path),
        f"{began.astimezone():%Y-%m-%d %H:%M}" if began and is_read else None,
        counted(len(path.views), "view"),
        "blinded" if path.blinded else None,
        _diagnosis_text(path) if is_read else None,
    )
    return " · ".join(filter(None, parts))
