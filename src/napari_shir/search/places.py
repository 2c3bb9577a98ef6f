"""Finding, on each archived slide, the place that looks most like a query."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.search.boxes import Boxes, cell_um, in_cells
from napari_shir.search.looks import Look
from napari_shir.search.projection import Floats
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

_BATCH_TILES = 1024  # small slides are searched together; a new one rebuilds only the last batch
_CACHE_BYTES = 400_000_000


@dataclass(frozen=True)
class Place:
    """A box on an archived slide, of about the query's size."""

    rect: Rect
    similarity: float


@dataclass(frozen=True)
class StoredSlide:
    """A slide whose vectors stay on disk until they are needed."""

    slide_key: str
    tile_count: int
    summary: bytes  # from `summarise`
    read: Callable[[], TissueVectors]


class _Batch:
    """Slides with tissue that are held in memory, and searched as one."""

    def __init__(self, slides: dict[int, TissueVectors]) -> None:
        self.slides = slides
        self.slots = np.array(list(slides))
        self.tile_count = sum(len(slide.tiles) for slide in slides.values())
        self.cells_um = {cell_um(slide) for slide in slides.values()}


class PlaceSearch:
    """The archive's tissue vectors, by slot. Many threads may search it, while none changes it."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}  # by the slide's content key
        self._stored: list[StoredSlide] = []
        self._batches: list[_Batch] = []
        self._batch_of: dict[int, _Batch] = {}
        self._changed: set[int] = set()
        self._boxes: LRUCache[object, Boxes] = LRUCache(_CACHE_BYTES, lambda x: x.vectors.nbytes)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._stored)

    def add(self, slide: TissueVectors | StoredSlide) -> int:
        """Returns its slot. It takes the place of any earlier vectors of the same slide."""
        if isinstance(vectors := slide, TissueVectors):
            slide = StoredSlide(vectors.slide_key, len(vectors.tiles), b"", lambda: vectors)
        assert isinstance(slide, StoredSlide)
        slot = self.slots.setdefault(slide.slide_key, len(self))
        self._stored[slot : slot + 1] = [slide]
        self._changed.add(slot)
        return slot

    def remove(self, slide_key: str) -> None:
        """Stop finding a slide. It keeps its slot."""
        if slide_key in self.slots:
            self.add(replace(self._stored[self.slots[slide_key]], tile_count=0, summary=b""))

    def slide(self, slot: int) -> TissueVectors:
        """The vectors that were added. They may have to be read from disk."""
        batch = None if slot in self._changed else self._batch_of.get(slot)
        return batch.slides[slot] if batch else self._stored[slot].read()

    def prepare(self) -> None:
        """Load what has been added, which the next search would otherwise do."""
        with self._lock:
            if self._changed:
                self._rebatch()

    def similarities(self, look: Look, allowed: NDArray[np.bool_]) -> Floats:
        """By slot, that of the slide's best place; NaN where it is not allowed or has no tissue.

        In a large archive only the highest are exact, and the rest are estimates.
        """
        self.prepare()
        found = np.full(len(self), np.nan, np.float32)
        for batch in self._batches:
            if allowed[batch.slots].any():
                each = [boxes.similarities(look) for boxes in self._boxes_of(batch, look)]
                found[batch.slots] = np.max(each, axis=0)
        found[~allowed] = np.nan
        return found

    def best_place(self, look: Look, slot: int) -> Place | None:
        """Exactly, among all boxes of the look's size. None for a slide of glass."""
        self.prepare()
        if not (batch := self._batch_of.get(slot)):
            return None
        position = int((batch.slots == slot).argmax())
        places = (Place(*boxes.best(look, position)) for boxes in self._boxes_of(batch, look))
        return max(places, key=lambda place: place.similarity)

    def best_places(self, look: Look, slots: Sequence[int]) -> list[Place | None]:
        """`best_place` of each."""
        return [self.best_place(look, slot) for slot in slots]

    def _rebatch(self) -> None:
        stale = {self._batch_of[slot] for slot in self._changed if slot in self._batch_of}
        stale.update(batch for batch in self._batches[-1:] if batch.tile_count < _BATCH_TILES)
        slides = {slot: slide for batch in stale for slot, slide in batch.slides.items()}
        for slot in sorted(self._changed):
            slides.pop(slot, None)
            if (stored := self._stored[slot]).tile_count and (slide := stored.read()).tissue.any():
                names = ("tiles", "corners_px", "vectors", "tissue")
                slides[slot] = replace(slide, **{x: getattr(slide, x).copy() for x in names})
            self._batch_of.pop(slot, None)
        self._batches = [batch for batch in self._batches if batch not in stale]
        slots = np.array(list(slides), int)
        tiles = np.cumsum([len(slide.tiles) for slide in slides.values()])
        for part in np.split(slots, 1 + np.flatnonzero(np.diff(tiles // _BATCH_TILES))):
            if len(part):
                self._batches.append(_Batch({slot: slides[slot] for slot in part.tolist()}))
                self._batch_of.update(dict.fromkeys(part.tolist(), self._batches[-1]))
        self._changed = set()

    def _boxes_of(self, batch: _Batch, look: Look) -> list[Boxes]:
        """A look that has been turned is also tried with its sides swapped."""
        shapes = [(look.width_um, look.height_um), (look.height_um, look.width_um)]
        found = {}
        for shape in shapes[: len(look.vectors)]:
            key = (batch, *(in_cells(side, um) for um in batch.cells_um for side in shape))
            with self._lock:
                boxes = self._boxes.get(key)
            found[key] = boxes or Boxes(list(batch.slides.values()), *shape)
            if boxes is None and found[key].vectors.nbytes <= _CACHE_BYTES:
                with self._lock:
                    self._boxes[key] = found[key]
        return list(found.values())
