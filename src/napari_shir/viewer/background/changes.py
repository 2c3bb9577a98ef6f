"""A reader's changes to a library, as they are kept while it cannot be written.

Each can be saved twice to the same effect as once, since napari may be killed between saving a
change and noting that it has.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from napari_shir.errors import LibraryError, ShirError
from napari_shir.library import Conclusion, Library, SlideRecord, is_outage
from napari_shir.library.catalogue.database import CATALOGUE_NAME
from napari_shir.paths import Journal, Mark, Outline, View
from napari_shir.paths.view import is_among


@dataclass(frozen=True)
class LibraryIdentity:
    """Tells a library from another at its place, and one that has moved from a copy."""

    root: Path
    digest: str | None = None  # of its pseudonym key; None if it went before that was read
    inode: int | None = None

    @classmethod
    def of(cls, library: Library) -> "LibraryIdentity":
        """Read a library's identity."""
        secret = library.catalogue.secret()
        inode = (library.root / CATALOGUE_NAME).stat().st_ino
        return cls(library.root, hashlib.sha256(secret).hexdigest(), inode)

    def is_of(self, found: "LibraryIdentity") -> bool:
        """Return whether `found` is this library, where it was or after a move."""
        if self.root == found.root:
            return self.digest in (None, found.digest)
        has_moved = self.inode == found.inode and not Library.exists(self.root)
        return has_moved and self.digest == found.digest


@dataclass(frozen=True)
class SlideIdentity:
    """What a slide is known by: a catalogue restored from a backup may give its id to another."""

    fingerprint: str
    mpp: float


@dataclass(frozen=True)
class Amendment:
    """A later word on a finished reading."""

    conclusion: Conclusion
    at: datetime


@dataclass(frozen=True)
class ReadingState:
    """The whole of a reading, so that each one replaces the last."""

    reader: str
    blinded: bool
    views: tuple[View, ...]
    marks: tuple[tuple[View, Mark], ...]
    met: tuple[View, ...]  # every view that it has had: its stored path has no other
    journal: Journal
    slides: dict[int, SlideIdentity]
    conclusion: Conclusion | None = None
    concluded_at: datetime | None = None
    was_finished: bool = False  # the library has taken the conclusion
    amendments: tuple[Amendment, ...] = ()  # that the library has not taken, oldest first
    kind: Literal["reading"] = "reading"

    def save(self, library: Library) -> None:
        """Bring the library's path up to this state, unless it has gone further already."""
        state, paths = self._in_terms_of(library), library.paths
        if not state.met:
            raise LibraryError("Its slide is no longer in the library.")
        stored = paths.of_slide(library.slide(state.met[0].slide_id))
        own = [p for p in stored if p.reader == self.reader]
        same = [p for p in reversed(own) if is_among(p.views, state.met)]
        ended = [p for p in reversed(own) if p.finished and p.finished_at == self.concluded_at]
        if path := next(iter(ended), None):
            if path in same:  # or else it has been given views since
                paths.revise(path.id, state.views, dict(state.marks))
            state._extend_journal(library, path.id)
            self._conclude(library, path.id)
            return
        path = next(iter(same), None)
        # It may have grown or been finished since, or been removed once it was finished.
        later = [p for p in own if p.finished or p is not path]
        is_done = state.views and any(is_among(state.views, p.views) for p in later)
        if self.was_finished or (is_done and self.conclusion is None):
            return
        open_id = path.id if path and not path.finished else None
        path_id = paths.record(open_id, state.views, self.reader, dict(state.marks), self.blinded)
        if path_id is not None:
            state._extend_journal(library, path_id)
            self._conclude(library, path_id)

    def _conclude(self, library: Library, path_id: int) -> None:
        """Give the path whichever of the diagnosis and its amendments it lacks."""
        paths, refusals = library.paths, []
        path = paths.get(path_id)
        if self.conclusion and not path.finished:
            refusals.append(
                conclude_late(paths.finish, path_id, self.conclusion, self.concluded_at)
            )
        for later in self.amendments:
            if path.amended_at is None or path.amended_at < later.at:
                refusals.append(conclude_late(paths.amend, path_id, later.conclusion, later.at))
        if refusal := next(filter(None, refusals), None):
            raise refusal

    def _extend_journal(self, library: Library, path_id: int) -> None:
        stored = library.journal.of(path_id)
        sampled, shown = {(s.time_s, s.at) for s in stored.camera}, {s.at for s in stored.showings}
        camera = tuple(s for s in self.journal.camera if (s.time_s, s.at) not in sampled)
        showings = tuple(s for s in self.journal.showings if s.at not in shown)
        library.journal.extend(path_id, Journal(camera, showings, self.journal.verdicts))

    def _in_terms_of(self, library: Library) -> "ReadingState":
        """With its slides' present ids and scales, and without the views of removed ones."""
        found = {key: library.find_slide(known.fingerprint) for key, known in self.slides.items()}

        def now(view: View | None) -> View | None:
            if view is None or (slide := found.get(view.slide_id)) is None:
                return None
            if view.magnification and (mpp := self.slides[view.slide_id].mpp) != slide.mpp:
                view = replace(view, magnification=round(view.magnification * mpp / slide.mpp, 6))
            return replace(view, slide_id=slide.id)

        camera = tuple(replace(sample, view=now(sample.view)) for sample in self.journal.camera)
        return replace(
            self,
            views=tuple(filter(None, map(now, self.views))),
            marks=tuple((view, mark) for old, mark in self.marks if (view := now(old))),
            met=tuple(filter(None, map(now, self.met))),
            journal=replace(self.journal, camera=camera),
        )


def conclude_late(
    conclude: Callable[[int, Conclusion, datetime | None], None],
    path_id: int,
    conclusion: Conclusion,
    at: datetime | None,
) -> ShirError | None:
    """Finish or amend a path whose reader has moved on, and return any refusal.

    Their form is closed, so their diagnosis is saved even if the rest is refused.
    """
    try:
        conclude(path_id, conclusion, at)
    except ShirError as error:
        if is_outage(error):
            raise
        own_part = replace(conclusion, set_case_diagnosis=False, new_case=None, report="")
        conclude(path_id, own_part, at)
        return ShirError(f"The diagnosis is saved, but no case was added or changed. {error}")
    return None


@dataclass(frozen=True)
class OutlineEdit:
    """Outlines that were added to a slide, and removed from it."""

    fingerprint: str
    added: tuple[tuple[str, str | None, str], ...]  # each one's WKB in hex, label and name
    removed: tuple[tuple[str, str | None, str], ...]
    kind: Literal["outlines"] = "outlines"

    @classmethod
    def of(
        cls, slide: SlideRecord, added: Iterable[Outline], removed: Iterable[Outline]
    ) -> "OutlineEdit":
        """Describe an edit of a slide's outlines."""
        new, old = (
            tuple((x.polygon.wkb_hex, x.label, x.name) for x in s) for s in (added, removed)
        )
        return cls(slide.fingerprint, new, old)

    def is_on(self, slide: SlideRecord) -> bool:
        """Return whether it is an edit of this slide."""
        return slide.fingerprint == self.fingerprint

    def outlines(self) -> tuple[list[Outline], list[Outline]]:
        """Return the outlines that were added, and those that were removed."""
        from shapely import from_wkb  # slow to import

        added, removed = (
            [Outline(from_wkb(polygon), label, name) for polygon, label, name in outlines]
            for outlines in (self.added, self.removed)
        )
        return added, removed

    def save(self, library: Library) -> None:
        """Make the edit, unless the slide has been removed."""
        if slide := library.find_slide(self.fingerprint):
            library.outlines.change(slide.id, *self.outlines())


@dataclass(frozen=True)
class ReportText:
    """A case's new report."""

    case_id: str
    text: str
    kind: Literal["report"] = "report"

    def save(self, library: Library) -> None:
        """Replace the case's report."""
        library.reports.set_text(self.case_id, self.text)


@dataclass(frozen=True)
class Correction:
    """A reader's word on one category of a report."""

    case_id: str
    category: str
    value: str | None  # None withdraws it
    kind: Literal["correction"] = "correction"

    def save(self, library: Library) -> None:
        """Set or withdraw the correction."""
        library.reports.correct(self.case_id, {self.category: self.value})


ReaderChange = ReadingState | OutlineEdit | ReportText | Correction


@dataclass(frozen=True)
class UnsavedWork:
    """What one file of the user's `unsaved` folder holds."""

    version: Literal[1]
    library: LibraryIdentity
    changes: tuple[Annotated[ReaderChange, Field(discriminator="kind")], ...]


UNSAVED_WORK = TypeAdapter(UnsavedWork)
