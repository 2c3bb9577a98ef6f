"""Where a slide's tissue is. One survey of its overview answers for every part of it."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Pixels
from napari_shir.slides.tissue.ink import STROKE_UM, featureless_marks, whole_marks
from napari_shir.slides.tissue.overview import (
    Mask,
    Overview,
    Reader,
    closed,
    dilated,
    eroded,
    opened,
)
from napari_shir.slides.tissue.stain import looks_like_he

MIN_TISSUE_SHARE = 0.05  # of a tile; low, because a biopsy's surface lies at its edge

_ASSUMED_MPP = 1.0  # where the slide states none
_WIDEST_GAP_UM = 70  # between stained pixels, that still counts as tissue: fat cells, glands
_CLEAR = 0.93  # glass lets through more of the light than this


class TissuePixels(NamedTuple):
    """Part of a slide with ink and canvas painted as glass, and which of its pixels are tissue."""

    pixels: Pixels
    mask: Mask

    @property
    def holds_tissue(self) -> bool:
        """Whether there is enough tissue to be worth encoding."""
        return bool(np.count_nonzero(self.mask) >= MIN_TISSUE_SHARE * self.mask.size)


class _Kind(IntEnum):
    GLASS = 0
    INK = 1
    EDGE = 2  # too fine for the overview: the pixels that are read decide
    TISSUE = 3


@dataclass(frozen=True, eq=False)
class SlideTissue:
    """A slide's tissue, ink and stain, as found in its overview. `Slide.tissue` gives it."""

    is_he: bool
    area_mm2: float | None  # None where the slide's scale is unknown
    overview: Pixels
    mask: Mask  # the overview's tissue
    glass: NDArray[np.uint8]  # its colour
    _bounds: Rect
    _kinds: NDArray[np.uint8]

    @property
    def ink(self) -> Mask:
        """The overview's pen marks and canvas."""
        return np.asarray(self._kinds == _Kind.INK.value)

    def mark(self, rect: Rect, pixels: Pixels) -> TissuePixels:
        """The rectangle's pixels, at any resolution, with ink painted out and tissue marked."""
        rows, columns = self._under(rect, *pixels.shape[:2])
        kinds = self._kinds[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if kinds.min() == _Kind.TISSUE:
            return TissuePixels(pixels, np.ones(pixels.shape[:2], bool))
        kinds = kinds.take(columns - columns[0], 1).take(rows - rows[0], 0)
        is_stained = pixels[..., 1] < int(_CLEAR * self.glass[1])
        mask = (kinds == _Kind.TISSUE.value) | ((kinds == _Kind.EDGE.value) & is_stained)
        if (is_ink := kinds == _Kind.INK.value).any():
            pixels = pixels.copy()
            for channel, level in enumerate(self.glass):
                np.copyto(pixels[..., channel], level, where=is_ink)
        return TissuePixels(pixels, mask)

    def may_hold_tissue(self, lefts: NDArray[np.int64], tops: NDArray[np.int64], side: int) -> Mask:
        """tops × lefts: False for each square in which `mark` could not find enough tissue."""
        shares = (self._kinds >= _Kind.EDGE.value).astype(np.float32)
        for starts, size in ((tops, self._bounds.height), (lefts, self._bounds.width)):
            edges = np.linspace(0, size, len(shares) + 1, dtype=np.float32)
            ends = np.minimum(edges[1:], starts[:, None] + side)
            overlaps = (ends - np.maximum(edges[:-1], starts[:, None])).clip(0) / side
            shares = (overlaps.astype(np.float32) @ shares).T
        return np.asarray(shares >= 0.8 * MIN_TISSUE_SHARE)

    def _under(self, rect: Rect, height_px: int, width_px: int) -> list[NDArray[np.intp]]:
        """The overview's row under each row of pixels, and its column under each column."""
        spans = (
            (rect.y, rect.height, height_px, self._bounds.height),
            (rect.x, rect.width, width_px, self._bounds.width),
        )
        return [
            ((start + (np.arange(count) + 0.5) * (length / count)) * (cells / size))
            .astype(np.intp)
            .clip(0, cells - 1)
            for (start, length, count, size), cells in zip(spans, self._kinds.shape, strict=True)
        ]


_SURVEYS: LRUCache[Hashable, SlideTissue] = LRUCache(64 * 2**20, lambda found: 5 * found.mask.size)
_storing = threading.Lock()


def find_tissue(key: Hashable, read: Reader, bounds: Rect, mpp: float | None) -> SlideTissue:
    """Survey a slide, unless this process has lately done so under the same key."""
    with _storing:
        found = _SURVEYS.get(key)
    if found is None:
        found = _survey(read, bounds, mpp)
        with _storing:
            _SURVEYS[key] = found
    return found


def _survey(read: Reader, bounds: Rect, mpp: float | None) -> SlideTissue:
    overview = Overview(read, bounds, mpp or _ASSUMED_MPP)
    density, green = overview.density, overview.density[1]
    # Shadows, bubbles and dust are grey, whatever the tint of the glass.
    is_coloured = (density.max(0) - density.min(0) > 0.035 + 0.2 * green) & (green > 0.04)
    is_textured = opened(overview.is_textured & (green > 0.1), 7)
    cores = featureless_marks(overview)
    solid = opened(is_coloured | is_textured, 7) & (green > 0.1) & ~dilated(cores, 7)
    is_he = looks_like_he(overview, solid)
    ink = whole_marks(overview, cores, solid, is_he)

    # The walls of fat cells are far thinner than a pixel, and leave only a rough trace of pink.
    least = np.where(overview.roughness > 4, np.float32(0.012), np.float32(0.022))
    is_pink = (1.5 * green - density.sum(0) / 2 > np.maximum(least, 0.15 * green)) & (green > 0.02)
    shows_eosin = np.count_nonzero(is_pink & solid) >= np.count_nonzero(solid) / 3
    is_other = (is_coloured & is_textured) if is_he and shows_eosin else (is_coloured | is_textured)
    stained = (is_pink | is_other) & ~ink
    if ink.any():  # a sliver beside a mark is its blurred edge
        stroke_px = overview.px(STROKE_UM)
        ink |= stained & ~opened(stained, stroke_px + 4) & dilated(ink, 2 * stroke_px + 5)
    mask = closed(stained & ~ink, max(5, overview.px(_WIDEST_GAP_UM))) & ~ink

    kinds = np.full(mask.shape, _Kind.GLASS, np.uint8)
    kinds[dilated(mask, 3)] = _Kind.EDGE
    kinds[eroded(mask, 5)] = _Kind.TISSUE
    kinds[ink] = _Kind.INK
    mask = eroded(mask, 3)  # the blur of the density has spread it
    area_mm2 = mpp and float(mask.mean()) * bounds.area * (mpp / 1000) ** 2
    return SlideTissue(is_he, area_mm2, overview.pixels, mask, overview.glass, bounds, kinds)


def blue_ratio(pixels: Pixels) -> NDArray[np.float32]:
    """High where nuclei are dense."""
    red, green, blue = np.moveaxis(pixels.astype(np.float32), -1, 0)
    return blue / (1 + red + green) / (1 + red + green + blue)
