"""What a model makes of views and paths, and the model of a library that has not been trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import FeatureSpec, TileFeatures
from napari_shir.model.encoder import Encoder

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class ViewCode:
    """All that a path needs of one view. It depends on that view alone, so it can be cached."""

    row: Floats
    look: Floats  # a unit vector; views that look alike have a high dot product
    tile_count: int
    appearance: Floats | None = None  # a trained model's, from channels that no label has shaped


@dataclass(frozen=True)
class PathCode:
    vector: Floats  # a unit vector; cases are ranked by its dot product
    attention: Floats  # one a view; they sum to 1
    shares: dict[str, float] | None  # by label; None when untrained


class Model(Protocol):
    """Met by `UntrainedModel` and `TrainedModel`."""

    @property
    def name(self) -> str: ...

    @property
    def encoder(self) -> Encoder: ...

    @property
    def scale(self) -> float: ...

    @property
    def exact_windows(self) -> bool: ...

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty when untrained."""

    def code_views(self, views: Sequence[TileFeatures]) -> list[ViewCode]:
        """Each view must hold tissue."""

    def looks(self, views: Sequence[TileFeatures]) -> Floats:
        """Each view's `ViewCode.look` alone, which costs far less than its code."""

    def code_paths(self, paths: Sequence[Sequence[ViewCode]]) -> list[PathCode]:
        """Each path must hold a view."""

    def code_growing_path(self, path: Sequence[ViewCode]) -> PathCode:
        """The same for one path, sooner if it was last given without its newest view."""

    def with_labels(self, vector: Floats, labels: Sequence[str]) -> Floats:
        """The vector by which to search for a path whose case is known to have these labels."""


def feature_spec(model: Model) -> FeatureSpec:
    return FeatureSpec(model.encoder.digest, model.scale, model.exact_windows)


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def tile_vectors(view: TileFeatures) -> Floats:
    """tiles × channels."""
    return view.quadrants.mean((1, 2), np.float32)


def texture_sample(views: Sequence[TileFeatures], encoder: Encoder, count: int) -> Floats:
    """Up to `count` tiles from across these views, in the channels that fine-tuning leaves be."""
    tiles = [tile for view in views for tile in view.quadrants]
    taken = np.linspace(0, len(tiles) - 1, min(count, len(tiles))).round().astype(int)
    first = encoder.channel_groups[-1].start
    return np.array([tiles[n][..., first:].mean((0, 1), np.float32) for n in taken], np.float32)


class UntrainedModel:
    """The cosine of mean features. A view's attention is its share of the path's tiles."""

    labels: tuple[str, ...] = ()
    exact_windows = False

    def __init__(self, encoder: Encoder, scale: float) -> None:
        self.encoder, self.scale = encoder, scale
        self.name = f"untrained-{feature_spec(self).key}"

    def code_views(self, views: Sequence[TileFeatures]) -> list[ViewCode]:
        return [ViewCode(row := self._mean(v), unit(row), len(v.tiles)) for v in views]

    def looks(self, views: Sequence[TileFeatures]) -> Floats:
        return unit(np.stack(list(map(self._mean, views))))

    def code_paths(self, paths: Sequence[Sequence[ViewCode]]) -> list[PathCode]:
        weights = map(tile_shares, paths)
        return [
            PathCode(unit(share @ np.stack([view.row for view in path])), share, None)
            for path, share in zip(paths, weights, strict=True)
        ]

    def code_growing_path(self, path: Sequence[ViewCode]) -> PathCode:
        return self.code_paths([path])[0]

    def with_labels(self, vector: Floats, labels: Sequence[str]) -> Floats:
        return vector

    def _mean(self, view: TileFeatures) -> Floats:
        """The mean of unit tile vectors, in the network's own features."""
        return unit(tile_vectors(view)[:, : self.encoder.network_channels]).mean(0)


def tile_shares(path: Sequence[ViewCode]) -> Floats:
    counts = np.array([view.tile_count for view in path], np.float32)
    return counts / counts.sum()
