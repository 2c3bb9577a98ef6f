"""Turn haematoxylin and eosin densities into colour by the Beer-Lambert law."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image

from napari_shir.samples.fields import Field

HAEMATOXYLIN_ABSORBANCE = (0.86, 1.08, 0.42)
EOSIN_ABSORBANCE = (0.11, 0.92, 0.38)
# Red cells are the only thing this eosinophilic, and haemoglobin turns them from pink to red.
HAEMOGLOBIN_ABSORBANCE = (0.0, 0.0, 0.7)
HAEMOGLOBIN_FROM_EOSIN = 1.0
LEVELS_PER_DENSITY = 90


@dataclass(frozen=True)
class Dye:
    """How much of each stain a structure takes up."""

    haematoxylin: float
    eosin: float


@dataclass
class StainDensities:
    """The two density maps, each of shape (height_px, width_px)."""

    haematoxylin: Field
    eosin: Field

    def cover(self, opacity: Field, haematoxylin: Field | float, eosin: Field | float) -> None:
        """Paint over the section in place, by an opacity from 0 to 1 at each pixel."""
        for density, paint in ((self.haematoxylin, haematoxylin), (self.eosin, eosin)):
            change = paint - density
            change *= opacity
            density += change


def to_image(section: StainDensities, rng: Generator) -> Image.Image:
    """Colour a section, with random differences of staining and scanner."""
    haematoxylin, eosin = (
        np.clip(density * LEVELS_PER_DENSITY, 0, 255).astype(np.uint16)
        for density in (section.haematoxylin, section.eosin)
    )
    # One look-up a pixel is several times quicker than three exponentials.
    palette = _palette(rng).tobytes()
    pixels = np.frombuffer(palette, np.uint32)[haematoxylin << 8 | eosin]
    return Image.frombytes("RGB", pixels.shape[::-1], pixels.tobytes(), "raw", "RGBX")


def _palette(rng: Generator) -> Image.Image:
    """The colour of each pair of density levels: haematoxylin down, eosin across."""
    haematoxylin, eosin = np.indices((256, 256, 1))[:2] / LEVELS_PER_DENSITY
    strength = rng.uniform(0.86, 1.16, (2, 1)) * rng.uniform(0.94, 1.06, (2, 3))
    absorbance = (
        haematoxylin * strength[0] * HAEMATOXYLIN_ABSORBANCE
        + eosin * strength[1] * EOSIN_ABSORBANCE
        + np.maximum(eosin - HAEMOGLOBIN_FROM_EOSIN, 0) * HAEMOGLOBIN_ABSORBANCE
    )
    glass = rng.uniform(242, 247) + rng.uniform(-1, 1, 3)
    return Image.fromarray((glass * np.exp(-absorbance)).astype(np.uint8)).convert("RGBX")
