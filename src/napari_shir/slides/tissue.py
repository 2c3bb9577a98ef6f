"""Telling tissue from glass and ink, and finding nuclei."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.slides.source import Pixels

if TYPE_CHECKING:
    from napari_shir.slides.slide import Slide

MIN_TISSUE_SHARE = 0.05  # low, because fat and mucin are mostly clear


class TissuePixels(NamedTuple):
    """Part of a slide with ink and canvas painted as glass, and which of its pixels are tissue."""

    pixels: Pixels
    mask: NDArray[np.bool_]

    @property
    def holds_tissue(self) -> bool:
        """Whether there is enough tissue to be worth encoding."""
        return bool(np.count_nonzero(self.mask) >= MIN_TISSUE_SHARE * self.mask.size)


class SlideTissue:
    """What a slide's overview says of its tissue."""

    def __init__(self, slide: "Slide") -> None:
        self._slide = slide
        self.is_he = True

    @cached_property
    def area_mm2(self) -> float | None:
        """None where the slide's scale is unknown."""
        slide = self._slide
        share = float(tissue_mask(slide.thumbnail(slide.bounds, 1024)).mean())
        return slide.mpp and share * slide.bounds.area * (slide.mpp / 1000) ** 2


def tissue_mask(pixels: Pixels) -> NDArray[np.bool_]:
    red, green, blue = np.moveaxis(pixels.astype(np.int16), -1, 0)
    # Both stains absorb green, so even pale tissue has a magenta cast that glass lacks.
    stained = red + blue - 2 * green >= 12
    dark = red + green + blue < 3 * 180
    black_ink = np.maximum(np.maximum(red, green), blue) < 50
    blue_or_green_ink = (green - red > 20) | (blue - red > 120)
    return (stained | dark) & ~black_ink & ~blue_or_green_ink


def holds_tissue(pixels: Pixels) -> bool:
    return bool(tissue_mask(pixels[::2, ::2]).mean() >= MIN_TISSUE_SHARE)


def blue_ratio(pixels: Pixels) -> NDArray[np.float32]:
    """High where nuclei are dense."""
    red, green, blue = np.moveaxis(pixels.astype(np.float32), -1, 0)
    return blue / (1 + red + green) / (1 + red + green + blue)
