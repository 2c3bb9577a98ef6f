"""Whether tissue is like the archive's at all. A search finds a best match for anything."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.regions.looks import SAMPLE_TILES, Look, fullest, tile_vectors
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import Floats, parts
from napari_shir.slides import TILE_PX

FEWEST_PATIENTS = 5
_MOST_PATIENTS, _MOST_TILES, _MOST_SLIDES_OF_PATIENT = 256, 3072, 6
_PATIENTS_MEASURED = 64
_QUANTILE = 0.25  # some fat or muscle along the way does not make a path strange
_ORDINARY = 1.15  # times the distance of the archive's median patient
# Copies and recuts filed as other patients are twins, and lie nearer than a new patient will.
_MOST_TWINS, _PATIENTS_A_TWIN = 8, 8
_MARGIN_OF_ONE_TILE = 0.2  # the less tissue a query has, the more chance moves its distance


class FamiliarTiles:
    """A sample of the archive's tiles, by patient.

    A query's distance is how far even its plainer tiles lie from the nearest of them, in detail.
    It is judged against the distances of the archive's own patients from one another.
    """

    def __init__(self, places: PlaceSearch, patients: NDArray[np.integer]) -> None:
        """`patients` numbers each slot's patient, and is negative where it is not searched."""
        self.tile_um = float(TILE_PX)
        random, samples, slots = np.random.default_rng(0), [], []
        chosen = random.permutation(np.unique(patients[patients >= 0]))[:_MOST_PATIENTS]
        for patient in chosen.tolist():
            own = random.permutation(np.flatnonzero(patients == patient))[:_MOST_SLIDES_OF_PATIENT]
            count, found = _MOST_TILES // len(chosen) // len(own), []
            for slide in map(places.slide, own.tolist()):
                self.tile_um = slide.tile_px * slide.mpp
                found.append(tile_vectors(slide, fullest(slide.tissue.sum((1, 2)), count)))
            if len(tiles := np.concatenate(found)):
                samples.append(tiles)
                slots.append(own[0])
        self._slots = np.array(slots, np.intp)  # one of each patient
        self._known: WeakKeyDictionary[Look, Floats] = WeakKeyDictionary()
        if len(samples) < FEWEST_PATIENTS:
            return
        self._starts = np.cumsum([0, *map(len, samples[:-1])])
        self._details = np.ascontiguousarray(parts(np.concatenate(samples))[1])
        self._squares = np.vecdot(self._details, self._details)
        twins, apart = min(_MOST_TWINS, len(samples) // _PATIENTS_A_TWIN), []
        for n, tiles in enumerate(samples[:_PATIENTS_MEASURED]):
            distances = self._distances(tiles[:: math.ceil(len(tiles) / SAMPLE_TILES)])
            ranked = np.sort(np.delete(distances, n, 1))[:, [0, twins]]
            apart.append(np.quantile(ranked, _QUANTILE, axis=0, method="inverted_cdf"))
        nearest, beyond_twins = np.transpose(apart)
        median, high = np.quantile(nearest, [0.5, 0.9]).tolist()
        # Where the archive is mixed, its less common tissue sets the measure.
        self._ordinary = max(_ORDINARY * median, high, float(np.median(beyond_twins)), 1e-6)

    def strangeness(
        self, looks: Sequence[Look], weights: Floats, allowed: NDArray[np.bool_] | None = None
    ) -> float:
        """Up to 1 for ordinary tissue. It is 0 where too few patients are allowed to tell."""
        counted = np.ones(len(self._slots), bool) if allowed is None else allowed[self._slots]
        if np.count_nonzero(counted) < FEWEST_PATIENTS:
            return 0
        distances, shares, area_um2 = [], [], 0.0
        for look, weight in zip(looks, weights.tolist(), strict=True):
            if look.tiles is not None:
                if look not in self._known:
                    self._known[look] = self._distances(look.tiles)
                distances.append(self._known[look][:, counted].min(1))
                shares += [weight / len(look.tiles)] * len(look.tiles)
                area_um2 += look.tissue * look.width_um * look.height_um
        if not distances:
            return 0
        distance = np.quantile(
            np.concatenate(distances), _QUANTILE, weights=shares, method="inverted_cdf"
        )
        margin = 1 + _MARGIN_OF_ONE_TILE * self.tile_um / math.sqrt(area_um2)
        return float(distance) / (self._ordinary * margin)

    def _distances(self, tiles: Floats) -> Floats:
        """tiles × patients: to the nearest tile of each."""
        details = parts(tiles)[1]
        squares = self._squares - 2 * np.vecdot(details[:, None], self._details)
        nearest = np.minimum.reduceat(squares, self._starts, axis=1)
        return np.sqrt((nearest + np.vecdot(details, details)[:, None]).clip(0))
