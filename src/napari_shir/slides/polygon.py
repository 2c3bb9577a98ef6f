"""Polygons that a user draws to search with."""

from collections.abc import Sequence

import numpy as np

from napari_shir.errors import ShirError
from napari_shir.slides.rect import Rect

Polygon = Sequence[tuple[float, float]]  # x and y, in full-resolution pixels

MAX_CORNERS = 50_000
_MAX_COORDINATE_PX = 2**30


def bounding_rect(polygon: Polygon) -> Rect:
    """Return the rectangle around a polygon, after checking that its corners are sensible."""
    corners = np.array(polygon, float)
    if not (3 <= len(corners) <= MAX_CORNERS and (abs(corners) < _MAX_COORDINATE_PX).all()):
        raise ShirError(f"A polygon needs 3 to {MAX_CORNERS:,} corners, in the slide's pixels.")
    return Rect.from_edges(*corners.min(0).tolist(), *corners.max(0).tolist())
