"""Capillaries and small veins, with red cells in them."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from napari_shir.samples.fields import Field, Points, at
from napari_shir.samples.patterns import COLLAGEN, FINE_FIBRE, RED_CELL, SPINDLE_NUCLEUS
from napari_shir.samples.placement import strew
from napari_shir.samples.sprites import Shape, stamp
from napari_shir.samples.stain import Dye, StainDensities

PLASMA = Shape(10, 9, Dye(0.02, 0.1), chromatin=0.1)
CAPILLARY_SPACING_UM = 150
VEIN_SPACING_UM = 330


def paint_vessels(
    section: StainDensities, clearance_um: Field, loose: Field, grain_rad: Field, rng: Generator
) -> None:
    """Put capillaries wherever there is stroma, and veins where it is ``loose``."""
    capillaries = strew((clearance_um > 6).astype(np.float32), CAPILLARY_SPACING_UM, rng)
    veins = strew(loose * (clearance_um > 90), VEIN_SPACING_UM, rng)
    for centres, (smallest_um, largest_um), wall_um, wall in (
        (capillaries, (1.5, 6), 1, FINE_FIBRE),
        (veins, (9, 44), 13, COLLAGEN),
    ):
        radius_um = np.asarray(rng.uniform(smallest_um, largest_um, centres.shape[1]))
        ovals = _Ovals(centres, radius_um, at(grain_rad, centres), rng)
        stamp(section, wall, *ovals.around(3, 3 + wall_um, 9 / wall_um, rng), rng)
        stamp(section, PLASMA, *ovals.within(14, rng), rng)
        stamp(section, RED_CELL, *ovals.within(20, rng), rng)
        stamp(section, SPINDLE_NUCLEUS, *ovals.around(4, 4 + wall_um, 36 / wall_um**0.5, rng), rng)


class _Ovals:
    """Vessels cut at a slant. Both methods return points and the wall's direction at each."""

    def __init__(
        self, centres: Points, radius_um: NDArray[np.float64], angle_rad: Field, rng: Generator
    ) -> None:
        self._centres = centres[1] + 1j * centres[0]
        self._radius_um = radius_um
        self._rotation = np.exp(1j * angle_rad)
        self._stretch = rng.uniform(1, 2.2, radius_um.size)

    def within(self, area_each_um2: float, rng: Generator) -> tuple[Points, Field]:
        counts = np.pi * self._radius_um**2 * self._stretch / area_each_um2
        vessel = np.repeat(np.arange(counts.size), np.ceil(counts).astype(int))
        return self._place(vessel, np.sqrt(rng.random(vessel.size)), 0, rng)

    def around(
        self, from_um: float, to_um: float, spacing_um: float, rng: Generator
    ) -> tuple[Points, Field]:
        counts = np.pi * self._radius_um * (1 + self._stretch) / spacing_um
        vessel = np.repeat(np.arange(counts.size), np.ceil(counts).astype(int))
        return self._place(vessel, 1, rng.uniform(from_um, to_um, vessel.size), rng)

    def _place(
        self,
        vessel: NDArray[np.intp],
        share: NDArray[np.float64] | float,
        beyond_um: NDArray[np.float64] | float,
        rng: Generator,
    ) -> tuple[Points, Field]:
        phase_rad = rng.uniform(0, 2 * np.pi, vessel.size)
        cos, sin = np.cos(phase_rad), np.sin(phase_rad)
        radius_um = self._radius_um[vessel] * share * (1 + 0.09 * np.sin(3 * phase_rad + vessel))
        long_um, short_um = radius_um * self._stretch[vessel] + beyond_um, radius_um + beyond_um
        rotation = self._rotation[vessel]
        places = self._centres[vessel] + rotation * (long_um * cos + 1j * short_um * sin)
        tangent_rad = np.angle(rotation * (1j * short_um * cos - long_um * sin))
        return np.array([places.imag, places.real]), tangent_rad.astype(np.float32)
