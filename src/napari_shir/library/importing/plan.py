"""What an import changes in the cases that the library has, worked out before any is written."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from napari_shir.library.cases.edits import is_readers, report_of
from napari_shir.library.history.changes import Change, ChangedField
from napari_shir.library.history.rows import HistoryRecord
from napari_shir.library.importing.attaching import replaced_by
from napari_shir.library.importing.conflicts import without_conflicts
from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.importing.opening import IncomingCase, IncomingSlide
from napari_shir.library.importing.patients.known import patient_groups
from napari_shir.library.importing.problems import Problems
from napari_shir.library.importing.slide_states import slide_state
from napari_shir.library.importing.stored_cases import StoredCases
from napari_shir.library.importing.summary import ImportOptions, ImportSummary
from napari_shir.library.labels.names import Renames, RenameStep, distinct_labels, label_keys
from napari_shir.library.records import OTHER_STAIN, STATED_STAIN, Case, patient_key


@dataclass
class CasePlan:
    """One case as it is to be saved."""

    entry: CaseEntry  # without what stays as it is
    slides: list[IncomingSlide]
    is_diagnosed: bool
    records: list[HistoryRecord] = field(default_factory=list)
    kept: list[Change] = field(default_factory=list)  # readers' values, beside the table's
    renamings: list[RenameStep] = field(default_factory=list)  # that its labels followed


def screened(
    cases: list[IncomingCase], stored: StoredCases, problems: Problems, options: ImportOptions
) -> list[IncomingCase]:
    """The cases that can be saved. Raises for the other rows, unless they may be left out."""
    cases = without_conflicts(cases, stored, problems, options.correct_patients)
    problems.raise_if_any(has_good_rows=bool(cases))
    return cases


def plan_import(
    cases: list[IncomingCase],
    stored: StoredCases,
    renames: Renames,
    problems: Problems,
    options: ImportOptions,
) -> tuple[list[CasePlan], ImportSummary]:
    """Reads only. Each case as it is to be saved, and the report on all of them."""
    cases = screened(cases, stored, problems, options)
    plans = [_plan_case(case, stored, renames, options.replace_corrections) for case in cases]
    changes = [record.change for plan in plans for record in plan.records]
    updated = sum(case.entry.case_id in stored.cases for case in cases)
    return plans, ImportSummary(
        added=len(cases) - updated,
        updated=updated,
        slides=sum(len(case.slides) for case in cases),
        undiagnosed=sum(not plan.is_diagnosed for plan in plans),
        left_out=problems.found,
        changes=tuple(change for change in changes if change.field is not ChangedField.CASE),
        kept=tuple(change for plan in plans for change in plan.kept),
        renamed=renames.applied,
        patients=tuple(patient_groups([case.entry for case in cases], stored.cases.values())),
        not_he=_slides_stained(OTHER_STAIN, cases),
        stated_he=_slides_stained(STATED_STAIN, cases),
        dry_run=options.dry_run,
    )


def _slides_stained(stain: str, cases: list[IncomingCase]) -> tuple[str, ...]:
    return tuple(
        f"{case.entry.case_id}: {slide.file.path.name}"
        for case in cases
        for slide in case.slides
        if slide.stain == stain
    )


def _plan_case(
    case: IncomingCase, stored: StoredCases, renames: Renames, replace_corrections: bool
) -> CasePlan:
    stated, known = distinct_labels(case.entry.labels), stored.cases.get(case.entry.case_id)
    entry = replace(case.entry, labels=distinct_labels(map(renames.present, stated)))
    plan = CasePlan(entry, case.slides, bool(entry.labels), renamings=renames.steps(stated))
    if known is None:
        listed = filter(None, (stored.slides.get(slide.file.fingerprint) for slide in case.slides))
        states = [slide_state(stored.db, slide) for slide in listed]
        plan.records.append(HistoryRecord(Change(entry.case_id, ChangedField.CASE), states or None))
    else:
        _plan_values(plan, known, stored, replace_corrections)
    for slide in case.slides:
        plan.records += _slide_records(entry.case_id, slide, stored, is_new_case=known is None)
    return plan


def _plan_values(
    plan: CasePlan, known: Case, stored: StoredCases, replace_corrections: bool
) -> None:
    entry, db = plan.entry, stored.db

    def note(name: ChangedField, old: Any, new: Any, item: str = "", restore: Any = None) -> None:
        plan.records.append(HistoryRecord(Change(known.case_id, name, old, new, item), restore))

    def may_replace(name: ChangedField, old: Any, new: Any) -> bool:
        if (is_theirs := is_readers(db, known.case_id, name)) and not replace_corrections:
            plan.kept.append(Change(known.case_id, name, old, new))
            return False
        note(name, old, new, restore=is_theirs)
        return True

    origin = stored.own_origins.get(known.case_id)
    if entry.patient_id and patient_key(entry.patient_id) != known.patient_key:
        note(ChangedField.PATIENT, origin and known.patient_id, entry.patient_id, restore=origin)
    elif entry.stated_patient:
        entry.patient_id = known.patient_id
    else:
        entry.patient_id = None

    if label_keys(entry.labels) == label_keys(known.labels):
        entry.labels = []
    if not (entry.labels and may_replace(ChangedField.LABEL, list(known.labels), entry.labels)):
        entry.labels, plan.renamings = [], []
    plan.is_diagnosed = bool(entry.labels or known.labels)

    report = entry.report and report_of(db, known.case_id)
    if entry.report == report or not may_replace(ChangedField.REPORT, report, entry.report):
        entry.report = None

    if entry.fold and entry.fold != known.fold:
        note(ChangedField.FOLD, known.fold, entry.fold)
    for name, value in entry.columns.items():
        if known.columns.get(name) != value:
            note(ChangedField.COLUMN, known.columns.get(name), value, name)


def _slide_records(
    case_id: str, slide: IncomingSlide, stored: StoredCases, is_new_case: bool
) -> Iterator[HistoryRecord]:
    file, db = slide.file, stored.db
    known = stored.slides.get(file.fingerprint)
    replaced = [] if is_new_case else replaced_by(db, case_id, slide)

    def record(name: ChangedField, old: Any = None, new: Any = None) -> HistoryRecord:
        touched = filter(None, (known, *(replaced if name is ChangedField.RESCAN else ())))
        states = [slide_state(db, each) for each in touched]
        return HistoryRecord(
            Change(case_id, name, old, new, file.path.name), states, file.fingerprint
        )

    if replaced:
        images = (f"image {each.fingerprint[:8]}" for each in (replaced[0], file))
        yield record(ChangedField.RESCAN, *images)
    elif not is_new_case and (known is None or known.case_id is None or known.replaced):
        yield record(ChangedField.SLIDE)
    if known and known.mpp != file.mpp:
        yield record(ChangedField.SCALE, known.mpp, file.mpp)
    if known and known.stain != slide.stain:
        yield record(ChangedField.STAIN, known.stain, slide.stain)
