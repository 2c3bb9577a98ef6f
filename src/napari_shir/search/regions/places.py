"""Finding, on each archived slide, the place that looks most like a query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.library.embeddings.tissue_packs import PackSet
from napari_shir.search.regions.boxes import (
    Boxes,
    BoxLayout,
    Cells,
    Tiles,
    maxima,
    rect_of,
    shapes_um,
    sides_of,
)
from napari_shir.search.regions.looks import Look
from napari_shir.search.regions.projection import Floats
from napari_shir.search.regions.summarised import BestBoxes, SummarisedSlides
from napari_shir.slides import Rect, TissueVectors

EXACT_TILES = 30_000
_BATCH_TILES = 1024  # small slides are searched together; a new one rebuilds only the last batch
_CACHED_BOXES, _CACHED_SLIDES = 400_000, 1_000_000  # about 400 MB and 36 MB


@dataclass(frozen=True)
class Place:
    """A box on an archived slide, of about the query's size."""

    rect: Rect
    similarity: float


class _Batch:
    """Slides with tissue that are held in memory, and searched as one."""

    def __init__(self, slides: dict[int, TissueVectors]) -> None:
        self.slides, self.slots = slides, np.array(list(slides))
        self.tile_count = sum(len(slide.tiles) for slide in slides.values())
        self.cells_um = np.array([slide.cell_px * slide.mpp for slide in slides.values()])

    def boxes(self, sides: NDArray[np.int64]) -> Boxes:
        cells = Cells(Tiles.of(list(self.slides.values())))
        return Boxes(cells, BoxLayout.of(*cells.bounds(), sides))

    def best_place(self, look: Look, slot: int, boxes: Boxes) -> Place:
        number, slide = (self.slots == slot).argmax(), self.slides[slot]
        first, end = boxes.slides.searchsorted([number, number + 1])
        found = boxes.similarities(look, slice(first, end))
        box = boxes.starts[:, first + found.argmax()], boxes.sides[:, number]
        rect = rect_of(*box, slide.corners_px, slide.cell_px, slide.tissue.shape[1])
        return Place(rect, float(found.max()))


class PlaceSearch:
    """Finds each slide's best place for a look. Not thread-safe.

    Slides go by their *slots* in the packs' table, and are searched as they were at the last
    `follow`. Up to `exact_tiles`, all are held in memory and every box is scored. Beyond that,
    those with a summary stay on disk, and only their likely boxes are scored.
    """

    def __init__(self, packs: PackSet, exact_tiles: int = EXACT_TILES) -> None:
        self._packs, self._rows = packs, np.empty(0, np.intp)  # by slot: its entry, or -1
        self.tile_counts = np.empty(0, np.int64)  # by slot
        self.is_complete = np.empty(0, bool)  # by slot: whether all of its tissue is indexed
        self._exact_tiles, self._is_large = exact_tiles, False
        self._batches: list[_Batch] = []
        self._batch_of: dict[int, _Batch] = {}
        self._summarised, self._numbers = SummarisedSlides(packs), np.empty(0, np.int64)  # by slot
        self._slots = np.empty(0, np.intp)  # the inverse of `_numbers`; -1 for one that has gone
        self._boxes: LRUCache[tuple[_Batch, bytes], Boxes] = LRUCache(
            _CACHED_BOXES, lambda own: min(len(own.slides), _CACHED_BOXES)
        )
        self._found: LRUCache[Look, BestBoxes] = LRUCache(
            _CACHED_SLIDES, lambda own: min(len(own.similarities) + 1000, _CACHED_SLIDES)
        )

    def __len__(self) -> int:
        return len(self._rows)

    def follow(self) -> bool:
        """Load the slides that have come, changed or gone, and tell whether there were any."""
        if (rows := self._packs.best) is self._rows:
            return False
        added, entries = (0, len(rows) - len(self)), self._packs.table.entries
        is_changed = rows != np.pad(self._rows, added, constant_values=-1)
        tile_counts = np.append(entries["tile_count"], 0)[rows]  # -1 takes what is appended
        is_large = self._is_large or tile_counts.sum() > self._exact_tiles
        changed = np.flatnonzero(is_changed | (is_large != self._is_large))
        numbers, new = np.pad(self._numbers, added), changed[tile_counts[changed] > 0]
        numbers[changed] = -1
        numbers[len(self) :] = -1
        if is_large:
            numbers[new] = self._summarised.add(rows[new])
        unsummarised, held = new[numbers[new] < 0], {}
        for slot, entry in zip(
            unsummarised.tolist(), self._packs.entries(rows[unsummarised]), strict=True
        ):
            if (slide := entry.read()).tissue.any():
                names = ("tiles", "corners_px", "vectors", "tissue")  # not to keep a file open
                held[slot] = replace(slide, **{x: getattr(slide, x).copy() for x in names})

        # All is read, so a pack that has just gone cannot leave the search half changed.
        self._rebatch(changed[changed < len(self)].tolist(), held)
        self._found.clear()
        self.is_complete = np.append(entries["stop"] == entries["total"], False)[rows]
        self._rows, self._numbers, self._is_large = rows, numbers, bool(is_large)
        self.tile_counts, self._slots = tile_counts, np.full(len(self._summarised), -1)
        self._slots[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
        return bool(len(changed))

    def slide(self, slot: int) -> TissueVectors:
        """Return a slot's vectors, reading them from disk if need be."""
        if slot in self._batch_of:
            return self._batch_of[slot].slides[slot]
        return self._packs.entries([self._rows[slot]])[0].read()

    def similarities(self, look: Look, allowed: NDArray[np.bool_]) -> Floats:
        """Score each slot by its best place; NaN where it is not allowed or has no tissue.

        In a large archive only the highest are of boxes that were read, and the rest are estimates.
        """
        found = np.full(len(self), np.nan, np.float32)
        for batch in self._batches:
            if allowed[batch.slots].any():
                for boxes in self._boxes_of(batch, look):
                    best = maxima(boxes.similarities(look), boxes.slides, len(batch.slots))
                    found[batch.slots] = np.fmax(found[batch.slots], best)
        if (numbers := np.flatnonzero(np.append(allowed, False)[self._slots])).size:
            searched = self._found[look] = self._summarised.search(look, numbers)
            found[self._slots[numbers]] = searched.similarities[numbers]
        found[~allowed] = np.nan
        return found

    def best_places(self, look: Look, slots: Sequence[int]) -> list[Place | None]:
        """Find each of these slides' box that is most like the look. None for a slide of glass."""
        numbers, summarised = self._numbers[list(slots)], self._summarised
        found: dict[int, Place] = {}  # by number

        def keep(best: BestBoxes) -> None:
            for number in set(numbers[numbers >= 0].tolist()) - found.keys():
                if best.sides[0, number]:
                    rect = summarised.rect(best, number)
                    found[number] = Place(rect, float(best.similarities[number]))

        if searched := self._found.get(look):
            keep(searched)
        if len(estimated := np.setdiff1d(numbers, [-1, *found])):
            keep(summarised.search_each(look, estimated))
        return [
            found.get(number) or self._held_place(look, slot)
            for slot, number in zip(slots, numbers.tolist(), strict=True)
        ]

    def _held_place(self, look: Look, slot: int) -> Place | None:
        if not (batch := self._batch_of.get(slot)):
            return None
        places = (batch.best_place(look, slot, boxes) for boxes in self._boxes_of(batch, look))
        return max(places, key=lambda place: place.similarity)

    def _rebatch(self, changed: list[int], new: dict[int, TissueVectors]) -> None:
        stale = {self._batch_of.pop(slot) for slot in changed if slot in self._batch_of}
        stale.update(x for x in self._batches[-1:] if new and x.tile_count < _BATCH_TILES)
        slides = {n: x for batch in stale for n, x in batch.slides.items() if n in self._batch_of}
        slides = dict(sorted((slides | new).items()))
        self._batches = [batch for batch in self._batches if batch not in stale]
        for key in [key for key in self._boxes if key[0] in stale]:
            del self._boxes[key]
        counts = np.array([len(slide.tiles) for slide in slides.values()])
        ends = np.flatnonzero(np.diff((counts.cumsum() - counts) // _BATCH_TILES))
        for part in np.split(list(slides), ends + 1) if slides else ():
            self._batches.append(_Batch({slot: slides[slot] for slot in part.tolist()}))
            self._batch_of.update(dict.fromkeys(part.tolist(), self._batches[-1]))

    def _boxes_of(self, batch: _Batch, look: Look) -> list[Boxes]:
        found = {}
        for shape in shapes_um(look):
            sides = sides_of(shape, batch.cells_um)
            key = batch, sides.tobytes()
            found[key] = self._boxes[key] = self._boxes.get(key) or batch.boxes(sides)
        return list(found.values())
