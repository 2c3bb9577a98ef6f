"""What a large archive keeps in memory of a slide: its boxes of a few sizes, in 20 bytes each.

The boxes of one size are a *level*. They are clustered within the slide. A cluster keeps its mean,
and a box the signs of its difference from that mean, in the first 128 components.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.linalg import hadamard

from napari_shir.search.regions.boxes import (
    Boxes,
    BoxLayout,
    Cells,
    Integers,
    Tiles,
    position,
    ranges,
)
from napari_shir.search.regions.projection import Floats
from napari_shir.slides import TissueVectors

Bytes = NDArray[np.uint8]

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
# The version, and the origin and the extent of the tissue.
_HEADER = np.dtype([("version", "u1"), ("bounds", "<u2", (2, 2))])
_LEVEL_HEADER = np.dtype([("clusters", "<u4"), ("boxes", "<u4"), ("fullest", "<f4")])
_LONG_RUN = 32  # of items; such runs are copied faster one by one than by an index

BOX_TYPES: dict[str, Any] = {"signs": "2<u8", "scales": "u1", "offsets": "i1", "centres": "2u1"}


class Levels(NamedTuple):
    """Where some levels' clusters and boxes are, among all that have been loaded."""

    first_clusters: Integers
    cluster_counts: NDArray[np.uint32]
    first_boxes: Integers
    fullest: Floats  # the greatest share of tissue in a box


class BoxLevel(NamedTuple):
    """A slide's boxes of one size, as the bytes of five arrays. Boxes are sorted by cluster."""

    clusters: bytes  # CLUSTER
    signs: bytes  # uint64 × 2
    scales: bytes  # uint8: what a sign stands for
    offsets: bytes  # int8: what the box adds to its estimate, whatever the query
    centres: bytes  # uint8 × 2: its middle cell, within the section


class Summaries(NamedTuple):
    """All that is needed to find some slides' likely boxes, and the tiles that they cover."""

    positions: Integers  # among the slides that were parsed, of those that have a summary
    bounds: NDArray[np.uint16]  # slides × 2 × 2: the origin and the extent of the tissue
    corners_px: bytes  # int32 × 2, of each tile
    tissue: bytes  # float16, of each cell
    level_counts: Integers  # a slide has no levels beyond the first that holds all of it
    levels: Levels  # slide by slide; they point into all `parts`, joined
    parts: list[BoxLevel]

    @classmethod
    def parse(cls, content: Bytes, starts: Integers, entries: NDArray[np.void]) -> "Summaries":
        """Parse what `summarise` gave for the slides with these entries in a `SlideTable`.

        None of the summaries may be empty. One of another version is left out.
        """
        positions = np.flatnonzero(content[starts] == VERSION)
        at, own = starts[positions], entries.take(positions)
        ends = at + own["end"] - own["summary_offset"]
        slides, tiles = np.arange(len(positions)), own["tile_count"]

        def taken(counts: NDArray[np.integer], dtype: DTypeLike) -> bytes:
            """Read so many items of each of the `slides`, and move on."""
            starts, size = at[slides], np.dtype(dtype).itemsize
            counts = counts.astype(np.int64)
            at[slides] = starts + size * counts
            return _runs(content, starts, counts, size)

        bounds = np.frombuffer(taken(np.ones_like(slides), _HEADER), _HEADER)["bounds"]
        corners_px, tissue = taken(tiles, "2<i4"), taken(tiles * own["side_cells"] ** 2, "<f2")
        headers, owners, parts = [b""], [slides[:0]], []
        while len(slides := slides[at[slides] < ends[slides]]):
            owners.append(slides)
            headers.append(taken(np.ones_like(slides), _LEVEL_HEADER))
            counts = np.frombuffer(headers[-1], _LEVEL_HEADER)
            clusters, boxes = taken(counts["clusters"], CLUSTER), counts["boxes"]
            parts.append(BoxLevel(clusters, *(taken(boxes, own) for own in BOX_TYPES.values())))
        header, owner = np.frombuffer(b"".join(headers), _LEVEL_HEADER), np.concatenate(owners)
        firsts = [header[x].cumsum(dtype=np.int64) - header[x] for x in ("clusters", "boxes")]
        order = owner.argsort(kind="stable")
        columns = firsts[0], header["clusters"], firsts[1], header["fullest"]
        levels = Levels(*(column[order] for column in columns))
        return cls(positions, bounds, corners_px, tissue, np.bincount(owner), levels, parts)


def _runs(content: Bytes, starts: Integers, counts: Integers, size: int) -> bytes:
    """Join runs of items of `size` bytes, each given by its first byte and its number of items."""
    if counts.sum() >= _LONG_RUN * len(counts):
        runs = map(slice, starts.tolist(), (starts + size * counts).tolist())
        return b"".join(map(content.data.__getitem__, runs))
    if counts.min() == counts.max() > 0:  # then each run is copied as one item
        size *= int(counts[0])
    else:
        starts = ranges(starts, counts, size)
    at_any_byte: NDArray[np.void] = np.ndarray(len(content) - size + 1, f"V{size}", content, 0, 1)
    return at_any_byte[starts].tobytes()


def summarise(slide: TissueVectors) -> bytes:
    """Make a slide's summary, of about 280 bytes a tile.

    It is empty for glass, and for tiles that are not in the order of their rows.
    """
    if not slide.tissue.any() or (np.diff(slide.corners_px[:, 1]) < 0).any():
        return b""
    # A large slide's boxes are laid out without vectors, which each band then computes.
    width = slide.vectors.shape[-1] if slide.tissue.size <= _BOXES_AT_ONCE else 0
    tiles = Tiles.of([replace(slide, vectors=slide.vectors[..., :width])])
    cells, tiles = Cells(tiles), tiles._replace(vectors=slide.vectors)
    origins, extents = cells.bounds()
    parts = [np.array((VERSION, [origins[:, 0], extents[:, 0]]), _HEADER).tobytes()]
    parts += [slide.corners_px.astype("<i4").tobytes(), slide.tissue.astype("<f2").tobytes()]
    for side in LEVEL_SIDES:
        layout = BoxLayout.of(origins, extents, np.array(side))
        boxes = Boxes(cells, layout)
        kept = boxes.limits >= 1
        if side == _HALVED_SIDE:
            parity = (boxes.starts // layout.steps).sum(0) % 2
            kept &= parity == parity[kept.argmax()]
        level = _level(tiles, layout, boxes.starts[:, kept], boxes.vectors[kept])
        counts = len(level.clusters) // CLUSTER.itemsize, len(level.scales)
        parts += [np.array((*counts, boxes.fill.max()), _LEVEL_HEADER).tobytes(), *level]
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


def _level(tiles: Tiles, layout: BoxLayout, starts: Integers, known: Floats) -> BoxLevel:
    """Summarise the boxes with these starts, whose vectors may be `known`, a band at a time.

    The time is then linear in a slide's size, and few vectors are in single precision at once.
    """
    centres, bands, first = (starts + layout.sides // 2).T, [], 0
    for rows in _bands(centres):
        vectors = known[rows] if known.size else _box_vectors(tiles, layout, starts[:, rows])
        bands.append(_band(reduced(vectors), centres[rows], first))
        first += len(rows)
    return BoxLevel(*map(b"".join, zip(*bands, strict=True)))


def _bands(centres: Integers) -> Iterator[Integers]:
    sections = centres // 256 @ [1, 256]
    for section in np.unique(sections):
        rows = np.flatnonzero(sections == section)
        yield from np.array_split(rows, -(-len(rows) // _BOXES_AT_ONCE))


def _box_vectors(tiles: Tiles, layout: BoxLayout, starts: Integers) -> Floats:
    """Compute the vectors of some neighbouring boxes, from only the cells around them."""
    first, last = starts.min(1, keepdims=True), starts.max(1, keepdims=True)
    edges = np.array([first, last + layout.sides])
    tops = position(tiles.corners_px[:, 1], tiles.cell_px)
    rows = slice(*tops.searchsorted(edges[:, 1, 0] - [tiles.tissue.shape[1], 0]))
    cells = Cells(Tiles._make(each[rows] for each in tiles), edges)
    boxes = Boxes(cells, layout._replace(first=first, last=last))
    by_row = np.array([1, edges[1, 0, 0]])
    return boxes.vectors[(by_row @ boxes.starts).searchsorted(by_row @ starts)]


def _band(vectors: Floats, centres: Integers, first: int) -> BoxLevel:
    sections, within = divmod(centres, 256)
    labels = _clustered(vectors)
    order = labels.argsort(kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    clusters, rest = np.empty(len(sizes), CLUSTER), vectors[order]
    clusters["first"], clusters["size"] = first + starts, sizes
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
