"""A slide's architecture: the fragment's outline, its layers, the lesion and the glands."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import NDArray

from napari_shir.samples.fields import GRID_UM, Field, Mask, blur, depth_inside, noise, uphill_rad
from napari_shir.samples.patterns import CRYPTS, MUCOSA, MUSCULARIS, SUBMUCOSA, GlandStyle, Pattern

MUSCULARIS_UM = 70
STEP_CELLS = 2
SURFACE_EPITHELIUM_UM = 36
TRIES_PER_GLAND = 14


@dataclass(frozen=True)
class TissueLayout:
    """A dome of mucosa over a core of submucosa, cut through at its base like a biopsy."""

    below_surface_um: Field
    above_cut_um: Field
    tissue: Mask
    zones: dict[Pattern, Mask]


def lay_out(shape: tuple[int, int], lesion: Pattern | None, rng: Generator) -> TissueLayout:
    """Draw a fragment's outline on a grid of this shape, and divide it into zones of tissue."""
    size_um = min(shape) * GRID_UM
    body, above_cut_um = _outline(shape, size_um, rng)
    below_surface_um = blur(depth_inside(body), 10)
    tissue = body & (above_cut_um > 0)

    mucosa_um = size_um * (rng.uniform(0.25, 0.29) + 0.02 * noise(rng, shape, 500))
    below_mucosa_um = blur(below_surface_um, 40) - mucosa_um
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


@dataclass(frozen=True)
class Glands:
    """Maps of the epithelium and the lumens, and the area that each style of gland takes."""

    height_um: Field  # above the basement membrane; negative in the stroma
    lumen_um: Field  # depth into a lumen, negative outside; the glass counts as lumen
    territories: dict[GlandStyle, Mask]


def grow_glands(layout: TissueLayout, rng: Generator) -> Glands:
    """Grow glands around centre lines, each giving way to its neighbours as real ones do."""
    shape = layout.tissue.shape
    centre_lines, styles = _centre_lines(layout, rng)
    distance, nearest = scipy.ndimage.distance_transform_edt(centre_lines == 0, return_indices=True)
    owner = centre_lines[tuple(nearest)]
    territories = {
        style: np.array([other is style for other in styles])[owner]
        for style in dict.fromkeys(styles)
    }

    def per_gland(values: list[float]) -> Field:
        return np.asarray(np.array(values, np.float32)[owner])

    border = (owner != np.roll(owner, 1, 0)) | (owner != np.roll(owner, 1, 1))
    gap_um = per_gland([style.gap_um for style in styles])
    radius_um = per_gland([rng.uniform(*style.radius_um) for style in styles])
    radius_um += per_gland([style.raggedness_um for style in styles]) * noise(rng, shape, 48)
    from_neighbour_um = depth_inside(~(border & (gap_um > 0))) - gap_um / 2 + 1
    inside_um = np.minimum(radius_um - distance * GRID_UM, from_neighbour_um)
    # Joining the glands to the glass lines the surface with epithelium and opens crypts on to it.
    inside_um = np.maximum(blur(inside_um, 3), SURFACE_EPITHELIUM_UM - layout.below_surface_um)
    inside = inside_um > 0
    deep_um = depth_inside(inside) - GRID_UM / 2
    # Near the membrane the smooth estimate is kept, since a mask would show the grid's steps.
    height_um = blur(np.where(deep_um > 1.5 * GRID_UM, deep_um, inside_um), 3)

    epithelium_um = blur(per_gland([style.epithelium_um for style in styles]), 12)
    lumen_um = height_um - epithelium_um + 1.4 * noise(rng, shape, 14)
    # Blurred white noise has no preferred axis, so the punched-out lumens come out rounded.
    holes = blur(rng.standard_normal(shape, dtype=np.float32), 11)
    punched_um = np.minimum(14 * (holes / holes.std() - 0.55), height_um - 22)
    for style, territory in territories.items():
        if style.cribriform:
            lumen_um = np.where(territory, np.maximum(lumen_um, punched_um), lumen_um)
    lumen_um = np.maximum(lumen_um, 2 * (3 - layout.below_surface_um))
    return Glands(height_um, lumen_um.astype(np.float32), territories)


def _centre_lines(
    layout: TissueLayout, rng: Generator
) -> tuple[NDArray[np.int32], list[GlandStyle]]:
    """Number each gland along its centre line, and list the style for each number."""
    shape = layout.tissue.shape
    lines = np.zeros(shape, np.int32)
    styles = [CRYPTS]  # Number 0 is no gland, and stands for the surface epithelium.
    taken = np.zeros(shape, bool)
    inward_rad = uphill_rad(blur(layout.below_surface_um, 50)) + 0.12 * noise(rng, shape, 400)
    # The plane of section runs along the glands in some areas and across them in others.
    lengthwise = np.clip(0.35 + 0.5 * noise(rng, shape, 700), 0, 1) ** 2
    for pattern, zone in layout.zones.items():
        if (style := pattern.glands) is None:
            continue
        spacing_cells = style.spacing_um / GRID_UM
        room = (blur(zone | ~layout.tissue, 20) > 0.93) & zone & (layout.below_surface_um > 12)
        starts = np.argwhere(room)
        starts = rng.choice(starts, int(TRIES_PER_GLAND * len(starts) / spacing_cells**2))
        # Packing from the surface down leaves fewer holes than packing at random.
        for row, column in starts[np.argsort(layout.below_surface_um[tuple(starts.T)])]:
            if taken[row, column]:
                continue
            usual_um = np.interp(lengthwise[row, column], (0, 1), style.length_um)
            length_um = rng.uniform(0.3, 1.2) * usual_um
            turns_rad = rng.normal(0, style.wander_rad, int(length_um / GRID_UM / STEP_CELLS) + 1)
            path = _walk(row, column, np.cumsum(turns_rad), inward_rad, room, taken)
            for cell in path:
                lines[cell] = len(styles)
                _mark_taken(taken, cell, spacing_cells)
            styles.append(style)
    return lines, styles


def _walk(
    y: float, x: float, drift_rad: NDArray[np.float64], inward_rad: Field, room: Mask, taken: Mask
) -> list[tuple[int, int]]:
    path = []
    for drift in drift_rad:
        cell = (round(y), round(x))
        on_grid = 0 <= cell[0] < room.shape[0] and 0 <= cell[1] < room.shape[1]
        if not on_grid or taken[cell] or not room[cell]:
            break
        path.append(cell)
        y += STEP_CELLS * math.sin(inward_rad[cell] + drift)
        x += STEP_CELLS * math.cos(inward_rad[cell] + drift)
    return path


def _mark_taken(taken: Mask, cell: tuple[int, int], radius_cells: float) -> None:
    rows, columns = (
        slice(max(centre - int(radius_cells), 0), min(centre + int(radius_cells) + 1, side))
        for centre, side in zip(cell, taken.shape, strict=True)
    )
    y = np.arange(rows.start, rows.stop)[:, None] - cell[0]
    x = np.arange(columns.start, columns.stop) - cell[1]
    taken[rows, columns] |= y * y + x * x < radius_cells**2
