"""A search for one region of the slide: asking, and holding the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from psygnal import Signal

from napari_shir.api import Blinding, Recommender, SimilarRegions
from napari_shir.errors import ShirError
from napari_shir.paths import View
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.sketch import Point

_SAME_SHARE = 0.9


@dataclass(frozen=True)
class RegionQuery:
    view: View
    corners: tuple[Point, ...]
    result: SimilarRegions | None = None  # None until the model answers

    @property
    def searched(self) -> View | None:
        """The extent that was compared, if it visibly differs from what was drawn."""
        searched = self.result.searched if self.result else None
        if searched and (shared := searched.rect.intersection(self.view.rect)):
            is_same = shared.area >= _SAME_SHARE * max(searched.rect.area, self.view.rect.area)
            return None if is_same else searched
        return searched


class RegionSearch:
    changed = Signal()  # the query, or its answer
    failed = Signal(ShirError)

    def __init__(self, recommender: Recommender) -> None:
        self.query: RegionQuery | None = None
        self.blinding: Blinding | None = None
        self.lane = Lane("regions", self._fail)
        self._recommender = recommender

    def search(self, view: View, polygon: Sequence[Point] = ()) -> None:
        rect = view.rect
        xs, ys = (
            (rect.x, rect.right, rect.right, rect.x),
            (rect.y, rect.y, rect.bottom, rect.bottom),
        )
        query = RegionQuery(view, tuple(polygon or zip(xs, ys, strict=True)))
        self._take(query)
        ask = partial(self._recommender.similar_regions, view, polygon)
        if self.blinding:
            ask = partial(ask, blinding=self.blinding)
        self.lane.submit(lambda: replace(query, result=ask()), self._take, only_if_newest=True)

    def clear(self) -> None:
        """Back to the matches of the whole path."""
        self.lane.drop_newest()
        self._take(None)

    def _take(self, query: RegionQuery | None) -> None:
        self.query = query
        self.changed.emit()

    def _fail(self, error: ShirError) -> None:
        self._take(None)
        self.failed.emit(error)
