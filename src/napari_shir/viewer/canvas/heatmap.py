"""A path's attention as a small smooth raster, on the slide's tissue only."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import SlideRecord
from napari_shir.slides import Rect
from napari_shir.viewer.search.recommendations import Answer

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
LEAST = 0.1  # the value of tissue that drew no attention; 0 is clear
_FINEST_UM, _MAX_SIDE_CELLS = 4, 1024
_LEAST_READ_SHARE = 0.3  # of a quadrant's area around a place; it rounds the corners of fields
_GLASS_MARGIN, _GAP_CELLS = 10, 7  # in grey levels; narrower gaps are painted over


@dataclass(frozen=True)
class Heatmap:
    """Square cells of `cell_px` slide pixels, of which the first is at `left` and `top`."""

    values: NDArray[np.float32]  # rows × columns, from 0 to 1
    left: int
    top: int
    cell_px: int


def attention_heatmap(answer: Answer, slide: SlideRecord) -> Heatmap | None:
    """Each place's part in the leading diagnosis or, without one, the tissue that was seen.

    Tissue that the model did not read stays clear, so that it is not taken for low attention.
    This reads the slide, so it belongs off the Qt thread. None if no view shows any of the slide.
    """
    result = answer.result
    here = {
        number: rect
        for number, view in enumerate(answer.views)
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
    values = np.full(seen[area].shape, LEAST, np.float32)
    if any(result.cell_attention):
        values = _smoothed(levels[area], max(1, round(quadrant_px / cell_px)))
    values *= seen[area] & tissue[area]
    return Heatmap(values, int(columns[0]) * cell_px, int(rows[0]) * cell_px, cell_px)


def _smoothed(levels: NDArray[np.uint8], quadrant_cells: int) -> NDArray[np.float32]:
    """A mean over one quadrant's width, which interpolates between the quadrants' centres."""
    total, share = (_local_mean(x, quadrant_cells) for x in (levels / 255, levels > 0))
    attention = (total / share.clip(_LEAST_READ_SHARE)).clip(0, 1)
    return np.where(share >= _LEAST_READ_SHARE, LEAST + (1 - LEAST) * attention, np.float32(0))


@lru_cache(maxsize=1)
def _tissue_cells(slide: SlideRecord, cell_px: int) -> NDArray[np.bool_]:
    rows, columns = (max(1, side // cell_px) for side in (slide.height, slide.width))
    whole = Rect(0, 0, min(columns * cell_px, slide.width), min(rows * cell_px, slide.height))
    pixels, mask = slide.open().read_tissue(whole, columns, rows)
    # The mask takes in tears and lumina, where a tint would look like tinted glass.
    lightness = pixels.min(2)
    glass = 255 if mask.all() else np.median(lightness[~mask])
    is_stained: NDArray[np.bool_] = _local_mean(lightness, _GAP_CELLS) < glass - _GLASS_MARGIN
    return mask & is_stained


def _local_mean(values: NDArray[np.generic], side: int) -> NDArray[np.float32]:
    from scipy.ndimage import uniform_filter  # slow to import, and the dock must appear first

    return np.asarray(uniform_filter(values, side, np.float32))
