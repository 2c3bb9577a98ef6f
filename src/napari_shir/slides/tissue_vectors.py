"""One slide's part of the tissue index: a compact vector for each cell of its encoded tiles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_shir.slides.rect import Rect


@dataclass(frozen=True, eq=False)
class TissueVectors:
    """The tissue index's vectors for some or all of one slide's tiles.

    A tile has 2 × 2 cells, its quadrants, or one cell if its features have no parts. Vectors are
    linear in the features, so the mean of some cells is the vector of their region.
    """

    slide_key: str  # the slide's `content_key`
    mpp: float
    tile_px: int  # a tile's side at full resolution
    tiles: NDArray[np.int32]  # tiles × 2: column and row in the slide's grid
    corners_px: NDArray[np.int32]  # tiles × 2: x and y; the grid's last tiles are shifted inward
    vectors: NDArray[np.float16]  # tiles × cells down × cells across × width
    tissue: NDArray[np.float16]  # tiles × cells down × cells across: the share that is tissue
    is_complete: bool  # or else it is a spread sample

    @property
    def cell_px(self) -> float:
        """A cell's side at full resolution."""
        return self.tile_px / int(self.vectors.shape[1])

    def shares_in(self, rect: Rect) -> NDArray[np.float32]:
        """Return how much of each cell lies in a rectangle: tiles × cells down × cells across."""
        offsets = np.arange(self.vectors.shape[1]) * self.cell_px

        def covered(corners: NDArray[np.int32], start: int, end: int) -> NDArray[np.float32]:
            low = corners[:, None] + offsets
            inside = np.minimum(low + self.cell_px, end) - np.maximum(low, start)
            return (inside.clip(0) / self.cell_px).astype(np.float32)

        across = covered(self.corners_px[:, 0], rect.x, rect.right)
        down = covered(self.corners_px[:, 1], rect.y, rect.bottom)
        return down[:, :, None] * across[:, None, :]
