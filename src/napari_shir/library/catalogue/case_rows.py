"""The catalogue's rows for cases. Every case is loaded through `select_case_cells`."""

import json
import sqlite3
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from napari_shir.errors import LibraryError
from napari_shir.library.records import Case

_CASES = """SELECT id, {stamps}, patient_id, fold, report IS NOT NULL, columns,
    (SELECT group_concat(label_id) FROM case_labels WHERE case_labels.case_id = cases.id),
    (SELECT group_concat(id) FROM slides WHERE slides.case_id = cases.id AND NOT replaced)
    FROM cases {join} WHERE {clause}"""
_STAMPED = {"stamps": "change, paths_stamp", "join": "JOIN case_changes ON case_id = cases.id"}
_UNSTAMPED = {"stamps": "0, 0", "join": ""}

CaseCells = tuple[Any, ...]  # a `CaseRow` as a plain tuple, which the garbage collector skips


class CaseRow(NamedTuple):
    """A case as it is stored, left unparsed because an engine holds every case of the archive."""

    case_id: str
    change: int  # rises with every change to any case
    paths_stamp: int  # stays the same for as long as its slides and paths do
    patient_id: str
    fold: str | None
    has_report: bool
    columns: str  # as JSON
    labels: tuple[str, ...]
    slide_ids: str | None  # divided by commas

    def parsed(self) -> Case:
        """Convert the row to a `Case`."""
        return _parsed(self)


def _parsed(cells: CaseCells) -> Case:
    case_id, _, _, patient_id, fold, has_report, columns, labels, slides = cells
    slide_ids = tuple(sorted(map(int, slides.split(",")))) if slides else ()
    return Case(case_id, patient_id, labels, slide_ids, fold, has_report, json.loads(columns))


def select_case_cells(
    db: sqlite3.Connection, clause: str, *values: object, stamped: bool = False
) -> list[CaseCells]:
    """Load the cases that `clause` chooses. It follows WHERE, and may order and limit them.

    `change` and `paths_stamp` are slow to look up, so they are 0 unless `stamped` is true.
    """
    listed = db.execute("SELECT id, name FROM labels ORDER BY key")
    names = {str(label_id): (place, name) for place, (label_id, name) in enumerate(listed)}

    @cache
    def labels(ids: str | None) -> tuple[str, ...]:
        own = filter(None, map(names.get, ids.split(",") if ids else ()))
        return tuple(name for _, name in sorted(own))

    found = db.execute(_CASES.format(clause=clause, **_STAMPED if stamped else _UNSTAMPED), values)
    found.row_factory = None
    return [
        (case_id, change, stamp, patient, fold, bool(report), columns, labels(label_ids), slides)
        for case_id, change, stamp, patient, fold, report, columns, label_ids, slides in found
    ]


def case_rows(db: sqlite3.Connection, case_ids: list[str]) -> list[CaseRow]:
    """Load those of these cases that the library has, in the order of their ids."""
    chosen = "id IN (SELECT value FROM json_each(?)) ORDER BY id"
    rows = select_case_cells(db, chosen, json.dumps(case_ids), stamped=True)
    return list(map(CaseRow._make, rows))


def select_cases(db: sqlite3.Connection, where: str = "1", *values: object) -> list[Case]:
    """Load and parse the cases that meet a condition, in the order of their ids."""
    return list(map(_parsed, select_case_cells(db, f"{where} ORDER BY id", *values)))


def case_exists(db: sqlite3.Connection, case_id: str) -> bool:
    """Tell whether the catalogue has a case with this id."""
    return bool(db.execute("SELECT 1 FROM cases WHERE id = ?", (case_id,)).fetchone())


def require_case(db: sqlite3.Connection, case_id: str) -> Case:
    """Load one case, or raise a `LibraryError` if there is none with this id."""
    if not (found := select_cases(db, "id = ?", case_id)):
        raise LibraryError(f"The library has no case {case_id}.")
    return found[0]


@dataclass(frozen=True)
class CaseChanges:
    """A batch of changes to the cases, for a caller that keeps its own copy up to date."""

    rows: list[CaseCells]  # of the cases that were added or changed
    remaining_ids: set[str] | None  # set if a case was removed, whose id is no longer stored
    count: int
    last_change: int


def changed_cases(db: sqlite3.Connection, after_change: int, most: int) -> CaseChanges:
    """Load the next changes after the one with this number, which is 0 at the start."""
    run = "SELECT change FROM case_changes WHERE change > ? ORDER BY change LIMIT ?"
    query = f"SELECT count(*), coalesce(max(change), ?) FROM ({run})"
    count, last = db.execute(query, (after_change, after_change, most)).fetchone()
    chosen = "change > ? AND change <= ? ORDER BY change"
    rows = select_case_cells(db, chosen, after_change, last, stamped=True)
    remaining = None
    if after_change and len(rows) < count:
        remaining = {case_id for (case_id,) in db.execute("SELECT id FROM cases")}
    return CaseChanges(rows, remaining, count, last)
