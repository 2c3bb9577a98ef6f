"""Keep rows that can be rebuilt in SQLite files in a library's cache."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import BUSY_TIMEOUT_S

_COLUMNS = {  # by table; the first column is the key. `erasure/traces.py` erases from them.
    "reports": "key TEXT PRIMARY KEY, terms BLOB, weights BLOB, rest TEXT",
    "slides": "key TEXT PRIMARY KEY, count INTEGER, total BLOB",
    "hash_codes": "path_key TEXT PRIMARY KEY, code BLOB",
}

CacheRow = tuple[Any, ...]  # its key first


class CacheTable:
    """Keeps rows by key in a cache file. The file and its table are made on first use."""

    def __init__(self, file: Path, name: Literal["reports", "slides", "hash_codes"]) -> None:
        self._file, self._name, self._table = file, name, f"{name} ({_COLUMNS[name]})"

    def find(self, keys: Iterable[str]) -> dict[str, CacheRow]:
        """Return the rows that are kept under any of these keys."""
        query = f"SELECT * FROM {self._name} WHERE {_COLUMNS[self._name].split()[0]} = ?"
        with cache_transaction(self._file, self._table) as db:
            return {key: row for key in keys if (row := db.execute(query, (key,)).fetchone())}

    def save(self, rows: Sequence[CacheRow]) -> None:
        """Keep one row or more, each in place of any with the same key."""
        places = ", ".join("?" * len(rows[0]))
        with cache_transaction(self._file, self._table) as db:
            db.executemany(f"REPLACE INTO {self._name} VALUES ({places})", rows)


@contextmanager
def cache_transaction(file: Path, *tables: str) -> Iterator[sqlite3.Connection]:
    """Open a cache file for one transaction, creating each table, given as "name (columns)"."""
    try:
        file.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(file, timeout=BUSY_TIMEOUT_S)) as db, db:
            db.execute("PRAGMA trusted_schema = OFF")  # the file may be a stranger's
            db.execute("PRAGMA secure_delete = ON")  # a removed case leaves no bytes behind
            for table in tables:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield db
    except sqlite3.DatabaseError as error:
        raise LibraryError(
            f"Cannot use the search index {file}: {error}. Check that its drive is not full, and "
            "run `shir check`, which builds it again if it is damaged."
        ) from error


def is_damage(error: BaseException | None) -> bool:
    """Tell whether an error means that a file is damaged, not merely busy or out of reach."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_damaged(file: Path) -> bool:
    """Check all of a cache file for damage."""
    try:
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        return is_damage(error)
