"""The linear map from an encoder's features to the tissue index's compact vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

PART_WIDTH = 128
_KIND_WEIGHT = 0.6


@dataclass(frozen=True, eq=False)
class Projection:
    """Gives vectors of two parts. No label has a say in either.

    The *kind* is the principal components of all channels, and finds tissue of the same kind. The
    *detail* is those of the texture, half whitened, and finds the very place. An encoder with no
    texture gives both from all of its channels.
    """

    centre: Floats  # channels
    axes: Floats  # channels × width: the kind's, then the detail's

    @classmethod
    def fit(cls, samples: Floats, groups: Sequence[range]) -> "Projection":
        """`samples` is rows × channels, and the last of the channel `groups` is the texture."""
        centre, spread = samples.mean(0), samples.std(0)
        spread = spread.clip(max(0.1 * float(np.median(spread)), 1e-6))
        standard = (samples - centre) / spread
        kind, _ = _components(standard)
        texture = slice(groups[-1].start, groups[-1].stop)
        own, deviations = _components(standard[:, texture])
        detail = np.zeros((len(centre), own.shape[1]), np.float32)
        detail[texture] = own / np.sqrt(deviations.clip(1e-3 * deviations[0] + 1e-9))
        return cls(centre, (np.hstack([kind, detail]) / spread[:, None]).astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "Projection":
        """The inverse of `arrays`."""
        return cls(**arrays)

    def arrays(self) -> dict[str, Floats]:
        """All that has to be stored."""
        return dict(vars(self))

    @property
    def width(self) -> int:
        """Of a vector. Each part has half of it."""
        return int(self.axes.shape[1])

    def __call__(self, features: NDArray[np.floating]) -> Floats:
        """… × channels → … × width."""
        return (features.astype(np.float32) - self.centre) @ self.axes


def normalised(vectors: Floats) -> Floats:
    """… × width, with each part at the length that makes a dot product their similarity."""
    parts = np.split(vectors, 2, axis=-1)
    return np.concatenate(
        [
            part * (weight**0.5 / np.linalg.norm(part, axis=-1, keepdims=True).clip(1e-12))
            for part, weight in zip(parts, (_KIND_WEIGHT, 1 - _KIND_WEIGHT), strict=True)
        ],
        axis=-1,
    )


def _components(standard: Floats) -> tuple[Floats, Floats]:
    """The leading axes (channels × PART_WIDTH, zero past the data's rank), and their deviations."""
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    kept = min(PART_WIDTH, len(variances), max(1, len(standard) - 1))
    missing = (0, PART_WIDTH - kept)
    deviations = np.sqrt(variances[::-1][:kept].clip(0))
    return np.pad(axes[:, ::-1][:, :kept], ((0, 0), missing)), np.pad(deviations, missing)
