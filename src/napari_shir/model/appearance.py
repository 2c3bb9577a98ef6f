"""What tissue looks like, whatever its diagnosis: the principal components of tile features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from napari_shir.model.dranet import Standardiser

LOOK_DIMENSIONS = 128


class Appearance(nn.Module):
    """Orders the matches within one diagnosis, where a classifier has nothing more to say."""

    axes: Tensor

    def __init__(self, groups: Sequence[range]) -> None:
        super().__init__()
        # Each group of channels counts the same, however many it has.
        self._gains = torch.cat([torch.full((len(g),), len(g) ** -0.5) for g in groups])
        self.scaler = Standardiser(len(self._gains))
        self.register_buffer("axes", torch.zeros(len(self._gains), LOOK_DIMENSIONS))

    def fit(self, tiles: Tensor) -> None:
        self.scaler.fit(tiles)
        samples = self.scaler(tiles) * self._gains
        _, spreads, axes = torch.svd_lowrank(samples, min(2 * LOOK_DIMENSIONS, *samples.shape))
        variances = spreads[:LOOK_DIMENSIONS].square() / len(samples)
        # Whitened, so that the few strongest components do not decide alone.
        whitening = (variances + variances.mean()).clamp(min=1e-12).rsqrt()
        self.axes[:, : len(variances)] = (
            self._gains[:, None] * axes[:, : len(variances)] * whitening
        )

    def forward(self, means: Tensor, first_channel: int = 0) -> Tensor:
        """… × channels → … × LOOK_DIMENSIONS. Channels before the first count as average."""
        return self.scaler(means)[..., first_channel:] @ self.axes[first_channel:]
