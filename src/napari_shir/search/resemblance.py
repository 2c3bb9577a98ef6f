"""Says what a similarity means in this archive: its resemblance, and whether it is unfamiliar."""

import math
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_shir.search.ranking import Mask
from napari_shir.search.regions.looks import SAMPLE_TILES, Look, fullest, look_at, tile_vectors
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import Floats, parts
from napari_shir.slides import TILE_PX, Rect

# The archive's own queries come in two sizes, since similarities depend on the size of a box.
_SIDES_TILES = (1, 6)
_FEWEST_QUERIES, _MOST_QUERIES = 12, 48
_TILES_SEARCHED = 300_000  # by all of the queries together, unless that makes too few
_ORIENTATIONS_GAIN = 0.008  # in a best similarity, each time that a look's orientations double
_USUAL_BEST = 0.5  # where no two patients can be compared
_MOST_STRANGENESS = 1.1
_CLOSE_MATCH = 0.7  # a close match falls short of 1 by this share of the usual best's shortfall
_SMOOTHING, _SMOOTHING_OF_ONE = 0.02, 0.1

# For `FamiliarTiles`.
_FEWEST_PATIENTS = 5
_MOST_PATIENTS, _MOST_TILES, _MOST_SLIDES_OF_PATIENT = 256, 3072, 6
_PATIENTS_MEASURED = 64
_QUANTILE = 0.25  # some fat or muscle along the way does not make a path strange
_ORDINARY = 1.15  # times the distance of the archive's median patient
# Copies and recuts filed as other patients are twins, and lie nearer than a new patient will.
_MOST_TWINS, _PATIENTS_A_TWIN = 8, 8
_MARGIN_OF_ONE_TILE = 0.2  # the less tissue a query has, the more chance moves its distance


def path_likeness(best: Floats, mean: Floats, weights: Floats) -> Floats:
    """Score each case from each view's best and mean similarity to its slides (views × cases).

    One view asks for a place, and gets the best. A path describes a case. There the mean counts
    too, or else the cases with the most slides would lead, by having the most chances.
    """
    return np.average(best if len(weights) == 1 else (best + mean) / 2, 0, weights)


class ResemblanceScale:
    """Ranks a pair's similarity among the archive's own best pairs of different patients."""

    def __init__(self, places: PlaceSearch, patients: NDArray[np.integer]) -> None:
        """`patients` numbers each slot's patient, and is negative where it is not searched."""
        self._places, self._patients = places, patients
        self._familiar = FamiliarTiles(places, patients)
        self._queries: dict[int, list[tuple[int, Look]]] = {side: [] for side in _SIDES_TILES}
        self._best: dict[int, Floats] = {}
        self._stretches: WeakKeyDictionary[Look, float] = WeakKeyDictionary()
        random, slots = np.random.default_rng(0), np.flatnonzero(patients >= 0)
        tiles_seen = 0
        for done, slot in enumerate(np.resize(random.permutation(slots), _MOST_QUERIES).tolist()):
            is_enough = done >= _FEWEST_QUERIES and tiles_seen * len(slots) > _TILES_SEARCHED
            if is_enough or not len(slots):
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

    def columns(self) -> dict[str, Floats]:
        """Find the best pairs, and return them for `restore`."""
        return {str(side): self._best_pairs(side) for side in self._queries}

    def restore(self, columns: Mapping[str, Floats]) -> None:
        """Take the best pairs of an earlier scale of nearly the same archive."""
        self._best = {side: columns[str(side)] for side in self._queries}

    def resemblance(self, look: Look, similarity: float) -> float:
        """Turn a similarity into a rank from 0 to 1, where a half is the usual best match.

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
        self, looks: Sequence[Look], best: Floats, weights: Floats, allowed: Mask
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


class FamiliarTiles:
    """Tells whether tissue is like the archive's at all, as a search matches anything.

    It keeps a sample of each patient's tiles. A query's distance is how far even its more ordinary
    tiles lie from the nearest of those, by their vectors' detail part. It is judged against the
    distances of the archive's own patients from one another.
    """

    def __init__(self, places: PlaceSearch, patients: NDArray[np.integer]) -> None:
        """`patients` numbers each slot's patient, and is negative where it is not searched."""
        self.tile_um = float(TILE_PX)
        random, samples, slots = np.random.default_rng(0), [], []
        chosen = random.permutation(np.flatnonzero(np.bincount(patients + 1)[1:]))[:_MOST_PATIENTS]
        theirs = np.flatnonzero(np.isin(patients, chosen))
        for patient in chosen.tolist():
            own = random.permutation(theirs[patients[theirs] == patient])[:_MOST_SLIDES_OF_PATIENT]
            count, found = _MOST_TILES // len(chosen) // len(own), []
            for slide in map(places.slide, own.tolist()):
                self.tile_um = slide.tile_px * slide.mpp
                found.append(tile_vectors(slide, fullest(slide.tissue.sum((1, 2)), count)))
            if len(tiles := np.concatenate(found)):
                samples.append(tiles)
                slots.append(own[0])
        self._slots = np.array(slots, np.intp)  # one of each patient
        self._known: WeakKeyDictionary[Look, Floats] = WeakKeyDictionary()
        if len(samples) < _FEWEST_PATIENTS:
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
        self, looks: Sequence[Look], weights: Floats, allowed: Mask | None = None
    ) -> float:
        """Measure how unusual the looks are: up to 1 is ordinary. 0 if patients are too few."""
        counted = np.ones(len(self._slots), bool) if allowed is None else allowed[self._slots]
        if np.count_nonzero(counted) < _FEWEST_PATIENTS:
            return 0
        distances, shares, area_um2 = [], [], 0.0
        for look, weight in zip(looks, weights.tolist(), strict=True):
            if look.tiles is not None:
                if look not in self._known:
                    self._known[look] = self._distances(look.tiles)
                distances.append(self._known[look])
                shares += [weight / len(look.tiles)] * len(look.tiles)
                area_um2 += look.tissue * look.width_um * look.height_um
        if not distances:
            return 0
        nearest = np.concatenate(distances)[:, counted].min(1)
        distance = np.quantile(nearest, _QUANTILE, weights=shares, method="inverted_cdf")
        margin = 1 + _MARGIN_OF_ONE_TILE * self.tile_um / math.sqrt(area_um2)
        return float(distance) / (self._ordinary * margin)

    def _distances(self, tiles: Floats) -> Floats:
        """Measure from each tile to each patient's nearest tile: tiles × patients."""
        details = parts(tiles)[1]
        squares = self._squares - 2 * np.vecdot(details[:, None], self._details)
        nearest = np.minimum.reduceat(squares, self._starts, axis=1)
        return np.sqrt((nearest + np.vecdot(details, details)[:, None]).clip(0))
