"""Which cases a search may return: by label, by a report's category, or by a table's column."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.errors import ShirError
from napari_shir.library.catalogue.case_rows import CaseRow
from napari_shir.library.importing.case_table import header_key
from napari_shir.library.labels.names import split_labels, value_key
from napari_shir.library.reports import NOT_STATED, parse_category, table_organs
from napari_shir.options import MAX_FILTERS
from napari_shir.reports.categories import ORGAN, Rules
from napari_shir.search.growing_array import GrowingArray
from napari_shir.search.numbering import CaseNumbering

Categories = Callable[[Sequence[int], str], list[str | None]]  # cases' values of the one with a key
_Test = Callable[[range], list[bool]]  # of cases, by their numbers
_REMEMBERED_VALUES = 10_000


def is_label_filter(name: str) -> bool:
    """Whether a condition of this name is on the cases' labels."""
    return header_key(name) == "label"


class CaseFilters:
    """Applies `SearchOptions.where`, testing each case once for each condition. Thread-safe."""

    def __init__(self, numbering: CaseNumbering) -> None:
        self._rows = numbering.rows
        self._lock = threading.Lock()
        self._headers: set[str] = set()
        self._cases_seen = 0
        self._results: LRUCache[tuple[object, ...], GrowingArray] = LRUCache(MAX_FILTERS)

    def passing(
        self, where: Mapping[str, str], rules: Rules, categories: Categories
    ) -> NDArray[np.bool_]:
        """Return which cases meet every condition. A condition's values are divided by `;`."""
        with self._lock:
            count = len(self._rows)
            for columns in {self._rows[n].columns for n in range(self._cases_seen, count)}:
                self._headers.update(json.loads(columns))
            self._cases_seen, passing = count, np.ones(count, bool)
            for name, text in where.items():
                key = header_key(name)
                headers = tuple(h for h in sorted(self._headers) if header_key(h) == key)
                test = self._test(name, text, headers, rules, categories)
                condition = name, text, headers, rules.digest
                known = self._results.setdefault(condition, GrowingArray(bool))
                if len(known) < count:
                    known.extend(test(range(len(known), count)))
                passing &= known.values
        return passing

    def _test(
        self, name: str, text: str, headers: Sequence[str], rules: Rules, categories: Categories
    ) -> _Test:
        if not (wanted := split_labels(text)):
            raise ShirError(f"The filter on {name} has no value.")
        keys = set(map(value_key, wanted))

        @lru_cache(_REMEMBERED_VALUES)
        def has_value(values: tuple[str, ...]) -> bool:
            return not keys.isdisjoint(map(value_key, values or [NOT_STATED]))

        @lru_cache(_REMEMBERED_VALUES)
        def has_column(columns: str) -> bool:
            cells = json.loads(columns)
            return has_value(tuple(v for h in headers for v in split_labels(cells.get(h, ""))))

        def each(test: Callable[[CaseRow], bool]) -> _Test:
            return lambda numbers: [test(self._rows[number]) for number in numbers]

        if is_label_filter(name):
            return each(lambda row: has_value(row.labels))
        if header_key(name) == ORGAN and ORGAN in rules.categories:
            if not headers:  # then a misspelt organ is refused
                for value in wanted:
                    parse_category(rules, rules.categories[ORGAN], value)
            return self._organ_test(set(map(rules.organ_name, wanted)), rules, categories)
        if headers:  # the user's own column of that name knows better than the rules
            return each(lambda row: has_column(row.columns))
        if (category := rules.find(name)) is None:
            names = ", ".join(["label", *rules.categories, *sorted(self._headers)])
            raise ShirError(f"There is nothing called {name} to filter by. Choose from: {names}.")
        values = {parse_category(rules, category, value) for value in wanted}

        def is_stated(numbers: range) -> list[bool]:
            own = categories(numbers, category.key)
            return [v in values or (v and v.rstrip("abcd")) in values for v in own]  # T3 has T3a

        return is_stated

    def _organ_test(self, wanted: set[str], rules: Rules, categories: Categories) -> _Test:
        """Test the table's organ, and the report's for a case whose table gives none."""
        in_table = lru_cache(_REMEMBERED_VALUES)(lambda x: table_organs(json.loads(x), rules))

        def has_organ(numbers: range) -> list[bool]:
            organs = {number: in_table(self._rows[number].columns) for number in numbers}
            unlisted = [number for number, own in organs.items() if not own]
            for number, stated in zip(unlisted, categories(unlisted, ORGAN), strict=True):
                organs[number] = (rules.organ_name(stated or NOT_STATED),)
            return [not wanted.isdisjoint(own) for own in organs.values()]

        return has_organ
