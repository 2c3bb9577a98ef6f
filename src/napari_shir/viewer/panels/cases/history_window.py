"""The library's imports, edits and merges, with their earlier values, and undoing them."""

from functools import partial

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QHeaderView

from napari_shir.library.history.store import HistoryEntry
from napari_shir.viewer.panels.cases.editors import HistoryEditor, ShownHistory
from napari_shir.viewer.panels.cases.library_window import LibraryWindow
from napari_shir.viewer.widgets.basics import Line, button, confirm, label, row
from napari_shir.viewer.widgets.table import ChoiceTable, Table

_CHANGE_HEADINGS = ("Case", "What", "Before", "After")
_ABOUT = "Undoing keeps later work: a value that has been changed since, and a case that was read."


class HistoryWindow(LibraryWindow):
    """Lists the history, shows the chosen entry's values, and undoes it after asking."""

    def __init__(self, editor: HistoryEditor) -> None:
        super().__init__(editor, "History")
        self._editor = editor
        self.entries = ChoiceTable(("No.", "When", "Change"), figures=(0,), wide=2)
        self.changes, self.count = Table(wide=3), Line("quiet")
        self.undo = button("Undo…", "Put back what the chosen change replaced.", self._ask_to_undo)
        foot = label(_ABOUT, "quiet", wrap=True), self.message, row(label(), self.undo, self._close)
        tables = [self.entries, self.changes]
        self.stack(self.entries, self.count, self.changes, *foot, fill=tables)
        self.resize(720, 560)
        self.entries.choice_changed.connect(self._follow_choice)

    def _draw_contents(self, history: ShownHistory) -> None:
        chosen = history.chosen
        with QSignalBlocker(self.entries):  # this is not the user's choice
            self.entries.clearSelection()
            self.entries.offer({key: _entry_cells(x) for key, x in history.entries.items()})
            self.entries.choose(chosen and chosen.id)
        rows = [(change.case_id or "", change.subject, *change.texts) for change in history.changes]
        self.changes.fill(_CHANGE_HEADINGS, rows)
        before = _CHANGE_HEADINGS.index("Before")  # a report would push "After" out of sight
        self.changes.horizontalHeader().setSectionResizeMode(before, QHeaderView.ResizeMode.Stretch)
        if chosen is None:
            self.count.set("There is nothing to undo.")
        elif chosen.change_count > len(rows):
            self.count.set(f"The first {len(rows):,} of {chosen.change_count:,} values:")
        else:
            self.count.set(f"What change {chosen.id} did:" if rows else "")
        self.undo.setEnabled(chosen is not None and not chosen.undone)

    def _follow_choice(self) -> None:
        self.undo.setEnabled(False)  # until its values are on show
        self._editor.choose(self.entries.chosen)

    def _ask_to_undo(self) -> None:
        entry = self._drawn.chosen
        question = f"Undo change {entry.id}?\n\n{entry.description}."
        confirm(self, question, "Undo", partial(self._editor.undo, entry.id))


def _entry_cells(entry: HistoryEntry) -> tuple[str, ...]:
    when = f"{entry.at.astimezone():%Y-%m-%d %H:%M}"
    return f"{entry.id}", when, "(undone) " * entry.undone + entry.description
