"""How much of the same slides two paths covered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import shapely

from napari_shir.paths.view import View

Rings = tuple[tuple[tuple[float, float], ...], ...]  # outlines and their holes, in slide pixels


@dataclass(frozen=True)
class SlideCoverage:
    """The outlines of what each path covered on one slide, and of what both did."""

    first: Rings
    second: Rings
    shared: Rings


@dataclass(frozen=True)
class Overlap:
    """The areas that two paths covered, glass included. What a path saw twice counts once."""

    first_mm2: float
    second_mm2: float
    shared_mm2: float
    slides: Mapping[int, SlideCoverage]  # by slide id

    @property
    def over_union(self) -> float:
        """The shared area as a part of all that either path saw, from 0 to 1."""
        return self._part_of(self.first_mm2 + self.second_mm2 - self.shared_mm2)

    @property
    def of_first(self) -> float:
        """The part of the first path's area that the second saw too."""
        return self._part_of(self.first_mm2)

    @property
    def of_second(self) -> float:
        """The part of the second path's area that the first saw too."""
        return self._part_of(self.second_mm2)

    def _part_of(self, area_mm2: float) -> float:
        return self.shared_mm2 / area_mm2 if area_mm2 else 0.0


def overlap(first: Sequence[View], second: Sequence[View], scales: Mapping[int, float]) -> Overlap:
    """Measure how much of the same slides two paths covered.

    Args:
        first: One path's views.
        second: The other path's views.
        scales: Each slide's µm/px by its id, so that slides count by their physical area.

    Returns:
        The areas in mm², their ratios, and each slide's outlines.

    Raises:
        KeyError: A view is on a slide that `scales` lacks.
    """
    first_mm2 = second_mm2 = shared_mm2 = 0.0
    slides = {}
    for slide_id in dict.fromkeys(view.slide_id for view in (*first, *second)):
        one, other = _covered(first, slide_id), _covered(second, slide_id)
        shared, mm2_per_px = one.intersection(other), (scales[slide_id] / 1000) ** 2
        first_mm2 += one.area * mm2_per_px
        second_mm2 += other.area * mm2_per_px
        shared_mm2 += shared.area * mm2_per_px
        slides[slide_id] = SlideCoverage(_rings(one), _rings(other), _rings(shared))
    return Overlap(first_mm2, second_mm2, shared_mm2, slides)


def _covered(views: Sequence[View], slide_id: int) -> shapely.Geometry:
    rects = (view.rect for view in views if view.slide_id == slide_id)
    return shapely.union_all([shapely.box(r.x, r.y, r.right, r.bottom) for r in rects])


def _rings(area: shapely.Geometry) -> Rings:
    """List an area's rings. Views that only touch share a line or a point, which has none."""
    return tuple(tuple(ring.coords) for ring in shapely.get_rings(shapely.get_parts(area)))
