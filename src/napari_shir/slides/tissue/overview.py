"""Reading a slide at low power, and measuring its colour and texture against its own glass."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Pixels
from napari_shir.slides.tissue import masks
from napari_shir.slides.tissue.masks import Mask

Plane = NDArray[np.float32]
ReadRect = Callable[[Rect, int, int], Pixels]  # `Slide.read`

_MPP, _MOST_PX = 8, 1_500_000
_DETAIL_MPP, _DETAIL_PX = 2, 24
_WHITE = np.full(3, 245, np.uint8)  # stands in for the glass of a field that shows none
_BLACK_LEVEL = 4  # keeps the density of black finite
_SMOOTH_LEVELS = 8  # the most that grey levels differ between neighbours on glass or in ink
_TEXTURE_PX = 7  # wider than the trace that an edge or a thin line leaves


class TissueOverview:
    """The whole slide at 8 µm/px, or coarser if it is large, and what is measured at each pixel.

    Glass, canvas and ink are smooth, and so is some tissue. Texture is roughness over an area,
    which an edge or the rim of a bubble lacks.
    """

    def __init__(self, read: ReadRect, bounds: Rect, slide_mpp: float) -> None:
        self._read, self._bounds, self._slide_mpp = read, bounds, slide_mpp
        shrink = max(1, _MPP / slide_mpp, math.sqrt(bounds.area / _MOST_PX))
        self.mpp = slide_mpp * shrink
        self.has_detail = slide_mpp <= 2 * _DETAIL_MPP
        width_px, height_px = (math.ceil(side / shrink) for side in (bounds.width, bounds.height))
        self.pixels = read(bounds, width_px, height_px)
        self.roughness = roughness(self.pixels)
        self.is_smooth: Mask = self.roughness <= _SMOOTH_LEVELS
        self.is_textured = masks.opened(~self.is_smooth, _TEXTURE_PX)
        self.glass = self._find_glass()
        blurred = Image.fromarray(self.pixels).filter(ImageFilter.BoxBlur(1))
        self.density = optical_density(np.asarray(blurred), self.glass)
        self.hue = hue_of(self.density)

    def px(self, length_um: float) -> int:
        """Convert a length to an odd number of the overview's pixels, at least 3."""
        return max(3, 2 * math.floor(length_um / self.mpp / 2) + 1)

    def read_detail(self, row: int, column: int) -> Pixels:
        """Read the few cells under one pixel, at high power if the slide `has_detail`."""
        bounds, (height_px, width_px) = self._bounds, self.is_smooth.shape
        x, y = (column + 0.5) * bounds.width / width_px, (row + 0.5) * bounds.height / height_px
        half = _DETAIL_PX / 2 * max(1, _DETAIL_MPP / self._slide_mpp)
        rect = Rect.from_edges(x - half, y - half, x + half, y + half).intersection(bounds)
        return self._read(rect or bounds, _DETAIL_PX, _DETAIL_PX)

    def _find_glass(self) -> NDArray[np.uint8]:
        """Find the colour of the bright, smooth background beside the tissue."""
        is_flat = masks.eroded(self.is_smooth, 3)
        # Beyond the glass there may be a canvas, whiter or darker.
        beside = is_flat & masks.dilated(self.is_textured, 2 * _TEXTURE_PX + 1)
        rows, columns = masks.sample_places(beside if np.count_nonzero(beside) >= 20 else is_flat)
        if len(rows):
            chosen = np.argsort(self.pixels[rows, columns, 1], kind="stable")[len(rows) * 4 // 5]
            row, column = rows[chosen], columns[chosen]
            if self._could_be_glass(row, column):
                return np.array(self.pixels[row, column])
        return _WHITE

    def _could_be_glass(self, row: int, column: int) -> bool:
        colour = self.pixels[row, column]
        red, green, blue = optical_density(colour, _WHITE)
        pink = green - (red + blue) / 2
        if pink > 0.1:  # colloid
            return False
        if pink > 0.02 and self.has_detail and contrast(self.read_detail(row, column)) > 2:
            return False  # faded tissue
        if self.is_textured.any():
            tissue = masks.sample(np.moveaxis(self.pixels, -1, 0), self.is_textured)
            return bool((colour >= 0.97 * np.percentile(tissue, 60, axis=1)).all())
        return bool(green < 0.6 and np.ptp([red, green, blue]) < 0.2)


def roughness(pixels: Pixels) -> NDArray[np.uint8]:
    """Measure the range of green, which every stain absorbs, over 3 × 3 pixels."""
    green = np.ascontiguousarray(pixels[..., 1])
    highest, lowest = (masks.window_extreme(way, green, 3) for way in (np.maximum, np.minimum))
    return np.asarray(highest - lowest)


def contrast(detail: Pixels) -> float:
    """Measure the typical difference in grey levels between pixels a nucleus's radius apart."""
    green = detail[..., 1].astype(np.float32)
    return float(np.median([np.abs(lines[2:] - lines[:-2]) for lines in (green, green.T)]))


def optical_density(pixels: NDArray[np.uint8], white: NDArray[np.uint8]) -> Plane:
    """Convert … × RGB pixels to RGB × … densities (natural logs), in which stains add up."""
    levels = np.moveaxis(pixels, -1, 0).astype(np.float32, order="C") + _BLACK_LEVEL
    whites = white.astype(np.float32).reshape(3, *[1] * (pixels.ndim - 1)) + _BLACK_LEVEL
    return np.log(whites / levels)


def hue_of(density: Plane) -> Plane:
    """Convert RGB × … densities to blueness and pinkness, which ignore a colour's strength.

    Grey is (0, 0). H&E has a pinkness of 0.1 to 0.3, and a blueness from -0.35 (blood) to 0.3
    (nuclei).
    """
    red, green, blue = density
    total = np.maximum(red + green + blue, 0.15)
    return np.stack([(red - blue) / total, (2 * green - red - blue) / (3 * total)])
