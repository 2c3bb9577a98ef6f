"""Numbers a library's cases, so that arrays can describe them, and follows their changes."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Library, patient_key
from napari_shir.library.cases.archive import archive_version, descends_from
from napari_shir.library.catalogue.case_rows import CaseCells, CaseRow, changed_cases
from napari_shir.library.catalogue.slide_rows import slide_keys
from napari_shir.library.name_list import NameList
from napari_shir.library.table_cache import LEAST_ROWS, Columns, TableCache, packed, unpacked
from napari_shir.search.growing_array import GrowingArray
from napari_shir.search.numbered_rows import NumberedRows
from napari_shir.search.ranking import Mask, Scores, agreement, best_first, label_counts

Labels = tuple[str, ...]

_SAMPLING_STEP = 61
_CASES_AT_ONCE = 20_000  # a long read would block the catalogue's writers
_FACTS = np.dtype([("patient", np.int32), ("label_set", np.int32), ("has_slides", bool)])
_SLIDE = np.dtype([("id", np.int64), ("number", np.int64)])


class RankedCase(NamedTuple):
    """A case in a ranking."""

    number: int
    score: float
    case_id: str


class CaseSlides(NamedTuple):
    """The H&E slides of numbered cases, in the order of those numbers. The lists only grow."""

    keys: NameList  # content keys; it may be longer than the arrays
    ids: NDArray[np.int64]
    numbers: NDArray[np.int64]


class CaseNumbering:
    """Numbers a library's cases. Thread-safe.

    A case that changes gets a new number, so what is known of a number never goes stale. `labels`,
    by case id, replace the library's own. A large library starts from a cache, and then follows the
    changes since that was saved.
    """

    def __init__(self, library: Library, labels: Mapping[str, Labels] | None = None) -> None:
        self.rows, self._given_labels = NumberedRows(), labels
        self._is_current = GrowingArray(bool)  # whether a number is its case as that is now
        self._label_sets: dict[Labels, int] = {}
        self._patient_keys = NameList()
        self._last_change, self._library, self._lock = 0, library, threading.RLock()
        self._facts = GrowingArray(_FACTS)
        self._diagnosed, self._with_report = GrowingArray(bool), GrowingArray(bool)
        self._slide_keys = NameList()
        self._slides = GrowingArray(_SLIDE)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def case_count(self) -> int:
        """How many cases there are. `len` also counts the numbers that are no longer used."""
        return int(np.count_nonzero(self._is_current.values))

    @property
    def with_report(self) -> Mask:
        """Which cases have a report."""
        return self._with_report.values

    @property
    def with_slides(self) -> Mask:
        """Which cases have a slide, of any stain."""
        return self._facts.values["has_slides"]

    @property
    def patients(self) -> NDArray[np.int32]:
        """A number for each case's patient."""
        return self._facts.values["patient"]

    def slides(self, count: int) -> CaseSlides:
        """List the slides of the first `count` cases, if those were diagnosed when numbered."""
        with self._lock:
            slides = self._slides.values
            slides = slides[: bisect_left(slides["number"], count)]
            return CaseSlides(self._slide_keys, slides["id"], slides["number"])

    def follow(self) -> None:
        """Take in the cases that have come, changed or gone."""
        with self._lock:
            if self._last_change or self._given_labels:
                self._catch_up()
            else:
                self._start()

    def diagnosed(self, without: Iterable[str] = ()) -> Mask:
        """Return which cases may be recommended, leaving out those with these ids."""
        with self._lock:
            mask = self._diagnosed.values.copy()
            mask[self.numbers_of(without)] = False
            return mask

    def numbers_of(self, case_ids: Iterable[str]) -> list[int]:
        """Look up these cases' numbers, in order, skipping any that the library lacks."""
        with self._lock:
            numbers = self.rows.case_ids.find(case_ids)
            numbers = numbers[numbers >= 0]
            return numbers[self._is_current.values[numbers]].tolist()

    def find(self, case_ids: Iterable[str]) -> list[CaseRow]:
        """Look up these cases' rows, skipping any that the library lacks."""
        return [self.rows[number] for number in self.numbers_of(case_ids)]

    def split_by_patient(self, patients: Iterable[str]) -> tuple[list[CaseRow], Mask]:
        """Return these patients' cases, diagnosed or not, and everyone else's diagnosed cases."""
        with self._lock:
            numbers = self._patient_keys.find(map(patient_key, patients))
            if not (numbers >= 0).any():
                return [], self.diagnosed()
            is_own = np.isin(self.patients, numbers)
            own = [self.rows[n] for n in np.flatnonzero(is_own & self._is_current.values).tolist()]
            return own, self._diagnosed.values & ~is_own

    def labels_among(self, chosen: Mask) -> frozenset[str]:
        """Collect every label that one of these cases has."""
        sets, numbers = self._label_sets_of(len(chosen))

        def of_every(step: int) -> frozenset[str]:
            counts = np.bincount(numbers[::step][chosen[::step]], minlength=len(sets))
            return frozenset(x for n in np.flatnonzero(counts).tolist() for x in sets[n])

        # In a large archive a sample mostly has them all, and spares each query a pass.
        sampled = of_every(_SAMPLING_STEP)
        return sampled if all(map(sampled.issuperset, sets)) else of_every(1)

    def label_counts(self, chosen: Mask) -> Counter[str]:
        """Count how many of the masked cases have each label."""
        sets, numbers = self._label_sets_of(len(chosen))
        return label_counts(sets, numbers[chosen])

    def count_labels(self, cases: Iterable[RankedCase]) -> Counter[str]:
        """Count how many of these cases have each label."""
        return Counter(label for case in cases for label in self.rows[case.number].labels)

    def agreement(self, shares: Mapping[str, float], count: int) -> Scores:
        """Compute how well each of the first `count` cases' labels fit a differential."""
        sets, numbers = self._label_sets_of(count)
        return agreement(sets, shares)[numbers]

    def best(self, scores: Scores, count: int, label: str | None = None) -> list[RankedCase]:
        """List the best-scoring cases, with this label if one is given. Ties go by case id."""
        if label is not None:
            sets, numbers = self._label_sets_of(len(scores))
            scores = np.where(np.array([label in own for own in sets])[numbers], scores, np.nan)
        ids, best = self.rows.case_ids, best_first(scores, count)
        found = map(
            RankedCase, best.tolist(), scores[best].tolist(), map(ids.__getitem__, best.tolist())
        )
        return sorted(found, key=lambda own: (-own.score, own.case_id))[:count]

    def _label_sets_of(self, count: int) -> tuple[list[Labels], NDArray[np.int32]]:
        """Every set of labels, and which of them each of the first `count` cases has."""
        with self._lock:
            return list(self._label_sets), self._facts.values["label_set"][:count]

    def _start(self) -> None:
        """Read every case, from the cache where it can. Save that anew if it lacked many."""
        library, mark = self._library, archive_version(self._library)
        if mark.last_change < LEAST_ROWS:
            return self._catch_up()
        cache = TableCache(library, "cases")
        if columns := cache.load():
            revision, label_revision, last_change = columns["mark"].tolist()
            is_past = descends_from(library, revision) and last_change <= mark.last_change
            if is_past and label_revision == mark.label_revision:
                self._restore(columns)
                self._last_change = last_change
        restored = len(self)
        self._catch_up()
        if len(self) - restored >= LEAST_ROWS and archive_version(library) == mark:
            numbers = [mark.state.archive_revision, mark.label_revision, self._last_change]
            cache.save({"mark": np.array(numbers), **self._columns()})
        return None

    def _columns(self) -> Columns:
        """Describe the cases as they are now, numbered anew without gaps."""
        kept = self._is_current.values
        is_kept = kept[self._slides.values["number"]]
        slides = self._slides.values[is_kept]
        slides["number"] = kept.cumsum()[slides["number"]] - 1
        return {
            **self.rows.columns(kept),
            "facts": self._facts.values[kept],
            "diagnosed": self._diagnosed.values[kept],
            "with_report": self.with_report[kept],
            "label_sets": packed(self._label_sets),
            **self._patient_keys.columns("patients"),
            "slides": slides,
            **self._slide_keys.columns("slide_keys", is_kept),
        }

    def _restore(self, columns: Columns) -> None:
        self.rows.restore(columns)
        self._is_current.extend(np.ones(len(self), bool))
        self._facts.extend(columns["facts"])
        self._diagnosed.extend(columns["diagnosed"])
        self._with_report.extend(columns["with_report"])
        self._label_sets = {tuple(x): n for n, x in enumerate(unpacked(columns["label_sets"]))}
        self._patient_keys.restore("patients", columns)
        self._slides.extend(columns["slides"])
        self._slide_keys.restore("slide_keys", columns)

    def _catch_up(self) -> None:
        while self._take_changes() == _CASES_AT_ONCE:
            pass

    def _take_changes(self) -> int:
        with self._library.catalogue.read() as db:
            changes = changed_cases(db, self._last_change, _CASES_AT_ONCE)
            rows = list(map(CaseRow._make, changes.rows))
            if given := self._given_labels:
                rows = [row._replace(labels=given.get(row.case_id, row.labels)) for row in rows]
            slides = slide_keys(db, [row.case_id for row in rows if row.labels and row.slide_ids])
        if (remaining := changes.remaining_ids) is not None:
            self._retire(key for key in self.rows.case_ids if key not in remaining)
        if rows:
            numbers = {row.case_id: number for number, row in enumerate(rows, len(self))}
            self._add(list(map(tuple, rows)))
            numbered = sorted((numbers[case_id], own, key) for case_id, own, key in slides)
            self._slide_keys.extend([key for _, _, key in numbered])
            self._slides.extend(np.array([(own, number) for number, own, _ in numbered], _SLIDE))
        self._last_change = changes.last_change
        return changes.count

    def _add(self, rows: Sequence[CaseCells]) -> None:
        columns = dict(zip(CaseRow._fields, zip(*rows, strict=True), strict=True))
        self._retire(columns["case_id"])
        facts = np.empty(len(rows), _FACTS)
        patients, known = list(map(patient_key, columns["patient_id"])), self._patient_keys
        known.extend(list(dict.fromkeys(compress(patients, known.find(patients) < 0))))
        facts["patient"], sets = known.find(patients), self._label_sets
        facts["label_set"] = [sets.setdefault(labels, len(sets)) for labels in columns["labels"]]
        facts["has_slides"] = list(map(bool, columns["slide_ids"]))
        self._facts.extend(facts)
        self._diagnosed.extend(list(map(bool, columns["labels"])))
        self._with_report.extend(columns["has_report"])
        self._is_current.extend(np.ones(len(rows), bool))
        self.rows.extend(rows)

    def _retire(self, case_ids: Iterable[str]) -> None:
        retired = self.numbers_of(case_ids)
        for flags in (self._is_current, self._diagnosed, self._with_report):
            flags.values[retired] = False
