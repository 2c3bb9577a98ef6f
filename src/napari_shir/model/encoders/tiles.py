"""From a slide's tiles to their features, with glass skipped."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.encoders.windows import encode_windows, read_windows
from napari_shir.model.runtime.interface import Runtime
from napari_shir.slides import Pixels, Slide, Tile, TileGrid

Mapper = Callable[[Any, Any], Iterable[Any]]  # `map`, or a thread pool's

_MOST_DECODED = 512  # tiles that may wait for the device: 77 MB
_LEAST_DECODED = 32  # decoding a run of tiles is cheaper: the encoder empties the core's cache
_MASK_STEP_PX = 4


class EncodedTile(NamedTuple):
    """A tile's features, cell by cell, and how much of each cell is tissue."""

    quadrants: Quadrants  # cells down × cells across × channels: 2 × 2, or the network's own cells
    tissue: NDArray[np.float16]  # cells down × cells across, from 0 to 1


class _Decoded(NamedTuple):
    tile: Tile
    pixels: Pixels
    mask: NDArray[np.bool_]


def encode_tiles(
    runtime: Runtime,
    slide: Slide,
    grid: TileGrid,
    tiles: Sequence[Tile],
    mapper: Mapper = map,
    network: Callable[[Pixels], Quadrants] | None = None,
    exact_windows: bool = False,
) -> dict[Tile, EncodedTile]:
    """Encode those tiles that hold tissue, in their order. With a pool's `map`, on its threads.

    `network` stands in for the runtime's own call, to do more with each batch.
    """
    network = network or (partial(encode_windows, runtime) if exact_windows else runtime)

    def decode(tile: Tile) -> _Decoded | None:
        if not (found := grid.read_tissue(slide, tile)).holds_tissue:
            return None
        pixels = read_windows(slide, grid, tile, found.pixels) if exact_windows else found.pixels
        return _Decoded(tile, pixels, found.mask[::_MASK_STEP_PX, ::_MASK_STEP_PX])

    def encode(decoded: Iterable[_Decoded | None], batch_size: int) -> dict[Tile, EncodedTile]:
        """In full batches, however much glass lies between the tiles."""
        tissue, encoded = filter(None, decoded), {}
        while batch := list(islice(tissue, batch_size)):
            features = network(np.stack([each.pixels for each in batch]))
            for each, cells in zip(batch, features, strict=True):
                encoded[each.tile] = EncodedTile(cells, _cell_shares(each.mask, len(cells)))
        return encoded

    if runtime.batch_size > 1:  # other threads decode, and this one feeds the device
        mapper = _decoders(runtime.threads).map if mapper is map else mapper
        runs = (tiles[at : at + _MOST_DECODED] for at in range(0, len(tiles), _MOST_DECODED))
        return encode((each for run in runs for each in mapper(decode, run)), runtime.batch_size)
    if mapper is map:
        return encode(map(decode, tiles), _LEAST_DECODED)
    parts = mapper(lambda tile: encode([decode(tile)], 1), tiles)
    return {tile: encoded for part in parts for tile, encoded in part.items()}


def _cell_shares(mask: NDArray[np.bool_], side: int) -> NDArray[np.float16]:
    px = len(mask) // side
    cells = mask[: side * px, : side * px].reshape(side, px, side, px)
    return cells.mean((1, 3)).astype(np.float16)


@cache
def _decoders(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "shir-decode")
