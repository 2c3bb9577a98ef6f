"""Class-balanced batches of cases, and the parts of paths that a step sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.library import Case
from napari_shir.metrics.labels import label_matrix, labels_of
from napari_shir.model.dranet.graph import ViewGraph, view_graph
from napari_shir.training.data.examples import Example, StoredView
from napari_shir.training.recipes import Recipe

# Each step crops its views to a square of one of these sides, in tiles. 8 is a whole view.
_SIDES, _SIDE_ODDS = (2, 4, 8), (0.3, 0.5, 0.2)
GRAPH_CACHE_BYTES = 2**30


@dataclass(frozen=True)
class ViewCrop:
    """A whole view or, if `window` is set, the square of it around that window."""

    view: StoredView
    window: int | None
    side_tiles: int

    def of(self, graph: ViewGraph) -> ViewGraph:
        """Crop the view's whole graph."""
        return graph if self.window is None else graph.around(self.window, self.side_tiles)


class GraphCache:
    """Keeps recent views' graphs. A small cohort fits whole, and a large one is read again."""

    def __init__(self) -> None:
        self._graphs: LRUCache[StoredView, ViewGraph] = LRUCache(
            GRAPH_CACHE_BYTES, lambda graph: graph.windows.nbytes
        )

    def graphs(self, example: Example, crops: Sequence[ViewCrop]) -> list[ViewGraph]:
        """Return the graph of each of an example's crops, reading the views that are not cached."""
        whole = {crop.view: self._graphs[crop.view] for crop in crops if crop.view in self._graphs}
        lacking = [crop.view for crop in crops if crop.view not in whole]
        exact_windows = example.store.spec.exact_windows
        for view, features in zip(lacking, example.read(lacking), strict=True):
            whole[view] = self._graphs[view] = view_graph(features, exact_windows)
        return [crop.of(whole[crop.view]) for crop in crops]


def balanced_weights(targets: NDArray[np.float32]) -> NDArray[np.float64]:
    """Turn cases × labels into a probability for each case that draws labels equally often."""
    weights = (targets.astype(np.float64) / targets.sum(0).clip(1)).sum(1)
    return weights / weights.sum()


def draw_cases(cases: Sequence[Case], seed: int) -> NDArray[np.int64]:
    """Return every case's position, in a random order that favours rare labels."""
    if not cases:
        return np.empty(0, np.int64)
    weights = balanced_weights(label_matrix(cases, labels_of(cases)))
    return np.random.default_rng(seed).choice(len(cases), len(cases), replace=False, p=weights)


def draw_crops(
    paths: Sequence[Sequence[StoredView]], recipe: Recipe, random: np.random.Generator
) -> list[list[ViewCrop]]:
    """Draw the part of each path that one step sees: all of it, a prefix or a shuffled subset.

    Parts teach the model to rank well before a reading ends. A path's share of a step is bounded,
    however long it is and however wide its views.
    """
    side = int(random.choice(_SIDES, p=_SIDE_ODDS)) if recipe.crops_views else _SIDES[-1]
    parts = []
    for path in paths:
        nodes = min((2 * side - 1) ** 2, max(view.window_count for view in path))
        limit = min(len(path), recipe.views_per_path, max(1, recipe.nodes_per_path // nodes))
        kept = random.permutation(len(path))[:limit]
        if random.random() >= recipe.part_path_share:
            kept.sort()
        else:
            length = random.integers(1, limit + 1)
            kept = np.arange(length) if random.random() < 0.5 else kept[:length]
        parts.append([_crop(path[position], side, random) for position in kept])
    return parts


def _crop(view: StoredView, side: int, random: np.random.Generator) -> ViewCrop:
    is_small = view.window_count <= (2 * side - 1) ** 2
    return ViewCrop(view, None if is_small else int(random.integers(view.window_count)), side)
