"""Seen is not examined: the one rule that counts tissue by the magnification it was seen at."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_shir.paths.view import View
from napari_shir.slides import Rect, magnification

Rings = tuple[tuple[tuple[float, float], ...], ...]  # outlines and their holes, in slide pixels


class Scrutiny(IntEnum):
    """How closely tissue was seen. Each value includes those before it."""

    GLANCED = 1
    SCREENED = 2
    EXAMINED = 3

    @property
    def verb(self) -> str:
        """What a reader did to the tissue, such as "examined"."""
        return "glanced at" if self is Scrutiny.GLANCED else self.name.lower()


LEAST_POWER = {Scrutiny.GLANCED: 0, Scrutiny.SCREENED: 4, Scrutiny.EXAMINED: 10}
_TOLERANCE = 0.95  # a wheel seldom stops at a round magnification
_ASSUMED_SCREEN_PX = 1000  # along the longer side of a view that states no magnification
_WHOLE_SLIDE_SHARE = 0.8


def scrutiny_of(view: View, mpp: float) -> Scrutiny:
    """Return how closely a view shows its tissue, on a slide of this many µm/px."""
    um_per_screen_px = max(view.width, view.height) * mpp / _ASSUMED_SCREEN_PX
    power = view.magnification or magnification(um_per_screen_px)
    reached = (level for level, least in LEAST_POWER.items() if power >= least * _TOLERANCE)
    return max(reached, default=Scrutiny.GLANCED)


def shows_whole_slide(rect: Rect, bounds: Rect) -> bool:
    """Say whether a view is of nearly all of its slide, and so points to no place on it."""
    inside = rect.intersection(bounds)
    return inside is not None and inside.area >= _WHOLE_SLIDE_SHARE * bounds.area


def covered(views: Iterable[View], mpp: float, least: Scrutiny) -> shapely.Geometry:
    """Return the area that views of one slide show at least this closely, in its pixels."""
    return shapely.union_all([_box(view) for view in views if scrutiny_of(view, mpp) >= least])


def rings_of(area: shapely.Geometry) -> Rings:
    """List an area's rings. Views that only touch share a line or a point, which has none."""
    return tuple(tuple(ring.coords) for ring in shapely.get_rings(shapely.get_parts(area)))


def scrutiny_at(place: View, views: Iterable[View], mpp: float) -> Scrutiny | None:
    """Return how closely the views show a place's centre or half of its area, if they do."""
    box, here = _box(place), [view for view in views if view.slide_id == place.slide_id]
    for level in reversed(Scrutiny):
        area = covered(here, mpp, level)
        if area.intersects(box.centroid) or area.intersection(box).area >= box.area / 2:
            return level
    return None


def tissue_shares(
    tissue: NDArray[np.bool_], bounds: Rect, views: Sequence[View], mpp: float
) -> dict[Scrutiny, float]:
    """Return the share of a slide's tissue for which each level is the closest that it was seen.

    `tissue` is a mask of rows × columns that spans `bounds`.
    """
    levels = np.zeros(tissue.shape, np.uint8)
    for view in views:
        cells = levels[cells_under(view.rect, bounds, tissue.shape)]
        np.maximum(cells, scrutiny_of(view, mpp).value, out=cells)
    counts = np.bincount(levels[tissue], minlength=len(Scrutiny) + 1)
    return {level: float(counts[level] / max(counts.sum(), 1)) for level in Scrutiny}


def cells_under(rect: Rect, bounds: Rect, shape: Sequence[int]) -> tuple[slice, slice]:
    """Return the rows and columns under a rectangle, in a raster that spans the slide's bounds."""

    def span(start_px: int, end_px: int, cell_px: float) -> slice:
        first = round(start_px / cell_px)
        return slice(max(0, first), max(0, first + 1, round(end_px / cell_px)))

    rows = span(rect.y, rect.bottom, bounds.height / shape[0])
    return rows, span(rect.x, rect.right, bounds.width / shape[1])


def _box(view: View) -> shapely.Geometry:
    return shapely.box(view.x, view.y, view.x + view.width, view.y + view.height)
