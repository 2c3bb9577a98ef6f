"""One open match: its slide, live, under its diagnosis and resemblance."""

from functools import partial

from qtpy.QtCore import QRectF, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_shir.api import Match
from napari_shir.paths import View
from napari_shir.viewer import models
from napari_shir.viewer.background import WorkQueue
from napari_shir.viewer.panels.compare.matched_case import MatchedCase
from napari_shir.viewer.panels.matches.cards import explain_resemblance, likeness
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import ORANGE, Box, Figure, NumberedViews
from napari_shir.viewer.widgets.scale_bar import paint_tag
from napari_shir.viewer.widgets.slide_pane import SlidePane

_MARGIN = 0.08
_INSET = (5, 28, 150, 108)  # x, y, width and height: under the tag
_CAUTION = QColor(250, 205, 110, 235)


class _TaggedPane(SlidePane):
    """Says whose slide it is, so that nobody takes it for their own patient's."""

    tag = ""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            paint_tag(painter, QRectF(self.rect()), self.tag, _CAUTION)


class MatchPane(QWidget):
    """Reads a match's case in the background, and steps through that case's views."""

    chosen = Signal(object)  # each of these three has the match
    removed = Signal(object)
    report_chosen = Signal(object)
    placed = Signal()  # on a view, at a magnification that fits it
    fitted = Signal()  # the reader wants it to keep that magnification
    failed = Signal(object)  # with a `ShirError`

    def __init__(self, loop: models.EventLoop, library: models.CurrentLibrary) -> None:
        super().__init__()
        self.match: Match | None = None
        self.shown: MatchedCase | None = None
        self.position = 0  # among its steps
        self.inset: View | None = None  # the reader's side of the pair, if the canvas lacks it
        self._library, self._reads = library, WorkQueue(loop, self.failed.emit)
        self.pane, self.heading = _TaggedPane(loop, has_scale_bar=True), ui.Clickable()
        self.diagnosis, self.resemblance = ui.Line("strong"), ui.label()
        self.place, self.summary, self.own_side = ui.Line(), ui.Line("quote"), ui.Picture()
        self.own_side.setParent(self.pane)
        self.own_side.setGeometry(*_INSET)
        self.own_side.setToolTip("Your side of this pair, which is on another slide.")
        self.remove = ui.small_button("×", "Close this match.")
        self.previous = ui.small_button("‹", "The previous view of this case.")
        self.next = ui.small_button("›", "The next view of this case.")
        self.fit = ui.small_button("Fit", "Show all of this view, at its own magnification.")
        self.route = ui.toggle("Route", "Show this case's numbered views.", self._draw_figures)
        self.report = ui.small_button("Report", "Read this case's report in full.")
        self.heading.setLayout(
            ui.row(self.diagnosis, self.resemblance, self.remove, spacing=2, margins=(2, 0, 0, 0))
        )
        steps = (self.previous, self.next, self.place, self.fit, self.route, self.report)
        parts = (self.heading, self.pane, ui.row(*steps, stretch=2, spacing=2), self.summary)
        self.setLayout(ui.column(*parts, spacing=1, fill=[self.pane]))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.previous.clicked.connect(lambda: self._go_to(self.position - 1))
        self.next.clicked.connect(lambda: self._go_to(self.position + 1))
        self.heading.clicked.connect(lambda: self.chosen.emit(self.match))
        self.remove.clicked.connect(lambda: self.removed.emit(self.match))
        self.report.clicked.connect(lambda: self.report_chosen.emit(self.match))
        self.fit.clicked.connect(self._fit_alone)
        self.pane.failed.connect(self.failed)
        library.edited.connect(self._read)  # the case may have another diagnosis, or be removed

    def set_match(self, match: Match | None, own_view_number: int | None = None) -> None:
        """Turn to a match, or with None let go of its slide. Nothing of the last one stays."""
        self.match, self.shown = match, None
        self.pane.set_slide(None)
        self.pane.tag = f"Another patient: {match.case_id}" if match else ""
        self.place.set("Opening…")
        self.summary.set("")
        self._draw_diagnosis(match.labels if match else ())
        resemblance = match.resemblance if match else None
        own_view = f"your view {own_view_number}" if own_view_number else ""
        self.resemblance.setText(" · ".join(filter(None, (likeness(resemblance), own_view))))
        self.resemblance.setToolTip(explain_resemblance(resemblance))
        for control in (self.previous, self.next, self.report):
            control.setEnabled(False)
        self._read()

    def _read(self) -> None:
        self._reads.drop_latest()
        if (match := self.match) and match.view and (library := self._library.library):
            read = partial(MatchedCase.read, library, match.case_id, match.view)
            self._reads.submit_latest(read, self._show_case)

    def _show_case(self, case: MatchedCase) -> None:
        if case != self.shown:
            self.shown = case
            self._draw_diagnosis(case.case.labels)
            self.report.setEnabled(case.case.has_report)
            self._go_to(case.first_step)

    def _go_to(self, position: int) -> None:
        if case := self.shown:
            self.position, step = position, case.steps[position]
            self.pane.set_slide(case.slides[step.view.slide_id])
            self.pane.fit(step.view.rect, _MARGIN)
            self.place.set(step.caption, tip=step.caption)
            self.previous.setEnabled(position > 0)
            self.next.setEnabled(position < len(case.steps) - 1)
            self._draw_figures()
            self.placed.emit()

    def _fit_alone(self) -> None:
        self.fitted.emit()
        self._go_to(self.position)

    def _draw_diagnosis(self, labels: tuple[str, ...]) -> None:
        tip = "\n".join((*labels, "Click to show your side of this pair."))
        self.diagnosis.set("; ".join(labels) or "No diagnosis", tip)

    def _draw_figures(self) -> None:
        if case := self.shown:
            step = case.steps[self.position]
            rect, number = step.view.rect, step.number
            here: Figure = NumberedViews(((number, rect),), ORANGE) if number else Box(rect, ORANGE)
            route = NumberedViews.on(step.view.slide_id, case.views)
            self.pane.set_figures((route, here) if self.route.isChecked() else (here,))
