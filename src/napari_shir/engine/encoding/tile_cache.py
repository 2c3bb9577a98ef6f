"""The features of the tiles that queries have looked at. No tile is encoded twice at once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache

from napari_shir.library.embeddings.features import SlideTile
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.tiles import EncodedTile, encode_tiles
from napari_shir.model.runtime.interface import Runtime, fastest_runtime
from napari_shir.slides import Region, SlideFile, Tile, TileGrid
from napari_shir.slides.open_slides import OpenSlides

VIEWS_AT_ONCE = 8
_CACHED_TILES = 20_000  # 320 MB with the default encoder
OPEN_SLIDES = 2 * VIEWS_AT_ONCE
_LISTED_VIEWS = 2_000

Batch = tuple[SlideFile, Sequence[Tile]]
Tissue = dict[Tile, EncodedTile]  # glass is left out
_Encoded = Future[Tissue]  # of one batch
Item = TypeVar("Item")
Result = TypeVar("Result")


class LazyRuntime:
    """Gives an encoder's runtime, which is compiled when it is first asked for."""

    def __init__(self, encoder: Encoder, cache_folder: Path) -> None:
        self.encoder, self._cache_folder = encoder, cache_folder
        self._compiling = threading.Lock()
        self._runtime: Runtime | None = None

    def __call__(self) -> Runtime:
        with self._compiling:
            self._runtime = self._runtime or fastest_runtime(self.encoder, self._cache_folder)
            return self._runtime


class TileCache:
    """One encoder's tiles at one scale. Any thread may call it, and callers take turns."""

    def __init__(
        self, runtime: LazyRuntime, slides: OpenSlides, scale: float, exact_windows: bool = False
    ) -> None:
        self.runtime, self.slides, self.scale = runtime, slides, scale
        self.exact_windows = exact_windows
        self.grid = lru_cache(OPEN_SLIDES)(lambda file: TileGrid(file, scale))
        self._lock = threading.Lock()
        self._tiles: LRUCache[SlideTile, _Encoded] = LRUCache(_CACHED_TILES)
        self._listed: LRUCache[str, list[Tile]] = LRUCache(_LISTED_VIEWS)

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.runtime().threads, "shir-tile")

    def views(self, regions: Sequence[Region]) -> list[Tissue]:
        """The tiles of each view, encoding those that are new."""
        parts = (regions[n : n + VIEWS_AT_ONCE] for n in range(0, len(regions), VIEWS_AT_ONCE))
        return [view for part in parts for view in self._views(part)]

    def uncached(self, file: SlideFile, tiles: Sequence[Tile]) -> Tissue:
        """Encode tiles without keeping them: a whole slide's would push out all the views'."""
        parts = self._each(self._encode_tiles, self._in_batches(file, tiles))
        return {tile: encoded for part in parts for tile, encoded in part.items()}

    def batches(self, region: Region) -> list[Batch]:
        """Of the view's tiles, those that nobody has begun to encode."""
        return self._sort_out(region.slide, self._tiles_of(region))[1]

    def encode(self, batch: Batch) -> dict[SlideTile, _Encoded]:
        """In this thread, leaving out any tile that another has begun since."""
        (file, tiles), own = batch, _Encoded()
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

    def forget(self) -> None:
        """Make the next request as cold as the first."""
        with self._lock:
            self._tiles.clear()
            self._listed.clear()
        self.slides.clear()

    def _encode_tiles(self, batch: Batch) -> Tissue:
        (file, tiles), windows = batch, self.exact_windows
        try:
            slide, grid = self.slides.open(file), self.grid(file)
            return encode_tiles(self.runtime(), slide, grid, tiles, exact_windows=windows)
        except BaseException:
            self.slides.clear()  # a reader that has failed may never read again
            raise

    def _in_batches(self, file: SlideFile, tiles: Sequence[Tile]) -> list[Batch]:
        size = self.runtime().batch_size
        return [(file, tiles[start : start + size]) for start in range(0, len(tiles), size)]

    def _views(self, regions: Sequence[Region]) -> list[Tissue]:
        taken = self._each(self._tiles_of, regions)
        by_slide: dict[SlideFile, set[Tile]] = defaultdict(set)
        for region, tiles in zip(regions, taken, strict=True):
            by_slide[region.slide].update(tiles)
        found: dict[SlideTile, _Encoded] = {}
        batches = []
        for file, own in by_slide.items():
            begun, new = self._sort_out(file, own)
            found |= begun
            batches += new
        for part in self._each(self.encode, batches):
            found |= part
        views = []
        for region, tiles in zip(regions, taken, strict=True):
            key = region.slide.content_key
            views.append({t: x for t in tiles if (x := found[key, t].result().get(t))})
        return views

    def _sort_out(
        self, file: SlideFile, tiles: Iterable[Tile]
    ) -> tuple[dict[SlideTile, _Encoded], list[Batch]]:
        keys = [(file.content_key, tile) for tile in tiles]
        with self._lock:
            begun = {key: self._tiles[key] for key in keys if key in self._tiles}
        return begun, self._in_batches(file, sorted(key[1] for key in keys if key not in begun))

    def _tiles_of(self, region: Region) -> list[Tile]:
        with self._lock:
            tiles = self._listed.get(region.key)
        if tiles is None:
            tiles = self.grid(region.slide).tiles(self.slides.open(region.slide), region.rect)
            with self._lock:
                self._listed[region.key] = tiles
        return tiles

    def _each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Only enough is queued to keep the workers busy, so that another caller gets a turn."""
        if len(items) < 2:
            return list(map(work, items))
        room, futures = threading.Semaphore(2 * self.runtime().threads), []
        for item in items:
            room.acquire()
            futures.append(self._workers.submit(work, item))
            futures[-1].add_done_callback(lambda _: room.release())
        return [future.result() for future in futures]
