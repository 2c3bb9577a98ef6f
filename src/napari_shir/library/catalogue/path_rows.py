"""The catalogue's rows for paths and their views."""

import json
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from napari_shir.errors import LibraryError
from napari_shir.library.history.changes import digest
from napari_shir.library.labels.names import (
    Renames,
    distinct_labels,
    label_id,
    label_revision,
    labels_by_owner,
    set_labels,
)
from napari_shir.paths import NO_MARK, BrowsingPath, Confidence, Mark, Origin, Purpose, View

VIEW_COLUMNS = ("slide_id", "x", "y", "width", "height", "magnification")
# Holds for a `path_id` that is only an opening glance, which merely opening a slide records: it is
# unfinished, has no verdict, and its views are unmarked and show nine tenths of their slides.
IS_GLANCE = f"""EXISTS (SELECT 1 FROM paths AS own WHERE own.id = path_id
    AND origin = '{Origin.RECORDED}' AND finished_at IS NULL
    AND NOT EXISTS (SELECT 1 FROM verdicts WHERE verdicts.path_id = own.id)
    AND NOT EXISTS (SELECT 1 FROM views AS v JOIN slides AS s ON s.id = v.slide_id
        WHERE v.path_id = own.id AND (starred OR label_id NOT NULL OR note != ''
        OR v.width * v.height < 0.9 * s.width * s.height)))"""


def select_paths(db: sqlite3.Connection, where: str = "1", *values: object) -> list[BrowsingPath]:
    """Load the paths that meet `where`, an SQL condition on the table `paths`."""
    chosen = f"SELECT id FROM paths WHERE {where}"
    diagnoses = labels_by_owner(db, "path", chosen, *values)
    rows = db.execute(
        f"""SELECT path_id, uid, origin, purpose, reader, blinded, finished_at, case_id,
            confidence, amended_at, amended_diagnosis, amended_label_revision,
            slide_id, x, y, views.width, views.height, magnification, seen_at,
            starred, labels.name AS label, note
        FROM paths JOIN views ON path_id = paths.id JOIN slides ON slides.id = slide_id
        LEFT JOIN labels ON labels.id = label_id
        WHERE paths.id IN ({chosen}) ORDER BY path_id, views.id""",
        values,
    )
    by_path = groupby(rows, key=itemgetter("path_id"))
    return [_parse_path(db, list(own), diagnoses[path_id]) for path_id, own in by_path]


def _parse_path(
    db: sqlite3.Connection, rows: list[sqlite3.Row], diagnosis: tuple[str, ...]
) -> BrowsingPath:
    """Build a path from the rows of its views, each of which repeats the path's own columns."""
    views = tuple(
        View(**{name: row[name] for name in VIEW_COLUMNS}, seen_at=parse_time(row["seen_at"]))
        for row in rows
    )
    first = rows[0]
    return BrowsingPath(
        id=first["path_id"],
        case_id=first["case_id"],
        origin=Origin(first["origin"]),
        purpose=Purpose(first["purpose"]),
        reader=first["reader"],
        finished_at=parse_time(first["finished_at"]),
        diagnosis=diagnosis,
        views=views,
        uid=first["uid"],
        blinded=bool(first["blinded"]),
        marks={
            view: Mark(bool(row["starred"]), row["label"], row["note"])
            for view, row in zip(views, rows, strict=True)
            if row["starred"] or row["label"] or row["note"]
        },
        confidence=first["confidence"] and Confidence(first["confidence"]),
        amended_at=parse_time(first["amended_at"]),
        amended_diagnosis=_amended_diagnosis(db, first),
    )


def _amended_diagnosis(db: sqlite3.Connection, row: sqlite3.Row) -> tuple[str, ...]:
    if row["amended_diagnosis"] is None:
        return ()
    rename = Renames(db, row["amended_label_revision"]).current_name
    return tuple(distinct_labels(map(rename, json.loads(row["amended_diagnosis"]))))


def set_amendment(
    db: sqlite3.Connection, path_id: int, at: datetime | None, diagnosis: Iterable[str] = ()
) -> None:
    """Note when a path was amended and, if it is blinded, what its reader says now."""
    labels = distinct_labels(diagnosis)
    db.execute(
        "UPDATE paths SET amended_at = ?, amended_diagnosis = ?, amended_label_revision = ? "
        "WHERE id = ?",
        (time_text(at), json.dumps(labels) if labels else None, label_revision(db), path_id),
    )


def find_path(db: sqlite3.Connection, uid: str) -> BrowsingPath | None:
    """Load the path with this uid, which is the same in every library that has it."""
    return next(iter(select_paths(db, "uid = ?", uid)), None)


def require_path(db: sqlite3.Connection, path_id: int) -> BrowsingPath:
    """Load one path, or raise a `LibraryError` if there is none with this id."""
    if not (found := select_paths(db, "id = ?", path_id)):
        raise LibraryError(f"The library has no path {path_id}. It may have been removed.")
    return found[0]


def path_digest(path: BrowsingPath) -> str:
    """Digest everything that a reader can edit in a path, so that an edit can be noticed."""
    views = [(view.slide_id, view.rect, path.marks.get(view)) for view in path.views]
    amended = [path.amended_at] if path.amended_at else []  # older digests must still match
    return digest(views, path.diagnosis, path.reader, path.purpose, path.finished_at, *amended)


def insert_path(
    db: sqlite3.Connection, origin: Origin, reader: str = "", uid: str | None = None
) -> int:
    """Add a path with no views, and return its id. Only a recorded one starts unfinished."""
    finished_at = None if origin is Origin.RECORDED else time_text(datetime.now(UTC))
    return db.execute(
        "INSERT INTO paths (uid, origin, purpose, reader, finished_at) VALUES (?, ?, ?, ?, ?) "
        "RETURNING id",
        (uid or uuid.uuid4().hex, origin, Purpose.DIAGNOSTIC, reader, finished_at),
    ).fetchone()[0]


def insert_whole_path(db: sqlite3.Connection, path: BrowsingPath) -> int:
    """Add a path from another source, and return its new id. Its slides decide its case."""
    path_id = insert_path(db, path.origin, path.reader, path.uid)
    db.execute(
        "UPDATE paths SET purpose = ?, blinded = ?, finished_at = ?, confidence = ? WHERE id = ?",
        (path.purpose, path.blinded, time_text(path.finished_at), path.confidence, path_id),
    )
    set_amendment(db, path_id, path.amended_at, path.amended_diagnosis)
    set_labels(db, "path", path_id, path.diagnosis)
    insert_views(db, path_id, path.views, path.marks)
    return path_id


def insert_views(
    db: sqlite3.Connection,
    path_id: int,
    views: Iterable[View],
    marks: Mapping[View, Mark] | None = None,
) -> None:
    """Append views, with their marks, to a path."""
    rows = []
    for view in views:
        mark = (marks or {}).get(view, NO_MARK)
        mark_cells = (mark.starred, label_id(db, mark.label, listed=False), mark.note)
        rows.append((path_id, *view_cells(view), time_text(view.seen_at), *mark_cells))
    db.executemany(
        f"INSERT INTO views (path_id, {', '.join(VIEW_COLUMNS)}, seen_at, starred, label_id, note) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        rows,
    )


def mark_magnification_stated(db: sqlite3.Connection, path_id: int) -> None:
    """Note that a path's magnifications came from its log, and not from its slide's scale."""
    db.execute("UPDATE paths SET states_magnification = 1 WHERE id = ?", (path_id,))


def delete_path(db: sqlite3.Connection, path_id: int) -> None:
    """Delete a path's rows from the catalogue, without erasing its traces from other files."""
    db.execute("DELETE FROM paths WHERE id = ?", (path_id,))


def remove_empty_paths(db: sqlite3.Connection) -> None:
    """Delete every path that has no view left."""
    db.execute("DELETE FROM paths WHERE id NOT IN (SELECT path_id FROM views)")


def view_cells(view: View | None) -> tuple[Any, ...]:
    """Return a view's values in the order of `VIEW_COLUMNS`. All are None if there is no view."""
    return tuple(getattr(view, name, None) for name in VIEW_COLUMNS)


def time_text(time: datetime | None) -> str | None:
    """Format a time as the catalogue stores it."""
    return time.isoformat() if time else None


def parse_time(text: str | None) -> datetime | None:
    """Parse a time that the catalogue stored."""
    return datetime.fromisoformat(text) if text else None
