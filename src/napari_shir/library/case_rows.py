"""The catalogue's rows for cases."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from napari_shir.errors import LibraryError
from napari_shir.library.labels import labels_by_owner
from napari_shir.library.records import Case

_CHANGED = """SELECT case_id, change, paths_stamp, patient_id, fold, report IS NOT NULL, columns,
    (SELECT group_concat(label_id) FROM case_labels WHERE case_labels.case_id = cases.id),
    (SELECT group_concat(id) FROM slides WHERE slides.case_id = cases.id AND NOT replaced)
    FROM case_changes LEFT JOIN cases ON cases.id = case_changes.case_id"""


class CaseRow(NamedTuple):
    """A case at one moment, left unparsed: an engine holds every one of a large archive."""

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
        slide_ids = tuple(sorted(map(int, self.slide_ids.split(",")))) if self.slide_ids else ()
        rest = (self.fold, self.has_report, json.loads(self.columns))
        return Case(self.case_id, self.patient_id, self.labels, slide_ids, *rest)


@dataclass(frozen=True)
class Changes:
    rows: list[tuple[Any, ...]]  # with the fields of a `CaseRow`
    removed: list[str]
    last_change: int


def changed_cases(db: sqlite3.Connection, after_change: int, most: int) -> Changes:
    return _changes(db, "change > ? ORDER BY change LIMIT ?", after_change, most, last=after_change)


def case_rows(db: sqlite3.Connection, case_ids: list[str]) -> list[CaseRow]:
    chosen = "case_id IN (SELECT value FROM json_each(?)) ORDER BY case_id"
    return list(map(CaseRow._make, _changes(db, chosen, json.dumps(case_ids)).rows))


def _changes(db: sqlite3.Connection, where: str, *values: object, last: int = 0) -> Changes:
    listed = db.execute("SELECT id, name FROM labels ORDER BY key")
    names = {str(label_id): (place, name) for place, (label_id, name) in enumerate(listed)}

    @cache
    def labels(ids: str | None) -> tuple[str, ...]:
        return (
            tuple(name for _, name in sorted(map(names.__getitem__, ids.split(",")))) if ids else ()
        )

    rows, removed = [], []
    found = db.execute(f"{_CHANGED} WHERE {where}", values)
    found.row_factory = None
    for case_id, last, stamp, patient, fold, report, columns, label_ids, slides in found:
        if patient is None:
            removed.append(case_id)
        else:
            own = labels(label_ids)
            rows.append((case_id, last, stamp, patient, fold, bool(report), columns, own, slides))
    return Changes(rows, removed, last)


def select_cases(db: sqlite3.Connection, where: str = "1", *values: object) -> list[Case]:
    chosen = f"SELECT id FROM cases WHERE {where}"
    labels = labels_by_owner(db, "case", chosen, *values)
    slide_ids = defaultdict(list)
    for case_id, slide_id in db.execute(
        f"SELECT case_id, id FROM slides WHERE case_id IN ({chosen}) AND NOT replaced ORDER BY id",
        values,
    ):
        slide_ids[case_id].append(slide_id)
    rows = db.execute(
        "SELECT id, patient_id, fold, report IS NOT NULL, columns "
        f"FROM cases WHERE {where} ORDER BY id",
        values,
    )
    return [
        Case(key, patient, labels[key], tuple(slide_ids[key]), fold, bool(report), json.loads(more))
        for key, patient, fold, report, more in rows
    ]


def require_case(db: sqlite3.Connection, case_id: str) -> Case:
    if not (found := select_cases(db, "id = ?", case_id)):
        raise LibraryError(f"The library has no case {case_id}.")
    return found[0]
