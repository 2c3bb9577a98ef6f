"""DRA-Net on a path that grows view by view, at the cost of its last view."""

import math
import threading
from collections.abc import Sequence

from cachetools import LRUCache
from torch import Tensor

from napari_shir.model.codes import ViewCode
from napari_shir.model.dranet.gcn import VIEW_CHANNELS
from napari_shir.model.dranet.network import DraNet, PathOutput

_REMEMBERED_PATHS = 64


class IncrementalDraNet:
    """Caches the GRU's state for recent paths, so that a new view costs one step. Thread-safe."""

    def __init__(self, network: DraNet) -> None:
        self._network, self._lock = network, threading.Lock()
        self._summaries: LRUCache[tuple[ViewCode, ...], Tensor] = LRUCache(_REMEMBERED_PATHS)

    def embed(self, path: Sequence[ViewCode], rows: Tensor) -> PathOutput:
        """Return what `DraNet.embed_paths` would for one path, whose embeddings are `rows`."""
        network, views, means = self._network, rows[:, :VIEW_CHANNELS], rows[:, VIEW_CHANNELS:]
        summary = self._summary(tuple(path), views)
        # Eqs. 7 and 8 are linear in the views, so only one vector is projected each way.
        scores = views @ (summary @ network.attention.key.weight)[0] / math.sqrt(summary.shape[1])
        weights = scores.softmax(0)
        merged = summary + network.attention.value(weights @ views)
        if network.skip:
            merged = merged + network.skip(means.mean(0))
        return PathOutput(network.hash_layer(merged).tanh(), network.classifier(merged), weights)

    def _summary(self, path: tuple[ViewCode, ...], views: Tensor) -> Tensor:
        with self._lock:
            summary, before_last = self._summaries.get(path), self._summaries.get(path[:-1])
        if summary is None:
            unread = views if before_last is None else views[-1:]
            _, summary = self._network.gru(unread, before_last)
            with self._lock:
                self._summaries[path] = summary
        return summary
