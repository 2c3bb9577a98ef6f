"""Searching slides whose vectors stay on disk: only the tiles around a shortlist are read."""

from array import array
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.embeddings.tissue_packs import IndexedSlide
from napari_shir.search.regions.boxes import (
    Boxes,
    BoxLayout,
    Cells,
    Integers,
    Tiles,
    position,
    rect_of,
    shapes_um,
    sides_of,
)
from napari_shir.search.regions.looks import Look
from napari_shir.search.regions.projection import Floats
from napari_shir.search.regions.shortlist import LevelIndex, Shortlist, ranges
from napari_shir.search.regions.summaries import LEVEL_SIDES, Summary
from napari_shir.slides import Rect

_CELLS_TO_READ, _CELLS_A_READ = 50_000, 16  # a search's budget; a read's overhead, in cells
_LEAST_SLIDES = 20  # this many are read, however large the boxes
_CELLS_AT_ONCE = 8192
_LEVEL_FOR_SIDE = 0.9  # between two levels the smaller is taken, as it has more boxes
_MARGINS = {3: 1, 6: 2}  # by side, in cells: as far as the next box that the level keeps
_SPACINGS = {6: 4}  # of boxes this near, the best one's window covers the rest


class BestBoxes(NamedTuple):
    """Each slide's best box. Where none was read, the sides are 0 and the value is an estimate."""

    similarities: Floats
    starts: Integers  # 2 × slides
    sides: Integers


class SummarisedSlides:
    """Searches slides by their summaries, and reads only the likely boxes from disk."""

    def __init__(self) -> None:
        self._slides: list[IndexedSlide] = []
        self._levels = [LevelIndex() for _ in LEVEL_SIDES]
        self._bounds, self._first_tiles = array("q"), array("q", [0])
        self._cell_px, self._cell_um, self._fullest = array("d"), array("d"), array("f")
        self._corners_px, self._tissue = bytearray(), bytearray()

    def add(self, slide: IndexedSlide, summary: Summary) -> int:
        """Add a slide, and return its number."""
        for index, level in zip(self._levels, summary.levels, strict=True):
            index.add(level)
        self._bounds.extend(summary.bounds)
        self._fullest.extend(summary.fullest)
        self._first_tiles.append(self._first_tiles[-1] + slide.tile_count)
        self._cell_px.append(slide.tile_px / slide.side_cells)
        self._cell_um.append(self._cell_px[-1] * slide.mpp)
        self._corners_px += summary.corners_px
        self._tissue += summary.tissue
        self._slides.append(slide)
        return len(self._slides) - 1

    def search(self, look: Look, slides: Integers, budget: int = _CELLS_TO_READ) -> BestBoxes:
        """Find the best box on each of these slides, reading about `budget` cells in all."""
        cells_um, count = np.frombuffer(self._cell_um), len(self._slides)
        bounds = np.frombuffer(self._bounds, np.int64).reshape(-1, 2, 2)
        origins, extents = bounds.transpose(1, 2, 0)
        shapes = {sides_of(shape, cells_um[:1]).tobytes(): shape for shape in shapes_um(look)}
        usual = sides_of((look.width_um, look.height_um), cells_um[:1]).prod() ** 0.5
        level = int(np.abs(np.log(np.divide(LEVEL_SIDES, _LEVEL_FOR_SIDE * usual))).argmin())
        listed, side = self._levels[level].shortlist(look.vectors, slides), LEVEL_SIDES[level]

        best = BestBoxes(np.full(count, -np.inf, np.float32), *np.zeros((2, 2, count), np.int64))
        most_windows = budget // _CELLS_A_READ + _LEAST_SLIDES
        order = _best_first(listed, _SPACINGS.get(side, 1))[:most_windows]
        owners, centres = listed.slides[order], listed.centres[:, order]
        windows = [
            BoxLayout.of(
                origins[:, owners], extents[:, owners], sides_of(shape, cells_um[owners])
            ).around(centres, side, _MARGINS.get(side, 0))
            for shape in shapes.values()
        ]
        for part in _batches(owners, _edges(windows), budget):
            self._score(look, owners[part], [own.take(part) for own in windows], best)
        # An estimate must not pass the best of what is known.
        is_read = best.sides[0] > 0
        ceiling = np.sort(best.similarities[is_read])[-_LEAST_SLIDES:].min(initial=np.inf)
        best.similarities[~is_read] = listed.by_slide[~is_read].clip(max=ceiling)
        return best

    def rect(self, best: BestBoxes, number: int) -> Rect:
        """Convert a slide's best box, which must have been read, to pixels."""
        corners = self._corners()[self._first_tiles[number] : self._first_tiles[number + 1]]
        box = best.starts[:, number], best.sides[:, number]
        return rect_of(*box, corners, self._cell_px[number], self._slides[number].side_cells)

    def _corners(self) -> NDArray[np.int32]:
        return np.frombuffer(self._corners_px, "2<i4")

    def _score(
        self, look: Look, slides: Integers, windows: list[BoxLayout], best: BestBoxes
    ) -> None:
        """Score the boxes of these windows, in each shape, and keep those that are better."""
        fullest = np.frombuffer(self._fullest, np.float32).reshape(-1, len(LEVEL_SIDES))
        cells = Cells(self._tiles(slides, edges := _edges(windows)), edges)
        for layout in windows:
            # A square that can hold the box has a part of that size which is at least as full.
            levels = np.searchsorted(LEVEL_SIDES[:-1], layout.sides.max(0))
            boxes = Boxes(cells, layout, fullest[slides, levels])
            found, owners = boxes.similarities(look), slides[boxes.slides]
            np.maximum.at(best.similarities, owners, found)
            won = np.flatnonzero((found == best.similarities[owners]) & (found > -np.inf))
            best.starts[:, owners[won]] = boxes.starts[:, won]
            best.sides[:, owners[won]] = boxes.sides[:, boxes.slides[won]]

    def _tiles(self, slides: Integers, edges: Integers) -> Tiles:
        """Read the tiles that the windows touch, numbered as if each window were a slide."""
        side, width = self._slides[0].side_cells, self._slides[0].width
        firsts, corners = np.frombuffer(self._first_tiles, np.int64), self._corners()
        cell_px = np.frombuffer(self._cell_px)[slides]
        edges = np.stack([edges[0] - side + 1, edges[1]], 1)
        # Tiles are in the order of their rows, so bisection finds each window's band of them.
        band, end = np.stack([firsts[slides]] * 2), firsts[slides + 1]
        for bit in reversed(range(int((end - band[0]).max()).bit_length())):
            ahead = np.minimum(band + (1 << bit), end)
            band = np.where(position(corners[ahead - 1, 1], cell_px) < edges[1], ahead, band)
        counts = band[1] - band[0]
        tiles, owners = ranges(band[0], counts), np.arange(len(slides)).repeat(counts)
        columns = position(corners[tiles, 0], cell_px[owners])
        inside = (edges[0, 0][owners] <= columns) & (columns < edges[0, 1][owners])
        tiles, owners = tiles[inside], owners[inside]

        content = self._read(slides[owners], tiles - firsts[slides[owners]])
        vectors = np.frombuffer(content, "<f2").reshape(-1, side, side, width)
        tissue = np.frombuffer(self._tissue, "<f2").reshape(-1, side, side)[tiles]
        return Tiles(owners, corners[tiles], cell_px[owners], tissue, vectors)

    def _read(self, slides: Integers, tiles: Integers) -> bytes:
        """The vectors of each of these tiles of these slides. Neighbours are read together."""
        starts = np.flatnonzero(np.diff(slides, prepend=-1) | (np.diff(tiles, prepend=0) - 1))
        runs = np.stack([tiles[starts], np.diff(starts, append=len(tiles))], 1).tolist()
        ends = np.flatnonzero(np.diff(slides[starts], prepend=-1, append=-1)).tolist()
        owners = [self._slides[number] for number in slides[starts[ends[:-1]]].tolist()]
        spans = zip(owners, pairwise(ends), strict=True)
        return b"".join([slide.read_tiles(runs[first:end]) for slide, (first, end) in spans])


def _best_first(listed: Shortlist, spacing: int) -> Integers:
    """The best box of each leading slide, and then all others by their estimates."""
    order = np.argsort(-listed.estimates)
    if spacing > 1:
        keys = np.array([1 << 32, 1 << 16, 1]) @ [listed.slides, *listed.centres // spacing]
        order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
    firsts = np.sort(np.unique(listed.slides[order], return_index=True)[1])[:_LEAST_SLIDES]
    return np.concatenate([order[firsts], np.delete(order, firsts)])


def _edges(windows: list[BoxLayout]) -> Integers:
    """The first cell and the end of each window, whatever the shape: 2 × 2 × windows."""
    firsts, ends = [own.first for own in windows], [own.last + own.sides for own in windows]
    return np.stack([np.min(firsts, 0), np.max(ends, 0)])


def _batches(slides: Integers, edges: Integers, budget: int) -> list[Integers]:
    """As many of the first windows as the budget allows, each once, and slide by slide."""
    costs = (edges[1] - edges[0]).prod(0) + _CELLS_A_READ
    count = max(_LEAST_SLIDES, int(costs.cumsum().searchsorted(budget)))
    keys = np.vstack([slides, *edges])[:, :count]
    order = np.lexsort(keys[::-1])
    order = order[np.diff(keys[:, order], prepend=-1).any(0)]
    return np.split(order, 1 + np.flatnonzero(np.diff(costs[order].cumsum() // _CELLS_AT_ONCE)))
