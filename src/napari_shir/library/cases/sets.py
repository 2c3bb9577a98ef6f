"""Named sets of cases, and the search term that makes one a worklist."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.library.labels.names import label_key

MAX_NAME_CHARACTERS = 60
Members = dict[str, frozenset[str]]  # the ids of each set's cases, by the set's name

# Not `set=`, which finds a table's column of that name. A quote in a name is written twice.
_TERM = re.compile(r'(?<!\S)set:(?:"((?:[^"]|"")*)"?|(\S*))', re.IGNORECASE)


def set_term(name: str) -> str:
    """Write the search that finds a set's cases."""
    return 'set:"' + name.replace('"', '""') + '"'


def split_search(search: str) -> tuple[list[str], str]:
    """Return the names of the sets in a search, and the rest of it."""
    names = [quoted.replace('""', '"') or bare for quoted, bare in _TERM.findall(search)]
    return names, _TERM.sub(" ", search)


def find_set(names: Iterable[str], name: str) -> str | None:
    """Return the one of these names that differs from `name` at most in case and spacing."""
    return next((known for known in names if label_key(known) == label_key(name)), None)


def set_in(names: Collection[str], search: str) -> str | None:
    """Return the first of these sets that a search names, if it names any."""
    return next(filter(None, (find_set(names, name) for name in split_search(search)[0])), None)


def checked_name(name: str, taken: Iterable[str]) -> str:
    """Tidy the name for a set, or raise a `LibraryError` that says why it cannot be used."""
    name = " ".join(name.split())
    if not name:
        raise LibraryError("A set needs a name.")
    if len(name) > MAX_NAME_CHARACTERS:
        raise LibraryError(f"A set's name can have at most {MAX_NAME_CHARACTERS} characters.")
    if known := find_set(taken, name):
        raise LibraryError(f"There is already a set called {known}. Choose another name.")
    return name


def select_sets(db: sqlite3.Connection) -> Members:
    """Load every set, in the order of their names."""
    members = defaultdict(list)
    for set_id, case_id in db.execute("SELECT set_id, case_id FROM case_set_members"):
        members[set_id].append(case_id)
    rows = db.execute("SELECT id, name FROM case_sets ORDER BY folded")
    return {name: frozenset(members[set_id]) for set_id, name in rows}


def delete_sets_of_only(db: sqlite3.Connection, case_id: str) -> None:
    """Delete the sets that have no other case than this one: a name may be its patient's."""
    sets = "SELECT set_id FROM case_set_members WHERE case_id"
    db.execute(f"DELETE FROM case_sets WHERE id IN ({sets} = ? EXCEPT {sets} != ?)", [case_id] * 2)


class CaseSets:
    """Reads and changes a library's named sets of cases. It is `Library.sets`.

    Letter case and spacing do not make a new name. Each change raises a `LibraryError`, and changes
    nothing, if a name cannot be used or the library lacks the set or one of the cases.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def all(self) -> Members:
        """Return the ids of each set's cases, by the set's name."""
        return self._catalogue.load(select_sets)

    def create(self, name: str, case_ids: Iterable[str] = ()) -> int:
        """Make a set of these cases, and return how many it has."""
        with self._changing() as db:
            name = checked_name(name, _names(db))
            db.execute("INSERT INTO case_sets VALUES (NULL, ?, ?)", (name, label_key(name)))
            return _add(db, name, case_ids)

    def add(self, name: str, case_ids: Iterable[str]) -> int:
        """Add cases to a set, and return how many of them were not in it yet."""
        with self._changing() as db:
            return _add(db, name, case_ids)

    def remove(self, name: str, case_ids: Iterable[str]) -> int:
        """Take cases out of a set, and return how many of them were in it."""
        with self._changing() as db:
            set_id = _require_set(db, name)
            query = "DELETE FROM case_set_members WHERE set_id = ? AND case_id = ?"
            return db.executemany(query, ((set_id, case_id) for case_id in case_ids)).rowcount

    def rename(self, name: str, new_name: str) -> None:
        """Give a set another name."""
        with self._changing() as db:
            set_id = _require_set(db, name)
            new_name = checked_name(new_name, _names(db, but=set_id))
            query = "UPDATE case_sets SET name = ?, folded = ? WHERE id = ?"
            db.execute(query, (new_name, label_key(new_name), set_id))

    def delete(self, name: str) -> None:
        """Delete a set. Its cases stay in the library."""
        with self._changing() as db:
            db.execute("DELETE FROM case_sets WHERE id = ?", (_require_set(db, name),))

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._catalogue.write() as db:
            yield db
            mark_archive_changed(db)  # a set decides what a blinded reader's searches leave out


def _names(db: sqlite3.Connection, but: int | None = None) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM case_sets WHERE id IS NOT ?", (but,))]


def _require_set(db: sqlite3.Connection, name: str) -> int:
    row = db.execute("SELECT id FROM case_sets WHERE folded = ?", (label_key(name),)).fetchone()
    if row is None:
        raise LibraryError(f"The library has no set called {name}.")
    return row[0]


def _add(db: sqlite3.Connection, name: str, case_ids: Iterable[str]) -> int:
    set_id, listed = _require_set(db, name), json.dumps(list(case_ids))
    query = "SELECT value FROM json_each(?) EXCEPT SELECT id FROM cases"
    if unknown := db.execute(query, (listed,)).fetchone():
        raise LibraryError(f"The library has no case {unknown[0]}.")
    query = "INSERT OR IGNORE INTO case_set_members SELECT ?, value FROM json_each(?)"
    return db.execute(query, (set_id, listed)).rowcount
