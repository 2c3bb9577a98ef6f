"""Adding cases to a library: all that are asked for, or none."""

import json
import os
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from napari_shir.library.attaching import attach_slide
from napari_shir.library.catalogue import mark_archive_changed
from napari_shir.library.columns import respell_columns
from napari_shir.library.conflicts import name_cases, without_conflicts
from napari_shir.library.entries import CaseEntry
from napari_shir.library.intake import CaseSource, IncomingCase, open_cases, with_proposed_views
from napari_shir.library.labels import present_name, set_labels
from napari_shir.library.library import Library
from napari_shir.library.path_rows import remove_empty_paths
from napari_shir.library.problems import Problem, Problems
from napari_shir.progress import Progress, no_progress
from napari_shir.wording import counted

MayLeaveOut = Callable[[Problem], bool]


@dataclass(frozen=True)
class ImportSummary:
    added: int
    updated: int
    slides: int
    undiagnosed: int  # of the imported cases; these are not recommended
    left_out: tuple[Problem, ...] = ()

    def __str__(self) -> str:
        return (
            f"Added {counted(self.added, 'case')} and updated {self.updated:,}, "
            f"with {counted(self.slides, 'slide')}."
        )


def import_cases(
    root: str | os.PathLike[str],
    source: CaseSource,
    progress: Progress = no_progress,
    may_leave_out: MayLeaveOut | None = None,
) -> ImportSummary:
    """Import a table or a folder, making the library if need be. A known case is updated.

    Any bad row stops it with a `BadRowsError`, unless `may_leave_out` is true of each.
    """
    library = Library(root) if Library.exists(Path(root)) else None
    cases, left_out = gather_cases(source, library, progress, may_leave_out)
    progress("Saving cases", 0, 1)  # the last chance to cancel
    summary = save_cases(library or Library(root), cases)
    return replace(summary, left_out=left_out)


def gather_cases(
    source: CaseSource,
    library: Library | None,
    progress: Progress = no_progress,
    may_leave_out: MayLeaveOut | None = None,
) -> tuple[list[IncomingCase], tuple[Problem, ...]]:
    """The cases that can join the library, and the rows that cannot. Nothing is written."""
    slides, stored = (library.slides(), library.cases()) if library else ([], [])
    problems = Problems(source.path)

    def screened(cases: list[IncomingCase]) -> list[IncomingCase]:
        cases = without_conflicts(cases, slides, stored, problems)
        problems.raise_if_any(may_leave_out if cases else None)
        return cases

    cases = open_cases(source, slides, problems, progress)
    name_cases(cases, slides, stored)
    respell_columns([case.entry for case in cases], stored)
    # Finding tissue is the slow part, so whatever can be refused before it is.
    cases = screened(with_proposed_views(screened(cases), problems, progress))
    return cases, problems.found


def has_cases(library: Library) -> bool:
    with library.catalogue.read() as db:
        return db.execute("SELECT 1 FROM cases LIMIT 1").fetchone() is not None


def save_cases(library: Library, cases: list[IncomingCase]) -> ImportSummary:
    with library.catalogue.write() as db:
        before = {case_id for (case_id,) in db.execute("SELECT id FROM cases")}
        for case in cases:
            _save_case(db, case.entry)
            for slide in case.slides:
                attach_slide(db, case.entry.case_id, slide)
        remove_empty_paths(db)
        mark_archive_changed(db)
        diagnosed = {case_id for (case_id,) in db.execute("SELECT case_id FROM case_labels")}
    ids = {case.entry.case_id for case in cases}
    slide_count = sum(len(case.slides) for case in cases)
    return ImportSummary(len(ids - before), len(ids & before), slide_count, len(ids - diagnosed))


def _save_case(db: sqlite3.Connection, entry: CaseEntry) -> None:
    db.execute(
        """INSERT INTO cases (id, patient_id, fold, report, columns)
        VALUES (:case_id, coalesce(:patient_id, :case_id), :fold, :report, :columns)
        ON CONFLICT DO UPDATE SET
            patient_id = coalesce(:patient_id, patient_id), fold = coalesce(:fold, fold),
            report = coalesce(:report, report), columns = json_patch(columns, :columns)""",
        vars(entry) | {"columns": json.dumps(entry.columns)},
    )
    if entry.labels:
        set_labels(db, "case", entry.case_id, [present_name(db, name) for name in entry.labels])
