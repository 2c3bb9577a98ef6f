"""Apply readers' changes to diagnoses and reports, and keep the old values in the history."""

import sqlite3
from collections.abc import Iterable

from napari_shir.library.history import changes
from napari_shir.library.history.changes import ChangedField, HistoryKind, HistoryRecord
from napari_shir.library.labels import names
from napari_shir.paths import BrowsingPath


def edit_case(
    db: sqlite3.Connection,
    case_id: str,
    labels: Iterable[str] | None = None,
    report: str | None = None,
    reader: str = "",
) -> None:
    """Set a case's labels or report as a reader's own, which an import then leaves alone.

    A value of None is not changed.
    """
    records, listed = [], names.listed_keys(db)

    def note(field: ChangedField, old: object, new: object) -> None:
        if old != new:
            was_theirs = is_reader_set(db, case_id, field)
            records.append(HistoryRecord(case_id, field, old, new, restore=was_theirs))
        mark_reader_set(db, case_id, field, True)

    if labels is not None:
        before = names.labels_of(db, "case", case_id)
        names.set_labels(db, "case", case_id, labels)
        note(ChangedField.LABEL, before, names.labels_of(db, "case", case_id))
    if report is not None:
        text = report_of(db, case_id)
        db.execute("UPDATE cases SET report = ? WHERE id = ?", (report, case_id))
        note(ChangedField.REPORT, text, report)
    new_labels = sorted(names.listed_keys(db) - listed)
    changes.record_entry(db, HistoryKind.EDIT, records, reader=reader, new_labels=new_labels)


def edit_diagnosis(db: sqlite3.Connection, path: BrowsingPath, labels: Iterable[str]) -> None:
    """Set a path's diagnosis. The history gets an entry only if this replaces another."""
    labels = names.distinct_labels(labels)
    names.set_labels(db, "path", path.id, labels)
    if path.diagnosis and names.label_keys(labels) != names.label_keys(path.diagnosis):
        field, old, item = ChangedField.DIAGNOSIS, list(path.diagnosis), f"path {path.id}"
        record = HistoryRecord(path.case_id, field, old, labels, item, path_id=path.id)
        changes.record_entry(db, HistoryKind.EDIT, [record])


def report_of(db: sqlite3.Connection, case_id: str) -> str | None:
    """Load the report of a case that exists."""
    return db.execute("SELECT report FROM cases WHERE id = ?", (case_id,)).fetchone()[0]


def is_reader_set(db: sqlite3.Connection, case_id: str, field: ChangedField) -> bool:
    """Tell whether a reader, and not an import, set this field of the case."""
    query = "SELECT 1 FROM reader_values WHERE case_id = ? AND field = ?"
    return bool(db.execute(query, (case_id, field)).fetchone())


def mark_reader_set(
    db: sqlite3.Connection, case_id: str, field: ChangedField, is_set: bool
) -> None:
    """Record whether a reader set this field of the case."""
    add = "INSERT OR IGNORE INTO reader_values VALUES (?, ?)"
    remove = "DELETE FROM reader_values WHERE case_id = ? AND field = ?"
    db.execute(add if is_set else remove, (case_id, field))
