"""The linear map from an encoder's features to the tissue index's compact vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WIDTH = 192
_KIND_WEIGHT = 0.55  # of a similarity
_TEXTURE_IN_KIND = 0.25  # its variance, against that of the network's own features
_WHITENING = 0.75  # the power of its deviation by which a component of the detail is divided
_LEAST_DEVIATION = 0.01  # of the first component's; whitening would inflate rounding errors


@dataclass(frozen=True, eq=False)
class Projection:
    """Compresses features to vectors of two `parts`. It is fitted without labels.

    The *kind* is the leading principal components of all channels, and finds tissue of the same
    kind. The *detail* is those of the texture, mostly whitened, and finds the very same place. An
    encoder with no texture gives both from all of its channels.
    """

    centre: Floats  # channels
    axes: Floats  # channels × width: the kind's, then the detail's

    @classmethod
    def fit(cls, samples: Floats, groups: Sequence[range]) -> "Projection":
        """Fit to `samples` (rows × channels). The last of the channel `groups` is the texture."""
        centre = samples.mean(0)
        centred, axes = samples - centre, np.zeros((len(centre), WIDTH), np.float32)
        kind, detail = parts(axes)
        # A channel that hardly varies in a small sample must not come to outweigh the rest.
        spread = centred.std(0)
        least = max(0.1 * np.median(spread), 1e-3 * np.abs(centre).mean(), 1e-12)
        spread = spread.clip(least)

        # Texture's channels differ in their units. The network's own share one, and keep it.
        own, texture = (slice(group.start, group.stop) for group in (groups[0], groups[-1]))
        standard = 1 / (spread[texture] * len(groups[-1]) ** 0.5)
        gains = np.zeros_like(spread)
        gains[texture] = standard * _TEXTURE_IN_KIND**0.5
        gains[own] = 1 / np.linalg.norm(spread[own])
        found, _ = _components(centred * gains, kind.shape[1])
        kind[:, : found.shape[1]] = found * gains[:, None]

        found, deviations = _components(centred[:, texture] * standard, detail.shape[1])
        whitening = deviations.clip(_LEAST_DEVIATION) ** -_WHITENING
        detail[texture, : found.shape[1]] = found * standard[:, None] * whitening
        return cls(centre, axes)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "Projection":
        """Restore a projection from what `arrays` gave."""
        return cls(**arrays)

    def arrays(self) -> dict[str, Floats]:
        """Return the arrays to store, by name."""
        return {"centre": self.centre, "axes": self.axes}

    @property
    def width(self) -> int:
        """The length of a projected vector."""
        return int(self.axes.shape[1])

    def __call__(self, features: NDArray[np.floating]) -> Floats:
        """… × channels → … × width."""
        # A matrix product would leave BLAS threads spinning on the cores that the encoder needs.
        return np.vecdot((features.astype(np.float32) - self.centre)[..., None, :], self._rows)

    @cached_property
    def _rows(self) -> Floats:
        return np.ascontiguousarray(self.axes.T)


def parts(vectors: Floats) -> list[Floats]:
    """Split vectors (… × width) into views of the kind, their first third, and the detail."""
    return np.split(vectors, [vectors.shape[-1] // 3], axis=-1)


def normalised(vectors: Floats) -> Floats:
    """Scale each part of the vectors so that a dot product of two is their similarity."""
    scaled = np.empty_like(vectors)
    weights = _KIND_WEIGHT, 1 - _KIND_WEIGHT
    for part, out, weight in zip(parts(vectors), parts(scaled), weights, strict=True):
        np.multiply(part, np.sqrt(weight / np.vecdot(part, part).clip(1e-24))[..., None], out=out)
    return scaled


def _components(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The leading axes (channels × at most `count`), and their deviations over the first's."""
    from scipy.linalg import eigh  # slow to import, and a search fits nothing

    # With few rows, their products with one another give the same axes for far less work.
    is_short = len(centred) < centred.shape[1]
    products = centred @ centred.T if is_short else centred.T @ centred
    size = len(products)
    variances, axes = eigh(products, subset_by_index=(max(0, size - count), size - 1))
    real = np.flatnonzero(variances > max(1e-6 * variances[-1], 1e-12))[::-1]
    deviations, axes = np.sqrt(variances[real]), axes[:, real]
    return centred.T @ axes / deviations if is_short else axes, deviations / deviations[:1]
