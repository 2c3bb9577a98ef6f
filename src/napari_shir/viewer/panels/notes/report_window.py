"""The windows that show a case's report in full, beside its categories."""

from dataclasses import replace
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QTextCursor
from qtpy.QtWidgets import QComboBox, QDialog, QMessageBox, QScrollArea, QTextEdit

from napari_shir.errors import ShirError
from napari_shir.library.reports import NOT_STATED, CaseCategory
from napari_shir.viewer import models
from napari_shir.viewer.background.changes import Correction, ReportText
from napari_shir.viewer.panels.host import PanelHost, Window
from napari_shir.viewer.panels.notes.reports import CaseReport, Reports
from napari_shir.viewer.recording.notes import Page
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.text_box import TextBox

_FOUND, _CHOSEN = QColor(235, 165, 30, 90), QColor(31, 155, 180, 170)
_SIDE_PX = 370


class _Values(QComboBox):
    def wheelEvent(self, event: object) -> None:
        """Scrolling past must not correct a category."""


class CategoryRow(ui.Clickable):
    """One category of a report: its value, which can be corrected, and the words that gave it."""

    corrected = Signal(object)  # None withdraws the correction

    def __init__(self, found: CaseCategory, text: str) -> None:
        super().__init__()
        self.title, self.source = ui.Line("strong"), ui.Line("quiet")
        self.title.set(found.category.title)
        tip = "Choose another value to correct it."
        self.value = _Values(toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus)
        self.value.addItems([NOT_STATED, *found.category.values])
        self.value.setFixedWidth(118)
        self.withdraw = ui.small_button("Withdraw", "Go back to what the report's words give.")
        lines = ui.row(self.title, self.value), ui.row(self.source, self.withdraw)
        self.setLayout(ui.column(*lines, spacing=2, margins=(8, 4, 4, 4)))
        self.value.activated.connect(self._correct)
        self.withdraw.clicked.connect(lambda: self.corrected.emit(None))
        self.set(found, text)

    def set(self, found: CaseCategory, text: str) -> None:
        """Show the category as it was found in this text."""
        self.found, finding = found, found.finding
        self.value.setCurrentText(found.value or NOT_STATED)
        words = f"“{text[finding.start : finding.end]}”" if finding else "No statement found."
        read = finding.value if finding else NOT_STATED
        self.source.set(f"Corrected; was {read}." if found.is_corrected else words, tip=words)
        self.withdraw.setVisible(found.is_corrected)

    def _correct(self) -> None:
        if (value := self.value.currentText()) != (self.found.value or NOT_STATED):
            self.corrected.emit(value)


class ReportWindow(Window):
    """Shows and edits one case's report, so what is typed here can reach no other case.

    Only the open slide's own report can be rewritten, and has a `draft_page` for unsaved text.
    """

    reveals = models.Reveals.OPEN_CASE
    dismissed = Signal()  # it is being closed, and not by the reader

    def __init__(
        self,
        reports: Reports,
        notebook: models.Notebook,
        report: CaseReport,
        draft_page: Page | None,
    ) -> None:
        super().__init__(windowTitle=f"Report of {report.case.case_id}")
        self.resize(920, 600)
        self._reports, self._notebook, self._draft_page = reports, notebook, draft_page
        self.report, self.is_own, self._is_saving = report, draft_page is not None, False
        self.heading, self.box, self.problem = ui.Line("heading"), TextBox(), ui.Banner()
        self.box.setPlaceholderText("This case has no report. Paste one here, or attach a file.")
        tip = "Take the text from a text file or a PDF."
        self.attach = ui.button("Attach file…", tip, self.box.choose_file)
        self.edit = ui.button("Edit", on_click=partial(self._set_editing, True))
        self.save = ui.button("Save", on_click=self._submit)
        self.cancel = ui.button("Cancel", on_click=self._show_saved_text)
        self.close_button = ui.button("Close", on_click=self.reject)
        self._hint = ui.label(role="quiet", wrap=True)
        self.rows = [CategoryRow(found, report.text) for found in report.categories]
        for part in self.rows:
            key = part.found.category.key
            part.clicked.connect(partial(self._highlight, part))
            part.corrected.connect(partial(reports.correct, report.case.case_id, key))
        self._lay_out()
        self._show_saved_text()
        if draft_page:
            if draft := notebook.read(draft_page):  # its window closed with its slide, or napari
                self.show_draft(draft)
            self.box.file_given.connect(partial(reports.draft_from, report.case.case_id))
            self.box.textChanged.connect(lambda: self._keep_draft(self.box.toPlainText()))

    @property
    def has_draft(self) -> bool:
        """Whether the text has been edited and not saved."""
        return not self.box.isReadOnly() and bool(self.box.document().isModified())

    def show_report(self, report: CaseReport) -> None:
        """Show the report as the library now has it. A draft stays, unless it is what was saved."""
        earlier, self.report = self.report, report
        self.problem.say(None)
        self._show_categories()
        if self._is_saving or (report.text != earlier.text and not self.has_draft):
            self._show_saved_text()

    def show_draft(self, text: str) -> None:
        """Put this text in the box as an unsaved edit."""
        self.problem.say(None)
        self._set_editing(True)
        self.box.selectAll()
        self.box.insertPlainText(text)
        self.box.moveCursor(QTextCursor.MoveOperation.Start)

    def show_delay(self, change: Correction | ReportText) -> None:
        """Say that a change waits for the library. A new text is shown as if it were saved."""
        if isinstance(change, ReportText) and self._is_saving:
            unread = tuple(replace(found, finding=None) for found in self.report.categories)
            self.show_report(replace(self.report, text=change.text, categories=unread))
        self.problem.say("This change is saved as soon as the library is back.")

    def refuse(self, message: str) -> None:
        """Say why something failed. What was typed stays, but a corrected value does not."""
        self._is_saving = False
        self.problem.say(message, is_error=True)
        self._show_categories()

    def dismiss(self) -> None:
        """Close without asking. Unlike the reader's own Close, this keeps the draft."""
        if self.isVisible():
            for question in self.findChildren(QDialog):
                question.reject()
            self.dismissed.emit()
            self.accept()

    def reject(self) -> None:
        """Close it for the reader, after asking whether to discard a draft."""
        choices = QMessageBox.StandardButton
        question = ("Unsaved report", "Discard the changes?", choices.Discard | choices.Cancel)
        if not self.has_draft or QMessageBox.question(self, *question) == choices.Discard:
            self._keep_draft("")
            super().reject()

    def _lay_out(self) -> None:
        self._side = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        self._side.setFixedWidth(_SIDE_PX)
        self._side.setWidget(ui.holder(ui.column(*self.rows, ui.SPARE)))
        buttons = (self.attach, self.edit, self.save, self.cancel, self.close_button)
        middle, foot = ui.row(self.box, self._side), ui.row(self._hint, *buttons)
        self.stack(self.heading, middle, self.problem, foot, fill=[middle], spacing=8)
        self.drop_default_buttons()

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

    def _keep_draft(self, text: str) -> None:
        if self._draft_page:
            is_saved = text == self.report.text.replace("\r", "\n")
            self._notebook.write(self._draft_page, "" if is_saved else text)

    def _submit(self) -> None:
        self._is_saving = True
        self._reports.set_text(self.report.case.case_id, self.box.toPlainText())

    def _highlight(self, chosen: CategoryRow | None) -> None:
        marks = {}  # by span: categories that share their words must not tint them twice
        for part in sorted(self.rows, key=lambda part: part is chosen):  # the chosen one on top
            ui.set_flag(part, "chosen", part is chosen)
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


class ReportWindows:
    """Opens a window for each report that `Reports` reads, and closes them with their slide."""

    def __init__(
        self,
        host: PanelHost,
        notices: models.Notices,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        notebook: models.Notebook,
        reports: Reports,
    ) -> None:
        self.windows: dict[str, ReportWindow] = {}  # by case
        self._host, self._notices, self._disclosure = host, notices, disclosure
        self._reading, self._notebook, self._reports = reading, notebook, reports
        self._opened_under: object = None
        self._to_reopen: str | None = None  # the case whose own report closed with its slide
        reports.opened.connect(self._open)
        reports.saved.connect(self._show_report)
        reports.delayed.connect(self._show_delay)
        reports.drafted.connect(self._show_draft)
        reports.failed.connect(self._refuse)
        library.closing.connect(self._forget_library)
        reading.switched.connect(self._follow_reading)

    def close(self) -> None:
        """Close every report, and keep any draft."""
        self._reports.cancel_opening()
        for case_id, window in list(self.windows.items()):
            if window.has_draft:
                text = f"Your draft is kept. It returns with the report of {case_id}."
                self._notices.tell(text, names_cases=True)
            window.dismiss()

    def _forget_library(self) -> None:
        self.close()
        self._to_reopen = None

    def _follow_reading(self) -> None:
        """Reports close with their slide. The case's own comes back with its next slide."""
        reading = self._reading.reading
        earlier, self._opened_under = self._opened_under, (reading, self._disclosure.exclusions)
        if reading and self._opened_under == earlier:  # it has only been finished
            return
        self.close()
        if reading:
            case_id, self._to_reopen = self._to_reopen, None
            if case_id and case_id == reading.slide.case_id:
                self._reports.open(case_id)

    def _open(self, report: CaseReport) -> None:
        case_id, reading = report.case.case_id, self._reading.reading
        own = reading if reading and reading.slide.case_id == case_id else None
        for other_id, other in list(self.windows.items()):
            if (other_id, other.is_own) != (case_id, bool(own)) and not other.has_draft:
                other.accept()
        if case_id not in self.windows:
            page = self._notebook.page_of(own, is_report=True) if own else None
            window = self._host.build(ReportWindow, report=report, draft_page=page)
            self.windows[case_id] = window
            window.place_beside_dock()
            window.finished.connect(lambda: self.windows.pop(case_id).deleteLater())
            if own:
                window.dismissed.connect(partial(setattr, self, "_to_reopen", case_id))
        self._show_report(report)
        self.windows[case_id].present()

    def _show_report(self, report: CaseReport) -> None:
        if window := self.windows.get(report.case.case_id):
            window.show_report(report)

    def _show_delay(self, change: Correction | ReportText) -> None:
        if window := self.windows.get(change.case_id):
            window.show_delay(change)

    def _show_draft(self, case_id: str, text: str) -> None:
        if window := self.windows.get(case_id):
            window.show_draft(text)

    def _refuse(self, case_id: str, error: ShirError) -> None:
        if window := self.windows.get(case_id):
            window.refuse(str(error))
        else:
            self._notices.warn(error)
