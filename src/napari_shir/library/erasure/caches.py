"""What the databases in a library's cache hold of removed cases, slides and paths.

Each function reads the cache before the catalogue, so a case that arrives meanwhile is kept.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from napari_shir.errors import LibraryError
from napari_shir.library.cache.tables import cache_transaction, is_damage
from napari_shir.library.catalogue.database import Catalogue
from napari_shir.reports.analysis import text_digest

_REPORTS_AT_ONCE = 2_000  # a reader holds up the catalogue's writers


def cache_databases(folder: Path) -> list[Path]:
    """Without links, which could lead outside the library."""
    return [file for file in sorted(folder.glob("[!.]*.sqlite")) if not file.is_symlink()]


def erase_caches(catalogue: Catalogue, folder: Path) -> None:
    """A database that is damaged, or of a layout unknown here, is deleted: it can be made again."""
    for file in cache_databases(folder):
        try:
            with cache_transaction(file) as db:
                listed = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                tables = frozenset(name for (name,) in listed)
                if erase := _ERASERS.get(tables):
                    erase(db, catalogue)
        except LibraryError as error:
            if not is_damage(error.__cause__):
                raise
            file.unlink()
        else:
            if tables and not erase:
                file.unlink()


def _erase_reports(db: sqlite3.Connection, catalogue: Catalogue) -> None:
    """A text that another case has too is that case's."""
    unused, after = {key for (key,) in db.execute("SELECT key FROM reports")}, 0
    query = "SELECT rowid, report FROM cases WHERE rowid > ? AND report IS NOT NULL ORDER BY rowid"
    while unused:
        with catalogue.read() as listed:
            rows = listed.execute(f"{query} LIMIT {_REPORTS_AT_ONCE}", (after,)).fetchall()
        if not rows:
            break
        unused.difference_update(text_digest(text) for _, text in rows)
        after = rows[-1][0]
    db.executemany("DELETE FROM reports WHERE key = ?", ((key,) for key in unused))


def _erase_patches(db: sqlite3.Connection, catalogue: Catalogue) -> None:
    keys = [key for (key,) in db.execute("SELECT key FROM slides")]
    with catalogue.read() as listed:
        kept = {fingerprint for (fingerprint,) in listed.execute("SELECT fingerprint FROM slides")}
    unused = ((key,) for key in keys if key.partition("@")[0] not in kept)
    db.executemany("DELETE FROM slides WHERE key = ?", unused)


_ERASERS: dict[frozenset[str], Callable[[sqlite3.Connection, Catalogue], None]] = {
    frozenset({"reports"}): _erase_reports,
    frozenset({"slides"}): _erase_patches,
}
