"""From a query's views to their looks, paying only for what is new."""

import math
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from cachetools import LRUCache

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.encoding.encoders import Encoders
from napari_shir.engine.encoding.view_coder import ViewCoder
from napari_shir.engine.encoding.wide_views import Coverage, WideViews
from napari_shir.indexing.drawn import ORIENTATIONS, DrawnLook, drawn_look
from napari_shir.indexing.parts import ViewPart, is_wide, view_parts
from napari_shir.indexing.vectors import tissue_vectors
from napari_shir.progress import Progress, no_progress
from napari_shir.search.archive_index import MAX_LOOKS, ArchiveIndex
from napari_shir.search.regions.looks import Look, refined
from napari_shir.slides import Region
from napari_shir.slides.polygon import Polygon
from napari_shir.slides.scale import supports

_MOST_DRAWN_TILES = 4  # for a view so small, the grid's tiles would be mostly other pixels
_CACHED_VIEWS = 12_000  # more than the longest path
_CACHED_REGION_SEARCHES = 16
_GROWTH_BEFORE_NEW_FIELDS = 2  # the model has to read each new field
_PREFETCHED_SAMPLE_TILES = 24  # its fields must be read too before the rest ends
_NOT_WIDE = Coverage(0, 0)


@dataclass(frozen=True)
class SeenView:
    """A view's parts. It has none if it shows glass."""

    plain: Sequence[ViewPart] = ()  # no label has had a say in these
    for_model: Sequence[
        ViewPart
    ] = ()  # of a wide view, also the fields that the model finds telling
    tiles: TileRects = field(default_factory=TileRects)  # under its plain parts
    coverage: Coverage = _NOT_WIDE
    chosen_from: int = 0  # how many tiles had been encoded when the fields were chosen

    @property
    def is_final(self) -> bool:
        """Whether all of its tissue has been taken into account."""
        return self.chosen_from == self.coverage.total


class QueryCoder:
    """Gives looks in one tissue index's terms, and remembers them. Any thread may call it."""

    def __init__(self, encoders: Encoders, index: ArchiveIndex) -> None:
        assert index.generation
        assert index.projection
        self.encoders, self._index, self._projection = encoders, index, index.projection
        self.scale = index.generation.scale
        self._tiles = encoders.frozen_tiles(self.scale)
        self._wide, self._lock = WideViews(self._tiles, index), threading.Lock()
        self._seen: LRUCache[str, SeenView] = LRUCache(_CACHED_VIEWS)
        self._asked: LRUCache[str, None] = LRUCache(_CACHED_VIEWS)
        self.drawn = lru_cache(_CACHED_REGION_SEARCHES)(self._drawn)
        self._refined = lru_cache(4 * MAX_LOOKS)(refined)
        self._mark = lru_cache(4 * MAX_LOOKS)(self._look_of_mark)

    @property
    def threads(self) -> int:
        """How many it takes to keep the encoder busy."""
        return self.encoders.frozen().threads

    def see(
        self, regions: Sequence[Region], most_tiles: int | None, progress: Progress
    ) -> list[SeenView]:
        """Of wide views it encodes at most so many new tiles, or else all.

        With that bound, a new view is answered first: earlier ones are refined only by a request
        that brings none.
        """
        with self._lock:
            refines = most_tiles is None or all(region.key in self._asked for region in regions)
            self._asked.update((region.key, None) for region in regions)
        return self._see(regions, most_tiles, progress, refines)

    def marked(self, look: Look, like: Sequence[Region], unlike: Sequence[Region]) -> Look:
        """A look as the reader's marks refine it. A mark on glass counts for nothing."""
        right, wrong = (tuple(filter(None, map(self._mark, marks))) for marks in (like, unlike))
        return self._refined(look, right, wrong) if right or wrong else look

    def sample(self, region: Region) -> None:
        """Choose a wide view's first fields, from a few of its tiles."""
        if self._is_wide(region):
            self._see([region], _PREFETCHED_SAMPLE_TILES, no_progress, refines=False)

    def batches(self, region: Region) -> list[Callable[[], object]]:
        """The encoding that a view still needs and that nobody has begun, in small pieces.

        For a wide view it is that of the fields that have been chosen.
        """
        views, wanted = self._model_for(region), []
        if self._is_wide(region):
            with self._lock:
                fields = self._seen.get(region.key, SeenView()).for_model
            wanted += [(views.tiles, part.region) for part in fields if views]
        else:
            wanted += [] if self._is_drawn(region) else [(self._tiles, region)]
            wanted += [(views.tiles, region)] if views else []
        return [
            partial(tiles.encode, batch)
            for tiles, own in dict.fromkeys(wanted)
            for batch in tiles.batches(own)
        ]

    def prepare(self, region: Region) -> None:
        """Do all that the first query with this view would."""
        [view] = self._see([region], _PREFETCHED_SAMPLE_TILES, no_progress, refines=False)
        if views := self._model_for(region):
            views.code([part.region for part in view.for_model])

    def forget(self) -> None:
        """Make the next request as cold as the first."""
        self._tiles.forget()
        self._wide.forget()
        if self.encoders.views:
            self.encoders.views.forget()
        self.drawn.cache_clear()
        with self._lock:
            self._seen.clear()
            self._asked.clear()

    def _see(
        self, regions: Sequence[Region], most_tiles: int | None, progress: Progress, refines: bool
    ) -> list[SeenView]:
        by_key = {region.key: region for region in regions}
        with self._lock:
            seen = {key: view for key in by_key if (view := self._seen.get(key))}
        done = {key for key, view in seen.items() if view.is_final or not refines}
        waiting = [region for key, region in by_key.items() if key not in done]
        wide = [region for region in waiting if self._is_wide(region)]
        new = {r.key: self._see_view(r) for r in waiting if not self._is_wide(r)}
        if most_tiles is not None:
            self._wide.encode(wide, most_tiles, progress)
        for region in wide:
            if most_tiles is None:  # view by view, so that a case may have any number of slides
                self._wide.encode([region], sys.maxsize, progress)
            new[region.key] = self._see_wide(region, seen.get(region.key))
        with self._lock:
            self._seen.update(new)
        seen |= new
        return [seen[region.key] for region in regions]

    def _model_for(self, region: Region) -> ViewCoder | None:
        views = self.encoders.views
        return views if views and supports(region.slide.mpp, views.model.scale) else None

    def _drawn(
        self, region: Region, polygon: Polygon = (), orientations: int = ORIENTATIONS
    ) -> DrawnLook | None:
        """The look of the very pixels."""
        runtime, slide = self.encoders.frozen(), self._tiles.slides.open(region.slide)
        try:
            return drawn_look(
                runtime, slide, region.rect, polygon, self.scale, self._projection, orientations
            )
        except BaseException:
            self._tiles.slides.clear()  # a reader that has failed may never read again
            raise

    def _is_wide(self, region: Region) -> bool:
        return is_wide(region, self.scale)

    def _is_drawn(self, region: Region) -> bool:
        grid, rect = self._tiles.grid(region.slide), region.rect
        tiles = math.ceil(rect.width / grid.side_px) * math.ceil(rect.height / grid.side_px)
        return tiles <= _MOST_DRAWN_TILES or grid.most_tiles(rect) == 1

    def _see_view(self, region: Region) -> SeenView:
        if self._is_drawn(region):
            if (drawn := self._drawn(region, orientations=1)) is None:
                return SeenView()
            parts = [ViewPart.of(region, drawn.look)]
            return SeenView(parts, parts, TileRects([drawn.searched]))
        if not (encoded := self._tiles.views([region])[0]):
            return SeenView()
        grid = self._tiles.grid(region.slide)
        tissue = tissue_vectors(region.slide, grid, encoded, self._projection, False)
        parts = view_parts(region, tissue, self.scale, self._projection)
        return SeenView(parts, parts, TileRects(list(map(grid.rect, encoded)) if parts else ""))

    def _see_wide(self, region: Region, earlier: SeenView | None) -> SeenView:
        done, total = coverage = self._wide.coverage(region)
        if earlier and done < min(total, _GROWTH_BEFORE_NEW_FIELDS * earlier.chosen_from):
            return replace(earlier, coverage=coverage)
        if (tissue := self._wide.vectors(region.slide)) is None:
            return SeenView(coverage=coverage, chosen_from=done)
        parts = partial(view_parts, region, tissue, self.scale, self._projection)
        plain, model = parts(), self.encoders.model
        grid, slide = self._tiles.grid(region.slide), self._tiles.slides.open(region.slide)
        tiles = [grid.rect(tile) for part in plain for tile in grid.tiles(slide, part.region.rect)]
        return SeenView(plain, parts(model) if model else plain, TileRects(tiles), coverage, done)

    def _look_of_mark(self, region: Region) -> Look | None:
        if self._index.has_whole_slide(region.slide.content_key):
            return self._index.look_at(region)
        self._tiles.grid(region.slide)  # which refuses one that is too coarse
        drawn = self._drawn(region, orientations=1)
        return drawn.look if drawn else None
