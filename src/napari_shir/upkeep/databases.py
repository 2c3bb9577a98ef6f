"""Damage to the catalogue, which is never repaired, and to the caches, which are made again."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from napari_shir.errors import LibraryError
from napari_shir.library import Library
from napari_shir.library.cache_file import is_damage
from napari_shir.library.catalogue import CATALOGUE_NAME
from napari_shir.upkeep.damage import Damage
from napari_shir.wording import counted

_RESTORE = "Keep a copy of the library as it is, and restore it from a backup."


def catalogue_damage(library: Library) -> Iterator[Damage]:
    """Not even an index is rebuilt: where it disagrees with its table, either may be wrong."""
    file = library.root / CATALOGUE_NAME
    try:
        with library.catalogue.read() as db:
            verdict = " ".join(db.execute("PRAGMA integrity_check(1)").fetchone()[0].split())
            if verdict != "ok":
                raise LibraryError(f"{file} is damaged ({verdict}). {_RESTORE}")
            dangling = Counter((row[0], row[2]) for row in db.execute("PRAGMA foreign_key_check"))
    except LibraryError as error:
        yield Damage("catalogue", str(error))
        return
    for (table, parent), count in dangling.items():
        rows = counted(count, "row")
        problem = f"{file} has lost {parent} that are named by {rows} of {table}."
        yield Damage("catalogue", problem, _RESTORE)


def cache_damage(library: Library) -> Iterator[Damage]:
    for file in sorted(library.root.glob("cache/[!.]*.sqlite")):
        if _is_damaged(file):
            problem = f"The search index {file} was damaged."
            yield Damage("cache", problem, "It was removed, to be built again.", file.unlink)


def _is_damaged(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        return is_damage(error)
