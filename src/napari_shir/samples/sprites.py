"""Banks of small pictures of nuclei, vacuoles and fibres, stamped thousands at a time."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray

from napari_shir.samples.fields import Field, Points
from napari_shir.samples.stain import Dye, StainDensities

ANGLES = 32
VARIANTS = 12
EDGE_UM = 1.5


@dataclass(frozen=True)
class Shape:
    """An oval, perhaps bent. ``chromatin``, ``rim`` and ``variation`` are relative amounts."""

    length_um: float
    width_um: float
    dye: Dye
    chromatin: float
    rim: float = 0.0
    bend: float = 0.0
    variation: float = 0.14


@dataclass(frozen=True)
class _Bank:
    """Each array has shape (ANGLES * VARIANTS, pixels): only the pixels that a sprite covers."""

    offset_y: NDArray[np.intp]
    offset_x: NDArray[np.intp]
    opacity: Field
    texture: Field


def stamp(
    section: StainDensities, shape: Shape, points: Points, angle_rad: Field, rng: Generator
) -> None:
    """Paint one sprite at each point, with its long axis at the given angle."""
    bank = _bank(shape)
    height_px, width_px = section.eosin.shape
    y, x = points.astype(np.intp)
    reach_px = max(np.abs(bank.offset_y).max(), np.abs(bank.offset_x).max())
    fits = (np.minimum(y, x) >= reach_px) & (np.minimum(height_px - y, width_px - x) > reach_px)
    turn = np.rint(angle_rad[fits] / np.pi * ANGLES).astype(np.intp) % ANGLES
    sprite = turn * VARIANTS + rng.integers(VARIANTS, size=turn.size)

    opacity = bank.opacity[sprite]
    covered = opacity > 0.08
    opacity = opacity[covered]
    offsets = bank.offset_y * width_px + bank.offset_x
    pixels = (offsets[sprite] + (y * width_px + x)[fits, None])[covered]
    uptake = rng.uniform(0.76, 1.2, (sprite.size, 1)).astype(np.float32)
    texture = (bank.texture[sprite] * uptake)[covered]
    for density, amount in (
        (section.haematoxylin.reshape(-1), shape.dye.haematoxylin),
        (section.eosin.reshape(-1), shape.dye.eosin),
    ):
        beneath = density[pixels]
        density[pixels] = beneath + opacity * (amount * texture - beneath)


@cache
def _bank(shape: Shape) -> _Bank:
    # The bank has its own seed, so a slide does not depend on which slide was drawn first.
    rng = np.random.default_rng(0)
    count = ANGLES * VARIANTS
    reach_px = int(shape.length_um * (0.5 + shape.variation)) + 2
    y, x = np.mgrid[-reach_px : reach_px + 1, -reach_px : reach_px + 1]

    def spread(amount: float) -> NDArray[np.float64]:
        return np.asarray(amount * rng.standard_normal((count, 1, 1)).clip(-1.8, 1.8))

    def mottle(sigma_px: float) -> NDArray[np.float64]:
        white = rng.standard_normal((count, *y.shape))
        smooth = scipy.ndimage.gaussian_filter(white, (0, sigma_px, sigma_px))
        return np.asarray(smooth / smooth.std(), np.float64)

    angle_rad = (np.arange(count) // VARIANTS * np.pi / ANGLES)[:, None, None]
    shifted_y, shifted_x = y + spread(0.3), x + spread(0.3)
    along = shifted_x * np.cos(angle_rad) + shifted_y * np.sin(angle_rad)
    across = shifted_y * np.cos(angle_rad) - shifted_x * np.sin(angle_rad)
    across += spread(shape.bend) * np.sin(along * 7 / shape.length_um + spread(2))
    size = 0.5 + spread(shape.variation / 2)
    half_width = shape.width_um * size * (1 + spread(0.1))
    radius = np.hypot(along / (shape.length_um * size), across / half_width) + 0.06 * mottle(1.8)
    opacity = np.clip((1 - radius) * half_width / EDGE_UM + 0.6, 0, 1).reshape(count, -1)
    texture = 1 + shape.chromatin * mottle(0.7) + shape.rim * (np.minimum(radius, 1) ** 3 - 0.35)

    kept = np.argsort(-opacity, axis=1)[:, : (opacity > 0).sum(axis=1).max()]
    return _Bank(
        offset_y=y.ravel()[kept],
        offset_x=x.ravel()[kept],
        opacity=np.take_along_axis(opacity, kept, 1).astype(np.float32),
        texture=np.take_along_axis(texture.reshape(count, -1), kept, 1).astype(np.float32),
    )
