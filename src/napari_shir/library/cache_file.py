"""A SQLite file in a library's cache. Whatever it holds can be made again."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from napari_shir.errors import LibraryError

_BUSY_TIMEOUT_S = 30


@contextmanager
def cache_transaction(file: Path, *tables: str) -> Iterator[sqlite3.Connection]:
    """Each table is a name with its columns."""
    try:
        file.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(file, timeout=_BUSY_TIMEOUT_S)) as db, db:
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
    """Whether SQLite found its file damaged, and not merely busy or out of reach."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
