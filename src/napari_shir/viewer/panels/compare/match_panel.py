"""The panel that shows a match beside the reader's slide."""

from qtpy.QtCore import Signal
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_shir.api import Match
from napari_shir.viewer.compare.figures import ORANGE, Box, Figure, Trail
from napari_shir.viewer.compare.pane import SlidePane
from napari_shir.viewer.compare.visit import Visit
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.likeness import explain_resemblance, likeness
from napari_shir.viewer.widgets.basics import (
    STYLE,
    Banner,
    Line,
    Picture,
    TwoLines,
    button,
    column,
    label,
    row,
    set_plain_tip,
    small_button,
    toggle,
)
from napari_shir.wording import power

_MARGIN = 0.08
_INSET_PX = (180, 130)


class MatchPanel(QWidget):
    closed = Signal()

    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.visit: Visit | None = None
        self.position = 0
        self._own_power: float | None = None
        self.pane, self.back = SlidePane(lane), button("Back to my slide")
        self.caption = Banner(self.back, tone="caution")
        self.diagnosis, self.place, self.power = Line("strong"), Line(), label(role="strong")
        self.resemblance, self.own_side = label(), Picture()
        self.own_side.setParent(self.pane)
        self.own_side.setGeometry(6, 6, *_INSET_PX)
        self.own_side.setToolTip("Your side of this pair, which is not on the screen.")
        self.previous = small_button("‹", "The previous view of this case's path.")
        self.next = small_button("›", "The next view of this case's path.")
        self.same = toggle("Same magnification", "Zoom both slides together. That adds no view.")
        self.fit = small_button("Fit", "Show all of this view, at its own magnification.")
        self.trail = toggle("Path", "Show this case's numbered views.")
        self.report_start = TwoLines()
        self.report_start.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 4)
        self.report = small_button("Report", "Read this case's report in full.")

        layout = column(self.caption, spacing=3)
        layout.addLayout(row(self.diagnosis, self.resemblance))
        layout.setContentsMargins(0, 0, 0, 2)
        layout.addWidget(self.pane, 1)
        layout.addLayout(row(self.previous, self.next, self.place, stretch=2))
        layout.addLayout(row(self.power, self.same, self.fit, self.trail))
        layout.addLayout(row(self.report_start, self.report))
        self.setLayout(layout)
        self.setStyleSheet(STYLE)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

        self.back.clicked.connect(self.closed)
        self.previous.clicked.connect(lambda: self.go_to(self.position - 1))
        self.next.clicked.connect(lambda: self.go_to(self.position + 1))
        self.fit.clicked.connect(self._fit_alone)
        self.trail.clicked.connect(self._draw_path)

    def announce(self, match: Match, own_view_number: int | None, has_inset: bool) -> None:
        """Nothing of the last case stays under this one's name."""
        self.clear()
        own_view = f" · your view {own_view_number}" if own_view_number else ""
        self.resemblance.setText(likeness(match.resemblance) + own_view)
        self.resemblance.setToolTip(explain_resemblance(match.resemblance))
        self.own_side.setVisible(has_inset)
        self.caption.say(f"Another patient's case: {match.case_id}")
        self._show_diagnosis(match.labels)
        self.same.setChecked(True)

    def clear(self) -> None:
        self.visit = None
        self.pane.set_slide(None)
        self.place.set("Opening…")
        self.report_start.set("")
        for control in (self.previous, self.next, self.report):
            control.setEnabled(False)

    def show_visit(self, visit: Visit) -> None:
        self.visit = visit
        self._show_diagnosis(visit.case.labels)
        self.report_start.set(visit.report_start or "This case has no report.")
        self.report.setEnabled(visit.case.has_report)
        self.go_to(visit.first_stop)

    def go_to(self, position: int) -> None:
        if visit := self.visit:
            self.position, stop = position, visit.stops[position]
            self.pane.set_slide(visit.slides[stop.view.slide_id])
            self.pane.fit(stop.view.rect, _MARGIN)
            self.follow(self._own_power)
            self.place.set(stop.caption)
            set_plain_tip(self.place, stop.caption)
            self.previous.setEnabled(position > 0)
            self.next.setEnabled(position < len(visit.stops) - 1)
            self._draw_path()

    def follow(self, own_power: float | None) -> None:
        """The magnification of the reader's slide, if that is on the screen."""
        self._own_power = own_power
        if own_power and self.same.isChecked():
            self.pane.zoom_to(own_power)
        self.power.setText(power(self.pane.power) if self.visit else "")

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closed.emit()

    def _show_diagnosis(self, labels: tuple[str, ...]) -> None:
        self.diagnosis.set("; ".join(labels) or "No diagnosis")
        set_plain_tip(self.diagnosis, "\n".join(labels))

    def _fit_alone(self) -> None:
        self.same.setChecked(False)
        self.go_to(self.position)

    def _draw_path(self) -> None:
        if visit := self.visit:
            stop = visit.stops[self.position]
            rect, number = stop.view.rect, stop.number
            here: Figure = Trail(((number, rect),), ORANGE) if number else Box(rect, ORANGE)
            trail = Trail.on(stop.view.slide_id, visit.views)
            self.pane.set_figures((trail, here) if self.trail.isChecked() else (here,))
