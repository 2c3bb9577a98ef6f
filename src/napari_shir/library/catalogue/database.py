"""Open short transactions on a library's SQLite file, and migrate it to the current schema."""

import sqlite3
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.schema import APPLICATION_ID, MIGRATIONS

CATALOGUE_NAME = "library.sqlite"
BUSY_TIMEOUT_S = 30
_DAMAGED = "{file} is damaged ({error}). Restore it from a backup."
_UNUSABLE = "Cannot use {file}: {error}. Check that its drive is connected, writable and not full."
_MESSAGES = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "{file} is kept busy by another program. Try again when that has ended.",
    sqlite3.SQLITE_READONLY: "{file.parent} is read-only, so nothing can be recorded in it. "
    "Ask for permission to write to it, or work on a copy.",
}

_T = TypeVar("_T")
_Values = TypeVarTuple("_Values")


class Connection(sqlite3.Connection):
    """A connection that knows its library's folder, from which slides are located."""

    root: Path


class Catalogue:
    """Opens transactions on a library's SQLite file, and raises its failures as `LibraryError`.

    Each transaction has its own connection, so any thread or process may use the library. The
    journal mode stays SQLite's default, because WAL is unsafe on the network shares that labs use.
    """

    def __init__(self, file: Path, is_read_only: bool = False) -> None:
        self._file = file
        self._copy: _MigratedCopy | None = None
        with self.read() as db:
            is_current = self._version(db) == len(MIGRATIONS)
        if not is_current and is_read_only:
            self._copy = _MigratedCopy(file, self._migrate)
        elif not is_current:
            with self.write() as db:
                self._migrate(db)

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open a transaction for reading. Keep it short, because it holds up writers."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open a transaction for writing, which is committed unless its block raises."""
        return self._transaction("BEGIN IMMEDIATE")

    def load(self, select: Callable[[sqlite3.Connection, *_Values], _T], *values: *_Values) -> _T:
        """Call `select` with a read transaction of its own, followed by these values."""
        with self.read() as db:
            return select(db, *values)

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        """Run one query in a transaction of its own, and return all of its rows."""
        with self.read() as db:
            return db.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        """Run one query in a transaction of its own, and return the first value of each row."""
        return [row[0] for row in self.rows(query, *values)]

    def secret(self) -> bytes:
        """Return the library's random key, which makes its pseudonyms and tells it from others."""
        return self.column("SELECT secret FROM pseudonym_key")[0]

    def integrity_fault(self) -> str | None:
        """Check the whole file, and return the first fault in SQLite's words."""
        verdict = " ".join(self.column("PRAGMA integrity_check(1)")[0].split())
        return None if verdict == "ok" else verdict

    def dangling_rows(self) -> Counter[tuple[str, str]]:
        """Count the rows that name a lost row, by their own table and the lost row's."""
        return Counter((row[0], row[2]) for row in self.rows("PRAGMA foreign_key_check"))

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            # A connection would make an empty file in place of one that has gone.
            if not self._file.exists():
                raise sqlite3.OperationalError("it is missing")
            with closing(self._copy.connect() if self._copy else _connect(self._file)) as db:
                db.execute(begin)
                yield db
                db.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended code
            message = _MESSAGES.get(code, _UNUSABLE)
            raise LibraryError(message.format(file=self._file, error=error)) from error

    def _version(self, db: sqlite3.Connection) -> int:
        is_empty = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
        if not is_empty and db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise LibraryError(f"{self._file} belongs to another program. Choose another folder.")
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise LibraryError(
                f"{self._file.parent} was written by a newer napari-shir. Upgrade to open it."
            )
        return version

    def _migrate(self, db: sqlite3.Connection) -> None:
        for migration in MIGRATIONS[self._version(db) :]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


class _MigratedCopy:
    """An in-memory, migrated copy of an older read-only catalogue, renewed when it changes."""

    def __init__(self, file: Path, migrate: Callable[[sqlite3.Connection], None]) -> None:
        self._file, self._migrate, self._lock = file, migrate, threading.Lock()
        self._stamp: tuple[int, int] | None = None
        self._uri = ""
        self._holder: Connection | None = None  # the copy lasts while a connection to it is open

    def connect(self) -> Connection:
        with self._lock:
            status = self._file.stat()
            if (stamp := (status.st_size, status.st_mtime_ns)) != self._stamp:
                uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
                copy = _connect(self._file, uri)
                with closing(_connect(self._file)) as original:
                    original.backup(copy)
                self._migrate(copy)
                self._stamp, self._uri, self._holder = stamp, uri, copy
            db = _connect(self._file, self._uri)
        db.execute("PRAGMA query_only = ON")
        return db


def _connect(file: Path, uri_of_copy: str = "") -> Connection:
    source, is_uri = uri_of_copy or file, bool(uri_of_copy)
    db = sqlite3.connect(
        source, timeout=BUSY_TIMEOUT_S, isolation_level=None, factory=Connection, uri=is_uri
    )
    db.root, db.row_factory = file.parent, sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA trusted_schema = OFF")  # the file may be a stranger's
    db.execute("PRAGMA secure_delete = ON")  # a removed case leaves no bytes behind
    return db


def library_root(db: sqlite3.Connection) -> Path:
    """Return the folder of the library that this connection belongs to."""
    assert isinstance(db, Connection)
    return db.root


def mark_archive_changed(db: sqlite3.Connection) -> None:
    """Tell every engine on this library that what it searches is out of date."""
    db.execute("INSERT INTO past_revisions SELECT archive_revision FROM state")
    db.execute("UPDATE state SET archive_revision = random()")


def is_outage(error: Exception) -> bool:
    """Tell whether an error means that the library is gone, busy, full or read-only.

    Any other error means that it refused the change, so trying again would not help.
    """
    cause = error.__cause__ if isinstance(error, LibraryError) else error
    is_refusal = isinstance(cause, sqlite3.IntegrityError)
    return isinstance(cause, OSError | sqlite3.Error) and not is_refusal
