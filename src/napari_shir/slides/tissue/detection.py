"""Finding a slide's tissue, once, and telling H&E from other stains by colour."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Pixels
from napari_shir.slides.tissue.ink import STROKE_UM, featureless_marks, whole_marks
from napari_shir.slides.tissue.masks import Mask, closed, dilated, eroded, opened, sample
from napari_shir.slides.tissue.overview import (
    Plane,
    ReadRect,
    TissueOverview,
    hue_of,
    optical_density,
)

MIN_TISSUE_SHARE = 0.05  # of a tile; low, because a biopsy's surface lies at its edge

_SMALLEST_TILE_UM = 112  # at the finest scale that a library chooses by itself
_ASSUMED_MPP = 1.0  # where the slide states none
_WIDEST_GAP_UM = 70  # between stained pixels, that still counts as tissue: fat cells, glands
_CLEAR = 0.93  # glass lets through more of the light than this
_RECENT: LRUCache[Hashable, Any] = LRUCache(64 * 2**20, lambda found: 5 * found.mask.size)
_LEAST_STAINED_PX = 200  # with less tissue than this, a slide is taken to be H&E
_SMALL_FIELD_MM2 = 1.0
_LEAST_HE_SHARE, _LEAST_HE_SHARE_OF_SMALL_FIELD = 0.3, 0.1


class TissuePixels(NamedTuple):
    """Part of a slide with ink and canvas painted as glass, and which of its pixels are tissue."""

    pixels: Pixels
    mask: Mask

    @property
    def holds_tissue(self) -> bool:
        """Whether there is enough tissue to be worth encoding."""
        return bool(np.count_nonzero(self.mask) >= MIN_TISSUE_SHARE * self.mask.size)


class _PixelKind(IntEnum):
    GLASS = 0
    INK = 1
    EDGE = 2  # too fine for the overview: the pixels that are read decide
    TISSUE = 3


@dataclass(frozen=True, eq=False)
class SlideTissue:
    """A slide's tissue, ink and stain, as found in its overview. `Slide.tissue` gives it."""

    is_he: bool
    is_empty: bool  # too little tissue for even one tile to be encoded
    area_mm2: float | None  # None where the slide's scale is unknown
    overview: Pixels
    mask: Mask  # the overview's tissue
    glass: NDArray[np.uint8]  # its colour
    _bounds: Rect
    _kinds: NDArray[np.uint8]

    @property
    def ink(self) -> Mask:
        """A mask of the overview's pen marks and canvas."""
        return np.asarray(self._kinds == _PixelKind.INK.value)

    def mark(self, rect: Rect, pixels: Pixels) -> TissuePixels:
        """Paint out the ink in a rectangle's pixels, at any resolution, and mark their tissue."""
        rows, columns = self._under(rect, *pixels.shape[:2])
        kinds = self._kinds[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if kinds.min() == _PixelKind.TISSUE:
            return TissuePixels(pixels, np.ones(pixels.shape[:2], bool))
        kinds = kinds.take(columns - columns[0], 1).take(rows - rows[0], 0)
        is_stained = pixels[..., 1] < int(_CLEAR * self.glass[1])
        mask = (kinds == _PixelKind.TISSUE.value) | ((kinds == _PixelKind.EDGE.value) & is_stained)
        if (is_ink := kinds == _PixelKind.INK.value).any():
            pixels = pixels.copy()
            for channel, level in enumerate(self.glass):
                np.copyto(pixels[..., channel], level, where=is_ink)
        return TissuePixels(pixels, mask)

    def most_tissue(self, lefts: NDArray[np.int64], tops: NDArray[np.int64], side: int) -> Plane:
        """Estimate from above how much of each square is tissue: tops × lefts, from 0 to 1."""
        shares = (self._kinds >= _PixelKind.EDGE.value).astype(np.float32)
        for starts, size in ((tops, self._bounds.height), (lefts, self._bounds.width)):
            edges = np.linspace(0, size, len(shares) + 1, dtype=np.float32)
            ends = np.minimum(edges[1:], starts[:, None] + side)
            overlaps = (ends - np.maximum(edges[:-1], starts[:, None])).clip(0) / side
            shares = (overlaps.astype(np.float32) @ shares).T
        return shares

    def _under(self, rect: Rect, height_px: int, width_px: int) -> list[NDArray[np.intp]]:
        """Return the overview's row under each row of pixels, and its column under each column."""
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


@cached(_RECENT, key=lambda key, *_: key, lock=threading.Lock())
def find_tissue(key: Hashable, read: ReadRect, bounds: Rect, mpp: float | None) -> SlideTissue:
    """Find a slide's tissue, ink and stain. Recent results are cached under `key`."""
    overview = TissueOverview(read, bounds, mpp or _ASSUMED_MPP)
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

    kinds = np.full(mask.shape, _PixelKind.GLASS, np.uint8)
    kinds[dilated(mask, 3)] = _PixelKind.EDGE
    kinds[eroded(mask, 5)] = _PixelKind.TISSUE
    kinds[ink] = _PixelKind.INK
    mask = eroded(mask, 3)  # the blur of the density has spread it
    area_mm2 = mpp and float(mask.mean()) * bounds.area * (mpp / 1000) ** 2
    is_empty = _lacks_a_tile(kinds >= _PixelKind.EDGE.value, overview.px(_SMALLEST_TILE_UM))
    pixels, glass = overview.pixels, overview.glass
    return SlideTissue(is_he, is_empty, area_mm2, pixels, mask, glass, bounds, kinds)


def _lacks_a_tile(mask: Mask, side_px: int) -> bool:
    """Say whether no square of this side has the share of tissue that a tile needs."""
    sums = np.pad(mask, side_px).cumsum(0, np.int32)
    sums = (sums[side_px:] - sums[:-side_px]).cumsum(1, np.int32)
    return bool((sums[:, side_px:] - sums[:, :-side_px]).max() < MIN_TISSUE_SHARE * side_px**2)


def blue_ratio(pixels: Pixels) -> NDArray[np.float32]:
    """Measure each pixel's blue ratio, which is high where nuclei are dense."""
    red, green, blue = np.moveaxis(pixels.astype(np.float32), -1, 0)
    return blue / (1 + red + green) / (1 + red + green + blue)


def _has_he_colour(hue: Plane) -> Mask:
    """Mark hues that absorb mostly green, as eosin does. Haematoxylin, DAB and Giemsa do not."""
    blueness, pinkness = hue
    # Mixtures of haematoxylin and DAB reach a pinkness of about 0.063 + 0.14 × blueness.
    return np.asarray(pinkness > np.maximum(0.078 + 0.14 * blueness, 0.03 + 0.3 * blueness))


def looks_like_he(overview: TissueOverview, is_tissue: Mask) -> bool:
    """Say whether enough of the tissue has the colours of H&E. Doubtful slides pass."""
    if np.count_nonzero(is_tissue) < _LEAST_STAINED_PX:
        return True
    share = _has_he_colour(sample(overview.hue, is_tissue)).mean()
    if is_tissue.size * (overview.mpp / 1000) ** 2 > _SMALL_FIELD_MM2:
        return bool(share >= _LEAST_HE_SHARE)
    # A camera's field may show one kind of tissue, in a tinted light and with no glass to tell by.
    brightest = np.percentile(overview.pixels, 99, axis=(0, 1)).astype(np.uint8)
    balanced = hue_of(optical_density(overview.pixels[is_tissue], brightest))
    return bool(max(share, _has_he_colour(balanced).mean()) >= _LEAST_HE_SHARE_OF_SMALL_FIELD)
