"""Rectangles on a slide, and the polygons that a user draws to search with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_shir.errors import ShirError

Polygon = Sequence[tuple[float, float]]  # x and y, in full-resolution pixels

MAX_CORNERS = 50_000
_MAX_COORDINATE_PX = 2**30


@dataclass(frozen=True)
class Rect:
    """A rectangle in full-resolution pixels, counted from the slide's bounds.

    Args:
        x: The left edge.
        y: The top edge.
        width: The number of columns.
        height: The number of rows.
    """

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def from_edges(cls, left: float, top: float, right: float, bottom: float) -> "Rect":
        """Make a rectangle from its edges, rounded to whole pixels and at least 1 × 1."""
        x, y = round(left), round(top)
        return cls(x, y, max(1, round(right) - x), max(1, round(bottom) - y))

    @property
    def right(self) -> int:
        """The first column beyond the rectangle."""
        return self.x + self.width

    @property
    def bottom(self) -> int:
        """The first row beyond the rectangle."""
        return self.y + self.height

    @property
    def area(self) -> int:
        """The number of pixels in the rectangle."""
        return self.width * self.height

    def intersection(self, other: "Rect") -> "Rect | None":
        """Return the part that two rectangles share, or None if they share no pixel."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        width, height = min(self.right, other.right) - x, min(self.bottom, other.bottom) - y
        return Rect(x, y, width, height) if width > 0 and height > 0 else None

    def is_much_like(self, other: "Rect", share: float) -> bool:
        """Return whether two rectangles have at least this share of the larger one in common."""
        shared = self.intersection(other)
        return shared is not None and shared.area >= share * max(self.area, other.area)


def bounding_rect(polygon: Polygon) -> Rect:
    """Return the rectangle around a polygon, after checking that its corners are sensible."""
    corners = np.array(polygon, float)
    if not (3 <= len(corners) <= MAX_CORNERS and (abs(corners) < _MAX_COORDINATE_PX).all()):
        raise ShirError(f"A polygon needs 3 to {MAX_CORNERS:,} corners, in the slide's pixels.")
    return Rect.from_edges(*corners.min(0).tolist(), *corners.max(0).tolist())
