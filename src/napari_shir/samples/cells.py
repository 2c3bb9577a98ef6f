"""Choosing where nuclei, vacuoles and fibres lie, and painting thousands of them at a time."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray

from napari_shir.samples.fields import GRID_UM, Field, Mask, Points, values_at
from napari_shir.samples.patterns import CellRow, Shape
from napari_shir.samples.stain import StainDensities

CANDIDATES_PER_CELL = 2.5
ANGLES = 32
VARIANTS = 12
EDGE_UM = 1.5


def scatter_points(chance: Field, spacing_um: float, rng: Generator) -> Points:
    """Return the points of a jittered hexagonal lattice, each kept with the chance at its place."""
    height_um, width_um = np.multiply(chance.shape, GRID_UM)
    lattice = np.mgrid[0 : height_um : spacing_um * 0.87, 0:width_um:spacing_um].astype(float)
    lattice[1, ::2] += spacing_um / 2
    points = lattice.reshape(2, -1)
    # Sparse cells fall anywhere, while packed ones have little room to move.
    jitter_um = max(0.6 * (spacing_um - 4.5), 1.0)
    points += rng.normal(0, jitter_um, points.shape)
    return points[:, rng.random(points.shape[1]) < values_at(chance, points)]


def row_points(
    row: CellRow, height_um: Field, upward_rad: Field, territory: Mask, rng: Generator
) -> Points:
    """Return points within a row's band of heights, no two of them closer than its spacing."""
    (low_um, high_um), spacing_um = row.height_um, row.spacing_um
    slack_um = GRID_UM / 2
    is_in_band = (height_um > low_um - slack_um) & (height_um < high_um + slack_um)
    cells = np.argwhere(territory & is_in_band)
    length_um = len(cells) * GRID_UM**2 / (high_um - low_um + 2 * slack_um)
    capacity = length_um / spacing_um * max(1, (high_um - low_um) / spacing_um)
    chosen = rng.choice(cells, int(CANDIDATES_PER_CELL * capacity)).T
    points = (chosen + rng.random(chosen.shape)) * GRID_UM

    found_um = values_at(height_um, points, interpolate=True)
    angle_rad = values_at(upward_rad, points)
    points += (found_um.clip(low_um, high_um) - found_um) * [np.sin(angle_rad), np.cos(angle_rad)]
    return _thin(points, spacing_um)


def directions_at(field_rad: Field, points: Points, spread_rad: float, rng: Generator) -> Field:
    """Return the direction of a cell at each point: the field's, turned a little at random."""
    turns = rng.standard_normal(points.shape[1], np.float32)
    return values_at(field_rad, points) + spread_rad * turns


def _thin(points: Points, spacing_um: float) -> Points:
    """Drop each point that is too close to an earlier one that stays."""
    tree = scipy.spatial.KDTree(points.T, balanced_tree=False)
    earlier, later = tree.query_pairs(spacing_um, output_type="ndarray").T
    kept = np.ones(points.shape[1], bool)
    while earlier.size:
        waiting = np.zeros_like(kept)
        waiting[later] = True
        kept[later[~waiting[earlier]]] = False
        undecided = kept[earlier] & kept[later]
        earlier, later = earlier[undecided], later[undecided]
    return points[:, kept]


@dataclass(frozen=True)
class _Sprites:
    """A shape's small pictures. Each array is (ANGLES × VARIANTS) × the pixels that they cover."""

    offset_y: NDArray[np.intp]
    offset_x: NDArray[np.intp]
    opacity: Field
    texture: Field


def paint_cells(
    section: StainDensities, shape: Shape, points: Points, angle_rad: Field, rng: Generator
) -> None:
    """Paint one sprite at each point, with its long axis at the given angle."""
    sprites = _sprites(shape)
    height_px, width_px = section.eosin.shape
    y, x = points.astype(np.intp)
    reach_px = max(np.abs(sprites.offset_y).max(), np.abs(sprites.offset_x).max())
    fits = (np.minimum(y, x) >= reach_px) & (np.minimum(height_px - y, width_px - x) > reach_px)
    turn = np.rint(angle_rad[fits] / np.pi * ANGLES).astype(np.intp) % ANGLES
    sprite = turn * VARIANTS + rng.integers(VARIANTS, size=turn.size)

    opacity = sprites.opacity[sprite]
    covered = opacity > 0.08
    opacity = opacity[covered]
    offsets = sprites.offset_y * width_px + sprites.offset_x
    pixels = (offsets[sprite] + (y * width_px + x)[fits, None])[covered]
    uptake = rng.uniform(0.76, 1.2, (sprite.size, 1)).astype(np.float32)
    texture = (sprites.texture[sprite] * uptake)[covered]
    for density, amount in (
        (section.haematoxylin.reshape(-1), shape.dye.haematoxylin),
        (section.eosin.reshape(-1), shape.dye.eosin),
    ):
        beneath = density[pixels]
        density[pixels] = beneath + opacity * (amount * texture - beneath)


@cache
def _sprites(shape: Shape) -> _Sprites:
    # Sprites have their own seed, so a slide does not depend on which slide was drawn first.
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
    return _Sprites(
        offset_y=y.ravel()[kept],
        offset_x=x.ravel()[kept],
        opacity=np.take_along_axis(opacity, kept, 1).astype(np.float32),
        texture=np.take_along_axis(texture.reshape(count, -1), kept, 1).astype(np.float32),
    )
