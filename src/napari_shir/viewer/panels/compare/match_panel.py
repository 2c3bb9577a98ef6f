"""The panel that shows the open match beside the reader's slide, and what is read for it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QSizePolicy

from napari_shir.api import Match
from napari_shir.errors import ShirError
from napari_shir.library import Case, Library, SlideRecord
from napari_shir.paths import NO_MARK, BrowsingPath, Origin, Purpose, View
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented, WorkQueue
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.matches.cards import explain_resemblance, likeness
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import ORANGE, Box, Figure, NumberedViews
from napari_shir.viewer.widgets.slide_pane import SlidePane
from napari_shir.wording import power

_MARGIN = 0.08
_INSET_PX = (180, 130)
_REPORT_START_CHARACTERS = 600


@dataclass(frozen=True)
class CaptionedView:
    """One of the places that the reader can step through in a matched case."""

    view: View
    number: int | None  # in the path
    caption: str


@dataclass(frozen=True)
class MatchedCase:
    """All that is shown of a match's case."""

    case: Case
    report_start: str
    slides: Mapping[int, SlideRecord]
    views: tuple[View, ...]  # of its path
    steps: tuple[CaptionedView, ...]  # those views, after the matching region if it is none of them
    first_step: int

    @classmethod
    def read(cls, library: Library, case_id: str, matched: View) -> "MatchedCase":
        """Read a case, with the path that best explains the match. This belongs on a worker."""
        case = library.case(case_id)
        slides = {slide_id: library.slide(slide_id) for slide_id in case.slide_ids}
        slides[matched.slide_id] = library.slide(matched.slide_id)

        def place_in(path: BrowsingPath) -> int | None:
            places = [(view.slide_id, view.rect) for view in path.views]
            place = (matched.slide_id, matched.rect)
            return places.index(place) if place in places else None

        def step(view: View, number: int | None, *words: str | None) -> CaptionedView:
            slide = f"slide {list(slides).index(view.slide_id) + 1} of {len(slides)}"
            parts = (words[0], slide if len(slides) > 1 else None, *words[1:])
            return CaptionedView(view, number, " · ".join(filter(None, parts)))

        searched = filter(_is_searched, library.paths.of_case(case_id))
        path = max(
            (p for p in searched if all(view.slide_id in slides for view in p.views)),
            key=lambda p: (place_in(p) is not None, p.origin is not Origin.PROPOSED, p.id),
            default=None,
        )
        views, place = (path.views, place_in(path)) if path else ((), None)
        steps = [step(matched, None, "Matching region")] if place is None else []
        for number, view in enumerate(views, 1):
            mark = path.marks.get(view, NO_MARK) if path else NO_MARK
            noun = "Proposed view" if path and path.origin is Origin.PROPOSED else "View"
            name = f"{'★ ' * mark.starred}{noun} {number} of {len(views)}"
            is_match = "the match" if number - 1 == place else None
            steps.append(step(view, number, name, is_match, mark.label, mark.note))
        report = (library.reports.text(case_id) or "")[:_REPORT_START_CHARACTERS]
        return cls(case, report, slides, views, tuple(steps), place or 0)


class MatchedCaseLoader(Evented):
    """Holds the open match's case once it has been read, and keeps it up to date."""

    def __init__(
        self,
        loop: models.EventLoop,
        notices: models.Notices,
        library: models.CurrentLibrary,
        open_match: models.OpenMatch,
    ) -> None:
        self.case: MatchedCase | None = None
        self._notices, self._library, self._open_match = notices, library, open_match
        self._match: Match | None = None
        self._reads = WorkQueue(loop, self.give_up)
        library.edited.connect(self._read)  # the case may have another diagnosis, or be removed
        loop.watch(self._follow_match, open_match)

    def give_up(self, error: ShirError) -> None:
        """Close the match, and tell the reader why it cannot be shown."""
        self._notices.warn(error)
        self._open_match.close()

    def _follow_match(self) -> None:
        if self._open_match.match != self._match:
            self._match, self.case = self._open_match.match, None
            self._read()

    def _read(self) -> None:
        self._reads.drop_latest()
        if (match := self._match) and match.view and (library := self._library.library):
            read = partial(MatchedCase.read, library, match.case_id, match.view)
            self._reads.submit_latest(read, partial(setattr, self, "case"))


def _is_searched(path: BrowsingPath) -> bool:
    return path.origin is Origin.PROPOSED or (path.finished and path.purpose is Purpose.DIAGNOSTIC)


class MatchPanel(Panel):
    """Takes half of the canvas' room while a match is open, and keeps to its magnification."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        camera: models.Camera,
        disclosure: models.Disclosure,
        open_match: models.OpenMatch,
        loader: MatchedCaseLoader,
        thumbnails: models.Thumbnails,
        reports: Reports,
    ) -> None:
        super().__init__(styleSheet=ui.STYLE)
        self._napari, self._slide, self._camera = napari, slide, camera
        self._disclosure, self._open_match, self._loader = disclosure, open_match, loader
        self._thumbnails, self._reports = thumbnails, reports
        self.shown: MatchedCase | None = None
        self.position = 0  # among its steps
        self._match: Match | None = None
        self._inset: View | None = None  # the reader's side of the pair, if the canvas lacks it
        self._own_slide: Path | None = None  # as it was when the match opened
        self.pane, self.back = SlidePane(loop), ui.button("", on_click=open_match.close)
        self.caption = ui.Banner(self.back, tone="caution")
        self.diagnosis, self.place, self.resemblance = ui.Line("strong"), ui.Line(), ui.label()
        self.power, self.own_side = ui.label(role="strong"), ui.Picture()
        self.own_side.setParent(self.pane)
        self.own_side.setGeometry(6, 6, *_INSET_PX)
        self.own_side.setToolTip("Your side of this pair, which is not on the screen.")
        self.previous = ui.small_button("‹", "The previous view of this case's path.")
        self.next = ui.small_button("›", "The next view of this case's path.")
        tip = "Zoom both slides together. That adds no view."
        self.same = ui.toggle("Same magnification", tip, self._match_magnification)
        tip = "Show all of this view, at its own magnification."
        self.fit = ui.small_button("Fit", tip, self._fit_alone)
        self.path = ui.toggle("Path", "Show this case's numbered views.", self._draw_figures)
        self.report_start = ui.TwoLines("quote")
        self.report_start.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 4)
        self.report = ui.small_button("Report", "Read this case's report in full.", self._report)
        parts = (
            self.caption,
            ui.row(self.diagnosis, self.resemblance),
            self.pane,
            ui.row(self.previous, self.next, self.place, stretch=2),
            ui.row(self.power, self.same, self.fit, self.path),
            ui.row(self.report_start, self.report),
        )
        self.setLayout(ui.column(*parts, spacing=3, fill=[self.pane], margins=(0, 0, 0, 2)))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.hide()
        self.previous.clicked.connect(lambda: self._go_to(self.position - 1))
        self.next.clicked.connect(lambda: self._go_to(self.position + 1))
        self.pane.failed.connect(loader.give_up)
        self.pane.moved.connect(self._draw_power)
        self.pane.zoomed.connect(self._zoom_own_slide)
        host.closing.connect(self._leave_window)
        loop.watch(self._follow_match, open_match)

    def draw(self) -> None:
        """Show the match's case once it has been read, and keep to the canvas' magnification."""
        if self._match is None:
            return
        if (case := self._loader.case) and case != self.shown:
            self.shown = case
            self._draw_diagnosis(case.case.labels)
            self.report_start.set(case.report_start or "This case has no report.")
            self.report.setEnabled(case.case.has_report)
            self._go_to(case.first_step)
        self._match_magnification()
        if self._inset:
            self.own_side.set(self._thumbnails.get(self._inset))
        self.same.setVisible(self._slide.is_usable)
        self.back.setText("Back to my slide" if self._disclosure.reading else "Close")

    def closeEvent(self, event: QCloseEvent) -> None:
        self._open_match.close()

    def _follow_match(self) -> None:
        """Open or close. It is no part of `draw`, because it moves the reader's camera."""
        if (match := self._open_match.match) == self._match:
            return
        if match:
            self._napari.show_beside_canvas(self)
        self._match, earlier, self._own_slide = match, self._own_slide, self._slide.path
        self.setVisible(match is not None)
        self._clear()  # nothing of the last case stays under this one's name
        if match:
            self.parentWidget().layout().activate()  # the canvas has half of its room from now on
            self._inset = None if self._open_match.show_own_side() else match.query_view
            self._draw_heading(match)
            self.same.setChecked(True)
            self.draw()
        elif self._slide.path not in (None, earlier):  # a new slide, fitted to half of the room
            self.parentWidget().layout().activate()
            self._camera.show_whole_slide()
            self._camera.hold()

    def _leave_window(self) -> None:
        self._open_match.close()
        with suppress(RuntimeError):  # the window is being closed
            self._clear()
            self.hide()
            self.deleteLater()

    def _clear(self) -> None:
        self.shown = None
        self.pane.set_slide(None)
        self.place.set("Opening…")
        self.report_start.set("")
        for control in (self.previous, self.next, self.report):
            control.setEnabled(False)

    def _go_to(self, position: int) -> None:
        if case := self.shown:
            self.position, step = position, case.steps[position]
            self.pane.set_slide(case.slides[step.view.slide_id])
            self.pane.fit(step.view.rect, _MARGIN)
            self._match_magnification()
            self.place.set(step.caption, tip=step.caption)
            self.previous.setEnabled(position > 0)
            self.next.setEnabled(position < len(case.steps) - 1)
            self._draw_figures()

    def _match_magnification(self) -> None:
        if (view := self._camera.view) and view.magnification and self.same.isChecked():
            self.pane.zoom_to(view.magnification)
        self._draw_power()

    def _zoom_own_slide(self) -> None:
        if not self._camera.view:
            self.same.setChecked(False)
        elif self.same.isChecked():
            self._camera.zoom_to(self.pane.power)
            self._camera.mark_passive()

    def _fit_alone(self) -> None:
        self.same.setChecked(False)
        self._go_to(self.position)

    def _report(self) -> None:
        if self._match:
            self._reports.open(self._match.case_id)

    def _draw_heading(self, match: Match) -> None:
        view, reading = match.query_view, self._disclosure.reading
        number = reading.number_of(view) if view and reading else None
        own_view = f" · your view {number}" if number else ""
        self.resemblance.setText(likeness(match.resemblance) + own_view)
        self.resemblance.setToolTip(explain_resemblance(match.resemblance))
        self.own_side.setVisible(self._inset is not None)
        self.caption.say(f"Another patient's case: {match.case_id}")
        self._draw_diagnosis(match.labels)

    def _draw_diagnosis(self, labels: tuple[str, ...]) -> None:
        self.diagnosis.set("; ".join(labels) or "No diagnosis", tip="\n".join(labels))

    def _draw_power(self) -> None:
        self.power.setText(power(self.pane.power) if self.shown else "")

    def _draw_figures(self) -> None:
        if case := self.shown:
            step = case.steps[self.position]
            rect, number = step.view.rect, step.number
            here: Figure = NumberedViews(((number, rect),), ORANGE) if number else Box(rect, ORANGE)
            path = NumberedViews.on(step.view.slide_id, case.views)
            self.pane.set_figures((path, here) if self.path.isChecked() else (here,))
