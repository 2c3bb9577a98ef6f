"""Paint a slide in layers: stroma, vessels, epithelium, lumens, then the stain."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from napari_shir.samples.fields import (
    GRID_UM,
    Field,
    Mask,
    at,
    blur,
    enlarge,
    noise,
    ramp,
    uphill_rad,
)
from napari_shir.samples.glands import Glands, grow_glands
from napari_shir.samples.layout import TissueLayout, lay_out
from napari_shir.samples.patterns import DEBRIS, SUBMUCOSA, Pattern
from napari_shir.samples.placement import line_up, strew
from napari_shir.samples.sprites import Shape, stamp
from napari_shir.samples.stain import Dye, StainDensities, develop
from napari_shir.samples.vessels import paint_vessels

NECROSIS = Shape(9, 6, Dye(0.13, 0.42), chromatin=0.2, variation=0.3)
MUCUS = Shape(14, 5, Dye(0.06, 0.06), chromatin=0.4, bend=1.5, variation=0.3)
GRAIN_TILE_PX = 509


def render_slide(lesion: Pattern | None, seed: int, width_px: int, height_px: int) -> Image.Image:
    # Streams of their own keep a seed's outline and stain the same whatever the label.
    layout_rng, stain_rng, rng = np.random.default_rng(seed).spawn(3)
    layout = lay_out((-(-height_px // GRID_UM), -(-width_px // GRID_UM)), lesion, layout_rng)
    glands = grow_glands(layout, rng)
    section = _paint_stroma(layout, glands, rng)
    _paint_epithelium(section, layout, glands, rng)
    _cut_section(section, layout, rng)
    image = develop(section, stain_rng).crop((0, 0, width_px, height_px))
    letter_px = max(min(image.size) // 48, 8)
    font = ImageFont.load_default(letter_px)
    ImageDraw.Draw(image).text((letter_px, letter_px // 2), "SYNTHETIC", (205, 205, 205), font)
    return image


def _wash(areas: list[tuple[Dye, Mask]], rng: Generator) -> StainDensities:
    """Mottled dye over each area, blending where areas meet."""
    shape = areas[0][1].shape
    densities = np.zeros((2, *shape), np.float32)
    for dye, area in areas:
        densities[:, area] = [[dye.haematoxylin], [dye.eosin]]
    mottle = 1 + 0.13 * noise(rng, shape, 5) + 0.07 * noise(rng, shape, 70)
    return StainDensities(*(enlarge(blur(density, 8) * mottle) for density in densities))


def _paint_stroma(layout: TissueLayout, glands: Glands, rng: Generator) -> StainDensities:
    shape = layout.tissue.shape
    section = _wash([(pattern.matrix, zone) for pattern, zone in layout.zones.items()], rng)
    # Fibres wrap around nearby glands, and elsewhere run in waves along the surface.
    around_glands_rad = uphill_rad(blur(glands.height_um, 6))
    along_layers_rad = uphill_rad(blur(layout.below_surface_um, 40))
    along_layers_rad += noise(rng, shape, 90) * (0.12 + 0.5 * blur(layout.zones[SUBMUCOSA], 30))
    grain_rad = np.where(glands.height_um > -45, around_glands_rad, along_layers_rad)
    grain_rad += np.pi / 2

    for pattern, zone in layout.zones.items():
        presence = blur(zone, pattern.blend_um) / np.maximum(
            blur(layout.tissue, pattern.blend_um), 0.1
        )
        presence *= glands.height_um < 0
        for scatter in pattern.stroma:
            chance = presence * (0.9 + scatter.patchiness * noise(rng, shape, 120))
            points = strew(np.asarray(chance, np.float32), scatter.spacing_um, rng)
            angle_rad = _disorder(at(grain_rad, points), scatter.disorder_rad, rng)
            stamp(section, scatter.shape, points, angle_rad, rng)
    clearance_um = np.minimum(-glands.height_um, layout.above_cut_um)
    paint_vessels(section, clearance_um, layout.zones[SUBMUCOSA].astype(np.float32), grain_rad, rng)
    return section


def _paint_epithelium(
    section: StainDensities, layout: TissueLayout, glands: Glands, rng: Generator
) -> None:
    shape = layout.tissue.shape
    cytoplasm = _wash([(style.cytoplasm, area) for style, area in glands.territories.items()], rng)
    section.cover(ramp(enlarge(glands.height_um), 2), cytoplasm.haematoxylin, cytoplasm.eosin)
    upward_rad = uphill_rad(blur(glands.height_um, 3))
    for style, territory in glands.territories.items():
        solid = territory & (glands.lumen_um < -4) & (layout.above_cut_um > 0)
        for row in style.rows:
            points = line_up(
                glands.height_um, upward_rad, solid, row.height_um, row.spacing_um, rng
            )
            angle_rad = _disorder(at(upward_rad, points), row.disorder_rad, rng)
            stamp(section, row.shape, points, angle_rad, rng)

    section.cover(ramp(enlarge(glands.lumen_um), 2), 0, 0)
    lumens = (glands.lumen_um > 3) & (layout.below_surface_um > 40)
    for style, territory in glands.territories.items():
        chance = (lumens & territory) * ramp(noise(rng, shape, 110), 1)
        contents = ((NECROSIS, 4.6), (DEBRIS, 11)) if style.necrotic else ((MUCUS, 8),)
        for content, spacing_um in contents:
            points = strew(chance, spacing_um, rng)
            stamp(section, content, points, _disorder(at(upward_rad, points), 2, rng), rng)


def _cut_section(section: StainDensities, layout: TissueLayout, rng: Generator) -> None:
    """Remove what lies beyond the cut, and make the section uneven in thickness and grainy."""
    thickness = 1 + 0.05 * noise(rng, layout.tissue.shape, 500)
    thickness *= ramp(layout.above_cut_um, 3)
    factor = enlarge(thickness)
    tile = 1 + 0.06 * rng.standard_normal((GRAIN_TILE_PX, GRAIN_TILE_PX), dtype=np.float32)
    height_px, width_px = factor.shape
    repeats = (height_px // GRAIN_TILE_PX + 1, width_px // GRAIN_TILE_PX + 1)
    factor *= np.tile(tile, repeats)[:height_px, :width_px]
    section.haematoxylin *= factor
    section.eosin *= factor


def _disorder(angle_rad: Field, spread_rad: float, rng: Generator) -> Field:
    return angle_rad + spread_rad * rng.standard_normal(angle_rad.size, dtype=np.float32)
