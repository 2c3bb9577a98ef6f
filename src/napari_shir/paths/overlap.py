"""How much of the same slides two paths covered, and what one starred that the other missed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from napari_shir.paths.coverage import (
    Rings,
    Scrutiny,
    covered,
    rings_of,
    scrutiny_at,
    scrutiny_of,
)
from napari_shir.paths.view import NO_MARK, BrowsingPath, Mark, View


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
    least: Scrutiny  # only views that are at least this close were counted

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


def overlap(
    first: Sequence[View],
    second: Sequence[View],
    scales: Mapping[int, float],
    least: Scrutiny | None = None,
) -> Overlap:
    """Measure how much of the same slides two paths covered, at a like magnification.

    Args:
        first: One path's views.
        second: The other path's views.
        scales: Each slide's µm/px by its id, so that slides count by their physical area.
        least: Count only views that are at least this close. By default it is the closest level
            that either path reached. `Scrutiny.GLANCED` counts every view.

    Returns:
        The areas in mm², their ratios, and each slide's outlines.

    Raises:
        KeyError: A view is on a slide that `scales` lacks.
    """
    reached = (scrutiny_of(view, scales[view.slide_id]) for view in (*first, *second))
    least = least or max(reached, default=Scrutiny.GLANCED)
    first_mm2 = second_mm2 = shared_mm2 = 0.0
    slides = {}
    for slide_id in dict.fromkeys(view.slide_id for view in (*first, *second)):
        mpp = scales[slide_id]
        one, other = (
            covered([view for view in views if view.slide_id == slide_id], mpp, least)
            for views in (first, second)
        )
        shared, mm2_per_px = one.intersection(other), (mpp / 1000) ** 2
        first_mm2 += one.area * mm2_per_px
        second_mm2 += other.area * mm2_per_px
        shared_mm2 += shared.area * mm2_per_px
        slides[slide_id] = SlideCoverage(rings_of(one), rings_of(other), rings_of(shared))
    return Overlap(first_mm2, second_mm2, shared_mm2, slides, least)


@dataclass(frozen=True)
class MissedStar:
    """A view that one reader starred, and that another saw less closely or not at all."""

    number: int  # in the path that starred it, from 1
    view: View
    mark: Mark
    seen: Scrutiny | None  # by the other reader


def missed_stars(
    expert: BrowsingPath, views: Sequence[View], scales: Mapping[int, float]
) -> list[MissedStar]:
    """List the places that a path starred and that these views show less closely than it did.

    Args:
        expert: The path with the stars.
        views: The other reader's views.
        scales: Each slide's µm/px by its id.

    Returns:
        The missed places, in the order of the expert's path.
    """
    missed = []
    for number, view in enumerate(expert.views, 1):
        if (mark := expert.marks.get(view, NO_MARK)).starred:
            seen = scrutiny_at(view, views, mpp := scales[view.slide_id])
            if seen is None or seen < scrutiny_of(view, mpp):
                missed.append(MissedStar(number, view, mark, seen))
    return missed
