"""The tables of many packs as one array, since a million objects would take long to make."""

from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.name_list import NameList
from napari_shir.library.table_cache import Columns, packed, unpacked

Rows = NDArray[np.intp]  # positions in a `SlideTable`

# After `pack` and `slot` come the numbers of an `IndexedSlide`, in its order.
ENTRY = np.dtype(
    [(name, "<i4") for name in ("pack", "slot", "start", "stop", "total")]
    + [("mpp", "<f8")]
    + [(name, "<i4") for name in ("tile_px", "tile_count", "side_cells", "width")]
    + [(name, "<i8") for name in ("offset", "summary_offset", "end")]
)


class PackTable(NamedTuple):
    """One pack's entries, whose `pack` and `slot` are not set yet."""

    pack: Path
    keys: list[str]
    entries: NDArray[np.void]  # ENTRY


class SlideTable:
    """Lists the entries of packs, pack by pack. It only grows, so a row never changes.

    Each slide's content key has a number, its *slot*, which all of the slide's entries share.
    """

    def __init__(self) -> None:
        self.entries = np.empty(0, ENTRY)
        self.packs: list[Path] = []
        self.keys = NameList()  # by slot
        self.listed: dict[str, range] = {}  # the rows of each pack that still exists, by its name

    def add(self, tables: Iterable[PackTable]) -> None:
        """Append packs. New keys get their slots in sorted order, so the packing does not count."""
        if not (tables := list(tables)):
            return
        keys = [key for table in tables for key in table.keys]
        self.keys.extend(sorted(set(compress(keys, self.keys.find(keys) < 0))))
        new, start = np.concatenate([table.entries for table in tables]), len(self.entries)
        new["slot"] = self.keys.find(keys)
        sizes = [len(table.keys) for table in tables]
        new["pack"] = np.repeat(len(self.packs) + np.arange(len(tables)), sizes)
        self._add_packs([table.pack for table in tables], sizes, start)
        self.entries = np.concatenate([self.entries, new])

    def listed_rows(self) -> Rows:
        """Return the rows of the packs that still exist."""
        is_listed = np.zeros(len(self.entries), bool)
        for rows in self.listed.values():
            is_listed[rows.start : rows.stop] = True
        return np.flatnonzero(is_listed)

    def columns(self) -> Columns:
        """Describe the sound packs that still exist, for `restore`."""
        entries = self.entries[self.listed_rows()]
        slots, entries["slot"] = np.unique(entries["slot"], return_inverse=True)
        entries["pack"] = np.unique(entries["pack"], return_inverse=True)[1]
        packs = [(name, len(rows)) for name, rows in self.listed.items() if rows]
        keys = self.keys.columns("keys", np.isin(np.arange(len(self.keys)), slots))
        return {"entries": entries, "packs": packed(packs), **keys}

    def restore(self, columns: Columns, present: Mapping[str, Path]) -> None:
        """Fill an empty table from `columns`. `present` has the folder of each pack that exists."""
        sizes = dict(unpacked(columns["packs"]))
        if sizes.keys() & present.keys():
            self.keys.restore("keys", columns)
            packs = [present.get(name, Path()) / name for name in sizes]
            self._add_packs(packs, sizes.values(), 0)
            self.entries = columns["entries"]

    def _add_packs(self, packs: list[Path], sizes: Iterable[int], start: int) -> None:
        self.packs += packs
        for pack, size in zip(packs, sizes, strict=True):
            self.listed[pack.name] = range(start, start := start + size)
