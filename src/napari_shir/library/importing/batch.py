"""Write what an import brings, together with its entry in the history."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_shir.library.cases.edits import is_reader_set, mark_reader_set
from napari_shir.library.catalogue import path_rows
from napari_shir.library.catalogue.database import mark_archive_changed
from napari_shir.library.catalogue.slide_rows import require_slide
from napari_shir.library.history.changes import (
    Change,
    ChangedField,
    HistoryKind,
    HistoryRecord,
    digest,
    extend_merges,
    record_entry,
)
from napari_shir.library.importing.attaching import attach_slide
from napari_shir.library.importing.opening import IncomingCase
from napari_shir.library.importing.plan import CasePlan, plan_import
from napari_shir.library.importing.problems import Problems
from napari_shir.library.importing.stored_cases import PatientOrigin, StoredCases
from napari_shir.library.importing.summary import DEFAULT_OPTIONS, ImportOptions, ImportSummary
from napari_shir.library.labels.label_list import view_place
from napari_shir.library.labels.names import (
    Renames,
    RenameStep,
    distinct_labels,
    labels_of,
    listed_keys,
    set_labels,
)
from napari_shir.library.outlines import add_outlines
from napari_shir.library.records import SlideRecord
from napari_shir.paths import BrowsingPath, Outline


class ImportBatch:
    """Writes one import's cases, paths and outlines within the caller's transaction.

    It takes labels as the file names them, and applies the library's renamings. Call `record` last.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self.renames = db, Renames(db)
        self._listed = listed_keys(db)
        self._records: list[HistoryRecord] = []
        self._renamed: list[tuple[HistoryRecord, list[RenameStep]]] = []

    def save_cases(
        self,
        cases: list[IncomingCase],
        stored: StoredCases,
        problems: Problems,
        options: ImportOptions = DEFAULT_OPTIONS,
    ) -> ImportSummary:
        """Plan and save cases, or raise if they conflict. `stored` must be of this transaction."""
        plans, summary = plan_import(cases, stored, self.renames, problems, options)
        for plan in plans:
            _save_case(self.db, plan)
            self._records += plan.records
            if plan.renamings:
                labels = HistoryRecord(Change(plan.entry.case_id, ChangedField.LABEL))
                self._renamed.append((labels, plan.renamings))
        path_rows.remove_empty_paths(self.db)
        mark_archive_changed(self.db)
        return summary

    def fill_labels(self, case_id: str, names: Sequence[str]) -> bool:
        """Label a case that has no labels, unless a reader removed them. Tell if that was done."""
        if labels_of(self.db, "case", case_id) or is_reader_set(
            self.db, case_id, ChangedField.LABEL
        ):
            return False
        labels = distinct_labels(map(self.renames.current_name, names))
        set_labels(self.db, "case", case_id, labels)
        record = HistoryRecord(Change(case_id, ChangedField.LABEL, [], labels))
        self._records.append(record)
        self._note_renamings(record, names)
        return True

    def add_path(self, path: BrowsingPath, is_new: bool = True) -> int:
        """Add a path and return its id.

        Pass `is_new=False` if it only completes an earlier copy. It then stays if the import is
        undone.
        """
        path_id = path_rows.insert_whole_path(self.db, with_current_labels(path, self.renames))
        saved, item = path_rows.require_path(self.db, path_id), f"path {path_id}"
        if is_new:
            added = Change(saved.case_id, ChangedField.PATH, item=str(path_id))
            self._records.append(
                HistoryRecord(added, path_rows.path_digest(saved), path_id=path_id)
            )
        diagnosis = Change(saved.case_id, ChangedField.DIAGNOSIS, item=item)
        self._note_renamings(HistoryRecord(diagnosis, path_id=path_id), path.diagnosis)
        for view, mark in path.marks.items():
            if mark.label:
                change = Change(saved.case_id, ChangedField.VIEW_LABEL, item=item)
                fingerprint = require_slide(self.db, view.slide_id).fingerprint
                record = HistoryRecord(change, view_place(view), fingerprint, path_id)
                self._note_renamings(record, [mark.label])
        return path_id

    def add_outlines(self, slide: SlideRecord, outlines: Iterable[Outline]) -> int:
        """Add outlines to a slide, and return how many of them are new."""
        added = add_outlines(self.db, slide.id, outlines, self.renames)
        for outline, label in added:
            shape, labels = digest(outline.polygon.wkt), [label] if label else []
            change = Change(slide.case_id, ChangedField.OUTLINE, None, labels)
            self._records.append(HistoryRecord(change, shape, slide.fingerprint))
            if outline.label:
                change = Change(slide.case_id, ChangedField.OUTLINE_LABEL)
                record = HistoryRecord(change, shape, slide.fingerprint)
                self._note_renamings(record, [outline.label])
        return len(added)

    def record(self, source: Path) -> int | None:
        """End the import, and return the id of its history entry, or None if it changed nothing."""
        new_labels = sorted(listed_keys(self.db) - self._listed)
        name = source.resolve().name
        entry_id = record_entry(
            self.db, HistoryKind.IMPORT, self._records, name, new_labels=new_labels
        )
        for record, steps in self._renamed:
            extend_merges(self.db, record, steps)
        return entry_id

    def _note_renamings(self, record: HistoryRecord, names: Iterable[str]) -> None:
        if steps := self.renames.steps(names):
            self._renamed.append((record, steps))


def with_current_labels(path: BrowsingPath, renames: Renames) -> BrowsingPath:
    """Return a path from a file with its diagnosis and marks as the library now names them."""
    marks = {
        view: replace(mark, label=mark.label and renames.current_name(mark.label))
        for view, mark in path.marks.items()
    }
    return replace(path, diagnosis=tuple(map(renames.current_name, path.diagnosis)), marks=marks)


def _save_case(db: sqlite3.Connection, plan: CasePlan) -> None:
    entry = plan.entry
    origin = PatientOrigin.INFERRED if entry.patient_basis else PatientOrigin.STATED
    db.execute(
        """INSERT INTO cases (id, patient_id, patient_origin, fold, report, columns)
        VALUES (:case_id, coalesce(:patient_id, :case_id), :origin, :fold, :report, :columns)
        ON CONFLICT DO UPDATE SET patient_id = coalesce(:patient_id, patient_id),
            patient_origin = coalesce(:origin, patient_origin), fold = coalesce(:fold, fold),
            report = coalesce(:report, report), columns = json_patch(columns, :columns)""",
        vars(entry) | {"columns": json.dumps(entry.columns), "origin": entry.patient_id and origin},
    )
    if entry.labels:
        set_labels(db, "case", entry.case_id, entry.labels)
    for change in (record.change for record in plan.records):
        if change.field in (ChangedField.LABEL, ChangedField.REPORT):
            mark_reader_set(db, entry.case_id, change.field, False)
    for slide in plan.slides:
        attach_slide(db, entry.case_id, slide)
