"""A library's cases, numbered so that arrays can describe them, and followed as they change."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Library
from napari_shir.library.case_rows import CaseRow, changed_cases
from napari_shir.library.records import patient_key
from napari_shir.search.growing import Growing

Labels = tuple[str, ...]

_SAMPLING_STEP = 61
_CASES_AT_ONCE = 20_000  # a reader holds up the catalogue's writers
_FACTS = np.dtype([("paths_stamp", np.int64), ("label_set", np.int32), ("has_slides", bool)])


class Rows:
    """Kept as plain tuples, which Python's garbage collector soon stops visiting."""

    def __init__(self) -> None:
        self.cells: list[tuple[Any, ...]] = []

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, number: int) -> CaseRow:
        return CaseRow._make(self.cells[number])


class Register:
    """A case that changes gets a new number, so what is known of a number never goes stale."""

    def __init__(self, library: Library) -> None:
        self.rows = Rows()  # by number
        self.numbers: dict[str, int] = {}  # of the cases as they are now
        self.label_sets: dict[Labels, int] = {}
        self._last_change, self._catalogue = 0, library.catalogue
        self._patient_numbers: dict[str, int] = {}
        self._patients, self._facts = Growing(np.int32), Growing(_FACTS)
        self._diagnosed, self._with_report = Growing(bool), Growing(bool)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def diagnosed(self) -> NDArray[np.bool_]:
        """Which numbers may be recommended."""
        return self._diagnosed.values

    @property
    def with_report(self) -> NDArray[np.bool_]:
        return self._with_report.values

    @property
    def facts(self) -> NDArray[np.void]:
        """By number: `paths_stamp`, `has_slides`, and `label_set`, as `label_sets` numbers them."""
        return self._facts.values

    def follow(self) -> None:
        while True:
            with self._catalogue.read() as db:
                changes = changed_cases(db, self._last_change, _CASES_AT_ONCE)
                if changes.removed and self.numbers:  # the catalogue does not keep their ids
                    listed = db.execute("SELECT id FROM cases")
                    self._retire(self.numbers.keys() - (case_id for (case_id,) in listed))
            self.add(changes.rows)
            self._last_change = changes.last_change
            if len(changes.rows) + len(changes.removed) < _CASES_AT_ONCE:
                return

    def add(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Each has the fields of a `CaseRow`."""
        if not rows:
            return
        columns = dict(zip(CaseRow._fields, zip(*rows, strict=True), strict=True))
        self._retire(columns["case_id"])
        facts = np.empty(len(rows), _FACTS)
        facts["paths_stamp"] = columns["paths_stamp"]
        facts["label_set"] = _numbered(columns["labels"], self.label_sets)
        facts["has_slides"] = list(map(bool, columns["slide_ids"]))
        self._facts.extend(facts)
        self._patients.extend(
            _numbered(map(patient_key, columns["patient_id"]), self._patient_numbers)
        )
        self._diagnosed.extend(list(map(bool, columns["labels"])))
        self._with_report.extend(columns["has_report"])
        start = len(self)
        self.rows.cells += rows
        self.numbers.update(zip(columns["case_id"], range(start, len(self)), strict=True))

    def find(self, case_id: str) -> CaseRow | None:
        number = self.numbers.get(case_id)
        return None if number is None else self.rows[number]

    def of_patients(self, patients: Iterable[str]) -> list[int]:
        """The numbers of their cases, diagnosed or not."""
        if not (keys := self._patient_numbers.keys() & set(map(patient_key, patients))):
            return []
        own = np.isin(self._patients.values, [self._patient_numbers[key] for key in keys])
        numbers = np.flatnonzero(own).tolist()
        return [n for n in numbers if self.numbers.get(self.rows[n].case_id) == n]

    def labels_among(self, chosen: NDArray[np.bool_]) -> frozenset[str]:
        """Every label that one of these cases has."""
        numbers, sets = self.facts["label_set"][: len(chosen)], self.label_sets

        def of_every(step: int) -> frozenset[str]:
            counts = np.bincount(numbers[::step][chosen[::step]], minlength=len(sets))
            return frozenset(x for labels, n in sets.items() if counts[n] for x in labels)

        # In a large archive a sample mostly has them all, and spares each query a pass.
        sampled = of_every(_SAMPLING_STEP)
        return sampled if all(map(sampled.issuperset, sets)) else of_every(1)

    def _retire(self, case_ids: Iterable[str]) -> None:
        retired = [self.numbers.pop(key) for key in self.numbers.keys() & case_ids]
        self.diagnosed[retired] = self.with_report[retired] = False


def _numbered(values: Iterable[Any], numbers: dict[Any, int]) -> list[int]:
    return [numbers.setdefault(value, len(numbers)) for value in values]
