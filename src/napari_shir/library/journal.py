"""Store each path's journal: its camera log, what its reader was shown, and their verdicts."""

import json
import sqlite3
from dataclasses import astuple
from datetime import datetime

from napari_shir.library.catalogue.database import Catalogue
from napari_shir.library.catalogue.path_rows import VIEW_COLUMNS, parse_time, time_text, view_cells
from napari_shir.library.erasure.references import without_removed_cases
from napari_shir.paths import CameraSample, Journal, Showing, Verdict, View
from napari_shir.paths.journal import ShowingKind, ShownDiagnosis, ShownMatch

_FLAGS = ("loaded", "button_down", "away", "passive")


class JournalStore:
    """Reads and extends the journals of a library's paths. It is `Library.journal`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def of(self, path_id: int) -> Journal:
        """Load the journal of one reading.

        Args:
            path_id: The id of the reading's path.

        Returns:
            Its `camera` samples, `showings` and `verdicts`. All are empty for an unknown path.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self._catalogue.load(select_journal, path_id)

    def extend(self, path_id: int, more: Journal) -> None:
        """Add samples and showings to a journal. A verdict replaces the earlier one on its case."""
        with self._catalogue.write() as db:
            # A path that another viewer has removed takes its journal with it.
            if db.execute("SELECT 1 FROM paths WHERE id = ?", (path_id,)).fetchone():
                extend_journal(db, path_id, without_removed_cases(db, more))


def select_journal(db: sqlite3.Connection, path_id: int) -> Journal:
    """Load a path's journal within the caller's transaction."""

    def rows(table: str) -> sqlite3.Cursor:
        return db.execute(f"SELECT * FROM {table} WHERE path_id = ? ORDER BY rowid", (path_id,))

    return Journal(
        tuple(map(_sample, rows("camera_samples"))),
        tuple(map(_showing, rows("showings"))),
        tuple(map(_verdict, rows("verdicts"))),
    )


def seconds_spent(db: sqlite3.Connection, path_id: int) -> float | None:
    """Add up a path's camera log, without its reader's time away. It is None if there is no log."""
    query = """SELECT sum(next_s - time_s) FROM (
        SELECT time_s, away, lead(time_s) OVER (ORDER BY rowid) AS next_s
        FROM camera_samples WHERE path_id = ?) WHERE NOT away"""
    return db.execute(query, (path_id,)).fetchone()[0]


def extend_journal(db: sqlite3.Connection, path_id: int, more: Journal) -> None:
    """Add to a path's journal within the caller's transaction."""

    def insert(table: str, columns: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
        db.executemany(
            f"INSERT OR REPLACE INTO {table} (path_id, {', '.join(columns)}) "
            f"VALUES (?{', ?' * len(columns)})",
            ((path_id, *row) for row in rows),
        )

    # A sample or a verdict may name a slide that has been removed since.
    views = [*(s.view for s in more.camera), *(v.view for v in more.verdicts)]
    query = "SELECT 1 FROM slides WHERE id = ?"
    named = {view.slide_id for view in views if view}
    listed = {slide_id for slide_id in named if db.execute(query, (slide_id,)).fetchone()}

    def cells(view: View | None) -> tuple[object, ...]:
        return view_cells(view if view and view.slide_id in listed else None)

    insert(
        "camera_samples",
        ("time_s", "at", *VIEW_COLUMNS, *_FLAGS),
        [
            (s.time_s, time_text(s.at), *cells(s.view), *(getattr(s, flag) for flag in _FLAGS))
            for s in more.camera
        ],
    )
    insert(
        "showings",
        ("at", "kind", "view_count", "model", "matches", "differential"),
        [
            (time_text(s.at), s.kind, s.view_count, s.model, *map(json.dumps, astuple(s)[-2:]))
            for s in more.showings
        ],
    )
    insert(
        "verdicts",
        ("case_id", "pinned", "useful", "score", *VIEW_COLUMNS),
        [(v.case_id, v.pinned, v.useful, v.score, *cells(v.view)) for v in more.verdicts],
    )


def _view(row: sqlite3.Row) -> View | None:
    return None if row["slide_id"] is None else View(*(row[name] for name in VIEW_COLUMNS))


def _sample(row: sqlite3.Row) -> CameraSample:
    flags = {flag: bool(row[flag]) for flag in _FLAGS}
    return CameraSample(row["time_s"], _view(row), **flags, at=parse_time(row["at"]))


def _showing(row: sqlite3.Row) -> Showing:
    return Showing(
        datetime.fromisoformat(row["at"]),
        ShowingKind(row["kind"]),
        row["view_count"],
        row["model"],
        tuple(ShownMatch(*item) for item in json.loads(row["matches"])),
        tuple(ShownDiagnosis(*item) for item in json.loads(row["differential"])),
    )


def _verdict(row: sqlite3.Row) -> Verdict:
    useful = None if row["useful"] is None else bool(row["useful"])
    return Verdict(row["case_id"], bool(row["pinned"]), useful, row["score"], _view(row))
