"""Load what is trained on and searched: the diagnosed cases, with their paths."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from napari_shir.library.catalogue.case_rows import CaseRow, case_rows
from napari_shir.library.catalogue.path_rows import select_paths
from napari_shir.library.catalogue.slide_rows import select_slides
from napari_shir.library.library import STATE_COLUMNS, Library, LibraryState
from napari_shir.library.records import Case, SlideRecord, is_encodable_stain
from napari_shir.paths import Origin, Purpose, View
from napari_shir.slides import Region

_CASES_AT_ONCE = 2_000  # a long read would hold up the catalogue's writers


@dataclass(frozen=True)
class ArchivePath:
    """One path of a diagnosed case, with only its views on slides that are searched."""

    case: Case
    is_proposed: bool
    views: tuple[View, ...]
    regions: tuple[Region, ...]  # one for each view
    is_disputed: bool = False  # its reader's diagnosis has none of the case's labels
    # The label that a first fit found in each field that it chose, by region key, best first.
    field_labels: Mapping[str, str] = field(default_factory=dict)

    def without(self, region_keys: set[str]) -> "ArchivePath":
        """Return a copy that lacks the views with these region keys."""
        kept = [n for n, region in enumerate(self.regions) if region.key not in region_keys]
        views = tuple(self.views[n] for n in kept)
        return replace(self, views=views, regions=tuple(self.regions[n] for n in kept))


@dataclass(frozen=True)
class CasePaths:
    """One diagnosed case with the paths that stand for it."""

    row: CaseRow
    paths: list[ArchivePath]


@dataclass(frozen=True)
class ArchiveVersion:
    """Identifies a version of the archive. It changes whenever anything that is searched does."""

    state: LibraryState
    last_change: int
    label_revision: int


def archive_version(library: Library) -> ArchiveVersion:
    """Read the mark of the archive as it is now."""
    query = f"""SELECT {STATE_COLUMNS},
        (SELECT max(change) FROM case_changes), (SELECT max(id) FROM label_renames) FROM state"""
    *state, last_change, label_revision = library.catalogue.rows(query)[0]
    return ArchiveVersion(LibraryState.of(state), last_change or 0, label_revision or 0)


def descends_from(library: Library, revision: int) -> bool:
    """Tell whether the archive once had this `archive_revision`.

    It did not if an older backup, or another library, has since taken its place.
    """
    query = """SELECT 1 FROM past_revisions WHERE revision = ?
        UNION SELECT 1 FROM state WHERE archive_revision = ?"""
    return bool(library.catalogue.rows(query, revision, revision))


def archive_paths(library: Library) -> list[ArchivePath]:
    """Load each diagnosed case's proposed path and finished diagnostic readings, by case id."""
    return [path for case in case_paths(library) for path in case.paths]


def case_paths(library: Library, case_ids: Iterable[str] | None = None) -> list[CasePaths]:
    """Load the paths of these cases, or of all. Cases without labels or slides are skipped."""
    if case_ids is None:
        case_ids = library.catalogue.column("SELECT id FROM cases")
    ids, found = sorted(case_ids), []
    for start in range(0, len(ids), _CASES_AT_ONCE):
        found += library.catalogue.load(_case_paths, ids[start : start + _CASES_AT_ONCE])
    return found


def _case_paths(db: sqlite3.Connection, case_ids: list[str]) -> list[CasePaths]:
    path_ids = """SELECT path_id FROM views WHERE slide_id IN (
        SELECT id FROM slides WHERE case_id IN (SELECT value FROM json_each(?)))"""
    viewed = f"id IN (SELECT slide_id FROM views WHERE path_id IN ({path_ids}))"
    listed = json.dumps(case_ids)
    slides = {s.id: s for s in select_slides(db, viewed, listed) if _is_searched(s)}
    by_case = defaultdict(list)
    for path in select_paths(db, f"id IN ({path_ids})", listed):
        if path.finished and path.purpose is Purpose.DIAGNOSTIC:
            by_case[path.case_id].append(path)

    def paths(case: Case) -> list[ArchivePath]:
        return [
            ArchivePath(
                case,
                path.origin is Origin.PROPOSED,
                views,
                tuple(Region(slides[view.slide_id], view.rect).searched for view in views),
                bool(path.diagnosis) and set(path.diagnosis).isdisjoint(case.labels),
            )
            for path in sorted(by_case[case.case_id], key=lambda p: p.origin is not Origin.PROPOSED)
            if (views := tuple(view for view in path.views if view.slide_id in slides))
        ]

    rows = case_rows(db, case_ids)
    return [CasePaths(row, paths(row.parsed())) for row in rows if row.labels and row.slide_ids]


def case_slides(library: Library) -> defaultdict[str | None, list[SlideRecord]]:
    """Load each case's H&E slides, except those that a rescan has replaced."""
    slides = defaultdict(list)
    for slide in library.slides():
        if _is_searched(slide):
            slides[slide.case_id].append(slide)
    return slides


def _is_searched(slide: SlideRecord) -> bool:
    return is_encodable_stain(slide.stain) and not slide.replaced


def are_trained_on(paths: Sequence[ArchivePath]) -> list[bool]:
    """Tell which of one case's paths are trained on.

    A disputed path is used only if the case has no other, because a reader who came to another
    diagnosis may never have seen what the case's labels name.
    """
    has_other = not all(path.is_disputed for path in paths)
    return [not (path.is_disputed and has_other) for path in paths]
