"""One case's report in full, with its diagnosis and its findings marked in the text."""

from dataclasses import replace
from functools import partial

from qtpy.QtCore import QEvent, QTimer
from qtpy.QtGui import QColor, QTextCursor
from qtpy.QtWidgets import QDialog, QTextEdit, QWidget

from napari_shir.reports.categories import ORGAN
from napari_shir.viewer import models
from napari_shir.viewer.background.changes import Correction, ReportText
from napari_shir.viewer.panels.notes.category_list import CategoryList, CategoryRow
from napari_shir.viewer.panels.notes.reports import CaseReport, Reports
from napari_shir.viewer.recording.notes import Page
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.event_filter import EventFilter
from napari_shir.viewer.widgets.text_box import TextBox

_DIAGNOSIS, _FOUND = QColor(31, 155, 180, 150), QColor(235, 165, 30, 60)
_CHOSEN = QColor(235, 165, 30, 160)
_LINES_ABOVE = 2  # of the words that are scrolled to, since they name the specimen


class ReportView(QWidget):
    """Shows and edits one case's report, so what is typed here can reach no other case.

    Only the open slide's own report can be rewritten, and has a `draft_page` for unsaved text.
    """

    def __init__(
        self,
        reports: Reports,
        notebook: models.Notebook,
        report: CaseReport,
        draft_page: Page | None,
    ) -> None:
        super().__init__()
        self._reports, self._notebook, self.draft_page = reports, notebook, draft_page
        self.report, self.case_id, self.is_own = report, report.case.case_id, bool(draft_page)
        self._is_saving = False
        self._scroll_to: int | None = None  # an offset that stays in sight until the reader scrolls
        self.box, self.problem, self.categories = TextBox(), ui.Banner(), CategoryList()
        advice = " Paste one here, or attach a file." if self.is_own else ""
        self.box.setPlaceholderText(f"This case has no report.{advice}")
        self.diagnosis = ui.small_button("Diagnosis", "Scroll to the diagnosis.", self.highlight)
        tip = "Take the text from a text file or a PDF."
        self.attach = ui.small_button("Attach file…", tip, self.box.choose_file)
        self.edit = ui.small_button("Edit", on_click=self._edit)
        self.save = ui.small_button("Save", "Its findings are read once it is saved.", self._submit)
        self.cancel = ui.small_button("Cancel", on_click=self._cancel)
        self._lay_out()
        self.categories.chosen.connect(self.highlight)
        self.categories.corrected.connect(partial(reports.correct, self.case_id))
        self.categories.show_categories(report.categories, report.text)
        self._show_saved_text()
        if draft_page:
            self.box.textChanged.connect(self._keep_draft)
            self.box.file_given.connect(partial(reports.draft_from, self.case_id))
            if (draft := notebook.read(draft_page)).strip() not in ("", self._saved_text):
                self.show_draft(draft)
            else:
                self._keep_draft()  # one that was saved while another report was shown is no draft

    @property
    def has_draft(self) -> bool:
        """Whether the text has been edited and not saved."""
        return not self.box.isReadOnly() and bool(self.box.document().isModified())

    @property
    def _saved_text(self) -> str:
        return self.report.text.replace("\r", "\n")  # Qt would join "\r\n"

    def show_report(self, report: CaseReport, was_saved: bool = False) -> None:
        """Show the report as the library now has it. A draft stays, unless it is what was saved."""
        earlier, self.report = self.report, report
        self.categories.show_categories(report.categories, report.text)
        if was_saved:
            self.problem.say(None)
        is_draft_saved = was_saved and self._is_saving
        if is_draft_saved or (report.text != earlier.text and not self.has_draft):
            self._show_saved_text()
        elif report != earlier:
            self._mark(None)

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
            waiting = replace(self.report, text=change.text, categories=unread, diagnosis=None)
            self.show_report(waiting, was_saved=True)
        self.problem.say("This change is saved as soon as the library is back.")

    def refuse(self, message: str) -> None:
        """Say why something failed. What was typed stays, but a corrected value does not."""
        self._is_saving = False
        self.problem.say(message, is_error=True)
        self.categories.show_categories(self.report.categories, self.report.text)

    def highlight(self, chosen: CategoryRow | None = None) -> None:
        """Scroll to the words that gave a category, or with None to the diagnosis."""
        self._mark(chosen)
        span = chosen.found.finding if chosen else self.report.diagnosis
        self._scroll_to = span.start if span and self.box.isReadOnly() else None
        self._scroll()

    def dismiss(self) -> None:
        """Take it away, with any question that it is asking. A draft stays in the notebook."""
        for question in self.findChildren(QDialog):
            question.reject()
        self.hide()
        self.deleteLater()

    def _lay_out(self) -> None:
        finders = (self.diagnosis, self.categories.unstated)
        editors = (self.attach, self.edit, self.save, self.cancel)
        buttons = ui.row(*finders, ui.SPARE, *editors, stretch=2)
        parts = (self.box, self.categories, self.problem, buttons)
        self.setLayout(ui.column(*parts, fill=[self.box]))
        self._resized = QTimer(self, singleShot=True, timeout=self._scroll)
        EventFilter(self, self._follow_size, self.box.viewport())
        self.box.verticalScrollBar().actionTriggered.connect(self._stop_scrolling)

    def _show_saved_text(self) -> None:
        self._is_saving = False
        self.problem.say(None)
        self.box.setPlainText(self._saved_text)
        self._set_editing(self.is_own and not self.report.text)
        self.highlight()

    def _set_editing(self, editing: bool) -> None:
        self.box.setReadOnly(not editing)
        for part in (self.categories, self.categories.unstated):
            part.setVisible(not editing)
        self.attach.setVisible(editing)
        self.edit.setVisible(self.is_own and not editing)
        self.save.setVisible(editing)
        self.cancel.setVisible(editing)
        self._scroll_to = None
        self._mark(None)

    def _edit(self) -> None:
        self._set_editing(True)
        self.box.setFocus()

    def _cancel(self) -> None:
        if self.has_draft:
            ui.confirm(
                self, "Discard the changes to this report?", "Discard", self._show_saved_text
            )
        else:
            self._show_saved_text()

    def _keep_draft(self) -> None:
        if self.draft_page:
            text = self.box.toPlainText()
            is_saved = self.box.isReadOnly() or text == self._saved_text
            self._notebook.write(self.draft_page, "" if is_saved else text)

    def _submit(self) -> None:
        self._is_saving = True
        self._reports.set_text(self.case_id, self.box.toPlainText())

    def _mark(self, chosen: CategoryRow | None) -> None:
        colours = {}  # by span: categories that share their words must not tint them twice
        for key, row in self.categories.rows.items():
            ui.set_flag(row, "chosen", row is chosen)
            if (finding := row.found.finding) and key != ORGAN:
                colours[finding.start, finding.end] = _FOUND
        line = self.report.diagnosis
        for span, colour in ((line, _DIAGNOSIS), (chosen and chosen.found.finding, _CHOSEN)):
            if span:  # the last is on top
                colours.pop((span.start, span.end), None)
                colours[span.start, span.end] = colour
        marks = []
        for (start, end), colour in colours.items() if self.box.isReadOnly() else ():
            marks.append(mark := QTextEdit.ExtraSelection())
            mark.cursor = self._cursor(start, end)
            mark.format.setBackground(colour)
        self.box.setExtraSelections(marks)
        self.diagnosis.setVisible(line is not None and self.box.isReadOnly())

    def _scroll(self) -> None:
        if self._scroll_to is not None:
            box, bar = self.box, self.box.verticalScrollBar()
            box.setTextCursor(self._cursor(self._scroll_to, self._scroll_to))
            box.centerCursor()
            lines = box.cursorRect().top() // box.fontMetrics().lineSpacing()
            bar.setValue(bar.value() + max(0, lines - _LINES_ABOVE))

    def _follow_size(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.Resize:  # the lines wrap anew once the event has arrived
            self._resized.start(0)

    def _stop_scrolling(self) -> None:
        self._scroll_to = None

    def _cursor(self, start: int, end: int) -> QTextCursor:
        """Qt counts in UTF-16, where some characters take two places."""
        cursor, modes = QTextCursor(self.box.document()), QTextCursor.MoveMode
        for offset, mode in ((start, modes.MoveAnchor), (end, modes.KeepAnchor)):
            units = self.report.text[:offset].encode("utf-16-le", "surrogatepass")
            cursor.setPosition(len(units) // 2, mode)
        return cursor
