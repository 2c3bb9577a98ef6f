"""Computes the vector of every box of one size on some slides. This defines exact search.

A *cell* is a part of a tile, with its own vector, and a *box* is a rectangle of cells. Positions
are in cells from a slide's corner. Arrays of pairs are 2 × n: columns, then rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array

from napari_shir.search.regions.looks import Look
from napari_shir.search.regions.projection import Floats, normalised
from napari_shir.slides import Rect, TissueVectors

Integers = NDArray[np.int64]

# Boxes start a third of their side apart, or one cell. Large ones then cost no more than small.
_STEPS_A_SIDE = 3
# A box needs this much of the tissue of the query, or else of its slide's fullest box.
_LEAST_TISSUE = 0.5
_ROWS_A_PRODUCT = 32
_AXIS = 1 << 20  # more cells than a slide has along one side


class Tiles(NamedTuple):
    """Tiles of several slides, each known by a number from 0."""

    slides: Integers
    corners_px: NDArray[np.int32]  # tiles × 2
    cell_px: NDArray[np.float64]
    tissue: NDArray[np.float16]  # tiles × cells down × cells across
    vectors: NDArray[np.float16]  # the same × width

    @classmethod
    def of(cls, slides: Sequence[TissueVectors]) -> "Tiles":
        """Gather all the tiles of these slides."""
        numbers = np.repeat(np.arange(len(slides)), [len(slide.tiles) for slide in slides])
        return cls(
            numbers,
            np.concatenate([slide.corners_px for slide in slides]),
            np.array([slide.cell_px for slide in slides])[numbers],
            np.concatenate([slide.tissue for slide in slides]),
            np.concatenate([slide.vectors for slide in slides]),
        )


class BoxLayout(NamedTuple):
    """Which boxes each slide has. They lie within the extent of its tissue."""

    origins: Integers  # of the tissue
    extents: Integers
    sides: Integers
    first: Integers  # the least and the most that a box may start at
    last: Integers

    @classmethod
    def of(cls, origins: Integers, extents: Integers, sides: Integers) -> "BoxLayout":
        """Lay out all boxes of these sides. A box that is larger than the tissue is cut to it."""
        sides = np.minimum(sides, extents)
        return cls(origins, extents, sides, origins, origins + extents - sides)

    @property
    def steps(self) -> Integers:
        """How many cells apart neighbouring boxes start."""
        return np.maximum(1, self.sides // _STEPS_A_SIDE)

    def around(self, centres: Integers, side: int, margin: int) -> "BoxLayout":
        """Keep the boxes that hold a square or lie in it, within a margin; at least one."""
        sides = np.minimum(side, self.extents)
        ends = centres - sides // 2 + np.array([0, 1])[:, None, None] * (sides - self.sides)
        margins = np.maximum(margin, self.steps // 2)
        first = (ends.min(0) - margins).clip(self.first, self.last)
        last = (ends.max(0) + margins).clip(self.first, self.last)
        return self._replace(first=first, last=last)

    def take(self, slides: Integers) -> "BoxLayout":
        """Select the layout of some of the slides."""
        return BoxLayout(*(each[:, slides] for each in self))


class Cells:
    """The cells that hold tissue, so that glass and the gaps in a sample cost nothing.

    `edges` (2 × 2 × slides) keeps to a part of each slide: from its first cell, up to its end.
    """

    def __init__(self, tiles: Tiles, edges: Integers | None = None) -> None:
        tile, down, across = np.nonzero(tiles.tissue.view(np.int16))
        slides = tiles.slides[tile]
        at = position(tiles.corners_px.T, tiles.cell_px)[:, tile] + [across, down]
        kept: slice | NDArray[np.bool_] = slice(None)
        if edges is not None:
            first, end = edges[..., slides]
            kept = np.asarray(((first <= at) & (at < end)).all(0))
        self.slides, self.at = slides[kept], at[:, kept]
        cells = tile[kept], down[kept], across[kept]
        self.weights = tiles.tissue[cells].astype(np.float32)
        self.vectors = _widened(tiles.vectors[cells])

    def bounds(self) -> tuple[Integers, Integers]:
        """Return the origin and the extent of each slide's tissue. Each must have some."""
        starts = run_starts(self.slides)
        origins = np.minimum.reduceat(self.at, starts, axis=1)
        return origins, np.maximum.reduceat(self.at, starts, axis=1) + 1 - origins


class Boxes:
    """The boxes of a layout that hold tissue, in the order of their slides.

    Where the layout is of parts of slides, `fullest_elsewhere` is the share of tissue that each
    slide is known to have in a box outside its part.
    """

    def __init__(self, cells: Cells, layout: BoxLayout, fullest_elsewhere: ArrayLike = 0) -> None:
        self.sides = layout.sides
        keys = (cells.slides * _AXIS + cells.at[1]) * _AXIS + cells.at[0]
        keys, sums = _sums_along(0, keys, cells.weights, layout)
        vectors, weights = sums @ cells.vectors, sums @ np.ones(sums.shape[1], np.float32)
        if layout.sides[1].max() > 1:
            keys, sums = _sums_along(1, keys, np.ones(len(keys), np.float32), layout)
            vectors, weights = sums @ vectors, sums @ weights
        self.vectors = normalised(vectors)
        self.slides, self.starts = keys // _AXIS**2, np.stack([keys, keys // _AXIS]) % _AXIS
        self.fill = fill = (weights / self.sides.prod(0)[self.slides]).astype(np.float32)
        elsewhere = np.minimum(fullest_elsewhere, fill.max())  # some box must answer
        fullest = np.maximum(maxima(fill, self.slides, self.sides.shape[1]), elsewhere)[self.slides]
        # The most tissue that a query may have for the box to answer it.
        self.limits = np.where(fill < _LEAST_TISSUE * fullest, fill / _LEAST_TISSUE, np.inf)

    def similarities(self, look: Look, part: slice = slice(None)) -> Floats:
        """Compare each box with a look. A box with too little tissue gets minus infinity."""
        found = dots(self.vectors[part], look.vectors).max(0)
        found[self.limits[part] < look.tissue] = -np.inf
        return found


def shapes_um(look: Look) -> list[tuple[float, float]]:
    """List a look's width and height and, if it has turned orientations, the two swapped."""
    return [(look.width_um, look.height_um), (look.height_um, look.width_um)][: len(look.vectors)]


def sides_of(shape_um: tuple[float, float], cells_um: NDArray[np.float64]) -> Integers:
    """Convert a shape from µm to cells. Cell sizes are rounded, so that an index's slides agree."""
    sides = np.divide.outer(shape_um, np.rint(cells_um).clip(1))
    return np.rint(sides).clip(1, _AXIS).astype(np.int64)


def position(corners_px: NDArray[np.integer], cell_px: NDArray[np.float64] | float) -> Integers:
    """Convert pixels to the nearest cell, so that a tile shifted inward counts where it lies."""
    return np.rint(corners_px / cell_px).astype(np.int64)


def rect_of(
    start: Integers, sides: Integers, corners_px: NDArray[np.int32], cell_px: float, side_cells: int
) -> Rect:
    """Convert a box to pixels, by its slide's tiles, of which the last may be off the grid."""
    at, ends = position(corners_px, cell_px), np.array([start, start + sides - 1])
    nearest = np.abs(at + (side_cells - 1) / 2 - ends[:, None]).argmin(1), [0, 1]
    (left, top), (right, bottom) = (corners_px[nearest] + (ends - at[nearest]) * cell_px).tolist()
    return Rect.from_edges(left, top, right + cell_px, bottom + cell_px)


def dots(vectors: Floats, query: Floats) -> Floats:
    """Compute all dot products (query rows × vectors), in small blocks.

    One large matrix product would leave BLAS threads spinning.
    """
    whole = len(vectors) // _ROWS_A_PRODUCT * _ROWS_A_PRODUCT
    blocks = vectors[:whole].reshape(-1, _ROWS_A_PRODUCT, vectors.shape[1])
    columns = np.ascontiguousarray(query.T)
    found = (blocks @ columns).reshape(whole, len(query)), vectors[whole:] @ columns
    return np.ascontiguousarray(np.concatenate(found).T)


def maxima(values: Floats, groups: NDArray[np.integer], count: int) -> Floats:
    """Find each group's greatest value; minus infinity where it has none."""
    found = np.full(count, -np.inf, values.dtype)
    np.maximum.at(found, groups, values)
    return found


def ranges(starts: Integers, counts: Integers, step: int = 1) -> Integers:
    """Concatenate the ranges that have these starts and lengths."""
    if (counts == 1).all():
        return starts
    firsts = starts + step * (counts - counts.cumsum())
    return np.arange(0, step * counts.sum(), step) + firsts.repeat(counts)


def run_starts(slides: Integers) -> Integers:
    """Find where each slide's rows begin."""
    return np.flatnonzero(np.diff(slides, prepend=-1))


def _widened(halves: NDArray[np.float16]) -> Floats:
    """`astype(float32)` for finite values. numpy's own takes nine times as long."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000
    floats = bits.view(np.float32)
    floats *= 2.0**112
    return floats


def _sums_along(
    axis: int, keys: Integers, weights: Floats, layout: BoxLayout
) -> tuple[Integers, csc_array]:
    """The keys of the runs of cells along one axis, and the matrix (runs × cells) that sums them.

    A key holds a slide's number, a row and a column.
    """
    slides, at = keys // _AXIS**2, keys // _AXIS**axis % _AXIS
    steps = layout.steps[axis]
    origin, extent, side, first, last = (each[axis][slides] for each in layout)
    step, final = steps[slides], extent - side  # the final run ends with the tissue
    back = np.arange((-(-layout.sides[axis] // steps)).max() + (steps.max() > 1))[:, None]
    starts = -(-np.minimum(at - origin, final) // step) * step - back * step
    starts = origin + np.minimum(starts, final)
    inside = (starts >= np.maximum(first, at - side + 1)) & (starts <= np.minimum(last, at))
    runs = (keys + (starts - at) * _AXIS**axis).T[inside.T]
    found, rows = np.unique(runs, return_inverse=True)
    counts = inside.sum(0)
    columns = np.append(0, counts.cumsum())
    return found, csc_array((weights.repeat(counts), rows, columns), (len(found), len(keys)))
