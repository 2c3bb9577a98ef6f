"""The networks that a query passes through: the frozen encoder and, if trained, the model."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.encoding.tile_cache import (
    OPEN_SLIDES,
    VIEWS_AT_ONCE,
    LazyRuntime,
    TileCache,
    TissueTiles,
)
from napari_shir.library import Library, TileFeatures
from napari_shir.library.library import LibraryState
from napari_shir.model.codes import ViewCode, as_quadrants
from napari_shir.model.trained import TrainedModel, frozen_encoder, load_model
from napari_shir.slides import OpenSlides, Region

CACHED_VIEWS = 12_000  # more than the longest path


class Encoders:
    """Holds the frozen encoder and the model in use, if any, which share what caches they can."""

    def __init__(self, library: Library, state: LibraryState) -> None:
        self._state, self.model = state, load_model(library, state.active_model)
        self.frozen = LazyRuntime(frozen_encoder(library, self.model), library.cache_folder)
        self.view_codes: ViewCodeCache | None = None
        self._slides = OpenSlides(OPEN_SLIDES)
        if model := self.model:
            is_tuned = model.encoder is not self.frozen.encoder
            runtime = LazyRuntime(model.encoder, library.cache_folder) if is_tuned else self.frozen
            tiles = TileCache(runtime, self._slides, model.scale, model.exact_windows)
            self.view_codes = ViewCodeCache(model, tiles)

    def serve(self, state: LibraryState) -> bool:
        """Whether these are still the networks that the library uses."""
        own = self._state
        return (
            replace(
                state,
                archive_revision=own.archive_revision,
                active_text_model=own.active_text_model,
            )
            == own
        )

    def frozen_tiles(self, scale: float) -> TileCache:
        """Return a cache for the frozen encoder: the model's own, if its tiles are the same."""
        own = self.view_codes.tiles if self.view_codes else None
        if own and own.runtime is self.frozen and own.scale == scale and not own.exact_windows:
            return own
        return TileCache(self.frozen, self._slides, scale)

    def compile(self) -> None:
        """Compile the runtimes now, which the first query would otherwise do."""
        self.frozen()
        if self.view_codes:
            self.view_codes.tiles.runtime()


@dataclass(frozen=True, eq=False)
class CodedView:
    """A model's code (its embedding) for one view, with the tiles that it was made from."""

    code: ViewCode | None  # None for a view that shows only glass
    tiles: TileRects
    tissue: NDArray[np.float16]  # tiles × 2 × 2: each quadrant's share of tissue


class ViewCodeCache:
    """Runs a trained model on each view once, and keeps the codes. Thread-safe."""

    def __init__(self, model: TrainedModel, tiles: TileCache) -> None:
        self.model, self.tiles = model, tiles
        self._lock = threading.Lock()
        self._views: LRUCache[str, CodedView] = LRUCache(CACHED_VIEWS)
        self._in_flight: dict[str, Future[dict[str, CodedView]]] = {}
        self._background = ThreadPoolExecutor(1, "shir-view")

    def code(self, regions: Sequence[Region]) -> list[CodedView]:
        """Return each view's code, running the model on those that are new."""
        keys = [region.key for region in regions]
        with self._lock:
            found = {key: view for key in keys if (view := self._views.get(key))}
        new = list({k: r for k, r in zip(keys, regions, strict=True) if k not in found}.values())
        for start in range(0, len(new), VIEWS_AT_ONCE):
            found |= self._code_new(new[start : start + VIEWS_AT_ONCE])
        return [found[key] for key in keys]

    def start(self, region: Region) -> None:
        """Encode a view's tiles, and leave the model, which uses one core, running on them."""
        self.tiles.views([region])
        self._background.submit(self.code, [region])

    def clear(self) -> None:
        """Empty the caches, so that the next request is as slow as the first."""
        self.tiles.clear()
        with self._lock:
            self._views.clear()

    def _code_new(self, regions: Sequence[Region]) -> dict[str, CodedView]:
        """Code these views, or wait for any that another thread has begun."""
        features = self.tiles.views(regions)
        own: Future[dict[str, CodedView]] = Future()
        with self._lock:
            found = {r.key: self._views[r.key] for r in regions if r.key in self._views}
            keys = [region.key for region in regions if region.key not in found]
            coming = {key: self._in_flight.setdefault(key, own) for key in keys}
        claimed = [x for x in zip(regions, features, strict=True) if coming.get(x[0].key) is own]
        coded = {}
        try:
            own.set_result(coded := self._run_model(claimed))
        except BaseException as error:
            own.set_exception(error)
            raise
        finally:
            with self._lock:
                self._views.update(coded)
                for region, _ in claimed:
                    del self._in_flight[region.key]
        return found | {key: future.result()[key] for key, future in coming.items()}

    def _run_model(self, views: Sequence[tuple[Region, TissueTiles]]) -> dict[str, CodedView]:
        features = [
            TileFeatures(tuple(view), np.array([own.quadrants for own in view.values()]))
            for _, view in views
            if view
        ]
        codes = iter(self.model.code_views(features))
        return {
            region.key: CodedView(
                next(codes) if view else None,
                TileRects(list(map(self.tiles.grid(region.slide).rect, view))),
                as_quadrants(np.array([own.tissue for own in view.values()], np.float16)),
            )
            for region, view in views
        }
