"""A library made searchable, and kept so as it changes. Slides load when a query needs them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from napari_shir.engine.filters import Filters
from napari_shir.engine.images import Images
from napari_shir.engine.queries import Query, listed_slide
from napari_shir.engine.snapshot import ParsedCases, Snapshot
from napari_shir.engine.view_coder import ViewCoder
from napari_shir.library import Library
from napari_shir.library.archive import ArchiveMark, descends_from
from napari_shir.library.case_rows import CaseRow
from napari_shir.library.labels import label_key, label_keys
from napari_shir.library.model_cases import sampled_cases
from napari_shir.library.unread import withheld_by
from napari_shir.progress import Progress
from napari_shir.search.register import Register

_REMEMBERED_SLIDES, _REMEMBERED_READERS = 1_000, 8
_SAMPLED_CASES_OF_A_LABEL = 100
_RETIRED_NUMBERS = 50_000  # and as many again as there are cases; then it is cheaper to start anew


@dataclass(frozen=True)
class Tally:
    """Counted when something changes, so that a status costs nothing."""

    mark: ArchiveMark | None = None  # that the slides have been brought up to
    searchable_cases: int = 0
    pending_cases: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    """Whose a query is, and which cases may answer it."""

    own_cases: list[CaseRow]  # all those of its patients
    allowed: NDArray[np.bool_]  # by number


class Serving:
    """Any thread may call it. `lock` is held to change the index, and to search it."""

    def __init__(
        self,
        library: Library,
        mark: ArchiveMark,
        coder_for: Callable[[ArchiveMark], ViewCoder],
        defers_backlog: bool,
        progress: Progress,
    ) -> None:
        self.library, self.lock = library, threading.RLock()
        self.register, self.tally = Register(library), Tally()
        self.loaded_images: Images | None = None
        self._coder_for, self._defers_backlog, self._progress = coder_for, defers_backlog, progress
        self._parsed = ParsedCases(library, self.register, progress)
        self._filters = Filters(self.register)
        self._learned = cache(partial(_learned_by, library))
        self._move_to(mark)

    def follow(self, mark: ArchiveMark) -> bool:
        """False if so much has changed that a new one must be made."""
        if mark == self.mark:
            return True
        if (
            mark.label_revision != self.mark.label_revision
            or not descends_from(self.library, self.mark)
            or len(self.register) > 2 * len(self.register.numbers) + _RETIRED_NUMBERS
        ):
            return False
        with self.lock:
            self._move_to(mark)
        return True

    def images(self) -> Images:
        """Up to date, but for a backlog that is deferred."""
        with self.lock:
            if (images := self.loaded_images) and images.has_lost_entries:
                images = None
            if images and self.tally.mark == self.mark:
                self.look_for_entries()
                return images
            coder = self._coder_for(self.mark)
            if images is None or images.coder is not coder:
                images = Images(self.library, self.register, coder)
            self.loaded_images = None  # after a failure it is loaded anew
            images.follow()
            images.work_off_backlog(self._defers_backlog, self._progress)
            self.loaded_images = images
            self._count(self.mark)
            return images

    def look_for_entries(self) -> None:
        """Take in what another process has indexed. It gives way to any other caller."""
        if (self.tally.pending_cases or self.tally.problems) and self.lock.acquire(blocking=False):
            try:
                if self.loaded_images and self.tally.mark == self.mark:
                    self.loaded_images.follow()
                    self._count(self.mark)
            finally:
                self.lock.release()

    def scope(self, query: Query, where: dict[str, str]) -> Scope:
        """A query's own patients are never allowed, also where its text is a copy of a report."""
        snapshot = self.snapshot
        patients = query.patient_ids | (
            snapshot.patients_with_report(query.text) if query.text else set()
        )
        passing = (
            self._filters.passing(where, snapshot.rules, snapshot.categories) if where else None
        )
        withheld = self._withheld(query.blinding) if query.blinding else frozenset()
        with self.lock:
            patients |= {row.patient_id for row in map(self.register.find, query.case_ids) if row}
            own, allowed = self.register.of_patients(patients), self.register.diagnosed.copy()
            allowed[own] = False
            numbers = self.register.numbers
            allowed[[numbers[case_id] for case_id in withheld if case_id in numbers]] = False
        allowed = allowed if passing is None else allowed[: len(passing)] & passing
        return Scope([self.register.rows[number] for number in own], allowed)

    def _relabelled(self, model: str, label_revision: int) -> frozenset[str]:
        """The model's labels that most of the cases it learned them from no longer have."""
        learned, lost = self._learned(model, label_revision), set()
        with self.lock:
            for label, case_ids in learned.items():
                now = [r.labels for r in map(self.register.find, case_ids) if r and r.labels]
                if 2 * sum(label_key(label) in label_keys(labels) for labels in now) < len(now):
                    lost.add(label)
        return frozenset(lost)

    def _move_to(self, mark: ArchiveMark) -> None:
        self.register.follow()
        self.slide = lru_cache(_REMEMBERED_SLIDES)(partial(listed_slide, self.library))
        self._withheld = lru_cache(_REMEMBERED_READERS)(partial(withheld_by, self.library))
        self.relabelled = cache(self._relabelled)
        self._take_snapshot(mark)
        self.mark = mark
        self._count(self.tally.mark)

    def _take_snapshot(self, mark: ArchiveMark) -> None:
        text_model, self._snapshot_size = mark.state.active_text_model, len(self.register)
        self.snapshot = Snapshot(
            self.library, self.register, self._parsed, text_model, self._progress
        )

    def _count(self, mark: ArchiveMark | None) -> None:
        register, images = self.register, self.loaded_images
        if len(register) != self._snapshot_size:  # a case whose slide came back has a new number
            self._take_snapshot(self.mark)
        searchable = register.with_report.copy()
        if images:
            searchable[: len(images.with_paths)] |= images.with_paths
        count = int(np.count_nonzero(searchable & register.diagnosed))
        self.tally = (
            Tally(mark, count, images.pending_cases, images.problems)
            if images
            else Tally(None, count)
        )


def _learned_by(library: Library, model: str, label_revision: int) -> dict[str, list[str]]:
    sampled = sampled_cases(library.catalogue, model, _SAMPLED_CASES_OF_A_LABEL)
    present = library.label_list.renamed(sampled, label_revision)
    learned: dict[str, list[str]] = {}
    for label, case_ids in zip(present, sampled.values(), strict=True):
        learned.setdefault(label, []).extend(case_ids)
    return learned
