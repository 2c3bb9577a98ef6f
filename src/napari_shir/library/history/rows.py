"""The catalogue's rows for history: earlier values, written with the change that replaces them."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from napari_shir.library.history.changes import Change, ChangedField
from napari_shir.library.labels.names import RenameStep, label_revision


class HistoryKind(StrEnum):
    """What made an entry of the history."""

    IMPORT = "import"
    EDIT = "edit"
    RENAME = "rename"
    MERGE = "merge"


class HistoryRecord(NamedTuple):
    """A change, with all that undoing it takes."""

    change: Change
    restore: Any = None  # JSON, whose form depends on the field
    fingerprint: str | None = None  # of the slide that it concerns
    path_id: int | None = None


def record_entry(
    db: sqlite3.Connection,
    kind: HistoryKind,
    records: list[HistoryRecord],
    source: str = "",
    reader: str = "",
    **details: Any,
) -> int | None:
    """Adds an entry to the history, and returns its id. What changed nothing gets none."""
    if not records and kind not in (HistoryKind.RENAME, HistoryKind.MERGE):
        return None
    entry_id = db.execute(
        "INSERT INTO history (at, kind, source, reader, label_revision, details) "
        "VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        (now(), kind, source, reader, label_revision(db), json.dumps(details)),
    ).fetchone()[0]
    _insert(db, entry_id, records)
    return entry_id


def extend_merges(
    db: sqlite3.Connection, record: HistoryRecord, steps: Iterable[RenameStep]
) -> None:
    """Adds a value that came after a merge, and followed it, to what undoing the merge restores."""
    merge = "SELECT id FROM history WHERE kind = ? AND label_revision = ? AND undone_at IS NULL"
    change = record.change
    for step in steps:
        if found := db.execute(merge, (HistoryKind.MERGE, step.revision)).fetchone():
            merged = Change(change.case_id, change.field, step.before, step.after, change.item)
            _insert(db, found[0], [record._replace(change=merged)])


def select_records(
    db: sqlite3.Connection, entry_id: int, most: int = -1
) -> Iterator[tuple[int, HistoryRecord]]:
    """An entry's records in order, each with its row's id. Added cases come last."""
    rows = db.execute(
        """SELECT history_values.id, history_values.case_id, field, item, fingerprint, path_id,
            old, new, restore
        FROM history_values LEFT JOIN slides ON slides.id = slide_id
        WHERE entry_id = ? ORDER BY field = ?, history_values.id LIMIT ?""",
        (entry_id, ChangedField.CASE, most),
    ).fetchall()
    for row_id, case_id, field, item, fingerprint, path_id, *texts in rows:
        old, new, restore = (text and json.loads(text) for text in texts)
        change = Change(case_id, ChangedField(field), old, new, item)
        yield row_id, HistoryRecord(change, restore, fingerprint, path_id)


def digest(*parts: object) -> str:
    """Stands for content that history must recognise, but need not keep."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def now() -> str:
    return datetime.now(UTC).isoformat()


def _insert(db: sqlite3.Connection, entry_id: int, records: Iterable[HistoryRecord]) -> None:
    db.executemany(
        """INSERT INTO history_values
            (entry_id, case_id, slide_id, path_id, field, item, old, new, restore)
        VALUES (?, ?, (SELECT id FROM slides WHERE fingerprint = ?), ?, ?, ?, ?, ?, ?)""",
        (
            (
                *(entry_id, change.case_id, fingerprint, path_id, change.field, change.item),
                *map(stored_json, (change.old, change.new, restore)),
            )
            for change, restore, fingerprint, path_id in records
        ),
    )


def stored_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)
