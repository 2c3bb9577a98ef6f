"""Replay's first page: one path, played in time."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QListWidget, QSlider, QWidget

from napari_shir.paths.journal import ShowingKind
from napari_shir.paths.view import NO_MARK
from napari_shir.viewer.background.events import EventLoop, Timer
from napari_shir.viewer.panels.compare.chart import DifferentialChart
from napari_shir.viewer.panels.compare.replay import AnswerSeries
from napari_shir.viewer.panels.compare.replayed_path import ReplayedPath, answer_at, clock_text
from napari_shir.viewer.panels.compare.timeline import LONGEST_PAUSE_S, TimeSource
from napari_shir.viewer.widgets import basics as ui
from napari_shir.viewer.widgets.figures import ORANGE, Box, NumberedViews
from napari_shir.viewer.widgets.slide_pane import SlidePane
from napari_shir.wording import power

SIDE_PX, MARGIN = 330, 0.06
_TICKS_PER_S, _FRAME_S = 100, 0.03
_AS_SHOWN = "As shown to the reader at the time."
_COMPUTED = "Computed now, as none was logged. Today's model may have learned from this case."


class Player(QWidget):
    """Follows a reader's camera over the slide, beside what was recommended at each moment."""

    def __init__(self, loop: EventLoop) -> None:
        super().__init__()
        self.path: ReplayedPath | None = None
        self.position_s = self._advanced_s = 0.0
        self._clock, self._timer = loop.clock, Timer(loop, self._advance)
        self._series = AnswerSeries()
        self._followed: object = None  # so that a still camera leaves the user's own pan alone
        self._listed: object = None
        self.pane, self.chart, self.matches = SlidePane(loop), DifferentialChart(), QListWidget()
        self.matches.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.matches.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.basis, self.matches_heading = ui.label(role="quiet", wrap=True), ui.Line("heading")
        self.view, self.note, self.source = ui.Line("strong"), ui.Line("quote"), ui.Line("quiet")
        tip = "Watch from afar, with the reader's screen outlined."
        self.whole = ui.toggle("Whole slide", tip, lambda: self.seek(self.position_s))
        self.previous = ui.button("‹", "The previous view.", lambda: self._step(-1))
        self.next = ui.button("›", "The next view.", lambda: self._step(1))
        tip = f"A pause is cut to {LONGEST_PAUSE_S:g} s."
        self.play = ui.button("Play", tip, lambda: self.set_playing(not self.is_playing))
        self.play.setFixedWidth(64)
        self.slider, self.clock = QSlider(Qt.Orientation.Horizontal), ui.label()
        self.slider.setSingleStep(_TICKS_PER_S // 4)
        self.slider.setPageStep(_TICKS_PER_S * 2)
        self.slider.valueChanged.connect(lambda ticks: self.seek(ticks / _TICKS_PER_S))
        self.chart.chosen.connect(self.seek)
        self._lay_out()
        self._load(None)

    @property
    def is_playing(self) -> bool:
        """Whether the position is moving on by itself."""
        return self._timer.is_running

    def show_path(
        self, path: ReplayedPath | None, series: AnswerSeries, lists_matches: bool
    ) -> None:
        """Show a path with its answers. Another path than the last begins at its start."""
        self.matches_heading.setVisible(lists_matches)
        self.matches.setVisible(lists_matches)
        if path is self.path and series is self._series:
            return
        self._series, self._listed = series, None
        self.chart.set_answers(series.answers, path.timeline.length_s if path else 1)
        basis = _COMPUTED if series.is_computed else _AS_SHOWN if path else ""
        self.basis.setText(f"{basis} {series.remark}".strip())
        if path is not self.path:
            self._load(path)
        self._list_matches()

    def set_playing(self, is_playing: bool) -> None:
        """Play or pause. From the end, play begins again."""
        self.play.setText("Pause" if is_playing else "Play")
        self._timer.stop()
        if is_playing:
            if self.slider.value() == self.slider.maximum():
                self.seek(0.0)
            self._advanced_s = self._clock()
            self._timer.start(_FRAME_S)

    def seek(self, position_s: float) -> None:
        """Go to a position of the timeline."""
        if self.path is None:
            return
        timeline = self.path.timeline
        self.position_s = position_s = min(max(position_s, 0), timeline.length_s)
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(position_s * _TICKS_PER_S))
        times = (clock_text(timeline.clock_s(at)) for at in (position_s, timeline.length_s))
        self.clock.setText("" if timeline.source is TimeSource.EVEN else " / ".join(times))
        self.chart.set_position(position_s)
        self._list_matches()
        self._follow_camera(self.path)

    def _lay_out(self) -> None:
        picture = ui.column(self.pane, ui.row(self.view, self.whole), self.note, fill=[self.pane])
        heading = ui.label("Differential", "heading")
        facts = ui.column(heading, self.basis, self.chart, self.matches_heading)
        facts.addWidget(self.matches, 1000)
        facts.addStretch(1)
        facts.addWidget(self.source)
        (side := ui.holder(facts)).setFixedWidth(SIDE_PX)
        top = ui.row(picture, side)
        controls = ui.row(self.previous, self.play, self.next, self.slider, self.clock, stretch=3)
        self.setLayout(ui.column(top, controls, fill=[top]))

    def _load(self, path: ReplayedPath | None) -> None:
        self.path, self._followed = path, None
        self.set_playing(False)
        self.setEnabled(path is not None)
        self.source.set(path.timeline.source if path else "")
        if path:
            self.slider.setMaximum(round(path.timeline.length_s * _TICKS_PER_S))
            self.seek(0.0)
        else:
            self.pane.set_slide(None)
            self.view.set("")
            self.note.set("")
            self.clock.clear()

    def _advance(self) -> None:
        earlier_s, self._advanced_s = self._advanced_s, self._clock()
        self._timer.start(_FRAME_S)
        if self.path and not self.slider.isSliderDown():
            self.seek(self.position_s + self._advanced_s - earlier_s)
            if self.position_s >= self.path.timeline.length_s:
                self.set_playing(False)

    def _step(self, direction: int) -> None:
        if self.path:
            self.set_playing(False)
            self.seek(self.path.timeline.step(self.position_s, direction))

    def _follow_camera(self, replayed: ReplayedPath) -> None:
        path, timeline, is_whole = replayed.path, replayed.timeline, self.whole.isChecked()
        camera, count = timeline.camera(self.position_s), timeline.view_count(self.position_s)
        if self._followed == (camera, count, is_whole):
            return
        self._followed, slide = (camera, count, is_whole), replayed.slides[camera.slide_id]
        self.pane.set_slide(slide)
        self.pane.fit(slide.bounds if is_whole else camera.rect, MARGIN)
        views = NumberedViews.on(slide.id, path.views[:count])
        self.pane.set_figures((views, Box(camera.rect, ORANGE)) if is_whole else (views,))

        mark = path.marks.get(path.views[count - 1], NO_MARK) if count else NO_MARK
        total, slides = len(path.views), list(replayed.slides)
        parts = (
            f"{'★ ' * mark.starred}View {count} of {total}" if count else "Before the first view",
            mark.label,
            f"slide {slides.index(slide.id) + 1} of {len(slides)}" if slides[1:] else None,
            f"screen at {power(camera.magnification)}" if camera.magnification else None,
        )
        self.view.set(" · ".join(filter(None, parts)))
        self.note.set(mark.note)
        ui.set_plain_tip(self.note, mark.note)

    def _list_matches(self) -> None:
        answers, is_computed = self._series.answers, self._series.is_computed
        now = answer_at(answers, self.position_s, ShowingKind.MATCHES, ShowingKind.REGIONS)
        last = answer_at(answers, self.position_s, *ShowingKind)
        opened = last.matches[0].case_id if last and last is not now and last.matches else None
        if self._listed == (now, opened):
            return
        self._listed = (now, opened)
        noun = "Regions" if now and now.kind is ShowingKind.REGIONS else "Matches"
        self.matches_heading.set(f"{noun}, computed now" if is_computed else f"{noun} shown")
        self.matches.clear()
        for match in now.matches if now else ():
            parts = ("opened" * (match.case_id == opened), match.case_id, "; ".join(match.labels))
            self.matches.addItem(" · ".join(filter(None, parts)))
