"""A first fit, which says how much each tile of the tissue index tells of each label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_shir.model.codes import Floats, unit

_RIDGE = 1e-6  # of the axes' mean squared length; an index's axes need not be independent


@dataclass(frozen=True, eq=False)
class TileScorer:
    """A tile's scores are `unit(features @ axes + offset) @ weight + bias`.

    The features are the frozen encoder's own, so it outlives any one projection of them.
    """

    labels: tuple[str, ...]
    axes: Floats  # channels × width
    offset: Floats  # width
    weight: Floats  # width × labels
    bias: Floats  # labels

    def arrays(self) -> dict[str, Floats]:
        """All that has to be stored, but for the labels."""
        return {name: value for name, value in vars(self).items() if name != "labels"}

    def for_projection(self, centre: Floats, axes: Floats) -> Callable[[Floats], Floats]:
        """What scores vectors `(features - centre) @ axes`: tiles × width → tiles × labels."""
        # By least squares, in which each channel counts by the spread that its axes divide out.
        lengths = np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-12)
        given = (axes / lengths).astype(np.float64)
        gram = given.T @ given
        gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
        to_own = np.linalg.solve(gram, given.T @ (self.axes / lengths)).astype(np.float32)
        offset = centre @ self.axes + self.offset
        return lambda vectors: unit(vectors @ to_own + offset) @ self.weight + self.bias
