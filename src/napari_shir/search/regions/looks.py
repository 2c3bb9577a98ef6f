"""What a region of tissue looks like, in the form in which the tissue index is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.regions.projection import Floats, normalised, parts
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

SAMPLE_TILES = 16
_MARKS_FOR_HALF_STEP, _LONGEST_STEP = 2, 2.0
_MOST_LOST = 0.6  # of the query's own direction


@dataclass(frozen=True, eq=False)
class Look:
    """Its similarity to a place is the best dot product of a row with the place's vector.

    A place's vector is the `normalised` mean of its cells, each weighted by its share of tissue.
    """

    vectors: Floats  # orientations × width
    width_um: float
    height_um: float
    tissue: float = 1.0  # the share of the box that is tissue
    tiles: Floats | None = None  # a few of its tiles × width, not normalised: is it familiar?


def look_of(
    vectors: Floats, width_um: float, height_um: float, tissue: float, tiles: Floats | None = None
) -> Look:
    """From a region's vector in each orientation (orientations × width).

    Tissue has no up, so its kind is their mean. The very place matches one of them in detail.
    """
    kind, detail = parts(vectors)
    rows = np.hstack([np.broadcast_to(kind.mean(0), kind.shape), detail])
    return Look(normalised(rows), width_um, height_um, min(1.0, tissue), tiles)


def look_at(slide: TissueVectors, rect: Rect) -> Look | None:
    """From the cells that are encoded, in one orientation. None where they hold no tissue."""
    weights = slide.shares_in(rect) * slide.tissue
    if not (inside := weights > 0).any():
        return None
    total = np.einsum("c,cw->w", weights[inside], slide.vectors[inside].astype(np.float32))
    share = float(weights.sum()) * slide.cell_px**2 / rect.area
    tiles = tile_vectors(slide, fullest(weights.sum((1, 2)), SAMPLE_TILES))
    return look_of(total[None], rect.width * slide.mpp, rect.height * slide.mpp, share, tiles)


def fullest(tissue: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The positions of up to `count` tiles, spread among those with half the most tissue."""
    found = np.flatnonzero(2 * tissue > tissue.max(initial=0))
    count = min(count, len(found))
    return found[(2 * np.arange(count) + 1) * len(found) // max(1, 2 * count)]


def tile_vectors(slide: TissueVectors, positions: NDArray[np.intp]) -> Floats:
    """tiles × width, of tiles that hold tissue."""
    weights = slide.tissue[positions].astype(np.float32)
    weights /= weights.sum((1, 2), keepdims=True)
    return np.einsum("tyx,tyxw->tw", weights, slide.vectors[positions].astype(np.float32))


def refined(look: Look, like: Sequence[Look], unlike: Sequence[Look]) -> Look:
    """One Rocchio step: towards the regions that were marked right, and away from the wrong.

    More marks make a longer step, up to a limit, so that the query always keeps a say.
    """

    def step(marks: Sequence[Look]) -> Floats:
        total = sum((mark.vectors.mean(0) for mark in marks), np.zeros_like(look.vectors[0]))
        return total * (_LONGEST_STEP / (len(marks) + _MARKS_FOR_HALF_STEP))

    towards, away = step(like), step(unlike)
    # Wrong regions were found for being like the query, and many could turn it right round.
    if (lost := float(np.vecdot(away - towards, look.vectors).max())) > _MOST_LOST:
        away *= _MOST_LOST / lost
    return replace(look, vectors=normalised(look.vectors + towards - away))
