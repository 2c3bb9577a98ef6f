"""Finding, on each archived slide, the place that looks most like a query."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from napari_shir.search.looks import Look
from napari_shir.search.projection import Floats, normalised
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors


@dataclass(frozen=True)
class Place:
    """A box on an archived slide, of about the query's size."""

    rect: Rect
    similarity: float


class PlaceSearch:
    """The archive's tissue vectors, by slot. Not thread-safe while it is changed."""

    def __init__(self) -> None:
        self.slots: dict[str, int] = {}  # by the slide's content key
        self._slides: list[TissueVectors] = []

    def __len__(self) -> int:
        return len(self._slides)

    def add(self, slide: TissueVectors) -> int:
        """Returns its slot. It takes the place of any earlier vectors of the same slide."""
        slot = self.slots.setdefault(slide.slide_key, len(self))
        self._slides[slot : slot + 1] = [slide]
        return slot

    def slide(self, slot: int) -> TissueVectors:
        """The vectors that were added."""
        return self._slides[slot]

    def similarities(self, look: Look, allowed: NDArray[np.bool_]) -> Floats:
        """By slot, that of the slide's best place; NaN where it is not allowed or has no tissue.

        In a large archive only the highest are exact, and the rest are estimates.
        """
        found = np.full(len(self), np.nan, np.float32)
        for slot in np.flatnonzero(allowed).tolist():
            if place := self.best_place(look, slot):
                found[slot] = place.similarity
        return found

    def best_place(self, look: Look, slot: int) -> Place | None:
        """Exactly, among all boxes of the look's size in cells. None for a slide of glass."""
        slide = self._slides[slot]
        if not slide.tissue.any():
            return None
        side = slide.vectors.shape[1]
        columns, rows = (slide.tiles - slide.tiles.min(0)).T
        grid = np.zeros((rows.max() + 1, side, columns.max() + 1, side, slide.vectors.shape[-1]))
        grid[rows, :, columns] = slide.vectors * slide.tissue[..., None]
        grid = grid.reshape(len(grid) * side, -1, grid.shape[-1]).astype(np.float32)
        sides = np.array([look.height_um, look.width_um]) / (slide.cell_px * slide.mpp)
        down, across = sides.round().clip(1, grid.shape[:2]).astype(int).tolist()
        origin = (-(down // 2), -(across // 2), 0)
        means = uniform_filter(grid, (down, across, 1), origin=origin)
        means = means[: len(grid) - down + 1, : grid.shape[1] - across + 1]
        scores = (normalised(means) @ look.vectors.T).max(-1)
        scores[np.abs(means).max(-1) < 1e-4] = -np.inf
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        x, y = slide.corners_px.min(0) + np.array([column, row]) * slide.cell_px
        rect = Rect.from_edges(x, y, x + across * slide.cell_px, y + down * slide.cell_px)
        return Place(rect, float(scores.max()))
