"""A path's attention as a small smooth raster, on the slide's tissue only."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from napari_shir.library import SlideRecord
from napari_shir.slides import Rect
from napari_shir.viewer.adviser import Advice

# From least to most attention. None is a colour of H&E, so the tint is not taken for stain.
COLOURS = ("#0a6cff", "#00c8ff", "#ffe600", "#ff9100")
# Evidence, its colour and its opacity. Low evidence is nearly clear, so that a lesion stands out.
EVIDENCE_STOPS = (
    (0.0, COLOURS[0], 0.0),
    (0.01, COLOURS[0], 0.05),
    (0.5, COLOURS[0], 0.12),
    (0.65, COLOURS[1], 0.55),
    (0.8, COLOURS[2], 0.9),
    (1.0, COLOURS[3], 1.0),
)
LEAST = 0.1  # the value of tissue that was seen but drew no attention; 0 is not seen
_FINEST_UM, _MAX_SIDE_CELLS = 4, 1024
_UNREAD_WEIGHT = 0.2  # so that attention fades into the tissue that the model did not read


@dataclass(frozen=True)
class Heatmap:
    """Square cells of `cell_px` slide pixels, of which the first is at `left` and `top`."""

    values: NDArray[np.float32]  # rows × columns, from 0 to 1
    left: int
    top: int
    cell_px: int


def paint_advice(advice: Advice, slide: SlideRecord) -> Heatmap | None:
    """The tissue that was seen of this slide, with each place's part in the leading diagnosis.

    It reads the slide, so it belongs off the Qt thread. None if no view shows any of the slide.
    """
    result = advice.result
    here = {
        number: rect
        for number, view in enumerate(advice.views)
        if view.slide_id == slide.id and (rect := view.rect.intersection(slide.bounds))
    }
    if not here:
        return None
    cell_px = math.ceil(
        max(_FINEST_UM / slide.mpp, max(slide.width, slide.height) / _MAX_SIDE_CELLS)
    )
    tissue = _tissue_cells(slide, cell_px)

    def span(start_px: float, end_px: float) -> slice:
        first = int(start_px / cell_px)
        return slice(first, max(first + 1, round(end_px / cell_px)))

    seen, levels, quadrant_px = np.zeros_like(tissue), np.zeros(tissue.shape, np.uint8), 0.0
    for number, rect in here.items():
        seen[span(rect.y, rect.bottom), span(rect.x, rect.right)] = True
        for tile, own in zip(result.tiles[number], result.attention_levels(number), strict=False):
            quadrant_px = tile.width / 2
            for (row, column), level in np.ndenumerate(own):
                x, y = tile.x + column * quadrant_px, tile.y + row * tile.height / 2
                cells = levels[span(y, y + tile.height / 2), span(x, x + quadrant_px)]
                np.maximum(cells, level, out=cells)  # views can share a tile

    rows, columns = (np.flatnonzero(seen.any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    area = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    attention = _smoothed(levels[area], max(1, round(quadrant_px / cell_px)))
    values = (LEAST + (1 - LEAST) * attention) * (seen[area] & tissue[area])
    return Heatmap(values, int(columns[0]) * cell_px, int(rows[0]) * cell_px, cell_px)


def _smoothed(levels: NDArray[np.uint8], quadrant_cells: int) -> NDArray[np.float32]:
    """From 0 to 1. A mean over one quadrant's width interpolates between quadrants' centres."""
    weights = np.where(levels > 0, np.float32(1), np.float32(_UNREAD_WEIGHT))
    total, weight = (uniform_filter(x, quadrant_cells) for x in (weights * levels / 255, weights))
    smoothed: NDArray[np.float32] = (total / weight).clip(0, 1)
    return smoothed


@lru_cache(maxsize=1)
def _tissue_cells(slide: SlideRecord, cell_px: int) -> NDArray[np.bool_]:
    rows, columns = (max(1, side // cell_px) for side in (slide.height, slide.width))
    whole = Rect(0, 0, min(columns * cell_px, slide.width), min(rows * cell_px, slide.height))
    return slide.open().read_tissue(whole, columns, rows).mask
