"""How alike a path and a case look, and what a similarity means in this archive."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_shir.search.regions.familiar_tiles import FamiliarTiles
from napari_shir.search.regions.looks import Look, fullest, look_at
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import Floats
from napari_shir.slides import Rect

# The archive's own queries come in two sizes, since similarities depend on the size of a box.
_SMALL_SIDE_TILES, _LARGE_SIDE_TILES = 1, 6
_FEWEST_QUERIES, _MOST_QUERIES = 12, 48
_TILES_SEARCHED = 300_000  # by all of the queries together, unless that makes too few
_ORIENTATIONS_GAIN = 0.008  # in a best similarity, each time that a look's orientations double
_USUAL_BEST = 0.5  # where no two patients can be compared
_MOST_STRANGENESS = 1.1
_CLOSE_MATCH = 0.7  # how far it falls short of 1, against the usual best
_SMOOTHING, _SMOOTHING_OF_ONE = 0.02, 0.1


def path_likeness(best: Floats, mean: Floats, weights: Floats) -> Floats:
    """One value a case, from each view's best and mean similarity to its slides (views × cases).

    One view asks for a place, and gets the best. A path describes a case. There the mean counts
    too, or else the cases with the most slides would lead, by having the most chances.
    """
    return np.average(best if len(weights) == 1 else (best + mean) / 2, 0, weights)


class ResemblanceScale:
    """The archive's own best pairs of different patients, among which a pair is ranked."""

    def __init__(self, places: PlaceSearch, patients: NDArray[np.integer]) -> None:
        """`patients` numbers each slot's patient, and is negative where it is not searched."""
        self._places, self._patients = places, patients
        self._familiar = FamiliarTiles(places, patients)
        self._queries: dict[int, list[tuple[int, Look]]] = {
            side: [] for side in (_SMALL_SIDE_TILES, _LARGE_SIDE_TILES)
        }
        self._best: dict[int, Floats] = {}
        self._stretches: WeakKeyDictionary[Look, float] = WeakKeyDictionary()
        random, slots = np.random.default_rng(0), np.flatnonzero(patients >= 0)
        tiles_seen = 0
        for done, slot in enumerate(np.resize(random.permutation(slots), _MOST_QUERIES).tolist()):
            if not len(slots) or (
                done >= _FEWEST_QUERIES and tiles_seen * len(slots) > _TILES_SEARCHED
            ):
                break
            slide = places.slide(slot)
            tiles_seen += len(slide.tiles)
            if not len(full := fullest(slide.tissue.sum((1, 2)), len(slide.tiles))):
                continue
            x, y = slide.corners_px[random.choice(full)].tolist()
            for side, queries in self._queries.items():
                before, side_px = side // 2 * slide.tile_px, side * slide.tile_px
                if look := look_at(slide, Rect(x - before, y - before, side_px, side_px)):
                    queries.append((slot, look))

    def prepare(self) -> None:
        """Find the best pairs now, which the first `resemblance` would otherwise do."""
        for side in self._queries:
            self._best_pairs(side)

    def resemblance(self, look: Look, similarity: float) -> float:
        """From 0 to 1, where a half is the usual best match.

        The rank is smoothed, so that pairs keep their order between and beyond the archive's own.
        """
        # A similarity is an angle, and at the same angle stranger tissue lies further away.
        if look not in self._stretches:
            strangeness = self._familiar.strangeness([look], np.ones(1, np.float32))
            self._stretches[look] = max(1, strangeness) ** 2
        stretch = self._stretches[look]
        gain = _ORIENTATIONS_GAIN * math.log2(len(look.vectors))
        best = self._best_pairs(self._side_for(look))
        width = _SMOOTHING + _SMOOTHING_OF_ONE / len(best)
        return float(expit((1 - (1 - similarity) * stretch - gain - best) / width).mean())

    def is_unfamiliar(
        self, looks: Sequence[Look], best: Floats, weights: Floats, allowed: NDArray[np.bool_]
    ) -> bool:
        """Whether no allowed slot resembles a query, given each look's best similarity there."""
        if self._familiar.strangeness(looks, weights, allowed) <= _MOST_STRANGENESS:
            return False
        # The familiar tiles are a sample, which can miss a rare tissue. The search cannot.
        usual = np.array([self._best_pairs(self._side_for(look)).mean() for look in looks])
        close = 1 - _CLOSE_MATCH * (1 - usual.clip(_USUAL_BEST))
        return bool(weights @ (best - close) < 0)

    def _side_for(self, look: Look) -> int:
        side_tiles = math.sqrt(look.width_um * look.height_um) / self._familiar.tile_um
        return min(self._queries, key=lambda side: abs(math.log(side / side_tiles)))

    def _best_pairs(self, side_tiles: int) -> Floats:
        if side_tiles not in self._best:
            added = len(self._places) - len(self._patients)
            patients, found = np.pad(self._patients, (0, added), constant_values=-1), []
            for slot, look in self._queries[side_tiles]:
                others = (patients >= 0) & (patients != patients[slot])
                found.append(np.fmax.reduce(self._places.similarities(look, others)))
            known = [float(value) for value in found if np.isfinite(value)]
            self._best[side_tiles] = np.array(known or [_USUAL_BEST])
        return self._best[side_tiles]
