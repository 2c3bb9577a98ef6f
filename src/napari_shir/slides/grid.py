"""A slide's one grid of tiles at a scale, and the tiles that a view takes from it."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.errors import SlideError
from napari_shir.slides.identity import OpenSlides, SlideFile
from napari_shir.slides.rect import Rect
from napari_shir.slides.scale import supports, why_too_coarse
from napari_shir.slides.slide import Slide
from napari_shir.slides.tissue.detection import MIN_TISSUE_SHARE, TissuePixels

TILE_PX = 224
MAX_VIEW_TILES = 64
_LEAST_ESTIMATE = 0.8 * MIN_TISSUE_SHARE  # below this, a tile's pixels cannot hold enough tissue

# Steps of the R2 low-discrepancy sequence. Blocks taken in its order spread evenly, and the
# order belongs to the grid, so overlapping wide views share blocks.
_COLUMN_STEP, _ROW_STEP = 0.7548776662, 0.5698402910


class Tile(NamedTuple):
    """A tile's position in its slide's grid."""

    column: int
    row: int


class TileGrid:
    """Cuts a slide into tiles of `TILE_PX` pixels at a scale, in µm/px.

    Every view of a slide uses the same grid, so overlapping views share their tiles' features.
    The slide is opened only when it is needed, and is kept open among `slides`.
    """

    def __init__(self, file: SlideFile, scale: float, slides: OpenSlides | None = None) -> None:
        if not supports(file.mpp, scale):
            raise SlideError(why_too_coarse(file.path.name, file.mpp, scale))
        self.file, self._bounds, self._slides = file, file.bounds, slides or OpenSlides(1)
        self.side_px = TILE_PX * scale / file.mpp
        self._lefts = self._starts(file.width)
        self._tops = self._starts(file.height)
        # What a tile is resampled to: less than `TILE_PX` only if the slide is smaller than a tile.
        first, zoom = self.rect(Tile(0, 0)), TILE_PX / round(self.side_px)
        self.read_size_px = max(1, round(first.width * zoom)), max(1, round(first.height * zoom))

    @property
    def slide(self) -> Slide:
        """The open slide."""
        return self._slides.open(self.file)

    def rect(self, tile: Tile) -> Rect:
        """Return where a tile lies on the slide, in full-resolution pixels."""
        side = round(self.side_px)
        left, top = int(self._lefts[tile.column]), int(self._tops[tile.row])
        return Rect(left, top, min(side, self._bounds.width), min(side, self._bounds.height))

    def read_tissue(self, tile: Tile) -> TissuePixels:
        """Read a tile and its tissue mask, padded with white if the slide is smaller."""
        width_px, height_px = self.read_size_px
        pixels, mask = found = self.slide.read_tissue(self.rect(tile), width_px, height_px)
        if mask.shape == (TILE_PX, TILE_PX):
            return found
        lacking = (0, TILE_PX - height_px), (0, TILE_PX - width_px)
        padded = np.pad(pixels, (*lacking, (0, 0)), constant_values=255)
        return TissuePixels(padded, np.pad(mask, lacking))

    @staticmethod
    def spread(tiles: Iterable[Tile]) -> list[Tile]:
        """Order tiles in blocks of 2 × 2, so that any prefix is spread evenly over them all."""

        def order(tile: Tile) -> tuple[float, int, int]:
            column, row = _block(tile)
            return (column * _COLUMN_STEP + row * _ROW_STEP) % 1, tile.row, tile.column

        return sorted(tiles, key=order)

    def most_tiles(self, view: Rect) -> int:
        """Return an upper bound on how many `tiles` a view has, without reading any pixels."""
        columns, rows = self._cover(view)
        return min(MAX_VIEW_TILES, len(columns) * len(rows))

    def tiles(self, view: Rect) -> list[Tile]:
        """List the tiles whose centres are in a view, or else the one that it overlaps most.

        A view of more than `MAX_VIEW_TILES` gets a fixed sample of 2 × 2 blocks of its tissue.
        """
        columns, rows = self._cover(view)
        if len(columns) * len(rows) <= MAX_VIEW_TILES:
            return [Tile(column, row) for row in rows for column in columns]
        return view_sample(self._with_tissue(columns, rows))

    def tissue_under(self, area: Rect) -> list[Tile]:
        """List every tile that an area overlaps. In a wide area, glass and ink are left out."""
        reach = round(self.side_px / 2)
        left, top = area.x - reach + 1, area.y - reach + 1
        width, height = area.width + 2 * reach - 2, area.height + 2 * reach - 2
        columns, rows = self._cover(Rect(left, top, width, height))
        if len(columns) * len(rows) <= MAX_VIEW_TILES:
            return [Tile(column, row) for row in rows for column in columns]
        return self._with_tissue(columns, rows)

    def fuller(self, tiles: Sequence[Tile], share: float) -> list[Tile]:
        """Keep the tiles that may have this share of the tissue that the fullest one has."""
        shares = self._most_tissue
        least = share * max((shares[tile.row, tile.column] for tile in tiles), default=0)
        return [tile for tile in tiles if shares[tile.row, tile.column] >= least]

    @cached_property
    def _most_tissue(self) -> NDArray[np.float32]:
        """An upper estimate of each tile's share of tissue: rows × columns."""
        return self.slide.tissue.most_tissue(self._lefts, self._tops, round(self.side_px))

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

    def _with_tissue(self, columns: range, rows: range) -> list[Tile]:
        """List those of these tiles that the overview does not show to be glass or ink."""
        found = np.argwhere(self._most_tissue[np.ix_(rows, columns)] >= _LEAST_ESTIMATE)
        return [Tile(columns[column], rows[row]) for row, column in found.tolist()]


def view_sample(tiles: Iterable[Tile]) -> list[Tile]:
    """Keep at most `MAX_VIEW_TILES`, as evenly spread blocks of 2 × 2, row by row."""
    found = TileGrid.spread(tiles)
    if len(found) > MAX_VIEW_TILES:  # never part of a block
        beyond = _block(found[MAX_VIEW_TILES])
        found = [tile for tile in found[:MAX_VIEW_TILES] if _block(tile) != beyond]
    return sorted(found, key=lambda tile: (tile.row, tile.column))


def _block(tile: Tile) -> tuple[int, int]:
    return tile.column // 2, tile.row // 2
