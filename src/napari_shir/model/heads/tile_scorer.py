"""Scoring each tile of the tissue index for each label. `training/first_fit.py` fits this."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_shir.model.codes import Floats, unit

_RIDGE = 1e-6  # of the axes' mean squared length; an index's axes need not be independent


@dataclass(frozen=True, eq=False)
class TileScorer:
    """Scores tiles for each label, as `unit(features @ axes + offset) @ weight + bias`.

    It is defined on the frozen encoder's own features, so it still works after the tissue index has
    been given a new projection.
    """

    labels: tuple[str, ...]
    axes: Floats  # channels × width
    offset: Floats  # width
    weight: Floats  # width × labels
    bias: Floats  # labels

    def arrays(self) -> dict[str, Floats]:
        """Return the arrays to store, by name."""
        return {name: value for name, value in vars(self).items() if name != "labels"}

    def for_projection(self, centre: Floats, axes: Floats) -> Callable[[Floats], Floats]:
        """Return a function that scores projected vectors: tiles × width → tiles × labels.

        The vectors are `(features - centre) @ axes`.
        """
        # By least squares, in which each channel counts by the spread that its axes divide out.
        lengths = np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-12)
        given = (axes / lengths).astype(np.float64)
        gram = given.T @ given
        gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
        to_own = np.linalg.solve(gram, given.T @ (self.axes / lengths)).astype(np.float32)
        offset = centre @ self.axes + self.offset
        return lambda vectors: unit(vectors @ to_own + offset) @ self.weight + self.bias
