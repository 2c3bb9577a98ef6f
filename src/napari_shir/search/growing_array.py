"""An array to which rows can be appended cheaply."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class GrowingArray:
    """An array that is added to without being copied each time."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._room: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self.values = self._room

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, rows: ArrayLike) -> None:
        """Append rows. Read `values` again afterwards, as it is a new view."""
        rows = np.asarray(rows)
        start, end = len(self), len(self) + len(rows)
        if end > len(self._room):
            self._room = np.empty((max(end, 2 * start), *self._room.shape[1:]), self._room.dtype)
            self._room[:start] = self.values
        self._room[start:end] = rows
        self.values = self._room[:end]
