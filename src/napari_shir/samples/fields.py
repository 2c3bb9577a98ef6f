"""Smooth maps on the coarse grid that holds the tissue's architecture.

Only cells need every pixel, and leaving the rest on a coarse grid is what makes a slide quick to
draw. A pixel is one micrometre, so lengths in the package are both.
"""

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

MPP = 1.0
GRID_UM = 4

Field = NDArray[np.float32]
Mask = NDArray[np.bool_]
Points = NDArray[np.float64]  # 2 × n: the y and x of each point in micrometres


def enlarge(field: Field) -> Field:
    """Take a map from the coarse grid to pixels."""
    size_px = (field.shape[1] * GRID_UM, field.shape[0] * GRID_UM)
    return np.array(Image.fromarray(field).resize(size_px, Image.Resampling.BILINEAR))


def blur(field: Field | Mask, sigma_um: float) -> Field:
    """Smooth a map with a Gaussian of this size."""
    values, sigma_cells = field.astype(np.float32), sigma_um / GRID_UM
    return np.asarray(scipy.ndimage.gaussian_filter(values, sigma_cells, truncate=3), np.float32)


def noise(rng: Generator, shape: tuple[int, ...], feature_um: float) -> Field:
    """Draw smooth noise of about unit variance, with features of the given size."""
    knots = [int(side * GRID_UM / feature_um) + 2 for side in shape]
    values = Image.fromarray(rng.standard_normal(knots, dtype=np.float32))
    return np.array(values.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def depth_inside(mask: Mask) -> Field:
    """Measure the distance in micrometres to the nearest place outside the mask."""
    return np.asarray(scipy.ndimage.distance_transform_edt(mask) * GRID_UM, np.float32)


def ramp(field: Field, width: float) -> Field:
    """Turn a map into a soft step from 0 to 1 where it crosses zero."""
    step = field * np.float32(1 / width)
    step += 0.5
    return np.clip(step, 0, 1, out=step)


def uphill_rad(field: Field) -> Field:
    """Return the direction in which a map rises, from the x axis towards the y axis."""
    rise_y, rise_x = np.gradient(field)
    return np.asarray(np.arctan2(rise_y, rise_x), np.float32)


def values_at(field: Field, points: Points, *, interpolate: bool = False) -> Field:
    """Read a map at points. Angles wrap around, so they must not be interpolated."""
    on_grid = points / GRID_UM - 0.5
    values = scipy.ndimage.map_coordinates(field, on_grid, order=int(interpolate), mode="nearest")
    return np.asarray(values, np.float32)
