"""Checks that a runtime's features are those of torch in single precision on the CPU."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.codes import unit
from napari_shir.model.encoders.encoder import Encoder, Output
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.slides import TILE_PX, Pixels

Network = Callable[[Pixels], Quadrants]

_MOST_ERROR = 0.01  # of the features' norm; half precision alone gives under a tenth of this
_LEAST_COSINE = 0.99  # on average; real tissue has had about half the error of the mottled tiles
_MOTTLED_TILES, _MOTTLE_SIDES = 8, (4, 14, 28, 56, 112)
_STAIN = (200, 150, 190)


def agrees(network: Network, encoder: Encoder, output: Output) -> bool:
    """Say whether a network gives a random tile the same features, but for rounding."""
    tile = np.random.default_rng(0).integers(0, 256, (1, TILE_PX, TILE_PX, 3), np.uint8)
    expected = TorchRuntime(encoder, "cpu", torch.float32, output)(tile).astype(np.float32)
    return bool(np.linalg.norm(network(tile) - expected) <= _MOST_ERROR * np.linalg.norm(expected))


def keeps_differences(network: Network, encoder: Encoder, output: Output) -> bool:
    """Say whether a coarser network keeps how tiles differ, which is what a search compares."""
    tiles = np.stack([_mottled(seed) for seed in range(_MOTTLED_TILES)])
    plain = TorchRuntime(encoder, "cpu", torch.float32, output)
    expected, found = (own(tiles).astype(np.float32) for own in (plain, network))
    centre, spread = expected.mean((0, 1, 2)), expected.std((0, 1, 2)).clip(1e-6)
    cosines = np.vecdot(unit((expected - centre) / spread), unit((found - centre) / spread))
    return bool(cosines.mean() >= _LEAST_COSINE)


def _mottled(seed: int) -> Pixels:
    """Draw a tile in the colour of H&E, with spots of every size."""
    random, tile = np.random.default_rng(seed), np.full((TILE_PX, TILE_PX, 3), _STAIN, float)
    for side in _MOTTLE_SIDES:
        levels = random.normal(128, 22, (side, side, 1)) + random.normal(0, 9, (side, side, 3))
        spots = Image.fromarray(levels.clip(0, 255).astype(np.uint8)).resize((TILE_PX, TILE_PX))
        tile += random.uniform(0, 2) * (np.asarray(spots, float) - 128)
    return tile.clip(0, 255).astype(np.uint8)
