"""The dock's last row."""

from functools import partial

from qtpy.QtWidgets import QMenu

from napari_shir.viewer.blinding import Reveals, VisibleState
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.notes.filter_dialog import FilterDialog
from napari_shir.viewer.panels.notes.panel import NotesPanel
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.widgets.basics import action, label, pop_up, row, small_button
from napari_shir.wording import DISCLAIMER


class Footer(Panel):
    """Shows the disclaimer, and the menu that opens the notes, the filter and the case's report."""

    reveals = Reveals.NOTHING

    def __init__(
        self, host: PanelHost, library: CurrentLibrary, visible: VisibleState, reports: Reports
    ) -> None:
        super().__init__()
        self._library, self._visible, self._reports = library, visible, reports
        self.menu = menu = QMenu(self)
        self.open_notes = action(menu, "Search by notes", partial(host.open, NotesPanel))
        self.open_filter = action(menu, "Filter matches…", partial(host.open, FilterDialog))
        self.open_own_report = action(menu, "This case's report…", self._open_own_report)
        tip = "Search by text, filter, or add a report."
        self.opener = small_button("Notes, filter…", tip, lambda: pop_up(menu, self.opener))
        self.setLayout(row(label(DISCLAIMER, "quiet"), self.opener))

    def draw(self) -> None:
        """Enable the menu unless the reader is blind, and the report if the slide has a case."""
        reading = self._visible.reading
        self.opener.setEnabled(self._library.library is not None and not self._visible.is_blind)
        self.open_own_report.setEnabled(bool(reading and reading.case))

    def _open_own_report(self) -> None:
        if (reading := self._visible.reading) and reading.case:
            self._reports.open(reading.case.case_id)
