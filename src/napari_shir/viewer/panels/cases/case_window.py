"""A case's labels, columns, slides and paths, and their removal."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QGridLayout, QPushButton

from napari_shir.library import SlideRecord
from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.panels.cases.editors import CaseDetails, CaseEditor, Removal
from napari_shir.viewer.panels.cases.library_window import LibraryWindow
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.state.slide import CurrentSlide
from napari_shir.viewer.widgets.basics import Line, button, column, confirm, holder, label, row
from napari_shir.viewer.widgets.label_picker import LabelPicker
from napari_shir.viewer.widgets.table import ChoiceTable, Table

_PATH_HEADINGS = ("Reader", "Purpose", "Finished", "Diagnosis", "Views")


class CaseWindow(LibraryWindow):
    """Shows one case, or one slide of no case. It asks before it removes anything."""

    def __init__(
        self, host: PanelHost, slide: CurrentSlide, reports: Reports, editor: CaseEditor
    ) -> None:
        super().__init__(editor)
        self._editor = editor
        self._picked_for: object = None
        self.heading, self.picker, self.columns = Line("heading"), LabelPicker([]), Table(wide=1)
        tip = "A case with no label is not recommended."
        self.save_labels = button("Save labels", tip, self._save_labels)
        self.slides = slides = ChoiceTable(("Slide", "Stain", "µm/px", "Outlines"), figures=(2, 3))
        self.paths = paths = ChoiceTable(_PATH_HEADINGS, figures=(4,), wide=3)
        self.open_slide = button("Open", on_click=lambda: slide.open_listed(slides.chosen))
        self.replay = button("Replay", on_click=lambda: host.open(ReplayWindow, paths.chosen))
        self.report = button("Report…", on_click=lambda: reports.open(self._drawn.case.case_id))
        self.remove_slide = self._remover("Remove slide", lambda x: x.slide_removal(slides.chosen))
        self.remove_path = self._remover("Remove path", lambda x: x.path_removal(paths.chosen))
        self.remove_case = self._remover("Remove case", CaseDetails.case_removal)
        self._lay_out()
        for table, default in ((slides, self.open_slide), (paths, self.replay)):
            table.choice_changed.connect(self._enable)
            table.activated.connect(default.click)

    def present(self, key: Any = "") -> None:
        """Show the case, or the slide of no case, that has this `CaseKey`."""
        self._editor.key = key
        super().present()

    def dismiss(self) -> None:
        """Close it, and forget any ticks that were not saved."""
        self._picked_for = None  # ticks that were not saved must not come back as if they were
        super().dismiss()

    def _lay_out(self) -> None:
        self._of_case = holder(grid := QGridLayout())
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addLayout(row(label("Labels", "strong"), self.save_labels), 0, 0)
        grid.addWidget(self.picker, 1, 0)
        grid.addWidget(self.columns, 0, 1, 2, 1)
        self.columns.setMaximumHeight(200)
        for position in (0, 1):
            grid.setColumnStretch(position, 1)
        top = column(self.heading, self._of_case)
        slides = row(label("Slides", "strong"), self.open_slide, self.remove_slide), self.slides
        paths = row(label("Paths", "strong"), self.replay, self.remove_path), self.paths
        foot = row(self.remove_case, label(), self.report, self._close, stretch=1)
        self.stack(top, *slides, *paths, self.message, foot, fill=[self.slides, self.paths])
        self.resize(620, 620)

    def _draw_contents(self, details: CaseDetails) -> None:
        case, slides, counts = details.case, details.slides.values(), details.outline_counts
        title = f"Case {case.case_id}" if case else f"{next(iter(slides)).path.name} (no case)"
        self.setWindowTitle(title)
        self.heading.set(title)
        for part in (self._of_case, self.remove_case):
            part.setVisible(case is not None)
        self.report.setVisible(bool(case and case.has_report))
        if case:
            fold = {"fold": case.fold} if case.fold else {}
            columns = {"patient": case.patient_id, **fold, **case.columns}
            self.columns.fill(("Column", "Value"), list(columns.items()))
        # Ticks that are not yet saved outlast a change elsewhere in the library.
        if case and (offer := (case.case_id, case.labels, details.label_names)) != self._picked_for:
            names = list(dict.fromkeys((*case.labels, *details.label_names)))
            earlier, self.picker = self.picker, LabelPicker(names, case.labels)
            self._of_case.layout().replaceWidget(earlier, self.picker)
            earlier.setParent(None)
            self.picker.typed.returnPressed.connect(self._save_labels)
            self._picked_for = offer
        self.slides.offer({slide.id: _slide_cells(slide, counts[slide.id]) for slide in slides})
        self.paths.offer({key: _path_cells(path) for key, path in details.paths.items()})
        if len(slides) == 1:
            self.slides.choose(next(iter(slides)).id)
        self._enable()

    def _enable(self) -> None:
        for control in (self.open_slide, self.remove_slide):
            control.setEnabled(self.slides.chosen is not None)
        for control in (self.replay, self.remove_path):
            control.setEnabled(self.paths.chosen is not None)

    def _save_labels(self) -> None:
        self._editor.save_labels(self._drawn.case.case_id, self.picker.labels)

    def _remover(self, verb: str, describe: Callable[[CaseDetails], Removal]) -> QPushButton:
        def ask() -> None:
            removal = describe(self._drawn)
            question = f"{removal.question} This cannot be undone."
            confirm(self, question, verb, lambda: self._editor.remove(removal))

        return button(f"{verb}…", on_click=ask)


def _slide_cells(slide: SlideRecord, outlines: int) -> tuple[str, ...]:
    name = slide.path.name + " (earlier scan)" * slide.replaced
    return name, slide.stain, f"{slide.mpp:.3g}", f"{outlines}"


def _path_cells(path: BrowsingPath) -> tuple[str, ...]:
    views = f"{len(path.views)}"
    if path.origin is Origin.PROPOSED:
        return "(proposed)", "", "", "", views
    if path.finished_at is None:
        return path.reader, "", "still open", "", views
    purpose = f"{path.purpose}{', blinded' * path.blinded}"
    finished = f"{path.finished_at.astimezone():%Y-%m-%d %H:%M}"
    return path.reader, purpose, finished, "; ".join(path.diagnosis), views
