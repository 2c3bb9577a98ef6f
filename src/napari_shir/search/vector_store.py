"""One model's vectors for the archive, kept so that a server starts without encoding."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.cache_file import cache_transaction
from napari_shir.library.case_rows import CaseRow
from napari_shir.library.erasure.caches import ENTRY_PATHS
from napari_shir.library.path_rows import parse_time, time_text, view_cells
from napari_shir.paths import View
from napari_shir.search.ranking import Vectors
from napari_shir.slides import Region

_FORMAT_VERSION = 1  # part of the file's name: another version builds its own
_ENTRIES_AT_ONCE = 10_000
_TABLES = (
    "paths (key TEXT PRIMARY KEY, vector BLOB, looks BLOB, textures BLOB)",
    """entries (serial INTEGER PRIMARY KEY, case_id TEXT, paths_stamp INTEGER,
    change INTEGER, problems TEXT, path_count INTEGER, view_count INTEGER, vectors BLOB,
    last_key TEXT, views TEXT, looks BLOB, UNIQUE (case_id, paths_stamp))""",
    ENTRY_PATHS,
)
_OF_CASE = "FROM entries WHERE case_id = ? AND paths_stamp = ?"
_COUNTED = {"vectors": "path_count, vectors", "looks": "view_count, looks"}

Part = Literal["vectors", "looks"]


def path_key(regions: Sequence[Region]) -> str:
    """Names a path by what it shows, so that a changed path is never taken for its old self."""
    return hashlib.sha256("\n".join(region.key for region in regions).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class PathRow:
    """Every array is empty for a path without tissue."""

    key: str
    vector: Vectors
    looks: Vectors  # views × dimensions, zero for a view of glass
    textures: Vectors  # a sample of tiles × channels


@dataclass(frozen=True)
class NewEntry:
    """The paths by which a case is searched; perhaps none."""

    case: CaseRow
    paths: Sequence[tuple[PathRow, Sequence[View]]]
    problems: Sequence[str] = ()  # why some of its slides were left out


@dataclass(frozen=True)
class Entry:
    vectors: Vectors  # paths × dimensions
    looks: Vectors  # every path's views, end to end, × dimensions
    path_of_view: NDArray[np.intp]
    view_cells: list[list[Any]]
    _views: dict[int, View] = field(default_factory=dict)

    def most_alike_view(self, look: Vectors, path: int | None = None) -> View:
        """On one of its paths, or on any."""
        position = 0
        if len(self.view_cells) > 1:
            counts = self.looks.any(1)
            if path is not None:
                counts &= self.path_of_view == path
            position = int(np.where(counts, self.looks @ look, -np.inf).argmax())
        if position not in self._views:
            *cells, seen_at = self.view_cells[position]
            self._views[position] = View(*cells, seen_at=parse_time(seen_at))  # type: ignore[misc]
        return self._views[position]


@dataclass(frozen=True)
class Listings:
    """What an index needs of some entries, in columns."""

    serials: Sequence[int]  # rising with each entry that is written
    case_ids: Sequence[str]
    paths_stamps: NDArray[np.int64]
    problems: Sequence[str | None]  # as JSON
    row_counts: NDArray[np.intp]
    rows: Vectors  # their vectors or their looks, end to end

    @classmethod
    def of(cls, found: Sequence[tuple[Any, ...]], part: Part) -> "Listings":
        serials, ids, stamps, problems, counts, blobs = (
            zip(*found, strict=True) if found else [()] * 6
        )
        data = b"".join(blobs)
        flat = np.frombuffer(data, np.float32) if part == "vectors" else _widened(data)
        rows = flat.reshape(sum(counts), -1 if data else 0)
        return cls(
            serials, ids, np.array(stamps, np.int64), problems, np.array(counts, np.intp), rows
        )


class VectorStore:
    """Paths are kept by what they show. An entry gathers them for a case, as that case then was."""

    def __init__(self, cache_folder: Path, model_name: str) -> None:
        self._file = cache_folder / f"search-{model_name}-v{_FORMAT_VERSION}.sqlite"

    def known(self, keys: Iterable[str]) -> set[str]:
        query = "SELECT key FROM paths WHERE key = ?"
        with self._transaction() as db:
            return {row[0] for key in keys for row in db.execute(query, (key,))}

    def paths(self, keys: Iterable[str]) -> dict[str, PathRow]:
        """Of those that it has. Their looks and textures are flat."""
        query = "SELECT * FROM paths WHERE key = ?"
        with self._transaction() as db:
            return {
                key: PathRow(key, np.frombuffer(vector, np.float32), *map(_widened, halves))
                for key in keys
                for _, vector, *halves in db.execute(query, (key,))
            }

    def add_paths(self, rows: Sequence[PathRow]) -> None:
        with self._transaction() as db:
            _insert_paths(db, rows, "REPLACE")

    def add_entries(self, entries: Sequence[NewEntry]) -> None:
        """One that is there already keeps its serial, so that no index has to take it again."""
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            # By the clock, serials go on rising even after the file has been deleted.
            last = db.execute("SELECT max(serial) FROM entries").fetchone()[0] or 0
            serials = count(max(last + 1, time.time_ns() // 1000))
            for entry in entries:
                case, cells = entry.case, _cells(entry)
                name = (case.case_id, case.paths_stamp)
                stored = db.execute(f"SELECT * {_OF_CASE}", name).fetchone()
                if stored is None or stored[4:] != cells:
                    older = "DELETE FROM entries WHERE case_id = ? AND change < ?"
                    db.execute(older, (case.case_id, case.change))
                    values = (next(serials), *name, case.change, *cells)
                    db.execute(
                        f"REPLACE INTO entries VALUES (?{', ?' * (len(values) - 1)})", values
                    )
                    keys = ((values[0], row.key) for row, _ in entry.paths)
                    db.executemany("INSERT OR IGNORE INTO entry_paths VALUES (?, ?)", keys)
                # An erasure may have taken a path's row while no entry had it yet.
                _insert_paths(db, [row for row, _ in entry.paths], "IGNORE")

    def listings_after(self, serial: int, part: Part) -> Iterator[Listings]:
        query = f"{_listing(part)} FROM entries WHERE serial > ? ORDER BY serial LIMIT ?"
        while True:
            with self._transaction() as db:
                found = db.execute(query, (serial, _ENTRIES_AT_ONCE)).fetchall()
            if not found:
                return
            yield (listings := Listings.of(found, part))
            serial = listings.serials[-1]

    def listings_of(self, cases: Iterable[CaseRow], part: Part) -> Listings:
        return Listings.of([row for _, row in self._of_cases(_listing(part), cases)], part)

    def complete(self, cases: Iterable[CaseRow]) -> set[str]:
        """The ids of those that have an entry from which nothing was left out."""
        found = self._of_cases("SELECT problems", cases)
        return {case.case_id for case, (problems,) in found if problems is None}

    def entries(self, cases: Iterable[CaseRow]) -> dict[str, Entry]:
        """By case id, for those that have a path."""
        found = {}
        for case, row in self._of_cases("SELECT vectors, looks, views", cases):
            if paths := json.loads(row[2]):
                owners = [number for number, views in enumerate(paths) for _ in views]
                found[case.case_id] = Entry(
                    np.frombuffer(row[0], np.float32).reshape(len(paths), -1),
                    _widened(row[1]).reshape(len(owners), -1),
                    np.array(owners),
                    [cells for views in paths for cells in views],
                )
        return found

    def texture_keys(self, cases: Iterable[CaseRow]) -> list[str]:
        return [key for _, (key,) in self._of_cases("SELECT last_key", cases)]

    def _of_cases(self, select: str, cases: Iterable[CaseRow]) -> list[tuple[CaseRow, Any]]:
        query = f"{select} {_OF_CASE}"
        with self._transaction() as db:
            return [
                (c, row) for c in cases for row in db.execute(query, (c.case_id, c.paths_stamp))
            ]

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return cache_transaction(self._file, *_TABLES)


def _insert_paths(db: sqlite3.Connection, rows: Sequence[PathRow], on_conflict: str) -> None:
    for row in rows:
        halves = (part.astype(np.float16).tobytes() for part in (row.looks, row.textures))
        values = (row.key, row.vector.astype(np.float32).tobytes(), *halves)
        db.execute(f"INSERT OR {on_conflict} INTO paths VALUES (?, ?, ?, ?)", values)


def _listing(part: Part) -> str:
    return f"SELECT serial, case_id, paths_stamp, problems, {_COUNTED[part]}"


def _cells(entry: NewEntry) -> tuple[Any, ...]:
    rows = [row for row, _ in entry.paths]
    views = [[(*view_cells(v), time_text(v.seen_at)) for v in own] for _, own in entry.paths]
    return (
        json.dumps(entry.problems) if entry.problems else None,
        len(rows),
        sum(map(len, views)),
        b"".join(row.vector.astype(np.float32).tobytes() for row in rows),
        rows[-1].key if rows else None,
        json.dumps(views),
        b"".join(row.looks.astype(np.float16).tobytes() for row in rows),
    )


def _widened(halves: bytes) -> Vectors:
    return np.frombuffer(halves, np.float16).astype(np.float32)
