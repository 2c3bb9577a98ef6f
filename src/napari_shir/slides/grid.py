"""A slide's one grid of tiles at a scale, and the tiles that a view takes from it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.errors import SlideError
from napari_shir.slides.identity import SlideFile
from napari_shir.slides.rect import Rect
from napari_shir.slides.scale import supports, why_too_coarse
from napari_shir.slides.slide import Slide
from napari_shir.slides.source import Pixels
from napari_shir.slides.tissue import MIN_TISSUE_SHARE, TissuePixels, tissue_mask

TILE_PX = 224
MAX_VIEW_TILES = 64
_SURVEY_PX_PER_TILE = 8
_MAX_SURVEY_SIDE_PX = 2048

# Steps of the R2 low-discrepancy sequence. Blocks taken in its order spread evenly, and the
# order belongs to the grid, so overlapping wide views share blocks.
_COLUMN_STEP, _ROW_STEP = 0.7548776662, 0.5698402910


class Tile(NamedTuple):
    column: int
    row: int


class TileGrid:
    def __init__(self, file: SlideFile, scale: float) -> None:
        if not supports(file.mpp, scale):
            raise SlideError(why_too_coarse(file.path.name, file.mpp, scale))
        self._bounds = file.bounds
        self.side_px = TILE_PX * scale / file.mpp
        self._lefts = self._starts(file.width)
        self._tops = self._starts(file.height)

    def rect(self, tile: Tile) -> Rect:
        side = round(self.side_px)
        left, top = int(self._lefts[tile.column]), int(self._tops[tile.row])
        return Rect(left, top, min(side, self._bounds.width), min(side, self._bounds.height))

    def read(self, slide: Slide, tile: Tile) -> Pixels:
        """The pixels of `read_tissue`."""
        return self.read_tissue(slide, tile).pixels

    def read_tissue(self, slide: Slide, tile: Tile) -> TissuePixels:
        """The tile as `Slide.read_tissue` gives it, padded with white if the slide is smaller."""
        rect = self.rect(tile)
        zoom = TILE_PX / round(self.side_px)
        width_px, height_px = (max(1, round(side * zoom)) for side in (rect.width, rect.height))
        pixels, mask = found = slide.read_tissue(rect, width_px, height_px)
        if mask.shape == (TILE_PX, TILE_PX):
            return found
        lacking = (0, TILE_PX - height_px), (0, TILE_PX - width_px)
        padded = np.pad(pixels, (*lacking, (0, 0)), constant_values=255)
        return TissuePixels(padded, np.pad(mask, lacking))

    @staticmethod
    def spread(tiles: Iterable[Tile]) -> list[Tile]:
        """The tiles in blocks of 2 × 2, so ordered that any first part is spread over them all."""

        def turn(tile: Tile) -> tuple[float, int, int]:
            block = tile.column // 2 * _COLUMN_STEP + tile.row // 2 * _ROW_STEP
            return block % 1, tile.row, tile.column

        return sorted(tiles, key=turn)

    def most_tiles(self, view: Rect) -> int:
        """An upper bound on `len(tiles(...))` that reads no pixels."""
        columns, rows = self._cover(view)
        return min(MAX_VIEW_TILES, len(columns) * len(rows))

    def tiles(self, slide: Slide, view: Rect) -> list[Tile]:
        """The tiles whose centres the view holds, or else the one that it overlaps most.

        A view of more than `MAX_VIEW_TILES` takes 2 × 2 blocks of its tissue, the same each time.
        """
        columns, rows = self._cover(view)
        if len(columns) * len(rows) <= MAX_VIEW_TILES:
            return [Tile(column, row) for row in rows for column in columns]
        return self._sample_blocks(slide, columns, rows)

    def tissue_under(self, slide: Slide, area: Rect) -> list[Tile]:
        """Every tile that the area overlaps, however many; in a wide area, only the tissue."""
        reach = round(self.side_px / 2)
        columns, rows = self._cover(
            Rect(
                area.x - reach + 1,
                area.y - reach + 1,
                area.width + 2 * reach - 2,
                area.height + 2 * reach - 2,
            )
        )
        if len(columns) * len(rows) <= MAX_VIEW_TILES:
            return [Tile(column, row) for row in rows for column in columns]
        found = np.argwhere(self._survey_tissue(slide, columns, rows)).tolist()
        return [Tile(columns[column], rows[row]) for row, column in found]

    def _starts(self, size: int) -> NDArray[np.int64]:
        count = max(1, math.ceil((size - 1) / self.side_px))
        starts = (np.arange(count) * self.side_px).round().astype(np.int64)
        return starts.clip(0, max(0, size - round(self.side_px)))  # the last one shifts inward

    def _cover(self, view: Rect) -> tuple[range, range]:
        inside = view.intersection(self._bounds)
        if inside is None:
            return range(0), range(0)
        first = self.rect(Tile(0, 0))
        centres_x, centres_y = self._lefts + first.width / 2, self._tops + first.height / 2
        columns = range(*np.searchsorted(centres_x, [inside.x, inside.right]))
        rows = range(*np.searchsorted(centres_y, [inside.y, inside.bottom]))
        if columns and rows:
            return columns, rows
        # Tiles are of one size, so the nearest overlaps most.
        column = int(np.abs(centres_x - (inside.x + inside.width / 2)).argmin())
        row = int(np.abs(centres_y - (inside.y + inside.height / 2)).argmin())
        return range(column, column + 1), range(row, row + 1)

    def _sample_blocks(self, slide: Slide, columns: range, rows: range) -> list[Tile]:
        at_row, at_column = np.nonzero(self._survey_tissue(slide, columns, rows))
        row, column = at_row + rows.start, at_column + columns.start
        if len(row) > MAX_VIEW_TILES:
            turn = (column // 2 * _COLUMN_STEP + row // 2 * _ROW_STEP) % 1
            kept = turn < np.sort(turn)[MAX_VIEW_TILES]  # never part of a block
            row, column = row[kept], column[kept]
        return list(map(Tile, column.tolist(), row.tolist()))

    def _survey_tissue(self, slide: Slide, columns: range, rows: range) -> NDArray[np.bool_]:
        """Which of these tiles hold tissue (rows × columns), judged from a coarse level."""
        first, last = self.rect(Tile(columns[0], rows[0])), self.rect(Tile(columns[-1], rows[-1]))
        area = Rect.from_edges(first.x, first.y, last.right, last.bottom)
        px = max(1, min(_SURVEY_PX_PER_TILE, _MAX_SURVEY_SIDE_PX // max(len(columns), len(rows))))
        mask = tissue_mask(slide.read(area, len(columns) * px, len(rows) * px))
        return mask.reshape(len(rows), px, len(columns), px).mean((1, 3)) >= MIN_TISSUE_SHARE
