"""A case's report in full, beside its categories."""

from dataclasses import replace
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QTextCursor
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QFrame,
    QMessageBox,
    QScrollArea,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from napari_shir.library.reports import NOT_STATED, CaseCategory
from napari_shir.viewer.report_file import CaseReport
from napari_shir.viewer.widgets.basics import (
    Banner,
    Clickable,
    Line,
    button,
    label,
    row,
    set_flag,
    set_plain_tip,
    small_button,
)
from napari_shir.viewer.widgets.text_box import TextBox

_FOUND, _CHOSEN = QColor(235, 165, 30, 90), QColor(31, 155, 180, 170)
_SIDE_PX = 370


class _Values(QComboBox):
    def wheelEvent(self, event: object) -> None:
        """Scrolling past must not correct a category."""


class CategoryRow(Clickable):
    corrected = Signal(object)  # None withdraws the correction

    def __init__(self, found: CaseCategory, text: str) -> None:
        super().__init__()
        self.title, self.source, self.value = Line("strong"), Line("quiet"), _Values()
        self.title.set(found.category.title)
        self.value.addItems([NOT_STATED, *found.category.values])
        self.value.setFixedWidth(118)
        self.value.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.value.setToolTip("Choose another value to correct it.")
        self.withdraw = small_button("Withdraw", "Go back to what the report's words give.")
        self.withdraw.setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 4, 4, 4)
        layout.setSpacing(2)
        layout.addLayout(row(self.title, self.value))
        layout.addLayout(row(self.source, self.withdraw))
        self.value.activated.connect(self._correct)
        self.withdraw.clicked.connect(lambda: self.corrected.emit(None))
        self.set(found, text)

    def set(self, found: CaseCategory, text: str) -> None:
        self.found, finding = found, found.finding
        self.value.setCurrentText(found.value or NOT_STATED)
        words = f"“{text[finding.start : finding.end]}”" if finding else "No statement found."
        read = finding.value if finding else NOT_STATED
        self.source.set(f"Corrected; was {read}." if found.is_corrected else words)
        set_plain_tip(self.source, words)
        self.withdraw.setVisible(found.is_corrected)

    def _correct(self) -> None:
        if (value := self.value.currentText()) != (self.found.value or NOT_STATED):
            self.corrected.emit(value)


class ReportWindow(QDialog):
    """One window, one case: what is typed here can reach no other."""

    corrected = Signal(str, object)
    submitted = Signal(str)
    drafted = Signal(str)  # the text that is not saved; empty when there is none

    def __init__(self, report: CaseReport, is_own: bool, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Report of {report.case.case_id}")
        self.resize(920, 600)
        self.report, self.is_own, self._is_saving = report, is_own, False
        self.heading, self.box, self.problem = Line("heading"), TextBox(), Banner()
        self.box.setPlaceholderText("This case has no report. Paste one here, or attach a file.")
        self.attach = button("Attach file…", "Take the text from a text file or a PDF.")
        self.edit, self.save, self.cancel = button("Edit"), button("Save"), button("Cancel")
        self.close_button = button("Close")
        self.rows: list[CategoryRow] = []
        self._side = QScrollArea()
        self._side.setFixedWidth(_SIDE_PX)
        self._side.setWidgetResizable(True)
        self._side.setFrameShape(QFrame.Shape.NoFrame)
        self._list_categories()

        buttons = (self.attach, self.edit, self.save, self.cancel, self.close_button)
        for control in buttons:
            control.setAutoDefault(False)
        self._hint = label(role="quiet", wrap=True)
        layout = QVBoxLayout(self)
        layout.setSpacing(8)
        layout.addWidget(self.heading)
        layout.addLayout(row(self.box, self._side), 1)
        layout.addWidget(self.problem)
        layout.addLayout(row(self._hint, *buttons))
        self.attach.clicked.connect(self.box.choose_file)
        self.edit.clicked.connect(lambda: self._set_editing(True))
        self.save.clicked.connect(self._submit)
        self.cancel.clicked.connect(self._show_saved_text)
        self.close_button.clicked.connect(self.reject)
        self.box.textChanged.connect(self._tell_of_draft)
        self._show_saved_text()

    @property
    def has_draft(self) -> bool:
        return not self.box.isReadOnly() and bool(self.box.document().isModified())

    def show_report(self, report: CaseReport) -> None:
        earlier, self.report = self.report, report
        self.problem.say(None)
        self._show_categories()
        if self._is_saving or (report.text != earlier.text and not self.has_draft):
            self._show_saved_text()

    def show_draft(self, text: str) -> None:
        self.problem.say(None)
        self._set_editing(True)
        self.box.selectAll()
        self.box.insertPlainText(text)
        self.box.moveCursor(QTextCursor.MoveOperation.Start)

    def show_delay(self, text: str | None) -> None:
        """A correction, or else this text, waits for the library."""
        if text is not None and self._is_saving:
            unread = tuple(replace(found, finding=None) for found in self.report.categories)
            self.show_report(replace(self.report, text=text, categories=unread))
        self.problem.say("This change is saved as soon as the library is back.")

    def refuse(self, message: str) -> None:
        """What was typed stays; a value that could not be saved does not."""
        self._is_saving = False
        self.problem.say(message, is_error=True)
        self._show_categories()

    def reject(self) -> None:
        choices = QMessageBox.StandardButton
        question = ("Unsaved report", "Discard the changes?", choices.Discard | choices.Cancel)
        if not self.has_draft or QMessageBox.question(self, *question) == choices.Discard:
            self.drafted.emit("")
            super().reject()

    def _list_categories(self) -> None:
        layout = QVBoxLayout(holder := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for found in self.report.categories:
            self.rows.append(category_row := CategoryRow(found, self.report.text))
            category_row.clicked.connect(partial(self._highlight, category_row))
            category_row.corrected.connect(partial(self.corrected.emit, found.category.key))
            layout.addWidget(category_row)
        layout.addStretch()
        self._side.setWidget(holder)

    def _show_categories(self) -> None:
        by_key = {found.category.key: found for found in self.report.categories}
        for part in self.rows:
            part.set(by_key.get(part.found.category.key, part.found), self.report.text)

    def _show_saved_text(self) -> None:
        case, self._is_saving = self.report.case, False
        self.heading.set(" · ".join([case.case_id, *(() if self.is_own else case.labels)]))
        self.problem.say(None)
        self.box.setPlainText(self.report.text.replace("\r", "\n"))  # Qt would join "\r\n"
        self._set_editing(self.is_own and not self.report.text)

    def _set_editing(self, editing: bool) -> None:
        self.box.setReadOnly(not editing)
        self.box.setFocus()
        self._side.setEnabled(not editing)
        self.attach.setVisible(self.is_own)
        self.edit.setVisible(self.is_own and not editing)
        self.save.setVisible(editing)
        self.cancel.setVisible(editing and bool(self.report.text))
        self._hint.setText(
            "Categories are read once the report is saved."
            if editing
            else "Click a category to find its words. Choose a value to correct it."
        )
        self._highlight(None)

    def _tell_of_draft(self) -> None:
        text = self.box.toPlainText()
        self.drafted.emit("" if text == self.report.text.replace("\r", "\n") else text)

    def _submit(self) -> None:
        self._is_saving = True
        self.submitted.emit(self.box.toPlainText())

    def _highlight(self, chosen: CategoryRow | None) -> None:
        marks = {}  # by span: categories that share their words must not tint them twice
        for part in sorted(self.rows, key=lambda part: part is chosen):  # the chosen one on top
            set_flag(part, "chosen", part is chosen)
            if (finding := part.found.finding) and self.box.isReadOnly():
                cursor = QTextCursor(self.box.document())
                cursor.setPosition(self._position(finding.start))
                if part is chosen:
                    self.box.setTextCursor(cursor)
                    self.box.centerCursor()
                cursor.setPosition(self._position(finding.end), QTextCursor.MoveMode.KeepAnchor)
                mark = QTextEdit.ExtraSelection()
                mark.cursor = cursor
                mark.format.setBackground(_CHOSEN if part is chosen else _FOUND)
                marks[finding.start, finding.end] = mark
        self.box.setExtraSelections(list(marks.values()))

    def _position(self, offset: int) -> int:
        """Qt counts in UTF-16, where some characters take two places."""
        return len(self.report.text[:offset].encode("utf-16-le", "surrogatepass")) // 2
