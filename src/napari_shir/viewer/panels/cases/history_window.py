"""The library's imports, edits and merges, with their earlier values, and undoing them."""

from collections.abc import Callable
from dataclasses import dataclass

from qtpy.QtWidgets import QHeaderView, QVBoxLayout, QWidget

from napari_shir.library import Library
from napari_shir.library.history.changes import Change
from napari_shir.library.history.store import HistoryEntry, Undone
from napari_shir.viewer.cases.library_window import LibraryWindow
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import Line, button, confirm, label, row
from napari_shir.viewer.widgets.table import ChoiceTable, Table

_MOST_ENTRIES, _MOST_CHANGES = 500, 1_000
_CHANGE_HEADINGS = ("Case", "What", "Before", "After")
_KEPT_NAMED = 3
_ABOUT = "Undoing keeps later work: a value that has been changed since, and a case that was read."


@dataclass(frozen=True)
class _Facts:
    entries: dict[int, HistoryEntry]
    chosen: HistoryEntry | None
    changes: list[Change]  # the first of the chosen entry's


class HistoryWindow(LibraryWindow):
    """Lists the history, shows the chosen entry's values, and undoes it after asking."""

    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(controller, dock)
        self.setWindowTitle("History")
        self._facts, self._is_drawing = _Facts({}, None, []), False
        self.entries = ChoiceTable(("No.", "When", "Change"), figures=(0,), wide=2)
        self.changes, self.count = Table(wide=3), Line("quiet")
        self.undo, close = (
            button("Undo…", "Put back what the chosen change replaced."),
            button("Close"),
        )
        layout = QVBoxLayout(self)
        layout.addWidget(self.entries, 1)
        layout.addWidget(self.count)
        layout.addWidget(self.changes, 1)
        layout.addWidget(label(_ABOUT, "quiet", wrap=True))
        layout.addWidget(self.message)
        layout.addLayout(row(label(), self.undo, close))
        self.resize(720, 560)
        self.entries.choice_changed.connect(self._follow_choice)
        self.undo.clicked.connect(self._ask_to_undo)
        close.clicked.connect(self.reject)

    def dismiss(self) -> None:
        super().dismiss()
        self.entries.offer({})  # it opens on the newest change, of whichever library

    def _reader(self) -> Callable[[Library], _Facts]:
        chosen_id = self.entries.chosen

        def read(library: Library) -> _Facts:
            entries = {entry.id: entry for entry in library.history.entries(_MOST_ENTRIES)}
            newest = next((entry for entry in entries.values() if not entry.undone), None)
            chosen = entries.get(chosen_id, newest)
            changes = library.history.changes(chosen.id, _MOST_CHANGES) if chosen else []
            return _Facts(entries, chosen, changes)

        return read

    def _draw(self, facts: _Facts) -> None:
        self._facts, chosen, self._is_drawing = facts, facts.chosen, True
        self.entries.offer({key: _entry_cells(entry) for key, entry in facts.entries.items()})
        self.entries.choose(chosen and chosen.id)
        self._is_drawing = False
        rows = [(change.case_id or "", change.subject, *change.texts) for change in facts.changes]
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
        if not self._is_drawing:
            self.undo.setEnabled(False)  # until its values are on show
            self._reload()

    def _ask_to_undo(self) -> None:
        if entry := self._facts.chosen:
            question = f"Undo change {entry.id}?\n\n{entry.description}."
            confirm(self, question, "Undo", lambda: self._undo(entry.id))

    def _undo(self, entry_id: int) -> None:
        results: list[Undone] = []
        self._change(
            lambda library: results.append(library.history.undo(entry_id)),
            lambda: self.message.say(_undone_words(results[0])),
        )


def _entry_cells(entry: HistoryEntry) -> tuple[str, ...]:
    when = f"{entry.at.astimezone():%Y-%m-%d %H:%M}"
    return f"{entry.id}", when, "(undone) " * entry.undone + entry.description


def _undone_words(undone: Undone) -> str:
    said = f"Undid change {undone.entry.id}."
    if kept := undone.kept:
        named = "; ".join(change.title for change in kept[:_KEPT_NAMED])
        named += " and more" * (len(kept) > _KEPT_NAMED)
        said += (
            f" Kept {len(kept):,} as they are, because they were read or changed since: {named}."
        )
    return said
