"""The tissue under wide views, encoded a spread sample at a time until there is all of it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from napari_shir.engine.encoding.tile_cache import TileCache
from napari_shir.indexing.vectors import joined, tissue_vectors
from napari_shir.progress import Progress, no_progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.slides import Region, SlideFile, Tile, TileGrid
from napari_shir.slides.tissue_vectors import TissueVectors

_TILES_AT_ONCE = 256
_FEWEST_TILES_A_VIEW = 16
_CACHED_SLIDES, _LISTED_TILES = 8, 1_000_000


class Coverage(NamedTuple):
    """How many of a view's tiles have been encoded."""

    done: int
    total: int


@dataclass
class _Encoded:
    """What has been encoded of one slide."""

    tried: set[Tile] = field(default_factory=set)  # glass too
    parts: list[TissueVectors] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class WideViews:
    """Keeps only the tissue index's compact vectors. Any thread may call it."""

    def __init__(self, tiles: TileCache, index: ArchiveIndex) -> None:
        self._tiles, self._index, self._lock = tiles, index, threading.Lock()
        self._slides: LRUCache[str, _Encoded] = LRUCache(_CACHED_SLIDES)
        self._listed: LRUCache[str, list[Tile]] = LRUCache(
            _LISTED_TILES, lambda tiles: min(1 + len(tiles), _LISTED_TILES)
        )

    def encode(self, regions: Sequence[Region], most_tiles: int, progress: Progress) -> None:
        """Go on by this many tiles in all. The views that have the fewest so far come first."""
        newest_first = ((self.coverage(region), region) for region in reversed(regions))
        waiting = [(own, region) for own, region in newest_first if own.done < own.total]
        # More slides at once would push one another out of the cache.
        slides = list(dict.fromkeys(region.slide for _, region in waiting))[: _CACHED_SLIDES // 2]
        waiting = [(own, region) for own, region in waiting if region.slide in slides]
        each = max(_FEWEST_TILES_A_VIEW, most_tiles // max(1, len(waiting)))
        for _, region in sorted(waiting, key=lambda pair: pair[0].done):
            most_tiles -= self._encode(region, min(each, most_tiles), progress)

    def coverage(self, region: Region) -> Coverage:
        """An archived slide's tiles are in the index already, and count for nothing."""
        if self._index.has_whole_slide(region.slide.content_key):
            return Coverage(0, 0)
        tiles = self._tiles_of(region)
        return Coverage(len(self._so_far(region.slide).tried.intersection(tiles)), len(tiles))

    def vectors(self, file: SlideFile) -> TissueVectors | None:
        """All that there is of a slide, row by row as in the index; None if that is no tissue."""
        if self._index.has_whole_slide(file.content_key):
            return self._index.whole_slide(file.content_key)
        with (known := self._so_far(file)).lock:
            if len(known.parts) > 1:
                known.parts = [joined(known.parts, is_complete=False)]
            return next(iter(known.parts), None)

    def forget(self) -> None:
        """Make the next request as cold as the first."""
        with self._lock:
            self._slides.clear()
            self._listed.clear()

    def _encode(self, region: Region, most_tiles: int, progress: Progress) -> int:
        file, known = region.slide, self._encoded(region.slide)
        new = [tile for tile in self._tiles_of(region) if tile not in known.tried][:most_tiles]
        progress = progress if len(new) > _TILES_AT_ONCE else no_progress
        for start in range(0, len(new), _TILES_AT_ONCE):
            progress("Encoding the slide", start, len(new))
            with known.lock:  # another reader of this slide waits, and encodes nothing twice
                batch = [t for t in new[start : start + _TILES_AT_ONCE] if t not in known.tried]
                if found := self._tiles.uncached(file, sorted(batch)):
                    grid, projection = self._tiles.grid(file), self._index.projection
                    known.parts.append(tissue_vectors(file, grid, found, projection, False))
                known.tried.update(batch)
        progress("Encoding the slide", len(new), len(new))
        return len(new)

    def _so_far(self, file: SlideFile) -> _Encoded:
        with self._lock:
            return self._slides.get(file.content_key) or _Encoded()

    def _encoded(self, file: SlideFile) -> _Encoded:
        with self._lock:
            return self._slides.setdefault(file.content_key, _Encoded())

    def _tiles_of(self, region: Region) -> list[Tile]:
        with self._lock:
            tiles = self._listed.get(region.key)
        if tiles is None:
            grid, slide = self._tiles.grid(region.slide), self._tiles.slides.open(region.slide)
            tiles = TileGrid.spread(grid.tissue_under(slide, region.rect))
            with self._lock:
                self._listed[region.key] = tiles
        return tiles
