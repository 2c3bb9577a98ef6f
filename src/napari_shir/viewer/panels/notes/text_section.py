"""The foot of the dock: notes and the filter, and the menu that unfolds them and opens reports."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QMenu, QVBoxLayout, QWidget

from napari_shir.viewer.controller import Controller
from napari_shir.viewer.inquiry import Inquiry
from napari_shir.viewer.report_windows import ReportWindows
from napari_shir.viewer.widgets.basics import (
    Banner,
    button,
    place_beside,
    pop_up,
    set_plain_tip,
    small_button,
)
from napari_shir.viewer.widgets.filter_dialog import FilterDialog, describe_filter
from napari_shir.viewer.widgets.notes_panel import NotesPanel

_OFFER = "You wrote notes before opening this slide. Are they this patient's?"
_FILTER_CHARACTERS = 110


class TextSection(QWidget):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller = controller
        self.opener = small_button("Notes, filter…", "Search by text, filter, or add a report.")
        self.menu = QMenu(self)
        self.open_notes = self.menu.addAction("Search by notes")
        self.open_filter = self.menu.addAction("Filter matches…")
        self.open_own_report = self.menu.addAction("This case's report…")
        self.use_loose, self.leave_loose = button("Yes"), button("No")
        self.clear_filter = small_button("Clear")
        self.offer = Banner(self.use_loose, self.leave_loose, tone="caution")
        self.filter = Banner(self.clear_filter, tone="caution")
        self.filter.layout().setContentsMargins(8, 3, 3, 3)
        self.notes, self.filter_dialog = NotesPanel(), FilterDialog(dock)
        self.reports: ReportWindows | None = None
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (self.offer, self.filter, self.notes):
            layout.addWidget(part)
        self._connect()
        self.hide()

    def open_report(self, case_id: str) -> None:
        if self._controller.workspace and not self._controller.is_blind:
            self._controller.workspace.reports.open(case_id)

    def close_windows(self) -> None:
        self.filter_dialog.close()
        if self.reports:
            self.reports.close()

    def show_state(self) -> None:
        workspace, reading = self._controller.workspace, self._controller.reading
        is_usable = workspace is not None and not self._controller.is_blind
        self.opener.setEnabled(is_usable)
        if workspace is None or not is_usable:
            self.hide()
            return
        inquiry, advice = workspace.inquiry, workspace.adviser.advice
        owner = (reading.slide.case_id or reading.slide.path.name) if reading else None
        is_fused = advice and advice.text and advice.views
        self.notes.show_state(
            inquiry, owner, advice.result.text_weight if advice and is_fused else None
        )
        self.open_own_report.setEnabled(bool(reading and reading.case))
        self.offer.say(_OFFER if inquiry.offers_loose_notes else None)
        self.filter_dialog.show_filter(inquiry.where)
        full = describe_filter(inquiry.where)
        short = full if len(full) <= _FILTER_CHARACTERS else f"{full[:_FILTER_CHARACTERS]}…"
        lead = "Filter (not for regions)" if workspace.regions.query else "Filter"
        self.filter.say(f"{lead}: {short}" if full else None)
        set_plain_tip(self.filter, full)
        self.setVisible(not all(x.isHidden() for x in (self.offer, self.filter, self.notes)))

    def _connect(self) -> None:
        notes, on_inquiry = self.notes, self._on_inquiry
        self._controller.library_changed.connect(self._follow_library)
        self._controller.reading_changed.connect(self._follow_reading)
        self.opener.clicked.connect(lambda: pop_up(self.menu, self.opener))
        self.open_notes.triggered.connect(self._unfold_notes)
        self.open_own_report.triggered.connect(self._open_own_report)
        notes.written.connect(on_inquiry(Inquiry.write))
        notes.weighed.connect(on_inquiry(Inquiry.weigh))
        notes.box.file_given.connect(on_inquiry(Inquiry.load))
        self.use_loose.clicked.connect(on_inquiry(lambda x, *_: x.answer_offer(True)))
        self.leave_loose.clicked.connect(on_inquiry(lambda x, *_: x.answer_offer(False)))
        self.filter_dialog.narrowed.connect(on_inquiry(Inquiry.narrow))
        self.open_filter.triggered.connect(on_inquiry(lambda x, *_: x.list_choices()))
        for control in (self.clear_filter, self.filter_dialog.clear):
            control.clicked.connect(on_inquiry(lambda x, *_: x.clear_filter()))

    def _on_inquiry(self, act: Callable[..., None]) -> Callable[..., None]:
        """A slot for whichever library is open when it is called."""
        controller = self._controller

        def slot(*arguments: Any) -> None:
            if controller.workspace:
                act(controller.workspace.inquiry, *arguments)

        return slot

    def _follow_library(self) -> None:
        self.close_windows()
        if workspace := self._controller.workspace:
            workspace.inquiry.rewritten.connect(self._show_text)
            workspace.inquiry.choices_arrived.connect(self._offer_filter)
            self.reports = ReportWindows(self._controller, workspace.reports, self.parentWidget())
            self.reports.failed.connect(self._controller.warn)

    def _follow_reading(self) -> None:
        if self._controller.blinding:  # its values may be those of unread cases
            self.filter_dialog.close()
        if self.reports:
            self.reports.follow_reading()

    def _show_text(self) -> None:
        if self._controller.workspace:
            self.notes.show_text(self._controller.workspace.inquiry.text)

    def _unfold_notes(self) -> None:
        self.show()
        self.notes.set_open(True)

    def _offer_filter(self, choices: dict[str, list[str]]) -> None:
        self.filter_dialog.offer(choices)
        place_beside(self.filter_dialog, self.parentWidget())
        self.filter_dialog.show()
        self.filter_dialog.raise_()

    def _open_own_report(self) -> None:
        if (reading := self._controller.reading) and reading.case:
            self.open_report(reading.case.case_id)
