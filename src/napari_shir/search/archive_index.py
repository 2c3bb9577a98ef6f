"""Searches the archive's cases by their tissue. Every comparison of images comes through here."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.library import Library
from napari_shir.library.embeddings.tissue_packs import PackSet
from napari_shir.library.embeddings.tissue_store import Generation
from napari_shir.library.name_list import NameList
from napari_shir.library.table_cache import LEAST_ROWS, TableCache, packed, unpacked
from napari_shir.paths import View
from napari_shir.search.differential import VoteInputs, with_rare_labels
from napari_shir.search.fusion import SideScores
from napari_shir.search.numbering import CaseNumbering, RankedCase
from napari_shir.search.ranking import NEIGHBOURS, Mask, case_scores
from napari_shir.search.regions.looks import Look, fullest, look_at, tile_vectors
from napari_shir.search.regions.places import Place, PlaceSearch
from napari_shir.search.regions.projection import Floats, Projection, normalised
from napari_shir.search.resemblance import ResemblanceScale, path_likeness
from napari_shir.slides import TissueVectors

MAX_LOOKS = 64  # a query keeps this many, those with the most weight
_ATTENTION_IN_PAIR = 0.1  # of two views that match about as well, the more attended is shown
_TISSUE_IN_PAIR = 0.3  # so is the one with more tissue, since all edges of tissue look alike
_CACHED_BYTES = 200_000_000
_SAMPLED_TILES, _CACHED_SAMPLES = 128, 200  # of a case; of cases
_SMALL_ARCHIVE_SLIDES, _DRIFT_BEFORE_RESCALING = 500, 0.1


@dataclass(frozen=True)
class TissueQuery:
    """The looks of a query's views, each with how much it counts."""

    looks: Sequence[Look]
    weights: Floats
    positions: Sequence[int]  # of each look, among those given to `of`
    unmarked: Sequence[Look] = ()  # the looks before a reader's marks moved them, if any did

    @classmethod
    def of(cls, looks: Sequence[Look | None], weights: Iterable[float]) -> "TissueQuery":
        """Keep the views with the most weight and, where weights are equal, the latest."""
        own = np.fromiter(weights, np.float32) * [look is not None for look in looks]
        kept = sorted(n for n in np.argsort(own, kind="stable")[-MAX_LOOKS:].tolist() if own[n] > 0)
        return cls([look for n in kept if (look := looks[n])], own[kept].astype(np.float32), kept)


class ModelGuess(NamedTuple):
    """What a model makes of a query: its differential, and the tissue that it attended to."""

    shares: dict[str, float]
    attended: TissueQuery | None  # None to order the cases by look alone
    unfiltered: Mask | None = None  # the cases that tell what is rare; by default, those allowed


@dataclass(frozen=True)
class ImageRanking:
    """Every case's score by number, and the cases that look most like the query."""

    side: SideScores
    neighbours: list[RankedCase]  # by look alone


class Pair(NamedTuple):
    """The view of a query and the place in a case that look most alike."""

    position: int  # of the query's view
    view: View
    resemblance: float


class IndexCoverage(NamedTuple):
    """Which diagnosed cases have tissue in the index, and which slides are still to be indexed."""

    with_tissue: Mask
    waiting: dict[str, int]  # the slides that are not wholly indexed: their cases, by content key
    empty: frozenset[str] = frozenset()  # the content keys of those in which no tissue was found


class _Similarities(NamedTuple):
    by_slot: Floats
    by_case: Floats  # the best of its slides
    mean_by_case: Floats


class ArchiveIndex:
    """Ranks archived cases against a query's tissue, in one generation of the index.

    It is thread-safe. A search sees the archive as it was at the last `sync`. Cases go by their
    numbers in `numbering`, and slides by their *slots* in the `PlaceSearch`. With `scaled_on`, only
    those cases decide what counts as alike and as unfamiliar.
    """

    def __init__(
        self,
        library: Library,
        generation: Generation | None,
        numbering: CaseNumbering | None = None,
        scaled_on: Iterable[str] | None = None,
    ) -> None:
        self.generation = generation
        self.numbering = CaseNumbering(library) if numbering is None else numbering
        self.projection = Projection.from_arrays(generation.arrays) if generation else None
        self._library, self._lock = library, threading.RLock()
        self._scaled_on = None if scaled_on is None else list(scaled_on)
        packs = PackSet([library.features_folder]) if generation is None else generation
        self._places, self._keys = PlaceSearch(packs), packs.table.keys  # the keys are by slot
        self._case_slots = np.empty(0, np.intp)  # by the numbering's slides: a slot, or -1
        self._owners = np.empty(0, np.intp)  # by slot: a case's number, or -1
        self._slide_ids = np.empty(0, np.int64)  # by slot
        self.coverage = IndexCoverage(np.zeros(0, bool), {})  # the same object until a change
        self._searched = np.zeros(0, bool)  # the diagnosed cases at the last sync
        self._scale: ResemblanceScale | None = None
        self._scaled_tiles = 0  # how many were searched when the scale was made
        self._similarities: LRUCache[tuple[Look, int], _Similarities] = LRUCache(
            _CACHED_BYTES, lambda own: min(sum(part.nbytes for part in own), _CACHED_BYTES)
        )
        self._samples: LRUCache[str, Floats] = LRUCache(_CACHED_SAMPLES)  # by case id

    def sync(self) -> None:
        """Take in the cases and the tissue that have come, changed or gone."""
        with self._lock:
            self.numbering.follow()
            diagnosed = self.numbering.diagnosed()
            if self._places.follow() or not np.array_equal(diagnosed, self._searched):
                self._assign(diagnosed)

    def rank(
        self,
        query: TissueQuery,
        allowed: Mask,
        guess: ModelGuess | None = None,
        awaited: Sequence[int] = (),
    ) -> ImageRanking:
        """Score the allowed cases, by a model's `guess` or else by look alone.

        No label may have shaped `query`. Give no guess where it `is_unfamiliar`. The `awaited`
        cases, whose tissue is still to be indexed, are placed by the guess alone. The nearest
        cases give rare labels their shares, so the side's differential is not just the guess.
        """
        with self._lock:
            likeness = self._likeness(query, allowed)
            neighbours = self.numbering.best(likeness, NEIGHBOURS)
            if guess is None:
                return ImageRanking(SideScores.untrained(likeness), neighbours)
            by_look = likeness
            likeness = self._likeness(guess.attended, allowed) if guess.attended else by_look
        rows, known = self.numbering.rows, allowed if guess.unfiltered is None else guess.unfiltered
        counts = self.numbering.label_counts(known & self.numbering.with_slides[: len(known)])
        shares, voted = with_rare_labels(guess.shares, by_look, lambda n: rows[n].labels, counts)
        if guess.attended is None:
            return ImageRanking(SideScores(by_look, by_look, shares, voted=voted), neighbours)
        waiting = np.zeros(len(allowed), bool)
        waiting[[number for number in awaited if number < len(allowed)]] = True
        # A case that is not indexed yet comes last among those of its diagnosis.
        least = np.fmin.reduce(likeness, initial=0)
        placed = np.where(np.isnan(likeness) & waiting & allowed, least, likeness)
        scores = case_scores(self.numbering.agreement(shares, len(allowed)), placed)
        inputs = VoteInputs(guess.shares, by_look, counts)
        side = SideScores(scores, likeness, shares, voted=voted, vote_inputs=inputs)
        return ImageRanking(side, neighbours)

    def regions(self, look: Look, allowed: Mask, count: int) -> list[RankedCase]:
        """Rank the cases by their places most like one look. `pairs` says where those are."""
        with self._lock:
            return self.numbering.best(self._similarities_of([look], allowed)[0].by_case, count)

    def pairs(self, query: TissueQuery, allowed: Mask, numbers: Iterable[int]) -> dict[int, Pair]:
        """Find the most alike pair for each of these cases that has tissue, by number.

        Where a reader's marks have moved the looks, resemblance is measured from the unmarked ones.
        """
        with self._lock:
            if not (query.looks and (wanted := list(numbers))):
                return {}
            slots = np.flatnonzero(np.isin(self._owners, wanted))
            found = np.stack(
                [x.by_slot[slots] for x in self._similarities_of(query.looks, allowed)]
            )
            found += _ATTENTION_IN_PAIR * (query.weights / query.weights.max())[:, None]
            found += _TISSUE_IN_PAIR * np.array([[look.tissue] for look in query.looks])
            found = np.nan_to_num(found, nan=-np.inf)
            looks, values = found.argmax(0).tolist(), found.max(0)
            order = [n for n in np.argsort(values, kind="stable").tolist() if values[n] > -np.inf]
            best = {int(self._owners[slots[n]]): n for n in order}  # each case's last is its best
            pairs = {}
            for which in {looks[n] for n in best.values()}:
                own = [int(slots[n]) for n in best.values() if looks[n] == which]
                look, position = query.looks[which], query.positions[which]
                seen = query.unmarked[which] if query.unmarked else look
                for slot, place in zip(own, self._places.best_places(look, own), strict=True):
                    if place:
                        place = place if seen is look else self._seen_from(seen, slot, place)
                        number, slide_id = int(self._owners[slot]), int(self._slide_ids[slot])
                        alike = self._resemblance_scale().resemblance(seen, place.similarity)
                        pairs[number] = Pair(position, View.of(slide_id, place.rect), alike)
            return pairs

    def is_unfamiliar(self, query: TissueQuery, known: Mask) -> bool:
        """Whether none of the `known` cases resembles the query. False if there are none."""
        with self._lock:
            found = (own.by_slot for own in self._similarities_of(query.looks, known))
            best = np.array([np.fmax.reduce(own, initial=-np.inf) for own in found], np.float32)
            if not (len(best) and np.isfinite(best).all()):
                return False
            scale = self._resemblance_scale()
            return scale.is_unfamiliar(query.looks, best, query.weights, self._slots_of(known))

    def only(self, case_ids: Iterable[str]) -> Mask:
        """Make a mask that allows these cases and no others."""
        numbers = self.numbering.numbers_of(case_ids)
        mask = np.zeros(len(self.numbering), bool)
        mask[numbers] = True
        return mask

    def has_whole_slide(self, content_key: str) -> bool:
        """Whether this is an archived slide, with tissue, all of which has been indexed."""
        with self._lock:
            if not 0 <= (slot := self._keys.position(content_key)) < len(self._owners):
                return False
            return bool(self._owners[slot] >= 0 and self._places.is_complete[slot])

    def whole_slide(self, content_key: str) -> TissueVectors | None:
        """Return a slide's vectors, or None unless `has_whole_slide`."""
        with self._lock:
            is_whole = self.has_whole_slide(content_key)
            return self._places.slide(self._keys.position(content_key)) if is_whole else None

    def tissue_of(self, case_id: str) -> dict[int, TissueVectors]:
        """Return what is indexed of a diagnosed case's slides that have tissue, by slide id."""
        with self._lock:
            slots = np.flatnonzero(np.isin(self._owners, self.numbering.numbers_of([case_id])))
            return {int(self._slide_ids[n]): self._places.slide(n) for n in slots.tolist()}

    def sample_of(self, case_id: str) -> Floats:
        """Return `normalised` vectors of tiles from all over a case's tissue: tiles × width."""
        with self._lock:
            if case_id not in self._samples:
                if not (slides := self.tissue_of(case_id).values()):
                    return np.empty((0, 0), np.float32)
                count = -(-_SAMPLED_TILES // len(slides))
                tiles = [tile_vectors(x, fullest(x.tissue.sum((1, 2)), count)) for x in slides]
                self._samples[case_id] = normalised(np.concatenate(tiles))
            return self._samples[case_id]

    def prepare(self) -> None:
        """Do now what the first search would have to."""
        with self._lock:
            self._resemblance_scale().prepare()

    def _assign(self, diagnosed: Mask) -> None:
        """Give the slots to the cases, and count what the index then has."""
        places, slides = self._places, self.numbering.slides(len(diagnosed))
        is_searched = diagnosed[slides.numbers]
        slots = self._case_slots = self._find_slots(slides.keys, is_searched)
        slots = np.where(is_searched & (slots < len(places)), slots, -1)
        has_tissue = np.append(places.tile_counts > 0, False)[slots]  # -1 takes what is appended
        is_complete = np.append(places.is_complete, False)[slots]
        owned, numbers = slots[has_tissue], slides.numbers[has_tissue]
        self._owners, self._slide_ids = np.full(len(places), -1), np.zeros(len(places), np.int64)
        self._owners[owned], self._slide_ids[owned] = numbers, slides.ids[has_tissue]
        with_tissue = np.zeros(len(diagnosed), bool)
        with_tissue[numbers] = True
        incomplete = np.flatnonzero(is_searched & ~is_complete).tolist()
        waiting = {slides.keys[n]: int(slides.numbers[n]) for n in incomplete}
        empty = frozenset(
            slides.keys[n] for n in np.flatnonzero(is_complete & ~has_tissue).tolist()
        )
        self.coverage = IndexCoverage(with_tissue, waiting, empty)
        self._searched = diagnosed
        self._similarities.clear()
        self._samples.clear()
        # While tissue keeps arriving, a reader must not pay for a new scale at every step.
        is_settled = not waiting and len(places) <= _SMALL_ARCHIVE_SLIDES
        if is_settled or self._has_drifted_from(self._scaled_tiles):
            self._scale = None

    def _find_slots(self, keys: NameList, is_searched: Mask) -> NDArray[np.intp]:
        """Look up the slots of the numbering's slides that are new or still had none."""
        slots = self._case_slots.copy()
        lacking = np.flatnonzero((slots < 0) & is_searched[: len(slots)])
        slots[lacking] = self._keys.find([keys[n] for n in lacking.tolist()])
        return np.append(slots, self._keys.find_all(keys, len(slots), len(is_searched)))

    def _tiles_searched(self) -> int:
        return int(self._places.tile_counts[self._owners >= 0].sum())

    def _has_drifted_from(self, tiles: int) -> bool:
        return abs(self._tiles_searched() - tiles) > _DRIFT_BEFORE_RESCALING * max(1, tiles)

    def _slots_of(self, cases: Mask) -> Mask:
        """Turn a mask of cases into a mask of their slides' slots."""
        padded = np.pad(cases, (0, max(0, len(self._searched) - len(cases)) + 1))
        return padded[self._owners]  # -1 takes the padding

    def _patients(self) -> NDArray[np.int32]:
        """Number each slot's patient; -1 for a slide that does not count in the scale."""
        cases = self._searched if self._scaled_on is None else self.only(self._scaled_on)
        counts = self._slots_of(cases)
        patients = np.full(len(counts), -1, np.int32)
        patients[counts] = self.numbering.patients[self._owners[counts]]
        return patients

    def _resemblance_scale(self) -> ResemblanceScale:
        if self._scale is None:
            scale, tiles = ResemblanceScale(self._places, self._patients()), self._tiles_searched()
            if self.generation and self._scaled_on is None and len(self._places) >= LEAST_ROWS:
                tiles = self._share_between_starts(scale, self.generation.name)
            self._scale, self._scaled_tiles = scale, tiles
        return self._scale

    def _share_between_starts(self, scale: ResemblanceScale, generation: str) -> int:
        """Spare a scale its searches while the cached one would still serve a running server.

        Returns how many tiles were searched for it.
        """
        cache = TableCache(self._library, "resemblance")
        if columns := cache.load():
            name, tiles = unpacked(columns["archive"])
            if name == generation and not self._has_drifted_from(tiles):
                scale.restore(columns)
                return tiles
        cache.save({"archive": packed([generation, self._tiles_searched()]), **scale.columns()})
        return self._tiles_searched()

    def _similarities_of(self, looks: Sequence[Look], allowed: Mask) -> list[_Similarities]:
        mask_key = hash((len(allowed), np.packbits(allowed).tobytes()))
        return [self._similarity(look, allowed, mask_key) for look in looks]

    def _similarity(self, look: Look, allowed: Mask, mask_key: int) -> _Similarities:
        if (known := self._similarities.get(key := (look, mask_key))) is None:
            slots = self._slots_of(allowed)
            by_slot = self._places.similarities(look, slots)
            by_case = np.full(len(allowed), np.nan, np.float32)
            slots &= ~np.isnan(by_slot)
            owners, found = self._owners[slots], by_slot[slots]
            np.fmax.at(by_case, owners, found)
            sums, counts = (np.bincount(owners, x, len(allowed)) for x in (found, None))
            mean = (sums / counts.clip(1)).astype(np.float32)
            known = self._similarities[key] = _Similarities(by_slot, by_case, mean)
        return known

    def _likeness(self, query: TissueQuery, allowed: Mask) -> Floats:
        if not query.looks:
            return np.full(len(allowed), np.nan, np.float32)
        found = self._similarities_of(query.looks, allowed)
        best, mean = np.stack([x.by_case for x in found]), np.stack([x.mean_by_case for x in found])
        return path_likeness(best, mean, query.weights)

    def _seen_from(self, look: Look, slot: int, place: Place) -> Place:
        """Return the same place, with its similarity to another look."""
        theirs = look_at(self._places.slide(slot), place.rect)
        return Place(place.rect, (look.vectors @ theirs.vectors[0]).max()) if theirs else place
