"""Levels that a file lacks, made by averaging areas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from napari_shir.slides.blocks import SHRUNK, BlockLevel, read_shrunk, shrunk_size
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Pixels, Size

COARSEST_SIDE_PX = 2048
_WIDEST_STEP = 3  # between two levels, a display decodes up to this many times its own side
_KEPT_PX = 24_000_000  # a level this small stays in memory: making it again takes a whole pass
_BLOCK_PX = 256
_STRIP_ROWS = 32


def with_overviews(levels: Sequence[Level], side_px: int = COARSEST_SIDE_PX) -> list[Level]:
    """Go on halving the coarsest level, if it is longer than `side_px`."""
    pyramid, base, factor = list(levels), levels[-1], 2
    while max(pyramid[-1].size) > side_px:
        width, height = shrunk_size(base.size, factor)
        is_kept = width * height <= _KEPT_PX
        pyramid.append(_shrunk(base, factor, is_kept))
        base, factor = (pyramid[-1], 2) if is_kept else (base, factor * 2)
    return pyramid


def with_half_steps(levels: Sequence[Level]) -> list[Level]:
    """Put levels 2× apart between a scanner's, which are often 4× apart."""
    pyramid = []
    for level, following in zip(levels, [*levels[1:], levels[-1]], strict=True):
        pyramid.append(level)
        factor = 2
        while pyramid[-1].size[0] > _WIDEST_STEP * following.size[0]:
            pyramid.append(_shrunk(level, factor, is_kept=False))
            factor *= 2
    return pyramid


def _shrunk(base: Level, factor: int, is_kept: bool) -> Level:
    def decode(block: Rect) -> Pixels:
        right = min(base.size[0], block.right * factor)
        bottom = min(base.size[1], block.bottom * factor)
        under = Rect.from_edges(block.x * factor, block.y * factor, right, bottom)
        return read_shrunk(base, under, factor)

    size = shrunk_size(base.size, factor)
    block = (size[0], _STRIP_ROWS) if base.in_strips else (_BLOCK_PX, _BLOCK_PX)
    return BlockLevel(size, block, decode, {} if is_kept else SHRUNK)


class LevelArray:
    """y × x × RGB. Indexing, by integers and slices, reads just that part."""

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(self, size: Size, read: Callable[[Rect], Pixels]) -> None:
        self.shape = (size[1], size[0], 3)
        self.size = size[0] * size[1] * 3
        self._read = read

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Pixels:
        key = list(key) if isinstance(key, tuple) else [key]
        if ... in key:
            at = key.index(...)
            key[at : at + 1] = [slice(None)] * (4 - len(key))
        key = [*key, slice(None), slice(None)][:3]
        rows, columns = (np.arange(self.shape[axis])[key[axis]] for axis in (0, 1))
        if rows.size == 0 or columns.size == 0:
            return np.empty((*rows.shape, *columns.shape, 3), np.uint8)[..., key[2]]
        x, y = int(columns.min()), int(rows.min())
        pixels = self._read(Rect(x, y, int(columns.max()) - x + 1, int(rows.max()) - y + 1))
        within = [slice(None, None, k.step) if isinstance(k, slice) else 0 for k in key[:2]]
        return pixels[within[0], within[1], key[2]]
