"""A library made searchable, and kept so as it changes. Slides load when a query needs them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from napari_shir.engine.encoding.encoders import Encoders
from napari_shir.engine.filters import Filters
from napari_shir.engine.image_search import Images, ImageSearch
from napari_shir.engine.paper_methods import PaperMethods
from napari_shir.engine.queries import Query, listed_slide
from napari_shir.engine.snapshot import CaseSnapshot, ParsedCases
from napari_shir.library import Library
from napari_shir.library.cases.archive import ArchiveMark, descends_from
from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.catalogue.case_rows import CaseRow
from napari_shir.library.labels.names import label_key, label_keys
from napari_shir.library.models.learned_cases import sampled_cases
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import Progress
from napari_shir.search.numbering import CaseNumbering, Mask
from napari_shir.search.present_labels import PresentLabels

_REMEMBERED_SLIDES, _REMEMBERED_READERS = 1_000, 8
_SAMPLED_CASES_OF_A_LABEL = 100
_RETIRED_NUMBERS = 50_000  # and as many again as there are cases; then it is cheaper to start anew


@dataclass(frozen=True)
class Scope:
    """Whose a query is, and which cases may answer it."""

    own_cases: list[CaseRow]  # all those of its patients
    others: Mask  # every diagnosed case but those
    allowed: Mask  # those of them that pass the filter and the blinding


class Serving:
    """What an engine holds of one library. Any thread may call it."""

    def __init__(
        self,
        library: Library,
        mark: ArchiveMark,
        encoders_for: Callable[[ArchiveMark], Encoders],
        defers_backlog: bool,
        progress: Progress,
    ) -> None:
        self.library, self.numbering = library, CaseNumbering(library)
        self.ready_at: ArchiveMark | None = None  # that the slides have been brought up to
        self._encoders_for, self._progress = encoders_for, progress
        self._new_search = partial(
            ImageSearch, library, self.numbering, defers_backlog=defers_backlog, progress=progress
        )
        self._search: ImageSearch | None = None
        self._loading = threading.Lock()
        self._parsed = ParsedCases(library, self.numbering, progress)
        self._filters = Filters(self.numbering)
        self._learned = cache(partial(_learned_by, library))
        self._labels = cache(partial(PresentLabels, library))
        self._move_to(mark)

    def follow(self, mark: ArchiveMark) -> bool:
        """False if so much has changed that a new one must be made."""
        if mark == self.mark:
            return True
        if (
            mark.label_revision != self.mark.label_revision
            or not descends_from(self.library, self.mark)
            or len(self.numbering) > 2 * self.numbering.case_count + _RETIRED_NUMBERS
        ):
            return False
        self._move_to(mark)
        return True

    def images(self, rereads: bool = False) -> Images:
        """Up to date, but for a backlog that is deferred. With `rereads`, damage is noticed too."""
        encoders = self._encoders_for(mark := self.mark)
        with self._loading:
            search, digest = self._search, encoders.frozen.encoder.digest
            if search is None or search.latest.encoders.frozen.encoder.digest != digest:
                search = self._search = self._new_search(encoders)
        images = search.current(encoders, rereads)
        self.ready_at = mark
        return images

    def loaded_images(self) -> Images | None:
        """At once, with what another process has indexed; None until a query has needed them."""
        if (search := self._search) is None or self.ready_at is None:
            return None
        search.follow_other_writers()
        return search.latest

    def searchable_cases(self, images: Images | None) -> int:
        """How many diagnosed cases have a report, or tissue in the index."""
        diagnosed = self.numbering.diagnosed()
        searchable = self.numbering.with_report[: len(diagnosed)].copy()
        if images:
            searchable[: len(images.with_tissue)] |= images.with_tissue[: len(diagnosed)]
        return int(np.count_nonzero(searchable & diagnosed))

    def present_labels(self, model: TrainedModel) -> PresentLabels:
        """The model's labels under the names that they have now."""
        return self._labels(model.labels, model.card.label_revision)

    def scope(self, query: Query, where: dict[str, str]) -> Scope:
        """A query's own patients are never allowed, also where its text is a copy of a report."""
        snapshot, numbering = self.snapshot, self.numbering
        withheld = self._withheld(query.blinding) if query.blinding else frozenset()
        patients = query.patient_ids | {row.patient_id for row in numbering.find(query.case_ids)}
        patients |= snapshot.patients_with_report(query.text) if query.text else set()
        own, others = numbering.split_by_patient(patients)
        allowed = others & numbering.diagnosed(withheld)[: len(others)] if withheld else others
        if where:
            passing = self._filters.passing(where, snapshot.rules, snapshot.categories)
            allowed = allowed & passing[: len(allowed)]
        return Scope(own, others, allowed)

    def _relabelled(self, model: str, label_revision: int) -> frozenset[str]:
        """The model's labels that most of the cases it learned them from no longer have."""
        lost = set()
        for label, case_ids in self._learned(model, label_revision).items():
            now = [row.labels for row in self.numbering.find(case_ids) if row.labels]
            if 2 * sum(label_key(label) in label_keys(labels) for labels in now) < len(now):
                lost.add(label)
        return frozenset(lost)

    def _move_to(self, mark: ArchiveMark) -> None:
        library, text_model = self.library, mark.state.active_text_model
        self.numbering.follow()
        self.slide = lru_cache(_REMEMBERED_SLIDES)(partial(listed_slide, library))
        self._withheld = lru_cache(_REMEMBERED_READERS)(partial(withheld_by, library))
        self.relabelled = cache(self._relabelled)
        self.snapshot = CaseSnapshot(
            library, self.numbering, self._parsed, text_model, self._progress
        )
        self.comparisons = PaperMethods(library, self.snapshot, self._progress)
        self.mark = mark


def _learned_by(library: Library, model: str, label_revision: int) -> dict[str, list[str]]:
    sampled = sampled_cases(library.catalogue, model, _SAMPLED_CASES_OF_A_LABEL)
    present = library.label_list.renamed(sampled, label_revision)
    learned: dict[str, list[str]] = {}
    for label, case_ids in zip(present, sampled.values(), strict=True):
        learned.setdefault(label, []).extend(case_ids)
    return learned
