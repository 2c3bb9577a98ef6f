"""The paper's exact windows, for `--recipe paper`. They cost four times as much as quadrants.

In place of its quadrants, a tile has the features of the four windows that start in them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_shir.library.embeddings.features import Quadrants
from napari_shir.slides import TILE_PX, Pixels, Slide, Tile, TileGrid


def read_windows(slide: Slide, grid: TileGrid, tile: Tile, pixels: Pixels) -> Pixels:
    """The tile's own pixels → 2 × 2 × 224 × 224 × RGB. A window lies halfway to the next tile."""
    rect, bounds = grid.rect(tile), slide.bounds
    across_px = min(rect.width, bounds.right - rect.right) // 2
    down_px = min(rect.height, bounds.bottom - rect.bottom) // 2
    zoom = TILE_PX / round(grid.side_px)
    width_px, height_px = (max(1, round(side * zoom)) for side in (rect.width, rect.height))
    windows = np.tile(pixels, (2, 2, 1, 1, 1))
    for down, right in ((0, 1), (1, 0), (1, 1)):
        if (across_px or not right) and (down_px or not down):
            moved = replace(rect, x=rect.x + right * across_px, y=rect.y + down * down_px)
            found = slide.read_tissue(moved, width_px, height_px)
            windows[down, right, :height_px, :width_px] = found.pixels
    return windows


def encode_windows(network: Callable[[Pixels], Quadrants], windows: Pixels) -> Quadrants:
    """A batch of `read_windows` → batch × 2 × 2 × channels."""
    # At the slide's edge, a window repeats its tile and is in no graph.
    is_new = (windows != windows[:, :1, :1]).any(axis=(3, 4, 5))
    is_new[:, 0, 0] = True
    encoded = network(windows[is_new]).mean((1, 2), np.float32).astype(np.float16)
    numbers = is_new.cumsum().reshape(is_new.shape) - 1
    return encoded[np.where(is_new, numbers, numbers[:, :1, :1])]
