"""The fragment's outline, its layers and where the lesion lies."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from napari_shir.samples.fields import GRID_UM, Field, Mask, blur, depth_inside, noise
from napari_shir.samples.patterns import MUCOSA, MUSCULARIS, SUBMUCOSA, Pattern

MUSCULARIS_UM = 70


@dataclass(frozen=True)
class TissueLayout:
    """A dome of mucosa over a core of submucosa, cut through at its base like a biopsy."""

    below_surface_um: Field
    above_cut_um: Field
    tissue: Mask
    zones: dict[Pattern, Mask]


def lay_out(shape: tuple[int, int], lesion: Pattern | None, rng: Generator) -> TissueLayout:
    size_um = min(shape) * GRID_UM
    body, above_cut_um = _outline(shape, size_um, rng)
    below_surface_um = blur(depth_inside(body), 10)
    tissue = body & (above_cut_um > 0)

    below_mucosa_um = blur(below_surface_um, 40) - size_um * (
        rng.uniform(0.25, 0.29) + 0.02 * noise(rng, shape, 500)
    )
    mucosa = tissue & (below_mucosa_um < 0)
    submucosa = tissue & (below_mucosa_um > MUSCULARIS_UM + 14 * noise(rng, shape, 110))
    zones = {MUCOSA: mucosa, MUSCULARIS: tissue & ~mucosa & ~submucosa, SUBMUCOSA: submucosa}
    if lesion is not None:
        affected = _lesion(tissue, mucosa, lesion, rng)
        zones = {pattern: zone & ~affected for pattern, zone in zones.items()} | {lesion: affected}
    return TissueLayout(below_surface_um, above_cut_um, tissue, zones)


def _outline(shape: tuple[int, int], size_um: float, rng: Generator) -> tuple[Mask, Field]:
    y = np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, shape[1], dtype=np.float32)[None, :]
    # The fading margin keeps the tissue clear of the slide's edges and of the word in its corner.
    margin = (np.abs(x) ** 5 + np.abs(y) ** 5) ** 0.2
    turn_rad = float(rng.choice((0, np.pi)) + rng.uniform(-0.6, 0.6))
    across = x * np.cos(turn_rad) + y * np.sin(turn_rad)
    down = y * np.cos(turn_rad) - x * np.sin(turn_rad)
    folds = (
        0.075 * noise(rng, shape, size_um / 3.5)
        + 0.022 * noise(rng, shape, size_um / 10)
        + 0.004 * noise(rng, shape, size_um / 40)
    )
    dome = np.hypot(across / 0.9, np.minimum(down - 0.15, 0) / 0.98) + folds
    body = dome + 6 * np.maximum(margin - 0.84, 0) ** 1.5 * (down < 0.4) < 1
    cut = np.minimum(0.72 - 0.25 * across**2 - down + folds, 0.92 - margin - np.abs(folds) / 2)
    cut = np.where(down > 0.3, cut, np.maximum(cut, 0.98 - margin))
    torn_um = cut * size_um / 2 + 7 * noise(rng, shape, 45) + 3 * noise(rng, shape, 14)
    return body, np.asarray(torn_um, np.float32)


def _lesion(tissue: Mask, mucosa: Mask, lesion: Pattern, rng: Generator) -> Mask:
    """Grow one or two foci from the mucosa until they hold their share of the tissue."""
    within = tissue if lesion.invasive else mucosa
    y, x = np.indices(tissue.shape, dtype=np.float32)
    foci = rng.choice(np.argwhere(mucosa), size=rng.integers(1, 3))
    distance_um = GRID_UM * np.min([np.hypot(y - row, x - column) for row, column in foci], axis=0)
    distance_um += 60 * noise(rng, tissue.shape, 320) + 18 * noise(rng, tissue.shape, 70)
    share = min(rng.uniform(*lesion.share) * tissue.sum() / within.sum(), 1)
    return np.asarray(within & (distance_um <= np.quantile(distance_um[within], share)))
