"""Replay's first page: one path, played in time."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QSlider, QWidget

from napari_shir.paths.journal import ShowingKind
from napari_shir.paths.view import NO_MARK
from napari_shir.viewer.compare.chart import DifferentialChart
from napari_shir.viewer.compare.figures import ORANGE, Box, Trail
from napari_shir.viewer.compare.history import Answer, History, clock_text, standing
from napari_shir.viewer.compare.pane import SlidePane
from napari_shir.viewer.compare.timeline import LONGEST_PAUSE_S, Pace
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.widgets.basics import (
    Line,
    button,
    column,
    label,
    row,
    set_plain_tip,
    toggle,
)
from napari_shir.wording import power

SIDE_PX = 330
_TICKS_PER_S = 100
_MARGIN = 0.06
_AS_SHOWN = "As shown to the reader at the time."
_COMPUTED = "Computed now, as none was logged. Today's model may have learned from this case."


class Player(QWidget):
    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.history: History | None = None
        self.position_s = 0.0
        self.is_playing = False
        self._answers: Sequence[Answer] = ()
        self._is_computed = False
        self._followed: object = None  # so that a still camera leaves the user's own pan alone
        self._listed: object = None
        self.pane, self.chart, self.matches = SlidePane(lane), DifferentialChart(), QListWidget()
        self.matches.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.matches.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.basis, self.matches_heading = label(role="quiet", wrap=True), Line("heading")
        self.view, self.note, self.pace = Line("strong"), Line("quote"), Line("quiet")
        self.whole = toggle("Whole slide", "Watch from afar, with the reader's screen outlined.")
        self.previous, self.next = button("‹", "The previous view."), button("›", "The next view.")
        self.play = button("Play", f"A pause is cut to {LONGEST_PAUSE_S:g} s.")
        self.play.setFixedWidth(64)
        self.slider, self.clock = QSlider(Qt.Orientation.Horizontal), label()
        self.slider.setSingleStep(_TICKS_PER_S // 4)
        self.slider.setPageStep(_TICKS_PER_S * 2)
        self._lay_out()

        self.previous.clicked.connect(lambda: self._step(-1))
        self.next.clicked.connect(lambda: self._step(1))
        self.play.clicked.connect(lambda: self.set_playing(not self.is_playing))
        self.slider.valueChanged.connect(lambda ticks: self.seek(ticks / _TICKS_PER_S))
        self.chart.chosen.connect(self.seek)
        self.whole.clicked.connect(lambda: self.seek(self.position_s))

    def show_history(self, history: History | None, lists_matches: bool = True) -> None:
        self.history, self._followed = history, None
        self.set_playing(False)
        self.setEnabled(history is not None)
        for part in (self.matches_heading, self.matches):
            part.setVisible(lists_matches)
        if history is None:
            self.pane.set_slide(None)
            for line in (self.view, self.note, self.pace):
                line.set("")
            self.clock.clear()
        else:
            self.slider.setMaximum(round(history.timeline.length_s * _TICKS_PER_S))
            self.pace.set(history.timeline.pace)
        self.show_answers(history.shown if history else (), is_computed=False)
        self.seek(0.0)

    def show_answers(self, answers: Sequence[Answer], is_computed: bool, remark: str = "") -> None:
        self._answers, self._is_computed, self._listed = answers, is_computed, None
        self.chart.set_answers(answers, self.history.timeline.length_s if self.history else 1)
        basis = _COMPUTED if is_computed else _AS_SHOWN if self.history else ""
        self.basis.setText(f"{basis} {remark}".strip())
        self._list_matches()

    def set_playing(self, is_playing: bool) -> None:
        self.is_playing = is_playing
        self.play.setText("Pause" if is_playing else "Play")
        if is_playing and self.slider.value() == self.slider.maximum():
            self.seek(0.0)

    def advance(self, seconds: float) -> None:
        if self.is_playing and self.history and not self.slider.isSliderDown():
            self.seek(self.position_s + seconds)
            if self.position_s >= self.history.timeline.length_s:
                self.set_playing(False)

    def seek(self, position_s: float) -> None:
        if (history := self.history) is None:
            return
        timeline = history.timeline
        self.position_s = position_s = min(max(position_s, 0), timeline.length_s)
        self.slider.blockSignals(True)
        self.slider.setValue(round(position_s * _TICKS_PER_S))
        self.slider.blockSignals(False)
        times = (clock_text(timeline.clock_s(at)) for at in (position_s, timeline.length_s))
        self.clock.setText("" if timeline.pace is Pace.EVEN else " / ".join(times))
        self.chart.set_position(position_s)
        self._list_matches()
        self._follow(history)

    def _lay_out(self) -> None:
        picture, side = column(), column(label("Differential", "heading"), self.basis, self.chart)
        picture.addWidget(self.pane, 1)
        picture.addLayout(row(self.view, self.whole))
        picture.addWidget(self.note)
        side.addWidget(self.matches_heading)
        side.addWidget(self.matches, 1000)
        side.addStretch(1)
        side.addWidget(self.pace)
        (holder := QWidget()).setLayout(side)
        holder.setFixedWidth(SIDE_PX)
        top = row()
        top.addLayout(picture, 1)
        top.addWidget(holder)
        layout = column()
        layout.addLayout(top, 1)
        layout.addLayout(
            row(self.previous, self.play, self.next, self.slider, self.clock, stretch=3)
        )
        self.setLayout(layout)

    def _step(self, direction: int) -> None:
        if self.history:
            self.set_playing(False)
            self.seek(self.history.timeline.step(self.position_s, direction))

    def _follow(self, history: History) -> None:
        path, timeline, is_whole = history.path, history.timeline, self.whole.isChecked()
        camera, count = timeline.camera(self.position_s), timeline.view_count(self.position_s)
        if self._followed == (camera, count, is_whole):
            return
        self._followed, slide = (camera, count, is_whole), history.slides[camera.slide_id]
        self.pane.set_slide(slide)
        self.pane.fit(slide.bounds if is_whole else camera.rect, _MARGIN)
        trail = Trail.on(slide.id, path.views[:count])
        self.pane.set_figures((trail, Box(camera.rect, ORANGE)) if is_whole else (trail,))

        mark = path.marks.get(path.views[count - 1], NO_MARK) if count else NO_MARK
        total, slides = len(path.views), list(history.slides)
        parts = (
            f"{'★ ' * mark.starred}View {count} of {total}" if count else "Before the first view",
            mark.label,
            f"slide {slides.index(slide.id) + 1} of {len(slides)}" if slides[1:] else None,
            f"screen at {power(camera.magnification)}" if camera.magnification else None,
        )
        self.view.set(" · ".join(filter(None, parts)))
        self.note.set(mark.note)
        set_plain_tip(self.note, mark.note)

    def _list_matches(self) -> None:
        now = standing(self._answers, self.position_s, ShowingKind.MATCHES, ShowingKind.REGIONS)
        visit = standing(self._answers, self.position_s, *ShowingKind)
        opened = visit.matches[0].case_id if visit and visit is not now and visit.matches else None
        if self._listed == (now, opened):
            return
        self._listed = (now, opened)
        noun = "Regions" if now and now.kind is ShowingKind.REGIONS else "Matches"
        self.matches_heading.set(f"{noun}, computed now" if self._is_computed else f"{noun} shown")
        self.matches.clear()
        for match in now.matches if now else ():
            parts = (
                "opened" if match.case_id == opened else None,
                match.case_id,
                "; ".join(match.labels),
            )
            self.matches.addItem(" · ".join(filter(None, parts)))
