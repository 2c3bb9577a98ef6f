"""Other ways in which the same tissue could have been laid down and stained."""

import numpy as np

from napari_shir.slides import Pixels

# Optical densities of haematoxylin, eosin and a third axis (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_STAIN_SPREAD = 0.15  # the deviation of the log of each stain's strength
_DENSITY_OF_LEVEL = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
_MIRRORED = (False, True, True, False, True, False, False, True)
VARIANTS = len(_MIRRORED)


def variants(tiles: Pixels, random: np.random.Generator) -> list[Pixels]:
    """The tiles in all eight orientations, the last four also stained a little differently."""
    found = []
    for number, is_mirrored in enumerate(_MIRRORED):
        turned = np.rot90(tiles, number, axes=(1, 2))[:, :, :: -1 if is_mirrored else 1]
        restained = turned if number < 4 else [_restain(tile, random) for tile in turned]
        found.append(np.ascontiguousarray(restained))
    return found


def _restain(tile: Pixels, random: np.random.Generator) -> Pixels:
    gains = np.diag(np.exp(random.normal(0, _STAIN_SPREAD, 3)))
    mixing = (np.linalg.inv(_STAINS) @ gains @ _STAINS).astype(np.float32)
    return (256 * np.exp(-_DENSITY_OF_LEVEL[tile] @ mixing) - 1).clip(0, 255).astype(np.uint8)
