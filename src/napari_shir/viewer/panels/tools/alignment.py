"""Lays one section of a case over another, by the outlines of their tissue. It knows no Qt.

A place is a complex number, x + iy in µm, so that turning it is a multiplication.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_shir.slides import SlideFile

_CELLS = 96  # along the longest side of either slide's tissue
_COARSE_DEG, _FINE_DEG = 10, 2
# A section is turned only if that fits well, and far better than leaving it upright.
_LEAST_TURNED_OVERLAP, _MOST_MISFIT_LEFT = 0.8, 0.6

Places = NDArray[np.complex128]


@dataclass(frozen=True)
class Alignment:
    """Says where a place on the reader's slide lies on the other: it is turned, then shifted."""

    turn_deg: float = 0.0  # clockwise
    shift_um: complex = 0j

    @classmethod
    def joining(cls, own: complex, other: complex, turn_deg: float) -> "Alignment":
        """Make the alignment with this turn that lays these two places on each other."""
        return cls(turn_deg, other - own * _turn(turn_deg))

    def to_other(self, own: complex) -> complex:
        """Return where a place on the reader's slide lies on the other."""
        return own * _turn(self.turn_deg) + self.shift_um

    def to_own(self, other: complex) -> complex:
        """Return where a place on the other slide lies on the reader's."""
        return (other - self.shift_um) / _turn(self.turn_deg)


def align(own: SlideFile, other: SlideFile) -> Alignment:
    """Find the turn and the shift at which the tissue overlaps most. This belongs on a worker."""
    own_places, other_places = _tissue_places(own), _tissue_places(other)
    if not (own_places.size and other_places.size):
        middles = (complex(x.width, x.height) * x.mpp / 2 for x in (own, other))
        return Alignment.joining(next(middles), next(middles), 0)
    sides = (np.ptp(part) for x in (own_places, other_places) for part in (x.real, x.imag))
    spacings = (max(x.width, x.height) * x.mpp / (2 * _CELLS) for x in (own, other))
    cell_um = max(max(sides) / _CELLS, *spacings)

    def fit(turn_deg: float) -> tuple[float, Alignment]:
        overlap, shift_um = _best_shift(own_places * _turn(turn_deg), other_places, cell_um)
        return overlap, Alignment(turn_deg % 360, shift_um)

    def best(turns_deg: range) -> tuple[float, Alignment]:
        return max(map(fit, turns_deg), key=lambda found: found[0])

    upright_overlap, upright = fit(0)
    rough_deg = int(best(range(0, 360, _COARSE_DEG))[1].turn_deg)
    overlap, turned = best(range(rough_deg - _COARSE_DEG, rough_deg + _COARSE_DEG, _FINE_DEG))
    is_far_better = 1 - overlap < _MOST_MISFIT_LEFT * (1 - upright_overlap)
    return turned if overlap >= _LEAST_TURNED_OVERLAP and is_far_better else upright


def _turn(degrees: float) -> complex:
    return cmath.rect(1, math.radians(degrees))


def _tissue_places(slide: SlideFile) -> Places:
    """Sample the tissue so closely that no cell inside it stays empty, however it is turned."""
    mask = Image.fromarray(slide.open().tissue.mask)
    step_px = max(slide.width, slide.height) / (4 * _CELLS)
    size = (max(1, round(slide.width / step_px)), max(1, round(slide.height / step_px)))
    rows, columns = np.nonzero(np.asarray(mask.resize(size)))
    return np.asarray((columns + 0.5 + 1j * (rows + 0.5)) * step_px * slide.mpp)


def _best_shift(moved: Places, fixed: Places, cell_um: float) -> tuple[float, complex]:
    """Return the greatest overlap, as a Dice coefficient, and the shift that gives it."""
    from scipy.fft import irfft2, next_fast_len, rfft2  # slow to import

    (first, first_corner), (second, second_corner) = (_cells(x, cell_um) for x in (moved, fixed))
    shape = [next_fast_len(int(side), real=True) for side in np.add(first.shape, second.shape)]
    shared = irfft2(rfft2(first[::-1, ::-1], shape) * rfft2(second, shape), shape).round()
    # Where one fits inside the other many shifts are as good, and the middle one is taken.
    ties = np.argwhere(shared == shared.max())
    middle = ties[np.abs(ties - ties.mean(0)).sum(1).argmin()]
    down, right = middle - np.array(first.shape) + 1
    shift_um = second_corner - first_corner + complex(right, down) * cell_um
    return float(2 * shared.max() / (first.sum() + second.sum())), shift_um


def _cells(places: Places, cell_um: float) -> tuple[NDArray[np.float64], complex]:
    """Return a grid that is 1 where there is tissue, and the place of its corner."""
    corner = complex(places.real.min(), places.imag.min())
    cells = (places - corner) / cell_um
    rows, columns = cells.imag.astype(int), cells.real.astype(int)
    grid = np.zeros((rows.max() + 1, columns.max() + 1))
    grid[rows, columns] = 1
    return grid, corner
