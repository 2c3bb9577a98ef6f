"""From the views of a query to a model's codes for them, paying only for what is new."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.encoding.tile_cache import VIEWS_AT_ONCE, TileCache, Tissue
from napari_shir.library import TileFeatures
from napari_shir.model.codes import ViewCode
from napari_shir.model.trained import TrainedModel
from napari_shir.slides import Region

_CACHED_VIEWS = 12_000  # more than the longest path


@dataclass(frozen=True, eq=False)
class CodedView:
    """One view, as a model has read it."""

    code: ViewCode | None  # None for a view of glass
    tiles: TileRects
    tissue: NDArray[np.float16]  # tiles × 2 × 2: each quadrant's share of tissue


class ViewCoder:
    """Codes views for one model, and remembers them. Any thread may call it."""

    def __init__(self, model: TrainedModel, tiles: TileCache) -> None:
        self.model, self.tiles = model, tiles
        self._lock = threading.Lock()
        self._views: LRUCache[str, CodedView] = LRUCache(_CACHED_VIEWS)
        self._in_flight: dict[str, Future[dict[str, CodedView]]] = {}

    def code(self, regions: Sequence[Region]) -> list[CodedView]:
        keys = [region.key for region in regions]
        with self._lock:
            found = {key: view for key in keys if (view := self._views.get(key))}
        new = list({k: r for k, r in zip(keys, regions, strict=True) if k not in found}.values())
        for start in range(0, len(new), VIEWS_AT_ONCE):
            found |= self._code_new(new[start : start + VIEWS_AT_ONCE])
        return [found[key] for key in keys]

    def forget(self) -> None:
        """Make the next request as cold as the first."""
        self.tiles.forget()
        with self._lock:
            self._views.clear()

    def _code_new(self, regions: Sequence[Region]) -> dict[str, CodedView]:
        """A view that another thread has begun is waited for."""
        features = self.tiles.views(regions)
        own: Future[dict[str, CodedView]] = Future()
        with self._lock:
            found = {r.key: self._views[r.key] for r in regions if r.key in self._views}
            keys = [region.key for region in regions if region.key not in found]
            coming = {key: self._in_flight.setdefault(key, own) for key in keys}
        claimed = [x for x in zip(regions, features, strict=True) if coming.get(x[0].key) is own]
        coded = {}
        try:
            own.set_result(coded := self._coded(claimed))
        except BaseException as error:
            own.set_exception(error)
            raise
        finally:
            with self._lock:
                self._views.update(coded)
                for region, _ in claimed:
                    del self._in_flight[region.key]
        return found | {key: future.result()[key] for key, future in coming.items()}

    def _coded(self, views: Sequence[tuple[Region, Tissue]]) -> dict[str, CodedView]:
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
                np.array([own.tissue for own in view.values()], np.float16),
            )
            for region, view in views
        }
