"""Finding an export's slides on this machine, and making cases of those that have none."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_shir.errors import ShirError, TableError
from napari_shir.exchange.document import Document, ExportedCase
from napari_shir.library import Case, SlideRecord
from napari_shir.library.importing.conflicts import unused_id
from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.importing.opening import IncomingCase, IncomingSlide
from napari_shir.library.importing.stored_cases import StoredCases
from napari_shir.library.records import is_encodable_stain, patient_key
from napari_shir.paths import propose_views
from napari_shir.progress import Progress
from napari_shir.slides import describe_slide, find_slides
from napari_shir.slides.fingerprints import long_fingerprints
from napari_shir.slides.identity import by_sample, identify


def open_new_slides(
    document: Document,
    known: Mapping[str, SlideRecord],
    folder: Path | None,
    progress: Progress,
    notes: list[str],
) -> dict[int, IncomingSlide]:
    """Those that the library lacks or has in no case, by their ids in the document."""
    if folder and not folder.is_dir():
        raise TableError(f"{folder} is not a folder. Give the one that holds the slides.")
    wanted = {
        slide.fingerprint: slide
        for slide in document.slides
        if (own := known.get(slide.fingerprint)) is None or (slide.case_id and not own.case_id)
    }
    candidates = [
        *(known[key].path for key in wanted if key in known),
        *(find_slides(folder) if folder and wanted else ()),
        *(Path(slide.location) for slide in wanted.values() if slide.location),
    ]
    opened, in_library = {}, by_sample(known.values())
    long_ones = long_fingerprints([*known, *wanted])
    for done, file in enumerate(candidates):
        progress("Finding slides", done, len(candidates))
        if not wanted:
            break
        if slide := wanted.pop(identify(file, long_ones), None):
            mpp = None if slide.fingerprint in known else slide.mpp
            try:
                found = describe_slide(file, mpp, in_library)
                found = replace(found, fingerprint=slide.fingerprint)
                proposed = propose_views(found) if is_encodable_stain(slide.stain) else []
                opened[slide.id] = IncomingSlide(slide.name, found, slide.stain, proposed)
            except ShirError as error:
                notes.append(f"Left out: {error}")
    return opened


def incoming_cases(
    document: Document, opened: Mapping[int, IncomingSlide], stored: StoredCases
) -> list[IncomingCase]:
    """The cases of the opened slides. One that the library has only gains slides."""
    same = same_cases(document, stored)
    if document.pseudonymised:  # unlike "1" or "A", a pseudonym cannot be shared by chance
        same = stored.cases | same
    by_case = defaultdict(list)
    for slide in document.slides:
        if slide.id in opened and not stored.owner(slide.fingerprint):
            by_case[slide.case_id].append(opened[slide.id])
    taken, new_ids = set(stored.cases), {}
    for case in document.cases:
        if (slides := by_case[case.case_id]) and case.case_id not in same:
            new_ids[case.case_id] = unused_id(case.case_id, slides[0].file.fingerprint, taken)
            taken.add(new_ids[case.case_id])
    # A patient who is known only by a case's id follows that id, and does not join its namesake.
    # One whom the library knows by another id stays one patient, in one fold.
    patients = {
        patient_key(case.patient_id): new_ids[case.case_id]
        for case in document.cases
        if case.patient_id == case.case_id and case.case_id in new_ids
    } | {
        patient_key(case.patient_id): same[case.case_id].patient_id
        for case in document.cases
        if case.case_id in same
    }
    folds = {
        c.patient_key: c.fold for c in sorted(stored.cases.values(), key=lambda c: bool(c.fold))
    }

    def entry(case: ExportedCase) -> CaseEntry:
        places = [f"case {case.case_id}"]
        if case.case_id in same:
            return CaseEntry(same[case.case_id].case_id, id_is_stated=True, places=places)
        case_id = new_ids[case.case_id]
        patient_id = patients.get(patient_key(case.patient_id), case.patient_id)
        return CaseEntry(
            case_id,
            id_is_stated=True,
            patient_id=None if patient_id == case_id else patient_id,
            fold=folds.get(patient_key(patient_id), case.fold),
            labels=case.labels,
            columns=case.columns,
            places=places,
        )

    return [
        IncomingCase(entry(c), by_case[c.case_id]) for c in document.cases if by_case[c.case_id]
    ]


def same_cases(document: Document, stored: StoredCases) -> dict[str, Case]:
    """The library's case for each of the document's with which it shares a slide."""
    return {
        slide.case_id: owner
        for slide in document.slides
        if slide.case_id and (owner := stored.owner(slide.fingerprint))
    }
