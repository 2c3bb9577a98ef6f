"""`Look`: the embedding of a region of tissue, which is what the tissue index is searched with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.regions.projection import Floats, normalised, parts
from napari_shir.slides import Rect, TissueVectors

SAMPLE_TILES = 16
_MARKS_FOR_HALF_STEP, _LONGEST_STEP = 2, 2.0
_MOST_LOST = 0.6  # of the query's own direction


@dataclass(frozen=True, eq=False)
class Look:
    """A region's embedding in one or more orientations, with its size.

    Its similarity to a place is the best dot product of one of its rows with the place's vector.
    That vector is the `normalised` mean of the place's cells, each weighted by its share of tissue.
    """

    vectors: Floats  # orientations × width
    width_um: float
    height_um: float
    tissue: float = 1.0  # the share of the box that is tissue
    tiles: Floats | None = None  # a few of its tiles × width, not normalised, for `FamiliarTiles`


def look_of(
    vectors: Floats, width_um: float, height_um: float, tissue: float, tiles: Floats | None = None
) -> Look:
    """Make a look from a region's vector in each orientation (orientations × width).

    Tissue has no right way up, so the kind part is averaged over them. The detail part is not, so
    that the very same place matches one of them.
    """
    kind, detail = parts(vectors)
    rows = np.hstack([np.broadcast_to(kind.mean(0), kind.shape), detail])
    return Look(normalised(rows), width_um, height_um, min(1.0, tissue), tiles)


def look_at(slide: TissueVectors, rect: Rect) -> Look | None:
    """Make a look, in one orientation, from a slide's encoded cells. None if they are glass."""
    weights = slide.shares_in(rect) * slide.tissue
    if not (inside := weights > 0).any():
        return None
    total = np.einsum("c,cw->w", weights[inside], slide.vectors[inside].astype(np.float32))
    share = float(weights.sum()) * slide.cell_px**2 / rect.area
    tiles = tile_vectors(slide, fullest(weights.sum((1, 2)), SAMPLE_TILES))
    return look_of(total[None], rect.width * slide.mpp, rect.height * slide.mpp, share, tiles)


def fullest(tissue: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Choose up to `count` tiles, evenly among those with over half the fullest one's tissue."""
    found = np.flatnonzero(2 * tissue > tissue.max(initial=0))
    count = min(count, len(found))
    return found[(2 * np.arange(count) + 1) * len(found) // max(1, 2 * count)]


def tile_vectors(slide: TissueVectors, positions: NDArray[np.intp]) -> Floats:
    """Average the cells of each of these tiles, which must hold tissue: tiles × width."""
    weights = slide.tissue[positions].astype(np.float32)
    weights /= weights.sum((1, 2), keepdims=True)
    return np.einsum("tyx,tyxw->tw", weights, slide.vectors[positions].astype(np.float32))


def refined(look: Look, like: Sequence[Look], unlike: Sequence[Look]) -> Look:
    """Take one Rocchio step, towards the regions marked right and away from those marked wrong.

    More marks make a longer step, up to a limit, so that the query itself always counts.
    """

    def step(marks: Sequence[Look]) -> Floats:
        total = sum((mark.vectors.mean(0) for mark in marks), np.zeros_like(look.vectors[0]))
        return total * (_LONGEST_STEP / (len(marks) + _MARKS_FOR_HALF_STEP))

    towards, away = step(like), step(unlike)
    # Wrong regions were found for being like the query, and many could turn it right round.
    if (lost := float(np.vecdot(away - towards, look.vectors).max())) > _MOST_LOST:
        away *= _MOST_LOST / lost
    return replace(look, vectors=normalised(look.vectors + towards - away))
