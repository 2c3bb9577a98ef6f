"""Searching slides whose vectors stay on disk: only the tiles around a shortlist are read."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.embeddings.slide_table import Rows
from napari_shir.library.embeddings.tissue_packs import PackSet
from napari_shir.search.growing_array import GrowingArray
from napari_shir.search.regions.boxes import (
    Boxes,
    BoxLayout,
    Cells,
    Integers,
    Tiles,
    position,
    ranges,
    rect_of,
    shapes_um,
    sides_of,
)
from napari_shir.search.regions.looks import Look
from napari_shir.search.regions.projection import Floats
from napari_shir.search.regions.shortlist import BoxIndex, Shortlist
from napari_shir.search.regions.summaries import LEVEL_SIDES, Summaries
from napari_shir.slides import Rect

_CELLS_TO_READ, _CELLS_A_READ = 50_000, 16  # a search's budget; a read's overhead, in cells
_CELLS_A_PLACE = 600  # the budget for each slide that a search only estimated
_LEAST_SLIDES = 20  # this many are read, however large the boxes
_CELLS_AT_ONCE = 8192
_TILES_LOADED_AT_ONCE, _LOADING_THREADS = 10_000, 2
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

    def __init__(self, packs: PackSet) -> None:
        self._packs, self._boxes = packs, BoxIndex()
        self._rows, self._bounds = GrowingArray(np.intp), GrowingArray(np.uint16, 2, 2)
        self._cell_px, self._cell_um = GrowingArray(float), GrowingArray(float)
        self._first_tiles = GrowingArray(np.int64)  # by slide, and then the end
        self._first_tiles.extend([0])
        self._corners_px, self._tissue = bytearray(), bytearray()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, rows: Rows) -> Integers:
        """Add the slides in these rows, and return their numbers: -1 for one with no summary."""
        entries, numbers = self._packs.table.entries, np.full(len(rows), -1)
        order = np.argsort(rows)  # as they lie on the disk
        order = order[(entries["end"] > entries["summary_offset"])[rows[order]]]
        tiles = entries["tile_count"][rows[order]].cumsum()
        parts = np.split(order, 1 + np.flatnonzero(np.diff(tiles // _TILES_LOADED_AT_ONCE)))
        with ThreadPoolExecutor(_LOADING_THREADS, "summaries") as pool:
            ahead = deque[Future[Summaries]]()  # only a few, or they would all be held twice
            for number, part in enumerate(parts if len(order) else ()):
                for later in parts[number + len(ahead) : number + _LOADING_THREADS + 1]:
                    ahead.append(pool.submit(self._read_summaries, rows[later]))
                first, found = len(self._rows), ahead.popleft().result()
                self._append(rows[part[found.positions]], found)
                numbers[part[found.positions]] = np.arange(first, len(self._rows))
        return numbers

    def search(self, look: Look, slides: Integers) -> BestBoxes:
        """Find the best box on each of these slides, reading only the likeliest of all boxes."""
        level = self._level_for(look)
        listed = self._boxes.shortlist(look.vectors, slides, level)
        order = _slides_first(listed, _best_first(listed, level))[: _most_windows(_CELLS_TO_READ)]
        best = self._read_best(look, listed, order, np.zeros_like(order), _CELLS_TO_READ)
        # An estimate must not pass the best of what is known.
        is_read = best.sides[0] > 0
        ceiling = np.sort(best.similarities[is_read])[-_LEAST_SLIDES:].min(initial=np.inf)
        best.similarities[~is_read] = listed.by_slide[~is_read].clip(max=ceiling)
        return best

    def search_each(self, look: Look, slides: Integers) -> BestBoxes:
        """Find the best box on each of a few slides, reading the likeliest boxes of each."""
        level = self._level_for(look)
        listed = self._boxes.shortlist(look.vectors, slides, level, is_for_each=True)
        order = _best_first(listed, level)
        order = order[listed.slides[order].argsort(kind="stable")]
        order = order[_ranks(listed.slides[order]) < _most_windows(_CELLS_A_PLACE)]
        best = self._read_best(look, listed, order, listed.slides[order], _CELLS_A_PLACE)
        # A slide's boxes may all have too little tissue. On its own, its fullest one then answers.
        for number in slides[best.sides[0, slides] == 0] if len(slides) > 1 else ():
            alone = self.search_each(look, np.array([number]))
            best.similarities[number] = alone.similarities[number]
            best.starts[:, number] = alone.starts[:, number]
            best.sides[:, number] = alone.sides[:, number]
        return best

    def rect(self, best: BestBoxes, number: int) -> Rect:
        """Convert a slide's best box, which must have been read, to pixels."""
        first, end = self._first_tiles.values[number : number + 2]
        [slide] = self._packs.entries([self._rows.values[number]])
        box, corners = (best.starts[:, number], best.sides[:, number]), self._corners()[first:end]
        return rect_of(*box, corners, self._cell_px.values[number], slide.side_cells)

    def _level_for(self, look: Look) -> int:
        usual = sides_of((look.width_um, look.height_um), self._cell_um.values[:1]).prod() ** 0.5
        return int(np.abs(np.log(np.divide(LEVEL_SIDES, _LEVEL_FOR_SIDE * usual))).argmin())

    def _read_best(
        self, look: Look, listed: Shortlist, order: Integers, groups: Integers, budget: int
    ) -> BestBoxes:
        """Score windows around these listed boxes. Each run of `groups` has a `budget` of cells."""
        cells_um, side = self._cell_um.values, LEVEL_SIDES[self._level_for(look)]
        shapes = {sides_of(shape, cells_um[:1]).tobytes(): shape for shape in shapes_um(look)}
        owners, centres = listed.slides[order], listed.centres[:, order]
        origins, extents = self._bounds.values[owners].astype(np.int64).transpose(1, 2, 0)
        layouts = (
            BoxLayout.of(origins, extents, sides_of(shape, cells_um[owners]))
            for shape in shapes.values()
        )
        windows = [layout.around(centres, side, _MARGINS.get(side, 0)) for layout in layouts]
        unknown = np.full(len(self), -np.inf, np.float32)
        best = BestBoxes(unknown, *np.zeros((2, 2, len(self)), np.int64))
        for part in _batches(owners, _edges(windows), groups, budget):
            self._score(look, owners[part], [own.take(part) for own in windows], best)
        return best

    def _read_summaries(self, rows: Rows) -> Summaries:
        entries = self._packs.table.entries.take(rows)
        return Summaries.parse(*self._packs.read_summaries(rows), entries)

    def _append(self, rows: Rows, summaries: Summaries) -> None:
        own = self._packs.table.entries.take(rows)
        self._boxes.add(summaries)
        self._bounds.extend(summaries.bounds)
        self._first_tiles.extend(self._first_tiles.values[-1] + own["tile_count"].cumsum())
        self._cell_px.extend(cell_px := own["tile_px"] / own["side_cells"])
        self._cell_um.extend(cell_px * own["mpp"])
        self._corners_px += summaries.corners_px
        self._tissue += summaries.tissue
        self._rows.extend(rows)

    def _corners(self) -> NDArray[np.int32]:
        return np.frombuffer(self._corners_px, "2<i4")

    def _score(
        self, look: Look, slides: Integers, windows: list[BoxLayout], best: BestBoxes
    ) -> None:
        """Score the boxes of these windows, in each shape, and keep those that are better."""
        cells = Cells(self._tiles(slides, edges := _edges(windows)), edges)
        for layout in windows:
            # A square that can hold the box has a part of that size which is at least as full.
            levels = np.searchsorted(LEVEL_SIDES[:-1], layout.sides.max(0))
            boxes = Boxes(cells, layout, self._boxes.fullest(slides, levels))
            found, owners = boxes.similarities(look), slides[boxes.slides]
            np.maximum.at(best.similarities, owners, found)
            won = np.flatnonzero((found == best.similarities[owners]) & (found > -np.inf))
            best.starts[:, owners[won]] = boxes.starts[:, won]
            best.sides[:, owners[won]] = boxes.sides[:, boxes.slides[won]]

    def _tiles(self, slides: Integers, edges: Integers) -> Tiles:
        """Read the tiles that the windows touch, numbered as if each window were a slide."""
        [first] = self._packs.entries(self._rows.values[:1])
        side, width = first.side_cells, first.width
        firsts, corners = self._first_tiles.values, self._corners()
        cell_px = self._cell_px.values[slides]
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
        owners = self._packs.entries(self._rows.values[slides[starts[ends[:-1]]]])
        spans = zip(owners, pairwise(ends), strict=True)
        return b"".join([slide.read_tiles(runs[first:end]) for slide, (first, end) in spans])


def _most_windows(budget: int) -> int:
    return budget // _CELLS_A_READ + _LEAST_SLIDES


def _best_first(listed: Shortlist, level: int) -> Integers:
    """The boxes by their estimates, without those that a better one's window covers."""
    order = np.argsort(-listed.estimates)
    if spacing := _SPACINGS.get(LEVEL_SIDES[level]):
        keys = np.array([1 << 32, 1 << 16, 1]) @ [listed.slides, *listed.centres // spacing]
        order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
    return order


def _slides_first(listed: Shortlist, order: Integers) -> Integers:
    """Move the best box of each leading slide to the front."""
    firsts = np.sort(np.unique(listed.slides[order], return_index=True)[1])[:_LEAST_SLIDES]
    return np.concatenate([order[firsts], np.delete(order, firsts)])


def _ranks(groups: Integers) -> Integers:
    """Count each item's position within its group. The groups must rise."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def _edges(windows: list[BoxLayout]) -> Integers:
    """The first cell and the end of each window, whatever the shape: 2 × 2 × windows."""
    firsts, ends = [own.first for own in windows], [own.last + own.sides for own in windows]
    return np.stack([np.min(firsts, 0), np.max(ends, 0)])


def _batches(slides: Integers, edges: Integers, groups: Integers, budget: int) -> list[Integers]:
    """As many of each group's first windows as the budget allows, each once, slide by slide."""
    costs = (edges[1] - edges[0]).prod(0) + _CELLS_A_READ
    spent = costs.cumsum() - (costs.cumsum() - costs)[groups.searchsorted(groups)]
    chosen = np.flatnonzero((spent < budget) | (_ranks(groups) < _LEAST_SLIDES))
    keys = np.vstack([slides, *edges])
    order = chosen[np.lexsort(keys[::-1, chosen])]
    order = order[np.diff(keys[:, order], prepend=-1).any(0)]
    return np.split(order, 1 + np.flatnonzero(np.diff(costs[order].cumsum() // _CELLS_AT_ONCE)))
