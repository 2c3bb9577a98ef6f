"""Turns a query's views into looks, the vectors that the tissue index is searched with.

A view is encoded in one of three ways, by its size:

- A small view is encoded from exactly its own pixels.
- An ordinary view is encoded from the slide's grid of tiles, which the `TileCache` keeps.
- A wide view has too many tiles to wait for. They are encoded an evenly spread sample at a time,
  and a few fields that are chosen from those tiles stand for the view. A model reads those fields
  a few at a time too.
"""

import math
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from cachetools import LRUCache, cached

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.encoding.encoders import CACHED_VIEWS, Encoders, ViewCodeCache
from napari_shir.engine.encoding.tile_cache import Batch
from napari_shir.errors import SlideError
from napari_shir.indexing.drawn import ORIENTATIONS, DrawnLook, drawn_look, stored_look
from napari_shir.indexing.fields import LEAST_TISSUE, ViewPart, is_mostly_glass, is_wide, view_parts
from napari_shir.indexing.vectors import joined, tissue_vectors
from napari_shir.model.encoders.tiles import tile_budget, why_not_encoded
from napari_shir.progress import Progress, no_progress
from napari_shir.search.archive_index import MAX_LOOKS, ArchiveIndex, TissueQuery
from napari_shir.search.regions.looks import Look, look_at, refined
from napari_shir.slides import (
    FeatureGrid,
    Polygon,
    Region,
    SlideFile,
    Tile,
    TileGrid,
    TissueVectors,
)

_MOST_SMALL_VIEW_TILES = 4  # for a view so small, the grid's tiles would be mostly other pixels
_CACHED_REGION_SEARCHES = 16
_CACHED_SLIDES, _LISTED_TILES = 8, 1_000_000  # for wide views
_TILES_AT_ONCE, _FEWEST_TILES_A_VIEW = 256, 16
_GROWTH_BEFORE_NEW_FIELDS = 4  # fields change seldom, because the model has to read each new one
_TILES_NOT_WORTH_A_CHOICE = 768  # with fewer left, the last choice comes within seconds
_PREFETCHED_SAMPLE_TILES = 24  # few, so that the fields are encoded too before the dwell ends
_MODEL_TILES_A_SAMPLE_TILE = 2  # in one request


class TileCoverage(NamedTuple):
    """How many of a wide view's tiles have been encoded. Both are 0 for any other view."""

    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class EncodedView:
    """The parts that stand for one view in a search. A view of glass has none."""

    parts: Sequence[ViewPart] = ()  # chosen without regard to any label
    model_parts: Sequence[ViewPart] = ()  # for a wide view, also the fields that the model chose
    tiles: TileRects = field(default_factory=TileRects)  # under `parts`
    coverage: TileCoverage = field(default_factory=TileCoverage)
    chosen_from: int = 0  # how many tiles had been encoded when the fields were chosen
    model_fields: Sequence[
        ViewPart
    ] = ()  # a wide view's `model_parts`, once the model has read all
    unread_tiles: int = 0  # the model's, under those fields

    @property
    def is_settled(self) -> bool:
        """Whether asking again would change nothing."""
        return self.chosen_from == self.coverage.total and not self.unread_tiles


@dataclass
class _SlideSample:
    """The tiles of one slide that have been encoded for its wide views, as compact vectors."""

    tried: set[Tile] = field(default_factory=set)  # glass too
    batches: list[TissueVectors] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class QueryEncoder:
    """Encodes views at one tissue index's scale and projection, and caches them. Thread-safe."""

    def __init__(self, encoders: Encoders, index: ArchiveIndex) -> None:
        assert index.generation
        assert index.projection
        self.encoders, self._index, self._projection = encoders, index, index.projection
        self.scale = index.generation.scale
        self._tiles = encoders.frozen_tiles(self.scale)
        self._lock = threading.Lock()
        self._views: LRUCache[str, EncodedView] = LRUCache(CACHED_VIEWS)
        self._requested: LRUCache[str, None] = LRUCache(CACHED_VIEWS)
        self._samples: LRUCache[str, _SlideSample] = LRUCache(_CACHED_SLIDES)
        listed: LRUCache[str, list[Tile]] = LRUCache(
            _LISTED_TILES, lambda tiles: min(1 + len(tiles), _LISTED_TILES)
        )
        self._wide_tiles = cached(listed, lambda region: region.key, self._lock)(self._spread_tiles)
        self.drawn_look = lru_cache(_CACHED_REGION_SEARCHES)(self._encode_pixels)
        self._refined = lru_cache(4 * MAX_LOOKS)(refined)
        self._marked_look = lru_cache(4 * MAX_LOOKS)(self._encode_mark)

    def encode(
        self, regions: Sequence[Region], most_tiles: int | None, progress: Progress
    ) -> list[EncodedView]:
        """Encode a query's views. `most_tiles` limits the new tiles of the wide ones.

        With that limit, a new view comes first: earlier wide views are refined only by a request
        that brings no new view.
        """
        with self._lock:
            new = {region.key: None for region in regions if region.key not in self._requested}
            self._requested.update(new)
        return self._encode(regions, most_tiles, progress, refines=most_tiles is None or not new)

    def apply_marks(
        self, query: TissueQuery, like: Sequence[Region], unlike: Sequence[Region]
    ) -> TissueQuery:
        """Move a query towards the liked regions and away from the others. Glass is ignored."""
        right, wrong = (tuple(filter(None, map(self._marked_look, own))) for own in (like, unlike))
        if not (right or wrong):
            return query
        looks = [self._refined(look, right, wrong) for look in query.looks]
        return replace(query, looks=looks, unmarked=query.looks)

    def first_work(self, region: Region) -> list[Callable[[], object]]:
        """List the `pending_work` of a view's first answer. A wide view gets its first fields."""
        if not is_wide(region, self.scale):
            return self.pending_work(region)
        [view] = self._encode([region], _PREFETCHED_SAMPLE_TILES, no_progress, refines=False)
        return self._field_work(region, view.model_parts)

    def pending_work(self, region: Region) -> list[Callable[[], object]]:
        """List the batches that a view still needs and that no thread has begun, as functions.

        For a wide view these are the tiles of the fields that have been chosen.
        """
        if is_wide(region, self.scale):
            with self._lock:
                view = self._views.get(region.key, EncodedView())
            return self._field_work(region, view.model_fields)
        caches = [] if self._is_small(region) else [self._tiles]
        caches += [codes.tiles] if (codes := self._codes_for(region)) else []
        return [
            partial(x.encode, batch) for x in dict.fromkeys(caches) for batch in x.batches(region)
        ]

    def prepare(self, region: Region) -> None:
        """Do now all the encoding that the first query with this view would do."""
        [view] = self._encode([region], _PREFETCHED_SAMPLE_TILES, no_progress, refines=False)
        if codes := self._codes_for(region):
            codes.code([part.region for part in view.model_parts])

    def clear(self) -> None:
        """Empty the caches, so that the next request is as slow as the first."""
        self._tiles.clear()
        if self.encoders.view_codes:
            self.encoders.view_codes.clear()
        self.drawn_look.cache_clear()
        self._wide_tiles.cache_clear()
        with self._lock:
            self._views.clear()
            self._requested.clear()
            self._samples.clear()

    def _encode(
        self, regions: Sequence[Region], most_tiles: int | None, progress: Progress, refines: bool
    ) -> list[EncodedView]:
        by_key = {region.key: region for region in regions}
        with self._lock:
            views = {key: view for key in by_key if (view := self._views.get(key))}
        done = {key for key, view in views.items() if view.is_settled or not refines}
        waiting = [region for key, region in by_key.items() if key not in done]
        wide = [region for region in waiting if is_wide(region, self.scale)]
        narrow = [region for region in waiting if not is_wide(region, self.scale)]
        new = {region.key: self._encode_view(region, len(narrow) == 1) for region in narrow}
        budget = tile_budget(self.encoders.frozen.encoder, most_tiles or 0)
        if most_tiles is not None:
            self._grow_samples(wide, budget, progress, refines)
        for region in wide:
            if most_tiles is None:  # view by view, so that a case may have any number of slides
                self._grow_samples([region], sys.maxsize, progress, refines)
            new[region.key] = self._choose_fields(region, views.get(region.key, EncodedView()))
        left = sys.maxsize if most_tiles is None else _MODEL_TILES_A_SAMPLE_TILE * budget
        for region in reversed(wide):
            new[region.key], taken = self._admit_fields(region, new[region.key], left)
            left -= taken
        with self._lock:
            self._views.update(new)
        views |= new
        return [views[region.key] for region in regions]

    def _codes_for(self, region: Region) -> ViewCodeCache | None:
        """Return the model's cache, unless there is no model or the slide is too coarse for it."""
        codes = self.encoders.view_codes
        return codes if codes and region.slide.supports(codes.model.scale) else None

    def _field_work(self, region: Region, fields: Sequence[ViewPart]) -> list[Callable[[], object]]:
        if (codes := self._codes_for(region)) is None:
            return []
        batches = (batch for part in fields for batch in codes.tiles.batches(part.region))
        return [partial(codes.tiles.encode, batch) for batch in batches]

    def _is_small(self, region: Region) -> bool:
        if region.slide.features:  # no pixels can be encoded, so its tiles must do
            return False
        grid, rect = self._tiles.grid(region.slide), region.rect
        tiles = math.ceil(rect.width / grid.side_px) * math.ceil(rect.height / grid.side_px)
        return tiles <= _MOST_SMALL_VIEW_TILES or grid.most_tiles(rect) == 1

    def _encode_view(self, region: Region, is_alone: bool) -> EncodedView:
        """Encode a view that is not wide. The model takes several new views as one batch, later."""
        if self._is_small(region):
            drawn = self._encode_pixels(region, orientations=1)
            if drawn is None or is_mostly_glass(region, drawn.look):
                return EncodedView()
            parts = [ViewPart.of(region, drawn.look)]
            return EncodedView(parts, parts, TileRects([drawn.searched]))
        if (codes := self._codes_for(region)) and codes.tiles is not self._tiles and is_alone:
            codes.start(region)  # so that the other cores have the frozen encoder's tiles meanwhile
        if not (encoded := self._tiles.views([region])[0]):
            return EncodedView()
        grid = self._tiles.grid(region.slide)
        tissue = tissue_vectors(region.slide, grid, encoded, self._projection, False)
        parts = view_parts(region, tissue, self.scale, self._projection)
        return EncodedView(parts, parts, TileRects(list(map(grid.rect, encoded)) if parts else ""))

    def _encode_pixels(
        self, region: Region, polygon: Polygon = (), orientations: int = ORIENTATIONS
    ) -> DrawnLook | None:
        """Encode exactly the region's pixels, rather than the grid's tiles under it."""
        if isinstance(grid := self._tiles.grid(region.slide), FeatureGrid):
            return stored_look(grid, region.rect, polygon, self._projection)
        runtime, slide = self.encoders.frozen(), self._tiles.slides.open(region.slide)
        try:
            return drawn_look(
                runtime, slide, region.rect, polygon, self.scale, self._projection, orientations
            )
        except BaseException:
            self._tiles.slides.clear()  # a reader that has failed may never read again
            raise

    def _encode_mark(self, region: Region) -> Look | None:
        if tissue := self._index.whole_slide(region.slide.content_key):
            return look_at(tissue, region.rect)
        if why := why_not_encoded(self.encoders.frozen.encoder, region.slide):
            raise SlideError(why)
        self._tiles.grid(region.slide)  # raises if the slide is too coarse
        drawn = self._encode_pixels(region, orientations=1)
        return drawn.look if drawn else None

    def _choose_fields(self, region: Region, earlier: EncodedView) -> EncodedView:
        """Choose a wide view's fields from the tiles that are encoded so far."""
        done, total = coverage = self._coverage(region)
        if earlier.parts and earlier.chosen_from == done:
            return replace(earlier, coverage=coverage)
        if earlier.parts and done < total:
            has_grown = done >= _GROWTH_BEFORE_NEW_FIELDS * earlier.chosen_from
            if not has_grown or total - done < _TILES_NOT_WORTH_A_CHOICE:
                return replace(earlier, coverage=coverage)
        if (tissue := self._vectors_so_far(region.slide)) is None:
            return EncodedView(coverage=coverage, chosen_from=done)
        choose = partial(view_parts, region, tissue, self.scale, self._projection)
        parts, model = choose(), self.encoders.model
        grid = self._tiles.grid(region.slide)
        tiles = [grid.rect(tile) for part in parts for tile in grid.tiles(part.region.rect)]
        fields = choose(model.scorer) if model and model.scorer else parts
        return EncodedView(parts, earlier.model_parts, TileRects(tiles), coverage, done, fields)

    def _admit_fields(
        self, region: Region, view: EncodedView, most_tiles: int
    ) -> tuple[EncodedView, int]:
        """Give the model fields for about this many new tiles, and count those tiles.

        It gets at least one. The fields of an earlier choice stay until as many new ones are read.
        """
        fields, codes = view.model_fields, self._codes_for(region)
        if codes is None or most_tiles == sys.maxsize:
            return replace(view, model_parts=fields, unread_tiles=0), 0
        # The most telling come first, and take turns with those that stand for the most tissue.
        by_tissue = sorted(range(len(fields)), key=lambda n: -fields[n].tissue_um2)
        read: list[int] = []
        taken: list[Batch] = []
        unread = 0
        for number in dict.fromkeys(chain(*zip(by_tissue, range(len(fields)), strict=True))):
            batches = codes.tiles.batches(fields[number].region)
            if batches and _tile_count(taken) >= most_tiles and (read or view.model_parts):
                unread += _tile_count(batches)
            else:
                read.append(number)
                taken += batches
        parts: Sequence[ViewPart] = [fields[number] for number in sorted(read)]
        if unread and len(parts) < len(view.model_parts):
            codes.code([part.region for part in parts])  # since the search will not
            parts = view.model_parts
        return replace(view, model_parts=parts, unread_tiles=unread), _tile_count(taken)

    def _grow_samples(
        self, regions: Sequence[Region], most_tiles: int, progress: Progress, refines: bool
    ) -> None:
        """Encode this many more tiles of wide views, first for the views that have the fewest."""
        newest_first = ((self._coverage(region), region) for region in reversed(regions))
        waiting = [(own, region) for own, region in newest_first if own.done < own.total]
        # More slides at once would push one another out of the cache.
        slides = list(dict.fromkeys(region.slide for _, region in waiting))[: _CACHED_SLIDES // 2]
        waiting = [(own, region) for own, region in waiting if region.slide in slides]
        each = max(_FEWEST_TILES_A_VIEW, most_tiles // max(1, len(waiting)))
        for _, region in sorted(waiting, key=lambda pair: pair[0].done):
            most_tiles -= self._grow_sample(region, min(each, most_tiles), progress, refines)

    def _grow_sample(
        self, region: Region, most_tiles: int, progress: Progress, refines: bool
    ) -> int:
        """Encode more tiles of one wide view, and return how many.

        Unless it `refines`, only its first few are needed, and other views may have had those.
        """
        file = region.slide
        with self._lock:
            sample = self._samples.setdefault(file.content_key, _SlideSample())
        tiles = self._wide_tiles(region)[: None if refines else most_tiles]
        new = [tile for tile in tiles if tile not in sample.tried][:most_tiles]
        progress = progress if len(new) > _TILES_AT_ONCE else no_progress
        for start in range(0, len(new), _TILES_AT_ONCE):
            progress("Encoding the slide", start, len(new))
            with sample.lock:  # another reader of this slide waits, and encodes nothing twice
                batch = [t for t in new[start : start + _TILES_AT_ONCE] if t not in sample.tried]
                if found := self._tiles.uncached(file, sorted(batch)):
                    grid, projection = self._tiles.grid(file), self._projection
                    sample.batches.append(tissue_vectors(file, grid, found, projection, False))
                sample.tried.update(batch)
        progress("Encoding the slide", len(new), len(new))
        return len(new)

    def _coverage(self, region: Region) -> TileCoverage:
        if self._index.has_whole_slide(region.slide.content_key):  # so there is nothing to encode
            return TileCoverage()
        tiles = self._wide_tiles(region)
        return TileCoverage(len(self._sample(region.slide).tried.intersection(tiles)), len(tiles))

    def _vectors_so_far(self, file: SlideFile) -> TissueVectors | None:
        """Return a slide's encoded tiles row by row, as in the index; None if none has tissue."""
        if tissue := self._index.whole_slide(file.content_key):
            return tissue
        with (sample := self._sample(file)).lock:
            if len(sample.batches) > 1:
                sample.batches = [joined(sample.batches, is_complete=False)]
            return next(iter(sample.batches), None)

    def _sample(self, file: SlideFile) -> _SlideSample:
        with self._lock:
            return self._samples.get(file.content_key) or _SlideSample()

    def _spread_tiles(self, region: Region) -> list[Tile]:
        """List the tiles that a view's fields can be chosen from, any first part evenly spread.

        A biopsy's other tiles, along its edges, would take a quarter of the time.
        """
        grid = self._tiles.grid(region.slide)
        return TileGrid.spread(grid.fuller(grid.tissue_under(region.rect), LEAST_TISSUE))


def _tile_count(batches: Sequence[Batch]) -> int:
    return sum(len(tiles) for _, tiles in batches)
