"""How alike a path and a case look, and what a similarity means in this archive."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.looks import Look, look_at
from napari_shir.search.places import PlaceSearch
from napari_shir.search.projection import Floats
from napari_shir.slides import Rect

_PAIRS = 64


def path_likeness(similarities: Floats, weights: Floats) -> Floats:
    """Each view's best similarity in each case (views × cases) → one value a case."""
    return weights @ similarities / weights.sum()


class ResemblanceScale:
    """The archive's own best pairs of different patients, among which a pair is ranked."""

    def __init__(self, places: PlaceSearch, patients: NDArray[np.integer]) -> None:
        """`patients` numbers each slot's patient, and is negative where it is not searched."""
        best = []
        for slot in np.random.default_rng(0).permutation(np.flatnonzero(patients >= 0))[:_PAIRS]:
            slide, others = places.slide(slot), (patients >= 0) & (patients != patients[slot])
            if len(slide.tiles) and others.any():
                x, y = slide.corners_px[len(slide.tiles) // 2].tolist()
                if look := look_at(slide, Rect(x, y, slide.tile_px, slide.tile_px)):
                    best.append(np.fmax.reduce(places.similarities(look, others)))
        self._best = np.sort(best)

    def resemblance(self, look: Look, similarity: float) -> float:
        """From 0 to 1. It never falls as the similarity rises."""
        return float(self._best.searchsorted(similarity) + 0.5) / (len(self._best) + 1)

    def is_unfamiliar(self, looks: Sequence[Look], best: Floats, weights: Floats) -> bool:
        """Whether nothing resembles a query, given each look's best similarity in the archive."""
        return len(self._best) >= 5 and bool(weights @ best / weights.sum() < 0.8 * self._best[0])
