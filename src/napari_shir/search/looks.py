"""What a region of tissue looks like, in the form in which the tissue index is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def look_at(slide: TissueVectors, rect: Rect) -> Look | None:
    """From the cells that are encoded, in one orientation. None where they hold no tissue."""
    weights = slide.shares_in(rect) * slide.tissue
    if not (inside := weights > 0).any():
        return None
    total = weights[inside] @ slide.vectors[inside].astype(np.float32)
    return Look(normalised(total[None]), rect.width * slide.mpp, rect.height * slide.mpp)


def refined(look: Look, like: Sequence[Look], unlike: Sequence[Look]) -> Look:
    """One Rocchio step: towards the regions that were marked right, and away from the wrong."""
    marks = [(mark, 1.0) for mark in like] + [(mark, -0.6) for mark in unlike]
    step = sum(weight * mark.vectors.mean(0) for mark, weight in marks) / 3
    return Look(normalised(look.vectors + step), look.width_um, look.height_um)
