"""The rows of a library's cases, by their numbers in the `CaseNumbering`."""

from collections.abc import Sequence

import numpy as np

from napari_shir.library.catalogue.case_rows import CaseCells, CaseRow
from napari_shir.library.name_list import NameList
from napari_shir.library.table_cache import Columns, packed, unpacked
from napari_shir.search.ranking import Mask

_BLOCK_ROWS = 32
_LABELS = CaseRow._fields.index("labels")


class NumberedRows:
    """Cases by number, kept as plain tuples, which the garbage collector soon stops visiting.

    Rows that come from a cache stay as JSON until one of their block is asked for.
    """

    def __init__(self) -> None:
        self.case_ids = NameList()
        self._content, self._block_ends = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._blocks: dict[int, list[CaseCells]] = {}
        self._restored_count = 0
        self._later: list[CaseCells] = []

    def __len__(self) -> int:
        return len(self.case_ids)

    def __getitem__(self, number: int) -> CaseRow:
        return CaseRow._make(self._cells(number))

    def extend(self, rows: Sequence[CaseCells]) -> None:
        """Give these rows the next numbers."""
        self._later += rows
        self.case_ids.extend([row[0] for row in rows])

    def columns(self, is_kept: Mask) -> Columns:
        """Describe these rows, for `restore`."""
        numbers = np.flatnonzero(is_kept).tolist()
        starts = range(0, len(numbers), _BLOCK_ROWS)
        blocks = [packed(map(self._cells, numbers[at : at + _BLOCK_ROWS])) for at in starts]
        return {
            **self.case_ids.columns("case_ids", is_kept),
            "rows": np.concatenate([self._content[:0], *blocks]),
            "block_ends": np.cumsum([0, *map(len, blocks)]),
        }

    def restore(self, columns: Columns) -> None:
        """Take the first rows from `columns`."""
        self._content, self._block_ends = columns["rows"], columns["block_ends"]
        self.case_ids.restore("case_ids", columns)
        self._restored_count = len(self.case_ids)

    def _cells(self, number: int) -> CaseCells:
        if number >= self._restored_count:
            return self._later[number - self._restored_count]
        block, place = divmod(number, _BLOCK_ROWS)
        if block not in self._blocks:
            rows = unpacked(self._content[self._block_ends[block] : self._block_ends[block + 1]])
            for row in rows:
                row[_LABELS] = tuple(row[_LABELS])
            self._blocks[block] = list(map(tuple, rows))
        return self._blocks[block][place]
