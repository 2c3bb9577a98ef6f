"""A case's labels, columns, slides and paths, and their removal."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QVBoxLayout, QWidget

from napari_shir.library import Library
from napari_shir.library.cases.case_list import CaseKey
from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.cases.details import Details, Removal, read_details
from napari_shir.viewer.cases.library_window import LibraryWindow
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import Line, button, column, confirm, label, row
from napari_shir.viewer.widgets.forms import connect_all
from napari_shir.viewer.widgets.label_picker import LabelPicker
from napari_shir.viewer.widgets.table import ChoiceTable, Table


class CaseWindow(LibraryWindow):
    replay_asked = Signal(int)
    report_asked = Signal(str)

    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(controller, dock)
        self._key: CaseKey = ""
        self._details = Details(None, {}, {}, {}, [])
        self._picked_for: object = None
        self.heading, self.picker = Line("heading"), LabelPicker([])
        self.save_labels = button("Save labels", "A case with no label is not recommended.")
        self.columns = Table(wide=1)
        self.slides = ChoiceTable(("Slide", "Stain", "µm/px", "Outlines"), figures=(2, 3))
        self.paths = ChoiceTable(
            ("Reader", "Purpose", "Finished", "Diagnosis", "Views"), figures=(4,), wide=3
        )
        self.open_slide, self.remove_slide = button("Open"), button("Remove slide…")
        self.replay, self.remove_path = button("Replay"), button("Remove path…")
        self.report, self.remove_case = button("Report…"), button("Remove case…")
        self._close, self._of_case = button("Close"), QWidget()
        self._lay_out()
        self._connect()

    def present_case(self, key: CaseKey) -> None:
        self._key = key
        self.present()

    def _lay_out(self) -> None:
        self._grid = grid = QGridLayout(self._of_case)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addLayout(row(label("Labels", "strong"), self.save_labels), 0, 0)
        grid.addWidget(self.picker, 1, 0)
        grid.addWidget(self.columns, 0, 1, 2, 1)
        self.columns.setMaximumHeight(200)
        for position in (0, 1):
            grid.setColumnStretch(position, 1)
        layout = QVBoxLayout(self)
        layout.addLayout(column(self.heading, self._of_case))
        layout.addLayout(row(label("Slides", "strong"), self.open_slide, self.remove_slide))
        layout.addWidget(self.slides, 1)
        layout.addLayout(row(label("Paths", "strong"), self.replay, self.remove_path))
        layout.addWidget(self.paths, 1)
        layout.addWidget(self.message)
        layout.addLayout(row(self.remove_case, label(), self.report, self._close, stretch=1))
        self.resize(620, 620)

    def _connect(self) -> None:
        actions: dict[QWidget, Callable[[], object]] = {
            self.save_labels: self._save_labels,
            self.open_slide: lambda: self._controller.open_listed(self.slides.chosen),
            self.replay: lambda: self.replay_asked.emit(self.paths.chosen),
            self.report: lambda: self.report_asked.emit(self._key),
            self.remove_slide: lambda: self._ask(self._details.slide_removal(self.slides.chosen)),
            self.remove_path: lambda: self._ask(self._details.path_removal(self.paths.chosen)),
            self.remove_case: self._ask_to_remove_case,
            self._close: self.reject,
        }
        connect_all((control.clicked, action) for control, action in actions.items())
        for table, default in ((self.slides, self.open_slide), (self.paths, self.replay)):
            table.choice_changed.connect(self._enable)
            table.activated.connect(default.click)

    def _reader(self) -> Callable[[Library], Details | None]:
        return partial(read_details, key=self._key)

    def _draw(self, details: Details) -> None:
        self._details, case = details, details.case
        self.setWindowTitle(details.title)
        self.heading.set(details.title)
        for part in (self._of_case, self.remove_case):
            part.setVisible(case is not None)
        self.report.setVisible(bool(case and case.has_report))
        # Ticks that are not yet saved outlast a change elsewhere in the library.
        if case and (offer := (case.case_id, case.labels, details.label_names)) != self._picked_for:
            names = list(dict.fromkeys((*case.labels, *details.label_names)))
            earlier, self.picker = self.picker, LabelPicker(names, case.labels)
            self._grid.replaceWidget(earlier, self.picker)
            earlier.setParent(None)
            self.picker.typed.returnPressed.connect(self._save_labels)
            self._picked_for = offer
        self.columns.fill(("Column", "Value"), list(details.columns.items()))
        self.slides.offer(
            {
                key: (
                    slide.path.name + " (earlier scan)" * slide.replaced,
                    slide.stain,
                    f"{slide.mpp:.3g}",
                    f"{details.outline_counts[key]}",
                )
                for key, slide in details.slides.items()
            }
        )
        self.paths.offer({key: _path_cells(path) for key, path in details.paths.items()})
        if len(details.slides) == 1:
            self.slides.choose(next(iter(details.slides)))
        self._enable()

    def _enable(self) -> None:
        for control in (self.open_slide, self.remove_slide):
            control.setEnabled(self.slides.chosen is not None)
        for control in (self.replay, self.remove_path):
            control.setEnabled(self.paths.chosen is not None)

    def dismiss(self) -> None:
        self._picked_for = None  # ticks that were not saved must not come back as if they were
        super().dismiss()

    def _save_labels(self) -> None:
        if case := self._details.case:
            labels = self.picker.labels
            said = "Saved." if labels else "Saved. With no label, this case is not recommended."
            self._change(
                lambda library: library.set_case_labels(case.case_id, labels),
                lambda: self.message.say(said),
            )

    def _ask_to_remove_case(self) -> None:
        if case := self._details.case:
            self._ask(self._details.case_removal(case))

    def _ask(self, removal: Removal) -> None:
        confirm(self, removal.question, removal.verb, lambda: self._remove(removal))

    def _remove(self, removal: Removal) -> None:
        controller = self._controller
        if controller.reading is None or controller.reading.slide.id in removal.slide_ids:
            controller.close_slide()
        self._change(removal.act)


def _path_cells(path: BrowsingPath) -> tuple[str, ...]:
    views = f"{len(path.views)}"
    if path.origin is Origin.PROPOSED:
        return "(proposed)", "", "", "", views
    if path.finished_at is None:
        return path.reader, "", "still open", "", views
    purpose = f"{path.purpose}{', blinded' * path.blinded}"
    finished = f"{path.finished_at.astimezone():%Y-%m-%d %H:%M}"
    return path.reader, purpose, finished, "; ".join(path.diagnosis), views
