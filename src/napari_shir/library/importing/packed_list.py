"""A list of rows that takes a small part of the memory that their objects would."""

import pickle
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import TypeVar

_BLOCK_ITEMS = 128

Item = TypeVar("Item")


class PackedList(Collection[Item]):
    """Keeps items in compressed blocks, which never leave the process. It is read from the start.

    Each reading makes new copies of the items, so changing one changes nothing here.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._blocks: list[bytes] = []
        self._latest: list[Item] = []
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return _BLOCK_ITEMS * len(self._blocks) + len(self._latest)

    def __iter__(self) -> Iterator[Item]:
        blocks = map(pickle.loads, map(zlib.decompress, self._blocks))
        return chain(chain.from_iterable(blocks), self._latest)

    def __contains__(self, item: object) -> bool:
        return any(own == item for own in self)

    @property
    def first(self) -> Item:
        """The first item. There must be one."""
        return next(iter(self))

    @property
    def last(self) -> Item:
        """The last item. There must be one."""
        return self._latest[-1]

    def append(self, item: Item) -> None:
        """Add an item at the end."""
        if len(self._latest) == _BLOCK_ITEMS:
            self._blocks.append(zlib.compress(pickle.dumps(self._latest), 1))
            self._latest = []
        self._latest.append(item)
