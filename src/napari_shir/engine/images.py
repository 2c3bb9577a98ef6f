"""The archive's slides as one model sees them, followed as cases come, change and go."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_shir.engine.backlog import file_small_backlog
from napari_shir.engine.view_coder import CodedView, ViewCoder
from napari_shir.errors import LibraryError, SlideError
from napari_shir.library import Library, TileFeatures
from napari_shir.library.archive import case_paths
from napari_shir.library.erasure.schedule import postponing_erasure
from napari_shir.library.records import patient_key
from napari_shir.model.codes import Floats, Model
from napari_shir.model.trained import TrainedModel
from napari_shir.paths import View
from napari_shir.progress import Progress
from napari_shir.search.entry_feed import Arrival, EntryFeed
from napari_shir.search.familiarity import MAX_PATIENTS, Familiarity
from napari_shir.search.path_index import Found, PathIndex, in_order
from napari_shir.search.present_labels import PresentLabels
from napari_shir.search.register import Labels, Register
from napari_shir.search.shelf import Shelf
from napari_shir.search.vector_store import Entry
from napari_shir.slides import Region
from napari_shir.training.batches import draw_cases
from napari_shir.training.searchable import Filer

_CACHED_ENTRIES = 1_000
_CASES_TO_DRAW_FROM = 2_000
_DRIFT_BEFORE_REDRAWING = 0.1  # of the number of cases, in an archive of more than that


def present_labels(library: Library, model: Model) -> PresentLabels:
    revision = model.card.label_revision if isinstance(model, TrainedModel) else 0
    return PresentLabels(library, model.labels, revision)


class Images:
    """For one caller at a time, but for `coder`, `labels` and `view_features`."""

    def __init__(self, library: Library, register: Register, coder: ViewCoder) -> None:
        self.coder, self.labels = coder, present_labels(library, coder.model)
        self.index = PathIndex(register, self._lead_of)
        self.filer = Filer(library, coder.model)
        self.with_paths = np.zeros(0, bool)  # by number
        self.has_lost_entries = False  # as when the cache is deleted
        self._library, self._register = library, register
        self._paths = EntryFeed(register, self.filer.store, "vectors")
        self._looks = EntryFeed(register, self.filer.store, "looks")
        self._regions: Shelf | None = None
        self._entries: LRUCache[int, Entry] = LRUCache(_CACHED_ENTRIES)
        self._cases_tried = 0
        self._familiarity = Familiarity([])
        self._drawn_from, self._texture_keys = np.zeros(0, np.intp), list[str]()
        self._strangeness: WeakKeyDictionary[CodedView, Floats] = WeakKeyDictionary()
        self._may_redraw = False

    @property
    def pending_cases(self) -> int:
        return len(self._paths.waiting)

    @property
    def problems(self) -> list[str]:
        return sorted({text for own in self._paths.problems.values() for text in own})

    def follow(self) -> None:
        """Take in the entries that are there, whoever wrote them."""
        self._may_redraw = True
        for arrival in self._paths.arrivals():  # each is given once, even if the next fails
            self.index.add(Arrival(arrival.owners, self.labels.merged(arrival.rows)))
            added = len(self._register) - len(self.with_paths)
            self.with_paths = np.pad(self.with_paths, (0, added))
            self.with_paths[arrival.owners] = True

    def work_off_backlog(self, only_if_small: bool, progress: Progress) -> None:
        """A case is tried once: when it is first met, or has changed."""
        lacking = np.union1d(self._paths.waiting, np.array(list(self._paths.problems), np.intp))
        if case_ids := [
            self._register.rows[n].case_id for n in lacking[lacking >= self._cases_tried]
        ]:
            with postponing_erasure(self._library):
                if only_if_small:
                    file_small_backlog(self._library, self.filer, self.coder, case_ids)
                else:
                    cases = case_paths(self._library, case_ids)
                    self.filer.index(cases, lambda: self.coder.tiles.runtime, progress)
            self.follow()
        self._cases_tried = len(self._register)

    def most_alike_views(
        self, numbers: Sequence[int], look: Floats, vector: Floats | None = None
    ) -> dict[int, View]:
        """For those that have a path. With a path's `vector`, on the case's best path for it."""
        views = {}
        for number, entry in self._entries_of(numbers).items():
            path = None
            if vector is not None and len(entry.vectors) > 1:
                known = len(self._lead_of(self._register.rows[number].labels))
                path = int((entry.vectors[:, known:] @ vector[known:]).argmax())
            views[number] = entry.most_alike_view(look, path)
        return views

    def best_regions(self, look: Floats, allowed: NDArray[np.bool_], count: int) -> list[Found]:
        """Cases by their most alike view."""
        regions = self._loaded_regions()
        allowed = np.pad(allowed, (0, len(self._register) - len(allowed)))
        scores = regions.best(look, allowed, count) if regions else {}
        return in_order(self._register, scores)[:count]

    def look_scores(self, look: Floats) -> Floats:
        """By number, the score of each case's most alike view; NaN for a case with none."""
        scores = np.full(len(self._register), np.nan, np.float32)
        if regions := self._loaded_regions():
            np.fmax.at(scores, regions.owners, regions.scores(look))
        return scores

    def _loaded_regions(self) -> Shelf | None:
        """The first call loads every view's look."""
        for arrival in self._looks.arrivals():
            looks, has_tissue = self.labels.merged(arrival.rows), arrival.rows.any(1)
            if self._regions is None:
                self._regions = Shelf(looks.shape[1], np.float16)
            self._regions.add(arrival.owners[has_tissue], looks[has_tissue])
        return self._regions

    def view_features(self, region: Region) -> TileFeatures:
        """Encoded if the feature store lacks them; empty if that fails."""
        with suppress(LibraryError):
            return self.filer.features.read([region])[0]
        with suppress(SlideError):
            return self.coder.tiles.features([region])[0]
        return TileFeatures((), np.empty(0, np.float16))

    def is_unfamiliar(self, views: Sequence[CodedView]) -> bool:
        """Each must hold tissue."""
        familiarity = self.familiarity()
        known, parts = self._strangeness, []
        for view in views:
            if (own := known.get(view)) is None:
                own = known[view] = familiarity.strangeness(view.textures)
            parts.append(own)
        return familiarity.is_beyond_limit(np.concatenate(parts))

    def familiarity(self) -> Familiarity:
        if self._may_redraw:
            searched = self.with_paths & self._register.diagnosed[: len(self.with_paths)]
            numbers, earlier = np.flatnonzero(searched), self._drawn_from
            is_large = len(earlier) > _CASES_TO_DRAW_FROM
            has_drifted = abs(len(numbers) - len(earlier)) > _DRIFT_BEFORE_REDRAWING * len(earlier)
            if has_drifted if is_large else not np.array_equal(numbers, earlier):
                self._draw_familiarity(searched)
                self._drawn_from = numbers
            self._may_redraw = False
        return self._familiarity

    def _entries_of(self, numbers: Sequence[int]) -> dict[int, Entry]:
        rows, merged = self._register.rows, self.labels.merged
        numbers = [n for n in numbers if n < len(self.with_paths) and self.with_paths[n]]
        found = {number: self._entries[number] for number in numbers if number in self._entries}
        if new := [number for number in numbers if number not in found]:
            stored = self.filer.store.entries(rows[number] for number in new)
            self.has_lost_entries |= len(stored) < len(new)
            for number in new:
                if entry := stored.get(rows[number].case_id):
                    if self.labels.has_merges:
                        vectors, looks = merged(entry.vectors), merged(entry.looks)
                        entry = replace(entry, vectors=vectors, looks=looks)
                    found[number] = self._entries[number] = entry
        return found

    def _draw_familiarity(self, searched: NDArray[np.bool_]) -> None:
        """From one path each of a sample of patients, in which a rare label has its place."""
        groups = [own[searched[own]] for own in self.index.owners_by_labels()]
        if searched.sum() > _CASES_TO_DRAW_FROM:
            most = -(-_CASES_TO_DRAW_FROM // len(groups))
            groups = [own[:: 1 + len(own) // most] for own in groups]
        rows = sorted({self._register.rows[number] for own in groups for number in own.tolist()})
        one_each = list({patient_key(row.patient_id): row for row in rows}.values())
        taken = draw_cases([row.parsed() for row in one_each], seed=0)[:MAX_PATIENTS]
        keys = self.filer.store.texture_keys(one_each[position] for position in taken)
        if keys != self._texture_keys:
            paths = self.filer.store.paths(keys)
            width = len(self.coder.model.encoder.channel_groups[-1])
            self._familiarity = Familiarity(
                [paths[key].textures.reshape(-1, width) for key in keys if key in paths]
            )
            self._texture_keys, self._strangeness = keys, WeakKeyDictionary()

    def _lead_of(self, labels: Labels) -> Floats:
        model = self.coder.model
        blank = np.zeros(len(model.labels), np.float32)
        lead = self.labels.merged(model.with_labels(blank, self.labels.as_learned(labels)))
        return lead if lead.any() else lead[:0]
