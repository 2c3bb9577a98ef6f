"""A first, linear fit that says how much each tile of the tissue index tells of each label."""

from dataclasses import dataclass

import numpy as np

from napari_shir.model.codes import Floats

_RIDGE = 1e-4  # of the axes' mean squared length; the index's axes need not be independent


@dataclass(frozen=True, eq=False)
class TileScorer:
    """Scores the frozen encoder's features, so it outlives any one projection of them."""

    labels: tuple[str, ...]
    weight: Floats  # channels × labels
    bias: Floats  # labels

    def through(self, centre: Floats, axes: Floats) -> tuple[Floats, Floats]:
        """The nearest weight (width × labels) and bias for vectors `(features - centre) @ axes`."""
        # Each channel counts by its own spread, which the axes have divided out.
        spread = 1 / np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-12)
        own = (axes * spread).astype(np.float64)
        gram = own.T @ own
        gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
        weight = np.linalg.solve(gram, own.T @ (self.weight * spread))
        return weight.astype(np.float32), self.bias + centre @ self.weight
