"""What a large archive keeps in memory of a slide: its boxes of a few sizes, in 20 bytes each.

The boxes of one size are a *level*. They are clustered within the slide. A cluster keeps its mean,
and a box the signs of its difference from that mean, in the first 128 components.
"""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import hadamard

from napari_shir.search.regions.boxes import Boxes, BoxLayout, Cells, Integers, Tiles
from napari_shir.search.regions.projection import Floats
from napari_shir.slides import TissueVectors

VERSION = 1  # a slide whose summary has another is held in memory, as one with none is
LEVEL_SIDES = (1, 2, 3, 6, 12, 24, 48, 96, 192)  # in cells
BITS = 128  # the whole kind, and the leading half of the detail
_WIDTH = 192
STEP, SCALE_STEP = 1 / 256, 1 / 2048  # of values that are kept as bytes
CLUSTER = np.dtype(
    [
        ("mean", "i1", _WIDTH),
        ("first", "<u4"),  # its first box, within the slide's level
        ("size", "<u2"),
        ("scale", "u1"),  # the mean of its boxes'
        ("section", "u1", 2),  # the column and row of the 256 × 256 cells that it lies in
    ]
)

_HALVED_SIDE = 3  # only every other box is kept: a search looks around each
_BOXES_A_CLUSTER, _BOXES_AT_ONCE = 64, 4096
_SAMPLED_IN_ROUNDS = (4, 3, 2)  # each round of k-means takes one row in so many
# Fitted on real tissue. Signs understate a difference, and a query that matters lies along the
# cluster's mean, where the error of the signs is known and can be made good.
_GAIN, _ALONG_MEAN = 1.45, 0.7
_ROTATION = hadamard(BITS).astype(np.float32) / BITS**0.5
_HEADER = struct.Struct("<B4H")  # the version, and the origin and the extent of the tissue
_LEVEL_HEADER = struct.Struct("<IIf")  # its numbers of clusters and boxes, and its fullest box
_BOX_BYTES = (16, 1, 1, 2)


class BoxLevel(NamedTuple):
    """A slide's boxes of one size, as the bytes of five arrays. Boxes are sorted by cluster."""

    clusters: bytes  # CLUSTER
    signs: bytes  # uint64 × 2
    scales: bytes  # uint8: what a sign stands for
    offsets: bytes  # int8: what the box adds to its estimate, whatever the query
    centres: bytes  # uint8 × 2: its middle cell, within the section


class Summary(NamedTuple):
    """All that is needed to find a slide's likely boxes, and the tiles that they cover."""

    bounds: tuple[int, ...]  # the origin and the extent of its tissue
    corners_px: bytes  # int32 × 2, of each tile
    tissue: bytes  # float16, of each cell
    levels: list[BoxLevel]  # one for each of LEVEL_SIDES
    fullest: list[float]  # by level, the greatest share of tissue in a box

    @classmethod
    def from_bytes(cls, content: bytes, tile_count: int, side_cells: int) -> "Summary | None":
        """Parse what `summarise` gave. None if that is empty or of another version."""
        if content[:1] != bytes([VERSION]):
            return None
        at = _HEADER.size

        def taken(size: int) -> bytes:
            nonlocal at
            return content[at : (at := at + size)]

        corners, tissue = taken(8 * tile_count), taken(2 * side_cells**2 * tile_count)
        levels, fullest = [], []
        while at < len(content):
            clusters, boxes, fill = _LEVEL_HEADER.unpack(taken(_LEVEL_HEADER.size))
            sizes = (clusters * CLUSTER.itemsize, *(boxes * each for each in _BOX_BYTES))
            levels.append(BoxLevel(*map(taken, sizes)))
            fullest.append(fill)
        larger = len(LEVEL_SIDES) - len(levels)  # levels larger than the slide repeat its last
        bounds = _HEADER.unpack_from(content)[1:]
        levels, fullest = levels + levels[-1:] * larger, fullest + [fill] * larger
        return cls(bounds, corners, tissue, levels, fullest)


def summarise(slide: TissueVectors) -> bytes:
    """Make a slide's summary, of about 280 bytes a tile.

    It is empty for glass, and for tiles that are not in the order of their rows.
    """
    if not slide.tissue.any() or (np.diff(slide.corners_px[:, 1]) < 0).any():
        return b""
    cells = Cells(Tiles.of([slide]))
    origins, extents = cells.bounds()
    parts = [_HEADER.pack(VERSION, *origins.flat, *extents.flat)]
    parts += [slide.corners_px.astype("<i4").tobytes(), slide.tissue.astype("<f2").tobytes()]
    for side in LEVEL_SIDES:
        layout = BoxLayout.of(origins, extents, np.array(side))
        boxes = Boxes(cells, layout)
        kept = boxes.limits >= 1
        if side == _HALVED_SIDE:
            parity = (boxes.starts // layout.steps).sum(0) % 2
            kept &= parity == parity[kept.argmax()]
        level = _level(reduced(boxes.vectors[kept]), (boxes.starts + boxes.sides // 2).T[kept])
        counts = len(level.clusters) // CLUSTER.itemsize, len(level.scales)
        parts += [_LEVEL_HEADER.pack(*counts, boxes.fill.max()), *level]
        if side >= extents.max():
            break
    return b"".join(parts)


def reduced(vectors: Floats) -> Floats:
    """Cut or pad vectors to one width, and rotate them so that the first BITS vary alike."""
    found = np.zeros((len(vectors), _WIDTH), np.float32)
    leading, rest = vectors[:, :BITS], vectors[:, BITS:_WIDTH]
    np.matmul(leading, _ROTATION[: leading.shape[1]], out=found[:, :BITS])
    found[:, BITS : BITS + rest.shape[1]] = rest
    return found


def signs(vectors: Floats) -> NDArray[np.uint64]:
    """Pack the signs of reduced vectors' first BITS components: rows × 2 words."""
    return np.packbits(vectors[:, :BITS] > 0, axis=1).view("<u8")


def _level(vectors: Floats, centres: Integers) -> BoxLevel:
    sections, within = divmod(centres, 256)
    labels, codes = np.empty(len(vectors), np.int64), sections @ [1, 256]
    # A large slide is clustered a band at a time, so that the time is linear in its size.
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        for band in np.array_split(rows, -(-len(rows) // _BOXES_AT_ONCE)):
            labels[band] = band[_clustered(vectors[band])]
    order = labels.argsort(kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    clusters, rest = np.empty(len(sizes), CLUSTER), vectors[order]
    clusters["first"], clusters["size"] = starts, sizes
    clusters["section"] = sections[order[starts]]
    clusters["mean"] = _as_bytes([own.mean(0) for own in np.split(rest, starts[1:])])
    means = (clusters["mean"] * np.float32(STEP)).repeat(sizes, 0)
    rest -= means
    directions = np.copysign(np.float32(1), rest[:, :BITS])
    lengths = np.vecdot(rest[:, :BITS], directions)
    scales = np.rint(_GAIN * lengths / (BITS * SCALE_STEP)).clip(0, 255)
    clusters["scale"] = np.add.reduceat(scales, starts) / sizes
    errors = np.vecdot(means, rest) - np.vecdot(means[:, :BITS], directions) * scales * SCALE_STEP
    offsets, within = _as_bytes(_ALONG_MEAN * errors), within[order].astype(np.uint8)
    arrays = (clusters, signs(rest), scales.astype(np.uint8), offsets, within)
    return BoxLevel(*(array.tobytes() for array in arrays))


def _clustered(vectors: Floats) -> Integers:
    """Each row's cluster by k-means. scikit-learn's takes several times as long on so few rows."""
    means = vectors[::_BOXES_A_CLUSTER]

    def nearest(rows: Floats) -> Integers:
        return (rows @ means.T - np.vecdot(means, means) / 2).argmax(1)

    for step in _SAMPLED_IN_ROUNDS:
        members = np.eye(len(means), dtype=np.float32)[nearest(vectors[::step])].T
        means = members @ vectors[::step] / members.sum(1, keepdims=True).clip(1)
    return nearest(vectors)


def _as_bytes(values: ArrayLike) -> NDArray[np.int8]:
    return np.rint(np.divide(values, STEP)).clip(-127, 127).astype(np.int8)
