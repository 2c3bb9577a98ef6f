"""Every box of one size on some slides, with its vector. This defines what a search must find."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from napari_shir.search.looks import Look
from napari_shir.search.projection import Floats, normalised
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

Integers = NDArray[np.int64]

# Boxes start a third of their side apart, or one cell. Large ones then cost no more than small.
_STEPS_A_SIDE = 3
# A box needs this much of the tissue of the query, or else of its slide's fullest box.
_LEAST_TISSUE = 0.5
_AXIS = 1 << 20  # more cells than a slide has along one side


def cell_um(slide: TissueVectors) -> int:
    """A cell's side, rounded so that the slides of one index agree on it."""
    return max(1, round(slide.cell_px * slide.mpp))


def in_cells(length_um: float, cell_um: float) -> int:
    """The side of the box that answers a query's side."""
    return max(1, round(length_um / cell_um))


def widened(halves: NDArray[np.float16]) -> Floats:
    """`astype(float32)` for finite values. numpy's own takes nine times as long."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000
    floats = bits.view(np.float32)
    floats *= 2.0**112
    return floats


def best_dots(vectors: Floats, look: Look) -> Floats:
    """Each vector's similarity. A matrix product would leave BLAS threads spinning after it."""
    return np.vecdot(look.vectors[:, None], vectors).max(0)


class Boxes:
    """The boxes that hold tissue, in the order of their slides.

    Only cells with tissue take memory, so glass and the gaps in a sample cost nothing. A box is
    cut to the extent of its slide's tissue.
    """

    def __init__(self, slides: Sequence[TissueVectors], width_um: float, height_um: float) -> None:
        """Each slide has some tissue."""
        tissue = np.concatenate([slide.tissue for slide in slides]).astype(np.float32)
        tile, down, across = np.nonzero(tissue)
        owner = np.repeat(np.arange(len(slides)), [len(slide.tiles) for slide in slides])[tile]
        self._cells = np.searchsorted(owner, np.arange(len(slides) + 1))
        self._cell_px = np.array([slide.cell_px for slide in slides])
        cell_px = self._cell_px[owner]
        corners = np.concatenate([slide.corners_px for slide in slides])[tile].T
        self._corners_px = corners + np.stack([across, down]) * cell_px
        # By position, so that a tile which is shifted inward counts where it really lies.
        origins = np.minimum.reduceat(self._corners_px, self._cells[:-1], axis=1)
        self._at = np.rint((self._corners_px - origins[:, owner]) / cell_px).astype(np.int64)
        extents = np.maximum.reduceat(self._at, self._cells[:-1], axis=1) + 1
        wanted = [(in_cells(width_um, um), in_cells(height_um, um)) for um in map(cell_um, slides)]
        self._sides = np.minimum(np.transpose(wanted), extents)

        weights = tissue[tile, down, across]
        vectors = widened(np.concatenate([slide.vectors for slide in slides])[tile, down, across])
        vectors *= weights[:, None]
        keys = (owner * _AXIS + self._at[1]) * _AXIS + self._at[0]
        for axis in (0, 1):
            keys, sums = _sums_along(keys, _AXIS**axis, self._sides[axis], extents[axis])
            vectors, weights = sums @ vectors, sums @ weights
        self.vectors = normalised(vectors)
        self._keys, owner = keys, keys // _AXIS**2
        self._boxes = np.searchsorted(owner, np.arange(len(slides) + 1))
        fill = weights / self._sides.prod(0)[owner]
        fullest = np.maximum.reduceat(fill, self._boxes[:-1])[owner]
        self._fullest_query = np.where(fill < _LEAST_TISSUE * fullest, fill / _LEAST_TISSUE, np.inf)

    def similarities(self, look: Look) -> Floats:
        """That of each slide's best box."""
        return np.maximum.reduceat(self._scores(look, slice(None)), self._boxes[:-1])

    def best(self, look: Look, slide: int) -> tuple[Rect, float]:
        """One slide's best box, and its similarity."""
        own = slice(*self._boxes[slide : slide + 2])
        scores = self._scores(look, own)
        row, column = divmod(self._keys[own][scores.argmax()] % _AXIS**2, _AXIS)
        left, right = self._edges_px(slide, 0, column)
        top, bottom = self._edges_px(slide, 1, row)
        return Rect.from_edges(left, top, right, bottom), float(scores.max())

    def _scores(self, look: Look, boxes: slice) -> Floats:
        scores = best_dots(self.vectors[boxes], look)
        scores[self._fullest_query[boxes] < getattr(look, "tissue", 1.0)] = -np.inf
        return scores

    def _edges_px(self, slide: int, axis: int, start: int) -> tuple[float, float]:
        own = slice(*self._cells[slide : slide + 2])
        at, corners = self._at[axis, own], self._corners_px[axis, own]
        known, first = np.unique(at, return_index=True)
        low, high = np.interp([start, start + self._sides[axis, slide] - 1], known, corners[first])
        return low, high + self._cell_px[slide]


def _sums_along(
    keys: Integers, unit: int, sides: Integers, extents: Integers
) -> tuple[Integers, csc_array]:
    """The keys of the runs of cells along one axis, and the matrix (runs × cells) that sums them.

    A key holds a slide's number, a row and a column. `unit` is what one cell along the axis adds
    to it. `sides` and `extents` are by slide.
    """
    owner, at = keys // _AXIS**2, keys // unit % _AXIS
    steps = np.maximum(1, sides // _STEPS_A_SIDE)
    side, step, last = sides[owner], steps[owner], (extents - sides)[owner]
    back = np.arange((-(-sides // steps)).max() + (steps.max() > 1))[:, None]
    starts = (-(-np.minimum(at, last) // step) - back) * step
    starts = np.minimum(starts, last)  # the last run ends with the tissue
    inside = ((starts >= 0) & (starts <= at) & (at < starts + side)).T
    found, runs = np.unique((keys + (starts - at) * unit).T[inside], return_inverse=True)
    ends = np.append(0, inside.sum(1).cumsum())
    return found, csc_array((np.ones(len(runs), np.float32), runs, ends), (len(found), len(keys)))
