"""What a region of tissue looks like, in the form in which the tissue index is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_shir.search.projection import Floats, normalised
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors


@dataclass(frozen=True, eq=False)
class Look:
    """Its similarity to a place is the best dot product of a row with the place's vector.

    A place's vector is the `normalised` mean of its cells, each weighted by its share of tissue.
    """

    vectors: Floats  # orientations × width
    width_um: float
    height_um: float
    tissue: float = 1.0  # the share of the box that is tissue


def look_of(vectors: Floats, width_um: float, height_um: float, tissue: float) -> Look:
    """From a region's vector in each orientation (orientations × width).

    Tissue has no up, so its kind is their mean. The very place matches one of them in detail.
    """
    kind, detail = np.split(vectors, 2, axis=1)
    rows = np.hstack([np.broadcast_to(kind.mean(0), kind.shape), detail])
    return Look(normalised(rows), width_um, height_um, tissue)


def look_at(slide: TissueVectors, rect: Rect) -> Look | None:
    """From the cells that are encoded, in one orientation. None where they hold no tissue."""
    weights = slide.shares_in(rect) * slide.tissue
    if not (inside := weights > 0).any():
        return None
    total = weights[inside] @ slide.vectors[inside].astype(np.float32)
    share = min(1.0, float(weights.sum()) * slide.cell_px**2 / rect.area)
    return look_of(total[None], rect.width * slide.mpp, rect.height * slide.mpp, share)


def refined(look: Look, like: Sequence[Look], unlike: Sequence[Look]) -> Look:
    """One Rocchio step: towards the regions that were marked right, and away from the wrong."""
    marks = [(mark, 1.0) for mark in like] + [(mark, -0.6) for mark in unlike]
    step = sum(weight * mark.vectors.mean(0) for mark, weight in marks) / 3
    return replace(look, vectors=normalised(look.vectors + step))
