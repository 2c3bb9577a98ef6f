"""Paint a slide in layers: stroma, vessels, epithelium, lumens, then the stain."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from napari_shir.samples import fields, patterns
from napari_shir.samples.cells import directions_at, paint_cells, row_points, scatter_points
from napari_shir.samples.fields import Field, Mask, Points, blur, enlarge, noise, ramp
from napari_shir.samples.layout import Glands, TissueLayout, grow_glands, lay_out
from napari_shir.samples.patterns import Pattern, Shape
from napari_shir.samples.stain import Dye, StainDensities, to_image

NECROSIS = Shape(9, 6, Dye(0.13, 0.42), chromatin=0.2, variation=0.3)
MUCUS = Shape(14, 5, Dye(0.06, 0.06), chromatin=0.4, bend=1.5, variation=0.3)
GRAIN_TILE_PX = 509
PLASMA = Shape(10, 9, Dye(0.02, 0.1), chromatin=0.1)
CAPILLARY_SPACING_UM = 150
VEIN_SPACING_UM = 330


def render_slide(lesion: Pattern | None, seed: int, width_px: int, height_px: int) -> Image.Image:
    """Draw a slide with this lesion, or a normal one. The same arguments give the same image."""
    # Streams of their own keep a seed's outline and stain the same whatever the label.
    layout_rng, stain_rng, rng = np.random.default_rng(seed).spawn(3)
    shape = math.ceil(height_px / fields.GRID_UM), math.ceil(width_px / fields.GRID_UM)
    layout = lay_out(shape, lesion, layout_rng)
    glands = grow_glands(layout, rng)
    section = _paint_stroma(layout, glands, rng)
    _paint_epithelium(section, layout, glands, rng)
    _cut_section(section, layout, rng)
    image = to_image(section, stain_rng).crop((0, 0, width_px, height_px))
    letter_px = max(min(image.size) // 48, 8)
    font = ImageFont.load_default(letter_px)
    ImageDraw.Draw(image).text((letter_px, letter_px // 2), "SYNTHETIC", (205, 205, 205), font)
    return image


def _background(areas: list[tuple[Dye, Mask]], rng: Generator) -> StainDensities:
    """Paint mottled dye over each area, blending where areas meet."""
    shape = areas[0][1].shape
    densities = np.zeros((2, *shape), np.float32)
    for dye, area in areas:
        densities[:, area] = [[dye.haematoxylin], [dye.eosin]]
    mottle = 1 + 0.13 * noise(rng, shape, 5) + 0.07 * noise(rng, shape, 70)
    return StainDensities(*(enlarge(blur(density, 8) * mottle) for density in densities))


def _paint_stroma(layout: TissueLayout, glands: Glands, rng: Generator) -> StainDensities:
    shape = layout.tissue.shape
    section = _background([(pattern.matrix, zone) for pattern, zone in layout.zones.items()], rng)
    # Fibres wrap around nearby glands, and elsewhere run in waves along the surface.
    around_glands_rad = fields.uphill_rad(blur(glands.height_um, 6))
    along_layers_rad = fields.uphill_rad(blur(layout.below_surface_um, 40))
    submucosa = layout.zones[patterns.SUBMUCOSA]
    along_layers_rad += noise(rng, shape, 90) * (0.12 + 0.5 * blur(submucosa, 30))
    grain_rad = np.where(glands.height_um > -45, around_glands_rad, along_layers_rad)
    grain_rad += np.pi / 2

    for pattern, zone in layout.zones.items():
        nearby_tissue = np.maximum(blur(layout.tissue, pattern.blend_um), 0.1)
        presence = blur(zone, pattern.blend_um) / nearby_tissue
        presence *= glands.height_um < 0
        for scatter in pattern.stroma:
            chance = presence * (0.9 + scatter.patchiness * noise(rng, shape, 120))
            points = scatter_points(np.asarray(chance, np.float32), scatter.spacing_um, rng)
            angle_rad = directions_at(grain_rad, points, scatter.disorder_rad, rng)
            paint_cells(section, scatter.shape, points, angle_rad, rng)
    clearance_um = np.minimum(-glands.height_um, layout.above_cut_um)
    _paint_vessels(section, clearance_um, submucosa.astype(np.float32), grain_rad, rng)
    return section


def _paint_epithelium(
    section: StainDensities, layout: TissueLayout, glands: Glands, rng: Generator
) -> None:
    shape = layout.tissue.shape
    areas = [(style.cytoplasm, area) for style, area in glands.territories.items()]
    cytoplasm = _background(areas, rng)
    section.cover(ramp(enlarge(glands.height_um), 2), cytoplasm.haematoxylin, cytoplasm.eosin)
    upward_rad = fields.uphill_rad(blur(glands.height_um, 3))
    for style, territory in glands.territories.items():
        solid = territory & (glands.lumen_um < -4) & (layout.above_cut_um > 0)
        for row in style.rows:
            points = row_points(row, glands.height_um, upward_rad, solid, rng)
            angle_rad = directions_at(upward_rad, points, row.disorder_rad, rng)
            paint_cells(section, row.shape, points, angle_rad, rng)

    section.cover(ramp(enlarge(glands.lumen_um), 2), 0, 0)
    lumens = (glands.lumen_um > 3) & (layout.below_surface_um > 40)
    for style, territory in glands.territories.items():
        chance = (lumens & territory) * ramp(noise(rng, shape, 110), 1)
        contents = ((NECROSIS, 4.6), (patterns.DEBRIS, 11)) if style.necrotic else ((MUCUS, 8),)
        for content, spacing_um in contents:
            points = scatter_points(chance, spacing_um, rng)
            paint_cells(section, content, points, directions_at(upward_rad, points, 2, rng), rng)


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


def _paint_vessels(
    section: StainDensities, clearance_um: Field, loose: Field, grain_rad: Field, rng: Generator
) -> None:
    """Put capillaries wherever there is stroma, and veins where it is `loose`."""
    capillaries = scatter_points((clearance_um > 6).astype(np.float32), CAPILLARY_SPACING_UM, rng)
    veins = scatter_points(loose * (clearance_um > 90), VEIN_SPACING_UM, rng)
    for centres, (smallest_um, largest_um), wall_um, wall in (
        (capillaries, (1.5, 6), 1, patterns.FINE_FIBRE),
        (veins, (9, 44), 13, patterns.COLLAGEN),
    ):
        radius_um = np.asarray(rng.uniform(smallest_um, largest_um, centres.shape[1]))
        ovals = _Ovals(centres, radius_um, fields.values_at(grain_rad, centres), rng)
        paint_cells(section, wall, *ovals.around(3, 3 + wall_um, 9 / wall_um), rng)
        paint_cells(section, PLASMA, *ovals.within(14), rng)
        paint_cells(section, patterns.RED_CELL, *ovals.within(20), rng)
        nuclei = ovals.around(4, 4 + wall_um, 36 / wall_um**0.5)
        paint_cells(section, patterns.SPINDLE_NUCLEUS, *nuclei, rng)


class _Ovals:
    """Vessels cut at a slant. Both methods return points and the wall's direction at each."""

    def __init__(
        self, centres: Points, radius_um: NDArray[np.float64], angle_rad: Field, rng: Generator
    ) -> None:
        self._centres = centres[1] + 1j * centres[0]
        self._radius_um, self._rng = radius_um, rng
        self._rotation = np.exp(1j * angle_rad)
        self._stretch = rng.uniform(1, 2.2, radius_um.size)

    def within(self, area_each_um2: float) -> tuple[Points, Field]:
        counts = np.pi * self._radius_um**2 * self._stretch / area_each_um2
        vessel = np.repeat(np.arange(counts.size), np.ceil(counts).astype(int))
        return self._place(vessel, np.sqrt(self._rng.random(vessel.size)), 0)

    def around(self, from_um: float, to_um: float, spacing_um: float) -> tuple[Points, Field]:
        counts = np.pi * self._radius_um * (1 + self._stretch) / spacing_um
        vessel = np.repeat(np.arange(counts.size), np.ceil(counts).astype(int))
        return self._place(vessel, 1, self._rng.uniform(from_um, to_um, vessel.size))

    def _place(
        self, vessel: NDArray[np.intp], share: np.ndarray | float, beyond_um: np.ndarray | float
    ) -> tuple[Points, Field]:
        phase_rad = self._rng.uniform(0, 2 * np.pi, vessel.size)
        cos, sin = np.cos(phase_rad), np.sin(phase_rad)
        radius_um = self._radius_um[vessel] * share * (1 + 0.09 * np.sin(3 * phase_rad + vessel))
        long_um, short_um = radius_um * self._stretch[vessel] + beyond_um, radius_um + beyond_um
        rotation = self._rotation[vessel]
        places = self._centres[vessel] + rotation * (long_um * cos + 1j * short_um * sin)
        tangent_rad = np.angle(rotation * (1j * short_um * cos - long_um * sin))
        return np.array([places.imag, places.real]), tangent_rad.astype(np.float32)
