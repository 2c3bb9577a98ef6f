"""Replay's first page: one path played in time, beside a chart of its differential."""

from collections.abc import Sequence

from qtpy.QtCore import QLineF, QRectF, QSignalBlocker, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen
from qtpy.QtWidgets import QListWidget, QSlider, QWidget

from napari_shir.api import Diagnosis
from napari_shir.api.types import DEFAULT_TOP
from napari_shir.paths import NO_MARK, ShowingKind, ShownDiagnosis
from napari_shir.viewer.background import Timer
from napari_shir.viewer.models import EventLoop
from napari_shir.viewer.panels.compare.replay import (
    AnswerSeries,
    ReplayedPath,
    TimedAnswer,
    answer_at,
)
from napari_shir.viewer.panels.compare.timeline import LONGEST_PAUSE_S, TimeSource, clock_text
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import GREEN, ORANGE, PURPLE, Box, NumberedViews
from napari_shir.viewer.widgets.slide_pane import SlidePane
from napari_shir.wording import counted, power

_COLOURS = ("#3d9bd6", ORANGE, GREEN, PURPLE)  # a blue that shows on both themes
_GRID = QColor(128, 128, 128, 90)
_PLOT_PX, _AXIS_PX, _KEY_PX = 110, 40, 18
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
SIDE_PX, MARGIN = 330, 0.06
_TICKS_PER_S, _FRAME_S = 100, 0.03
_AS_SHOWN = "As shown to the reader at the time."
_COMPUTED = "Computed now, as none was logged. Today's model may have learned from this case."


class DifferentialChart(QWidget):
    """Plots each leading diagnosis as a stepped line, over a key with its present amount."""

    chosen = Signal(float)  # the position that was clicked

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[str] = []
        self._answers: list[TimedAnswer] = []
        self._position_s, self._length_s = 0.0, 1.0
        self._most_cases = DEFAULT_TOP
        self.setFixedHeight(_PLOT_PX + _KEY_PX * (len(_COLOURS) + 1))

    def set_answers(self, answers: Sequence[TimedAnswer], length_s: float) -> None:
        """Plot these answers along a timeline of this length."""
        self._answers = [answer for answer in answers if answer.kind is ShowingKind.MATCHES]
        self._length_s = length_s
        diagnoses = [d for answer in self._answers for d in answer.differential]
        self._most_cases = max([DEFAULT_TOP, *(d.count for d in diagnoses)])
        last = self._answers[-1].differential[:2] if self._answers else ()
        ranked = [*last, *sorted(diagnoses, key=self._height, reverse=True)]
        self.labels = list(dict.fromkeys(d.label for d in ranked))[: len(_COLOURS)]
        self.update()

    def set_position(self, position_s: float) -> None:
        """Move the line that marks the present."""
        self._position_s = position_s
        self.update()

    def amount(self, label: str) -> str:
        """Return a diagnosis' present share or count, or a dash if it was not a likely one."""
        found = _find(answer_at(self._answers, self._position_s, ShowingKind.MATCHES), label)
        if found is None or found.share is None:
            return counted(found.count, "case") if found else "–"
        return Diagnosis(label=label, share=found.share, count=0, matches=()).amount(0)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        plot = self._plot()
        self.chosen.emit((event.position().x() - plot.left()) / plot.width() * self._length_s)

    mousePressEvent = mouseMoveEvent

    def paintEvent(self, event: QPaintEvent) -> None:
        plot = self._plot()
        has_shares = any(d.share is not None for a in self._answers for d in a.differential)
        top = "100%" if has_shares or not self.labels else str(self._most_cases)
        with QPainter(self) as painter:
            text_pen = painter.pen()
            for text, y in ((top, plot.top()), ("0", plot.bottom())):
                painter.drawText(QRectF(0, y - 8, _AXIS_PX - 4, 16), _RIGHT, text)
            painter.setPen(_GRID)
            for y in (plot.top(), plot.center().y(), plot.bottom()):
                painter.drawLine(QLineF(plot.left(), y, plot.right(), y))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for place, (label, colour) in enumerate(zip(self.labels, _COLOURS, strict=False)):
                key = QRectF(0, plot.bottom() + _KEY_PX * (place + 0.5), self.width(), _KEY_PX)
                painter.setPen(QPen(QColor(colour), 2.5))
                painter.drawPath(self._line(label))
                painter.drawLine(QLineF(4, key.center().y(), 20, key.center().y()))
                painter.setPen(text_pen)
                name = self.fontMetrics().elidedText(label, Qt.ElideRight, self.width() - 95)
                painter.drawText(key.adjusted(26, 0, 0, 0), _LEFT, name)
                painter.drawText(key, _RIGHT, self.amount(label))
            painter.setPen(text_pen)
            x = self._x(self._position_s)
            painter.drawLine(QLineF(x, plot.top() - 4, x, plot.bottom() + 4))

    def _plot(self) -> QRectF:
        return QRectF(_AXIS_PX, _KEY_PX / 2, self.width() - _AXIS_PX - 2, _PLOT_PX)

    def _x(self, position_s: float) -> float:
        plot = self._plot()
        return plot.left() + plot.width() * position_s / self._length_s

    def _height(self, diagnosis: ShownDiagnosis) -> float:
        return diagnosis.count / self._most_cases if diagnosis.share is None else diagnosis.share

    def _line(self, label: str) -> QPainterPath:
        """The line has a gap where the label was not listed: its share is unknown, not zero."""
        plot, line, goes_on = self._plot(), QPainterPath(), False
        ends = [*(answer.position_s for answer in self._answers[1:]), self._length_s]
        for answer, end_s in zip(self._answers, ends, strict=True):
            if found := _find(answer, label):
                y = plot.bottom() - plot.height() * self._height(found)
                (line.lineTo if goes_on else line.moveTo)(self._x(answer.position_s), y)
                line.lineTo(self._x(end_s), y)
            goes_on = found is not None
        return line


def _find(answer: TimedAnswer | None, label: str) -> ShownDiagnosis | None:
    return next((d for d in answer.differential if d.label == label), None) if answer else None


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
        views = NumberedViews.on(slide.id, path.views[:count]).without_whole_slide(slide.bounds)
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
        self.note.set(mark.note, tip=mark.note)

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
