"""A list of ids or keys that can be searched, and that loads from a cache in a moment."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.table_cache import Columns, packed, unpacked

_MOST_CHARACTERS = 128  # a longer name is kept apart, or it would widen every other


class NameList:
    """Names by position. It only grows, and a name may come again.

    Restored names stay in a sorted array of bytes. A million strings, with a dictionary of them,
    would take most of a second to make.
    """

    def __init__(self) -> None:
        self._sorted = np.empty(0, "S1")
        self._order = self._ranks = np.empty(0, np.int32)  # position by rank, and the inverse
        self._apart: dict[int, str] = {}  # restored names that `_sorted` has as blanks
        self._later: list[str] = []
        self._positions: dict[str, int] = {}  # of those, and of the later ones

    def __len__(self) -> int:
        return len(self._ranks) + len(self._later)

    def __getitem__(self, position: int) -> str:
        if position >= len(self._ranks):
            return self._later[position - len(self._ranks)]
        return self._apart.get(position, self._sorted[self._ranks[position]].decode())

    def __iter__(self) -> Iterator[str]:
        restored = map(bytes.decode, self._sorted.take(self._ranks).tolist())
        return chain(map(self._apart.get, count(), restored), self._later)

    def extend(self, names: Sequence[str]) -> None:
        """Append names."""
        start = len(self)
        self._later += names
        self._positions.update(zip(names, count(start)))

    def position(self, name: str) -> int:
        """Return a name's last position, or -1 if the list lacks it."""
        if name in self._positions or not len(self._sorted):
            return self._positions.get(name, -1)
        # A longer name would have the whole array converted to its width.
        if (encoded := _encoded(name)) is None or len(encoded) > self._sorted.itemsize:
            return -1
        rank = self._sorted.searchsorted(encoded)
        is_found = rank < len(self._sorted) and self._sorted[rank] == encoded
        return int(self._order[rank]) if is_found else -1

    def find(self, names: Iterable[str]) -> NDArray[np.intp]:
        """Return the `position` of each name."""
        return np.fromiter(map(self.position, names), np.intp)

    def find_all(self, other: "NameList", start: int, stop: int) -> NDArray[np.intp]:
        """`find` the names of another list, from `start` to `stop`. None may come twice in this."""
        restored = len(other._ranks)
        if start or stop < restored or other._apart or not len(self._sorted):
            return self.find([other[position] for position in range(start, stop)])
        ranks = self._sorted.searchsorted(other._sorted).clip(max=len(self._sorted) - 1)
        found, is_found = np.full(stop, -1), self._sorted[ranks] == other._sorted
        found[other._order[is_found]] = self._order[ranks[is_found]]
        rest = np.flatnonzero(found < 0)
        found[rest] = self.find([other[position] for position in rest.tolist()])
        return found

    def columns(self, title: str, is_kept: Iterable[bool] | None = None) -> Columns:
        """Describe the names that are kept, which must all differ, for `restore`."""
        names = list(self if is_kept is None else compress(self, is_kept))
        encoded = list(map(_encoded, names))
        values = np.array([name or b"" for name in encoded], "S")
        order = values.argsort().astype(np.int32)
        apart = ((n, names[n]) for n, name in enumerate(encoded) if name is None)
        return {title: values[order], f"{title}_order": order, f"{title}_apart": packed(apart)}

    def restore(self, title: str, columns: Columns) -> None:
        """Fill an empty list from `columns`."""
        self._sorted, self._order = columns[title], columns[f"{title}_order"]
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(self._order))
        self._apart = dict(unpacked(columns[f"{title}_apart"]))
        self._positions = {name: position for position, name in self._apart.items()}


def _encoded(name: str) -> bytes | None:
    """Return a name as the array holds it, or None if it is kept apart."""
    return name.encode() if 0 < len(name) <= _MOST_CHARACTERS and name.isprintable() else None
