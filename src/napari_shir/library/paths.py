"""Record, finish, amend and load a library's browsing paths."""

import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from napari_shir.errors import LibraryError
from napari_shir.library.cases.edits import edit_case, edit_diagnosis, report_of
from napari_shir.library.catalogue import path_rows
from napari_shir.library.catalogue.case_rows import case_exists, require_case
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.library.catalogue.path_rows import select_paths
from napari_shir.library.catalogue.slide_rows import case_named_like, require_slide
from napari_shir.library.importing.patients.names import name_hint
from napari_shir.library.importing.stored_cases import PatientOrigin
from napari_shir.library.labels.names import distinct_labels, label_keys, set_labels
from napari_shir.library.records import SlideRecord, is_encodable_stain
from napari_shir.paths import BrowsingPath, Confidence, Mark, Origin, Purpose, View, propose_views
from napari_shir.paths.view import is_among
from napari_shir.reports import checked_report

_ON_SLIDE_OR_CASE = """id IN (SELECT path_id FROM views WHERE slide_id IN (
    SELECT id FROM slides WHERE id = ? OR case_id = ?))"""


@dataclass(frozen=True)
class NewCase:
    """The ids of a case that a finished reading adds to the archive."""

    case_id: str
    patient_id: str = ""  # when empty, the one in the slide's name, or else the case's id


@dataclass(frozen=True)
class Conclusion:
    """How a reading ends. The diagnosis is the reader's, and changes the case only if asked to."""

    diagnosis: tuple[str, ...] = ()
    purpose: Purpose = Purpose.DIAGNOSTIC
    set_case_diagnosis: bool = False
    new_case: NewCase | None = None  # add the slide to the archive, with this diagnosis
    report: str = ""  # becomes the case's report, if it has none
    confidence: Confidence | None = None


class PathStore:
    """Loads and saves the browsing paths of a library. It is `Library.paths`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def all(self) -> list[BrowsingPath]:
        """Load every path: recorded, imported and proposed, finished or not.

        Returns:
            The paths, oldest first.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self._catalogue.load(select_paths)

    def get(self, path_id: int) -> BrowsingPath:
        """Load one path.

        Args:
            path_id: The path's `id`.

        Returns:
            The path, with its `views`, `reader`, `purpose` and `diagnosis`.

        Raises:
            LibraryError: The library has no such path.
        """
        return self._catalogue.load(path_rows.require_path, path_id)

    def of_case(self, case_id: str) -> list[BrowsingPath]:
        """Load the paths on a case's slides.

        Args:
            case_id: The case's id.

        Returns:
            The paths, oldest first. An unknown case has none.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self._catalogue.load(select_paths, _ON_SLIDE_OR_CASE, None, case_id)

    def of_slide(self, slide: SlideRecord) -> list[BrowsingPath]:
        """Load the paths on this slide, or on another slide of its case."""
        return self._catalogue.load(select_paths, _ON_SLIDE_OR_CASE, slide.id, slide.case_id)

    def of_reader(
        self, slide: SlideRecord, reader: str, only_blinded: bool = False
    ) -> list[BrowsingPath]:
        """Load this reader's paths on the slide, or on another of its case."""
        own = (path for path in self.of_slide(slide) if path.reader == reader)
        return [path for path in own if path.blinded or not only_blinded]

    def unfinished(
        self, slide: SlideRecord, reader: str, only_blinded: bool = False
    ) -> BrowsingPath | None:
        """Find the reading that this reader left open on the slide, or on another of its case."""
        found = [p for p in self.of_reader(slide, reader, only_blinded) if not p.finished]
        return found[-1] if found else None

    def to_reopen(
        self, slide: SlideRecord, reader: str, only_blinded: bool = False
    ) -> BrowsingPath | None:
        """Find the reading that this reader comes back to, on the slide or another of its case.

        It is the one that they finished last, unless they have got further than a glance since.
        """
        own = self.of_reader(slide, reader, only_blinded)
        left_open = next((p for p in reversed(own) if not p.finished), None)
        ends = {p.finished_at: p for p in own if p.finished_at and p.origin is not Origin.PROPOSED}
        if not ends or (left_open and _goes_on_after(left_open, max(ends))):
            return left_open
        return ends[max(ends)]

    def glances(self) -> set[int]:
        """Return the ids of the paths that are only an opening glance."""
        query = "SELECT * FROM (SELECT id AS path_id FROM paths WHERE finished_at IS NULL) WHERE "
        return set(self._catalogue.column(query + path_rows.IS_GLANCE))

    def progress(self, reader: str, only_blinded: bool = False) -> dict[str, bool]:
        """Tell, for each case that this reader has begun, whether they have finished a reading."""
        return self._progress("case_id", reader, only_blinded)

    def slide_progress(self, reader: str) -> dict[int, bool]:
        """Tell the same of each slide, by its id, whether or not it belongs to a case."""
        return self._progress("slide_id", reader, only_blinded=False)

    def _progress(self, key: str, reader: str, only_blinded: bool) -> dict[Any, bool]:
        query = f"""SELECT {key}, max(finished_at IS NOT NULL) FROM paths
            JOIN views ON path_id = paths.id JOIN slides ON slides.id = slide_id
            WHERE reader = ? AND origin != ? AND blinded >= ? AND {key} NOT NULL GROUP BY {key}"""
        rows = self._catalogue.rows(query, reader, Origin.PROPOSED, only_blinded)
        return {found: bool(finished) for found, finished in rows}

    def record(
        self,
        path_id: int | None,
        views: Sequence[View],
        reader: str,
        marks: Mapping[View, Mark] | None = None,
        blinded: bool = False,
        met: Collection[View] | None = None,
    ) -> int | None:
        """Save an open reading with exactly these views, and return its id.

        Without an id this starts a reading, and without views it removes one. Each call states the
        whole path, so the next call makes up for one that failed.

        `met` holds every view that the caller has had in this reading. If the stored reading has
        any other, another viewer has taken it over, and the caller gets a new one.
        """
        with self._catalogue.write() as db:
            stored = select_paths(db, "id = ? AND finished_at IS NULL", path_id)
            if stored and met is not None and not is_among(stored[0].views, met):
                stored, path_id = [], None
            if not views:
                db.execute("DELETE FROM paths WHERE id = ? AND finished_at IS NULL", (path_id,))
                return None
            path_id = stored[0].id if stored else path_rows.insert_path(db, Origin.RECORDED, reader)
            db.execute("UPDATE paths SET blinded = ? WHERE id = ?", (blinded, path_id))
            _set_views(db, path_id, stored[0] if stored else None, views, marks or {})
            return path_id

    def revise(
        self,
        path_id: int,
        views: Sequence[View],
        marks: Mapping[View, Mark],
        known: Mapping[View, Mark] | None = None,
    ) -> None:
        """Change the views or marks of any path, finished or not.

        `known` holds the marks that the caller started from. A stored mark that the caller has not
        changed then stays, since another viewer may have set it.
        """
        if not views:
            raise LibraryError("A path needs a view. Remove the path instead.")
        with self._catalogue.write() as db:
            stored = path_rows.require_path(db, path_id)
            if known is not None:
                same = {v for v in stored.views if marks.get(v) == known.get(v)}
                sources = {view: stored.marks if view in same else marks for view in views}
                marks = {view: own[view] for view, own in sources.items() if view in own}
            _set_views(db, path_id, stored, views, marks)
            if stored.finished and stored.views != tuple(views):
                mark_archive_changed(db)

    def set_diagnosis(self, path_id: int, labels: Iterable[str]) -> None:
        """Set the reader's diagnosis on a path. Its case keeps its labels."""
        with self._catalogue.write() as db:
            edit_diagnosis(db, path_rows.require_path(db, path_id), labels)

    def finish(self, path_id: int, conclusion: Conclusion, at: datetime | None = None) -> None:
        """End a reading. `at` is when the reader gave their diagnosis, if that was not just now."""
        # Slides are read before the transaction, which must be short.
        proposed = self._proposed_views(path_id) if conclusion.new_case else []
        with self._catalogue.write() as db:
            _change_case(db, path_rows.require_path(db, path_id), conclusion, proposed)
            set_labels(db, "path", path_id, conclusion.diagnosis)
            ended = path_rows.time_text(at or datetime.now(UTC))
            db.execute(
                "UPDATE paths SET purpose = ?, confidence = ?, finished_at = ? WHERE id = ?",
                (conclusion.purpose, conclusion.confidence, ended, path_id),
            )
            mark_archive_changed(db)

    def amend(self, path_id: int, conclusion: Conclusion, at: datetime | None = None) -> None:
        """Change how a finished reading ended. Its case changes only if `conclusion` asks for that.

        A blinded reading keeps its `diagnosis` and `confidence`, which are what is scored, and gets
        an `amended_diagnosis` beside them.
        """
        proposed = self._proposed_views(path_id) if conclusion.new_case else []
        with self._catalogue.write() as db:
            path = path_rows.require_path(db, path_id)
            if not path.finished:
                raise LibraryError("This reading is not finished, so there is nothing to amend.")
            if path.blinded and (conclusion.new_case or conclusion.set_case_diagnosis):
                raise LibraryError("A blinded reading cannot set the diagnosis it is scored by.")
            _change_case(db, path, conclusion, proposed)
            if not path.blinded:
                edit_diagnosis(db, path, conclusion.diagnosis)
            differs = path.blinded and label_keys(conclusion.diagnosis) != label_keys(
                path.diagnosis
            )
            beside = conclusion.diagnosis if differs else ()
            path_rows.set_amendment(db, path_id, at or datetime.now(UTC), beside)
            confidence = path.confidence if path.blinded else conclusion.confidence
            db.execute(
                "UPDATE paths SET purpose = ?, confidence = ? WHERE id = ?",
                (conclusion.purpose, confidence, path_id),
            )
            mark_archive_changed(db)

    def _proposed_views(self, path_id: int) -> list[View]:
        """Propose views for a new case, in case its reading is not diagnostic or is removed."""
        with self._catalogue.read() as db:
            slides = _slides_of(db, path_rows.require_path(db, path_id))
        slides = [slide for slide in slides if is_encodable_stain(slide.stain)]
        return [View.of(slide.id, rect) for slide in slides for rect in propose_views(slide)]


def _goes_on_after(path: BrowsingPath, time: datetime) -> bool:
    """Tell whether a path has a later view, and more than the opening glance at each slide."""
    is_glance = not path.marks and len({view.slide_id for view in path.views}) == len(path.views)
    return not is_glance and any(view.seen_at is None or view.seen_at > time for view in path.views)


def _change_case(
    db: sqlite3.Connection, path: BrowsingPath, conclusion: Conclusion, proposed: Sequence[View]
) -> None:
    """Do to the path's case what its reader has asked for, if anything."""
    case_id, labels = path.case_id, None
    if conclusion.new_case:
        case_id = _add_case(db, conclusion.new_case, path)
        labels = conclusion.diagnosis or None
        if proposed:
            path_rows.insert_views(db, path_rows.insert_path(db, Origin.PROPOSED), proposed)
    elif conclusion.set_case_diagnosis:
        labels = tuple(distinct_labels(conclusion.diagnosis)) or None
    report = checked_report(conclusion.report) or None
    if case_id:
        report = None if report_of(db, case_id) else report
        edit_case(db, case_id, labels, report, path.reader)


def _slides_of(db: sqlite3.Connection, path: BrowsingPath) -> list[SlideRecord]:
    return [require_slide(db, key) for key in dict.fromkeys(view.slide_id for view in path.views)]


def _set_views(
    db: sqlite3.Connection,
    path_id: int,
    stored: BrowsingPath | None,
    views: Sequence[View],
    marks: Mapping[View, Mark],
) -> None:
    """Store a path's views. If the path has only grown, only the new views are written."""
    for slide_id in {view.slide_id for view in views}:
        require_slide(db, slide_id)
    kept = stored.views if stored and stored.marks == marks else ()
    if not kept or tuple(views[: len(kept)]) != kept:
        db.execute("DELETE FROM views WHERE path_id = ?", (path_id,))
        kept = ()
    path_rows.insert_views(db, path_id, views[len(kept) :], marks)


def _add_case(db: sqlite3.Connection, case: NewCase, path: BrowsingPath) -> str:
    case_id = case.case_id.strip()
    if not case_id:
        raise LibraryError("A new case needs an id.")
    slides = _slides_of(db, path)
    if taken := next((slide for slide in slides if slide.case_id), None):
        raise LibraryError(
            f"{taken.path.name} has become a slide of case {taken.case_id}, so it cannot make a "
            "new case. Finish the reading without adding one."
        )
    if case_exists(db, case_id):
        raise LibraryError(f"The library already has a case {case_id}. Choose another id.")
    stated, hint = case.patient_id.strip(), name_hint(slides[0].path.name)
    related = case_named_like(db, slides[0].path.name)
    inferred = require_case(db, related).patient_id if related else hint and hint.patient_id
    origin = PatientOrigin.STATED if stated else hint and PatientOrigin.INFERRED
    db.execute(
        "INSERT INTO cases (id, patient_id, patient_origin) VALUES (?, ?, ?)",
        (case_id, stated or inferred or case_id, origin),
    )
    db.executemany("UPDATE slides SET case_id = ? WHERE id = ?", ((case_id, s.id) for s in slides))
    return case_id
