"""List a library's imports, edits, renamings and merges, and undo them."""

import sqlite3
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import mark_archive_changed
from napari_shir.library.erasure.references import erase_references
from napari_shir.library.erasure.schedule import erase
from napari_shir.library.history import changes
from napari_shir.library.history.changes import ADDITIONS, Change, ChangedField, HistoryKind
from napari_shir.library.history.undoing import undo_entry
from napari_shir.library.labels.label_list import renaming_of
from napari_shir.wording import counted

if TYPE_CHECKING:
    from napari_shir.library.library import Library

_LARGEST_ID = 2**63 - 1  # the largest integer that SQLite takes


@dataclass(frozen=True)
class HistoryEntry:
    """One import, edit, renaming or merge."""

    id: int
    at: datetime
    kind: HistoryKind
    description: str
    change_count: int
    undone: bool


@dataclass(frozen=True)
class Undone:
    """The result of undoing an entry."""

    entry: HistoryEntry
    restored: tuple[Change, ...]  # each is now as it was before
    kept: tuple[Change, ...]  # each stays, because it has been read or changed since


class HistoryStore:
    """Lists and undoes the changes to a library. It is `Library.history`."""

    def __init__(self, library: "Library") -> None:
        self._library, self._catalogue = library, library.catalogue

    def entries(self, most: int | None = None) -> list[HistoryEntry]:
        """List the imports, edits, renamings and merges, including those that were undone.

        Args:
            most: How many to return. By default, all.

        Returns:
            The entries, newest first.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        with self._catalogue.read() as db:
            rows = db.execute("SELECT * FROM history ORDER BY id DESC LIMIT ?", (most or -1,))
            return [_entry(db, row) for row in rows.fetchall()]

    def entry(self, entry_id: int) -> HistoryEntry:
        """Load one entry, or raise a `LibraryError` if there is none with this id."""
        with self._catalogue.read() as db:
            return _entry(db, _require_entry(db, entry_id))

    def changes(self, entry_id: int, most: int | None = None) -> list[Change]:
        """List what one entry changed.

        Args:
            entry_id: The entry's `id`.
            most: How many changes to return. By default, all.

        Returns:
            Each value before and after, followed by the cases that the entry added.

        Raises:
            LibraryError: The history has no such entry.
        """
        with self._catalogue.read() as db:
            _require_entry(db, entry_id)
            records = changes.select_records(db, entry_id, most or -1)
            return [record.change for _, record in records]

    def undo(self, entry_id: int | None = None) -> Undone:
        """Undo an entry without losing later work.

        A value that has been changed since stays, as does an added case that has been read.

        Args:
            entry_id: The entry's `id`. By default, the newest entry that is not undone.

        Returns:
            The changes that were `restored`, and those that were `kept`.

        Raises:
            LibraryError: There is no such entry, it is already undone, or later changes prevent
                undoing it.
        """
        with self._catalogue.write() as db:
            row = _newest(db) if entry_id is None else _require_entry(db, entry_id)
            if row["undone_at"]:
                raise LibraryError(f"Change {row['id']} has been undone already.")
            entry = _entry(db, row)
            db.execute("UPDATE history SET undone_at = ? WHERE id = ?", (changes.now(), entry.id))
            restored, kept = undo_entry(db, row)
            if entry.kind in (HistoryKind.IMPORT, HistoryKind.EDIT) and not restored:
                raise LibraryError(
                    f"Change {entry.id} cannot be undone: all that it did has been read or changed "
                    f"since ({kept[0].title}). Undo the later change first, or edit the case."
                )
            erase_references(db)
            mark_archive_changed(db)
        erase(self._library)
        return Undone(replace(entry, undone=True), tuple(restored), tuple(kept))


def _newest(db: sqlite3.Connection) -> sqlite3.Row:
    row = db.execute("SELECT * FROM history WHERE undone_at IS NULL ORDER BY id DESC").fetchone()
    if row is None:
        raise LibraryError("The library's history has nothing to undo.")
    return row


def _require_entry(db: sqlite3.Connection, entry_id: int) -> sqlite3.Row:
    query = "SELECT * FROM history WHERE id = ?"
    row = db.execute(query, (max(0, min(entry_id, _LARGEST_ID)),)).fetchone()
    if row is None:
        raise LibraryError(f"The history has no change {entry_id}. `shir history` lists them.")
    return row


def _entry(db: sqlite3.Connection, row: sqlite3.Row) -> HistoryEntry:
    query = "SELECT field, count(*) FROM history_values WHERE entry_id = ? GROUP BY field"
    counts = {ChangedField(field): count for field, count in db.execute(query, (row["id"],))}
    at, kind = datetime.fromisoformat(row["at"]), HistoryKind(row["kind"])
    description, is_undone = _description(db, row, dict(counts)), row["undone_at"] is not None
    return HistoryEntry(row["id"], at, kind, description, sum(counts.values()), is_undone)


def _description(db: sqlite3.Connection, row: sqlite3.Row, counts: dict[ChangedField, int]) -> str:
    if row["kind"] == HistoryKind.RENAME:
        return "Renamed {0.old} to {0.new}".format(renaming_of(row))
    if row["kind"] == HistoryKind.MERGE:
        cases = counted(counts.get(ChangedField.LABEL, 0), "case")
        return "Merged {0.old} into {0.new} ({1})".format(renaming_of(row), cases)
    if row["kind"] == HistoryKind.EDIT:
        edits = "; ".join(str(record) for _, record in changes.select_records(db, row["id"]))
        reader = f" ({row['reader']})" if row["reader"] else ""
        return f"Edited {edits or 'a removed case'}{reader}"
    added = [counted(counts.pop(name), name) for name in ADDITIONS if name in counts]
    parts = [f"added {', '.join(added)}"] * bool(added)
    parts += [f"changed {counted(sum(counts.values()), 'value')}"] * bool(counts)
    return f"Imported {row['source'] or 'cases'}" + (f" ({'; '.join(parts)})" * bool(parts))
