"""What an engine holds in memory of one library, kept up to date as the library changes."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from napari_shir.engine.filters import CaseFilters
from napari_shir.engine.queries import Query, listed_slide
from napari_shir.engine.snapshot import CaseSnapshot, ParsedCases
from napari_shir.library import Library, SlideRecord, label_key
from napari_shir.library.cases.archive import ArchiveVersion, descends_from
from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.catalogue.case_rows import CaseRow
from napari_shir.library.catalogue.slide_rows import slides_of_cases
from napari_shir.library.labels.names import label_keys
from napari_shir.library.models.learned_cases import sampled_cases
from napari_shir.progress import Progress
from napari_shir.search.numbering import CaseNumbering
from napari_shir.search.present_labels import PresentLabels
from napari_shir.search.ranking import Mask

if TYPE_CHECKING:
    from napari_shir.engine.image_engine import ImageEngine
    from napari_shir.engine.index_updater import IndexUpdater, LoadedIndex
    from napari_shir.model.trained import TrainedModel

_REMEMBERED_SLIDES, _REMEMBERED_READERS = 1_000, 8
_SAMPLED_CASES_OF_A_LABEL = 100
_RETIRED_NUMBERS = 50_000  # with this many more than there are cases, starting anew is cheaper


@dataclass(frozen=True)
class SearchScope:
    """Which cases are a query's own, and which may answer it."""

    snapshot: CaseSnapshot  # the masks cover all of its cases
    own_cases: list[CaseRow]  # all those of its patients
    others: Mask  # every diagnosed case but those
    allowed: Mask  # those of them that pass the filter and the blinding


class ServedLibrary:
    """Holds a library's cases, reports and tissue index, each loaded on first use. Thread-safe.

    Calling `images` imports torch, so nothing that a search by text uses may do so.
    """

    def __init__(
        self,
        library: Library,
        mark: ArchiveVersion,
        images: Callable[[], "ImageEngine"],
        progress: Progress,
    ) -> None:
        self.library, self.numbering = library, CaseNumbering(library)
        self.ready_at: ArchiveVersion | None = None  # the state that the index was last updated to
        self.images = images
        self._updater: IndexUpdater | None = None
        self._loading = threading.Lock()
        self._parsed = ParsedCases(library, self.numbering, progress)
        self._filters = CaseFilters(self.numbering)
        self._learned = cache(partial(_learned_by, library))
        self._labels = cache(partial(PresentLabels, library))
        self._move_to(mark)

    def follow(self, mark: ArchiveVersion) -> bool:
        """Take in the changes up to `mark`. Returns False if a new object must be made instead."""
        if mark == self.mark:
            return True
        if (
            mark.label_revision != self.mark.label_revision
            or not descends_from(self.library, self.mark.state.archive_revision)
            or len(self.numbering) > 2 * self.numbering.case_count + _RETIRED_NUMBERS
        ):
            return False
        self._move_to(mark)
        return True

    def load_index(self, rereads: bool = False) -> "LoadedIndex":
        """Load the tissue index, or bring it up to date. `rereads` also notices damage."""
        encoders = self.images().encoders_for(mark := self.mark)
        with self._loading:
            updater, digest = self._updater, encoders.frozen.encoder.digest
            if updater is None or updater.latest.encoders.frozen.encoder.digest != digest:
                updater = self._updater = self.images().new_updater(self.numbering, encoders)
        loaded = updater.current(encoders, rereads)
        self.ready_at = mark
        return loaded

    def index_if_loaded(self) -> "LoadedIndex | None":
        """Return the index without waiting, or None if no query has loaded it yet."""
        if (updater := self._updater) is None or self.ready_at is None:
            return None
        updater.follow_other_writers()
        return updater.latest

    def searchable_cases(self, loaded: "LoadedIndex | None") -> int:
        """Count the diagnosed cases that have a report, or tissue in the index."""
        diagnosed = self.numbering.diagnosed()
        searchable = self.numbering.with_report[: len(diagnosed)].copy()
        if loaded:
            searchable[: len(loaded.with_tissue)] |= loaded.with_tissue[: len(diagnosed)]
        return int(np.count_nonzero(searchable & diagnosed))

    def slides_of(self, cases_by_slide: Mapping[int, str]) -> dict[int, SlideRecord]:
        """Return these slides of these cases, with one read for all that are new."""
        known = self._case_slides
        if new := {case_id for key, case_id in cases_by_slide.items() if key not in known}:
            known.update((x.id, x) for x in slides_of_cases(self.library.catalogue, list(new)))
        return {key: known[key] for key in cases_by_slide if key in known}

    def present_labels(self, model: "TrainedModel") -> PresentLabels:
        """Return the model's labels under the names that they have now."""
        return self._labels(model.labels, model.card.label_revision)

    def scope(self, query: Query) -> SearchScope:
        """Apply patient exclusion, blinding and filters. Every search goes through here.

        A query's own patients are never allowed, also where its text is a copy of a report.
        """
        snapshot, numbering = self.snapshot, self.numbering
        blinding, where = query.options.blinding, query.options.where
        withheld = self._withheld(blinding) if blinding else frozenset()
        patients = query.patient_ids | {row.patient_id for row in numbering.find(query.case_ids)}
        patients |= snapshot.patients_with_report(query.text) if query.text else set()
        own, others = numbering.split_by_patient(patients)
        allowed = others & numbering.diagnosed(withheld)[: len(others)] if withheld else others
        if where:
            passing = self._filters.passing(where, snapshot.rules, snapshot.categories)
            allowed = allowed & passing[: len(allowed)]
        return SearchScope(snapshot, own, others, allowed)

    def _find_relabelled(self, model: str, label_revision: int) -> frozenset[str]:
        """Find the model's labels that most of the cases it learned them from have lost."""
        lost = set()
        for label, case_ids in self._learned(model, label_revision).items():
            now = [row.labels for row in self.numbering.find(case_ids) if row.labels]
            if 2 * sum(label_key(label) in label_keys(labels) for labels in now) < len(now):
                lost.add(label)
        return frozenset(lost)

    def _move_to(self, mark: ArchiveVersion) -> None:
        library, text_model = self.library, mark.state.active_text_model
        self.numbering.follow()
        self.slide = lru_cache(_REMEMBERED_SLIDES)(partial(listed_slide, library))
        self._case_slides: dict[int, SlideRecord] = {}
        self._withheld = lru_cache(_REMEMBERED_READERS)(partial(withheld_by, library))
        self.relabelled = cache(self._find_relabelled)
        self.snapshot = CaseSnapshot(library, self.numbering, self._parsed, text_model)
        self.mark = mark


def _learned_by(library: Library, model: str, label_revision: int) -> dict[str, list[str]]:
    """List a sample of the cases that a model learned each label from, by its present name."""
    sampled = sampled_cases(library.catalogue, model, _SAMPLED_CASES_OF_A_LABEL)
    present = library.label_list.renamed(sampled, label_revision)
    learned: dict[str, list[str]] = {}
    for label, case_ids in zip(present, sampled.values(), strict=True):
        learned.setdefault(label, []).extend(case_ids)
    return learned
