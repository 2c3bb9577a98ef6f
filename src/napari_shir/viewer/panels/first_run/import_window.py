"""The import window. It draws an `ImportForm`."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QLineEdit,
    QPlainTextEdit,
    QTableView,
    QTabWidget,
    QWidget,
)

from napari_shir.library import Library
from napari_shir.library.importing.preview import ImportPreview
from napari_shir.library.importing.problems import MissingInput
from napari_shir.viewer.first_run import import_words as words
from napari_shir.viewer.first_run.import_form import ImportForm
from napari_shir.viewer.first_run.parts import PathField, Rows
from napari_shir.viewer.widgets.basics import Banner, button, column, label, row
from napari_shir.viewer.widgets.progress_bars import TaskBar
from napari_shir.wording import counted

_SIZE_PX = (860, 640)
_CAPTION_PX = 96
_FIELDS_ABREAST = 3
_NO_COLUMN = "(none)"
_INTRODUCTION = (
    "Choose a spreadsheet with one row for each slide, and columns for the slide's file and its "
    "diagnosis. Or choose a folder with one subfolder of slides for each diagnosis.\n\n"
    "Slides stay where they are, and are never changed."
)
_SCALE = "µm/px, for every slide that states none. A 20× scan has about 0.5, and a 40× scan 0.25."


def _captioned(caption: str, *parts: QWidget, stretch: int = 1) -> QWidget:
    name, widget = label(caption), QWidget()
    name.setFixedWidth(_CAPTION_PX)
    widget.setLayout(row(name, *parts, stretch=stretch))
    return widget


class ImportWindow(QWidget):
    def __init__(self, root: Path, dock: QWidget) -> None:
        super().__init__(dock, Qt.WindowType.Dialog)
        self.form = ImportForm(root)
        self.source = PathField(
            "Choose a table or a folder, or type its path and press Enter", True
        )
        self.slide_folder = PathField("The table's own folder, or wherever its paths lead")
        self.library = PathField("A library, an empty folder or a new one")
        self.library.line.setText(str(root))
        self.library_note = label(role="quiet")
        self.columns = {field: QComboBox() for field in words.TITLES}
        self.rows, self._model = QTableView(), Rows(self)
        self.mpp, self.leave_out, self.problems = QLineEdit(), QCheckBox(), QPlainTextEdit()
        self.found, self.error, self.advice = label(wrap=True), Banner(), Banner(tone="caution")
        self.warning, self.outcome = Banner(tone="caution"), QPlainTextEdit(self)
        self.correct_patients = QCheckBox("The library is wrong: correct its patients")
        self.replace_corrections = QCheckBox("Also overwrite what readers have set")
        self._pages = QTabWidget()
        self._previewed: ImportPreview | None = None
        self.check_again = button("Check again", "Read the table or the folder again.")
        self.start, self.cancel, self.progress = button("Import"), button("Close"), TaskBar()
        self._introduction = label(_INTRODUCTION, "quiet", wrap=True)
        self._inputs, self._mapping = QWidget(), QWidget()
        self._folder_row = _captioned("Slides are in", self.slide_folder)
        self._scale_row = _captioned("Scale", self.mpp, label(_SCALE, wrap=True), stretch=2)
        self._headers: list[str] = []
        self._lay_out()
        self._connect()
        self.library.commit()
        self._show_form()

    def show_state(self) -> None:
        self.form.tick()
        self.progress.show_task(self.form.task)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.form.cancel()

    def _lay_out(self) -> None:
        self.setWindowTitle("Import cases")
        self.resize(*_SIZE_PX)
        grid = QGridLayout(self._mapping)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(6)
        for position, (field, choice) in enumerate(self.columns.items()):
            choice.setToolTip(words.TIPS[field])
            choice.setSizeAdjustPolicy(
                choice.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            line, place = divmod(position, _FIELDS_ABREAST)
            grid.addWidget(_captioned(words.TITLES[field], choice), line, place)
        grid.setHorizontalSpacing(18)
        self.rows.setModel(self._model)
        self.rows.setWordWrap(False)
        self.rows.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.rows.setTabKeyNavigation(False)
        self.rows.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.rows.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.outcome.setReadOnly(True)
        self.outcome.hide()  # until it has a tab
        self._pages.setTabBarAutoHide(True)
        self._pages.tabBar().setStyleSheet("QTabBar::tab { padding: 4px 14px; }")
        self._pages.addTab(self.rows, "Rows")
        self.problems.setReadOnly(True)
        self.problems.setFixedHeight(84)
        self.mpp.setFixedWidth(70)
        self.start.setMinimumWidth(90)
        self._introduction.setAlignment(Qt.AlignmentFlag.AlignCenter)

        inputs = column(
            _captioned("Cases", self.source), self._mapping, self._folder_row, spacing=6
        )
        inputs.addWidget(self._introduction, 1)
        inputs.addWidget(self._pages, 1)
        for part in (
            *(self.found, self.warning, self.replace_corrections, self.error, self.advice),
            *(self.problems, self.correct_patients, self.leave_out),
        ):
            inputs.addWidget(part)
        inputs.addWidget(self._scale_row)
        inputs.addWidget(_captioned("Library", self.library, self.library_note))
        self._inputs.setLayout(inputs)
        status = QWidget()
        status.setLayout(column(self.progress))
        layout = column(self._inputs, spacing=8)
        layout.setStretch(0, 1)
        layout.setContentsMargins(12, 12, 12, 10)
        layout.addLayout(row(status, self.check_again, self.cancel, self.start))
        self.setLayout(layout)

    def _connect(self) -> None:
        form = self.form
        form.changed.connect(self._show_form)
        self.source.changed.connect(self._take_source)
        self.slide_folder.changed.connect(form.set_slide_folder)
        self.library.changed.connect(self._take_library)
        self.mpp.textChanged.connect(form.set_mpp)
        self.leave_out.clicked.connect(form.set_leaves_out)
        self.correct_patients.clicked.connect(form.set_corrects_patients)
        self.replace_corrections.clicked.connect(form.set_replaces_corrections)
        for field, choice in self.columns.items():
            choice.currentIndexChanged.connect(partial(self._take_column, field))
        self.check_again.clicked.connect(lambda: self._take_source(self.source.path))
        self.start.clicked.connect(lambda: self._start())
        self.cancel.clicked.connect(lambda: form.cancel() if form.is_importing else self.close())

    def _take_source(self, path: Path | None) -> None:
        if path != self.form.source:
            self.mpp.clear()  # one set's scale is no guide to another's
        self.form.set_source(path)

    def _take_library(self, root: Path | None) -> None:
        self.form.set_root(root)
        is_there = root is not None and Library.exists(root)
        self.library_note.setText("Adds to this library" if is_there else "Makes a new library")

    def _take_column(self, field: str, index: int) -> None:
        self.form.set_column(field, ["", *self._headers][index])

    def _start(self) -> None:
        # A path that was typed and not yet entered is previewed first, and nothing is imported.
        for field in (self.library, self.source, self.slide_folder):
            field.commit()
        self.form.start_import()

    def _show_form(self) -> None:
        form, problems = self.form, self.form.problems
        is_table = form.table is not None
        self._show_rows()
        self._mapping.setVisible(is_table)
        self._folder_row.setVisible(is_table)
        self._scale_row.setVisible(form.needs_scale)
        has_cases = form.preview is not None and form.preview.cases > 0
        self.found.setText(words.preview_words(form.preview, form.columns) if form.preview else "")
        self.found.setVisible(has_cases)
        self._show_outcome()
        self.error.say(form.error, is_error=True)
        self.advice.say(words.advice(problems, is_table))
        if (listing := words.listing(problems)) != self.problems.toPlainText():
            self.problems.setPlainText(listing)
        self.problems.setVisible(bool(problems))
        left_out = counted(len(problems), "row" if is_table else "slide")
        self.leave_out.setText(f"Import the rest, and leave out {left_out}")
        self.leave_out.setChecked(form.leaves_out)
        self.leave_out.setVisible(bool(problems) and has_cases)
        self._inputs.setEnabled(not form.is_importing)
        self.check_again.setEnabled(not form.is_importing)
        self.start.setEnabled(form.can_import)
        self.cancel.setText("Cancel" if form.is_importing else "Close")

    def _show_outcome(self) -> None:
        form, options = self.form, self.form.options
        outcome = form.preview.outcome if form.preview else None
        if form.preview is not self._previewed:
            self._previewed = form.preview
            self.outcome.setPlainText(text := words.outcome_text(outcome) if outcome else "")
            self._pages.removeTab(1)
            if text:
                self._pages.setCurrentIndex(self._pages.addTab(self.outcome, "What will change"))
            self.warning.say(words.overwrite_warning(outcome) if outcome else "")
        has_other_patients = any(
            problem.remedy is MissingInput.PATIENT for problem in form.problems
        )
        for box, is_ticked, applies in (
            (self.correct_patients, options.correct_patients, has_other_patients),
            (self.replace_corrections, options.replace_corrections, bool(outcome and outcome.kept)),
        ):
            box.setChecked(is_ticked)
            box.setVisible(is_ticked or applies)

    def _show_rows(self) -> None:
        """The columns that are fields come first, under the fields' names."""
        form, chosen = self.form, self.form.columns
        positions = form.table.positions if form.table else {}
        fields = [
            (title, positions[field]) for field, title in words.TITLES.items() if field in positions
        ]
        others = [(name, n) for n, name in enumerate(form.header) if n not in positions.values()]
        self._model.show(fields + others, form.rows)
        width_px = (self.width() - _CAPTION_PX) // max(1, len(fields + others))
        self.rows.horizontalHeader().setDefaultSectionSize(max(150, width_px))
        self._pages.setVisible(bool(form.rows))
        self._introduction.setVisible(not form.rows)

        headers = list(dict.fromkeys(filter(None, form.header)))
        for field, choice in self.columns.items():
            choice.blockSignals(True)
            if headers != self._headers:
                choice.clear()
                choice.addItems([_NO_COLUMN, *headers])
            choice.setCurrentIndex(["", *headers].index(chosen.get(field, "")))
            choice.blockSignals(False)
        self._headers = headers
