"""Reads tiles, runs the encoder on them, and caches their features for later queries."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache, cached

from napari_shir.library.embeddings.features import SlideTile
from napari_shir.model.encoders.encoder import Encoder, Output
from napari_shir.model.encoders.tiles import EncodedTile, encode_tiles
from napari_shir.model.runtime.interface import Runtime, fastest_runtime
from napari_shir.slides import OpenSlides, Region, SlideFile, Tile, grid_of

VIEWS_AT_ONCE = 8
_CACHED_TILES = 20_000  # 320 MB with the default encoder
OPEN_SLIDES = 2 * VIEWS_AT_ONCE
_LISTED_VIEWS = 2_000

Batch = tuple[SlideFile, Sequence[Tile]]
TissueTiles = dict[Tile, EncodedTile]  # glass is left out
_PendingBatch = Future[TissueTiles]
Item = TypeVar("Item")
Result = TypeVar("Result")


class LazyRuntime:
    """Returns an encoder's runtime when called, and compiles it on the first call."""

    def __init__(self, encoder: Encoder, cache_folder: Path, output: Output = "forward") -> None:
        self.encoder = encoder
        self._compiled = cache(partial(fastest_runtime, encoder, cache_folder, output))
        self._compiling = threading.Lock()

    def __call__(self) -> Runtime:
        """Return the runtime, making it the first time."""
        with self._compiling:
            return self._compiled()


class TileCache:
    """Encodes tiles for one encoder at one scale. Thread-safe: threads share each other's work."""

    def __init__(
        self, runtime: LazyRuntime, slides: OpenSlides, scale: float, exact_windows: bool = False
    ) -> None:
        self.runtime, self.slides, self.scale = runtime, slides, scale
        self.exact_windows = exact_windows
        self.grid = lru_cache(OPEN_SLIDES)(lambda file: grid_of(file, scale, slides))
        self._lock = threading.Lock()
        self._tiles: LRUCache[SlideTile, _PendingBatch] = LRUCache(_CACHED_TILES)
        by_view = cached(LRUCache(_LISTED_VIEWS), lambda region: region.key, threading.Lock())
        self._tiles_of = by_view(self._list_tiles)

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.runtime().threads, "shir-tile")

    def views(self, regions: Sequence[Region]) -> list[TissueTiles]:
        """Return the encoded tiles of each view, encoding those that are new."""
        parts = (regions[n : n + VIEWS_AT_ONCE] for n in range(0, len(regions), VIEWS_AT_ONCE))
        return [view for part in parts for view in self._views(part)]

    def uncached(self, file: SlideFile, tiles: Sequence[Tile]) -> TissueTiles:
        """Encode tiles without keeping them: a whole slide's would push out all the views'."""
        parts = self._map_batches(self._encode_tiles, self._in_batches(file, tiles))
        return {tile: encoded for part in parts for tile, encoded in part.items()}

    def batches(self, region: Region) -> list[Batch]:
        """List, in batches, the view's tiles that no thread has begun to encode."""
        return self._split_by_begun(region.slide, self._tiles_of(region))[1]

    def encode(self, batch: Batch) -> dict[SlideTile, _PendingBatch]:
        """Encode a batch in this thread, except any tile that another has begun since."""
        (file, tiles), own = batch, _PendingBatch()
        key = file.content_key
        with self._lock:
            found = {(key, tile): self._tiles.setdefault((key, tile), own) for tile in tiles}
        if claimed := [tile for (_, tile), encoded in found.items() if encoded is own]:
            try:
                own.set_result(self._encode_tiles((file, claimed)))
            except BaseException as error:
                with self._lock:
                    for tile in claimed:
                        self._tiles.pop((key, tile), None)
                own.set_exception(error)
                raise
        return found

    def clear(self) -> None:
        """Empty the cache and close the slides."""
        with self._lock:
            self._tiles.clear()
        self._tiles_of.cache_clear()
        self.slides.clear()

    def _encode_tiles(self, batch: Batch) -> TissueTiles:
        (file, tiles), windows = batch, self.exact_windows
        try:
            return encode_tiles(self.runtime(), self.grid(file), tiles, exact_windows=windows)
        except BaseException:
            self.slides.clear()  # a reader that has failed may never read again
            raise

    def _in_batches(self, file: SlideFile, tiles: Sequence[Tile]) -> list[Batch]:
        size = self.runtime().batch_size
        return [(file, tiles[start : start + size]) for start in range(0, len(tiles), size)]

    def _views(self, regions: Sequence[Region]) -> list[TissueTiles]:
        taken = self._map_in_turn(self._tiles_of, regions)
        by_slide: dict[SlideFile, set[Tile]] = defaultdict(set)
        for region, tiles in zip(regions, taken, strict=True):
            by_slide[region.slide].update(tiles)
        found: dict[SlideTile, _PendingBatch] = {}
        batches = []
        for file, own in by_slide.items():
            begun, new = self._split_by_begun(file, own)
            found |= begun
            batches += new
        for part in self._map_batches(self.encode, batches):
            found |= part
        views = []
        for region, tiles in zip(regions, taken, strict=True):
            key = region.slide.content_key
            views.append({t: x for t in tiles if (x := found[key, t].result().get(t))})
        return views

    def _split_by_begun(
        self, file: SlideFile, tiles: Iterable[Tile]
    ) -> tuple[dict[SlideTile, _PendingBatch], list[Batch]]:
        """Divide tiles into those that are cached or under way, and batches of the rest."""
        keys = [(file.content_key, tile) for tile in tiles]
        with self._lock:
            begun = {key: self._tiles[key] for key in keys if key in self._tiles}
        return begun, self._in_batches(file, sorted(key[1] for key in keys if key not in begun))

    def _list_tiles(self, region: Region) -> list[Tile]:
        return self.grid(region.slide).tiles(region.rect)

    def _map_batches(
        self, work: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> list[Result]:
        if batches and not (first := batches[0][0]).features:
            self.slides.open(first)  # or each thread would open it
        return self._map_in_turn(work, batches)

    def _map_in_turn(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map over the items, queueing only a few at once so that other callers get a turn."""
        if len(items) < 2:
            return list(map(work, items))
        room, futures = threading.Semaphore(2 * self.runtime().threads), []
        for item in items:
            room.acquire()
            futures.append(self._workers.submit(work, item))
            futures[-1].add_done_callback(lambda _: room.release())
        return [future.result() for future in futures]
