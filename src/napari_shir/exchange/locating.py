"""Finding an export's slides on this machine, and making cases of those that have none."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_shir.errors import ShirError, TableError
from napari_shir.exchange.document import Document, ExportedCase
from napari_shir.library import Case, Library, SlideRecord
from napari_shir.library.entries import CaseEntry
from napari_shir.library.importing import save_cases
from napari_shir.library.intake import IncomingCase, IncomingSlide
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


def add_new_slides(library: Library, document: Document, opened: dict[int, IncomingSlide]) -> int:
    """Returns the number of cases that this makes. A case that exists only gains slides."""
    own_cases = {case.case_id: case for case in library.cases()}
    same = same_cases(document, library)
    if document.pseudonymised:  # unlike "1" or "A", a pseudonym cannot be shared by chance
        same = own_cases | same
    relatives = {
        patient_key(case.patient_id): same[case.case_id]
        for case in document.cases
        if case.case_id in same
    }
    by_case = defaultdict(list)
    for slide in document.slides:
        if slide.id in opened:
            by_case[slide.case_id].append(opened[slide.id])
    for loose in by_case[None]:
        library.add_slide(loose.file.path, loose.file.mpp)
    incoming = []
    for case in document.cases:
        if slides := by_case[case.case_id]:
            if case.case_id in same:
                entry = CaseEntry(same[case.case_id].case_id, id_is_stated=True)
            else:
                entry = _new_entry(case, relatives.get(patient_key(case.patient_id)))
                if entry.case_id in own_cases:
                    entry.case_id += f"-{slides[0].file.fingerprint[:6]}"
            incoming.append(IncomingCase(entry, slides))
    return save_cases(library, incoming).added if incoming else 0


def same_cases(document: Document, library: Library) -> dict[str, Case]:
    """The library's case for each of the document's with which it shares a slide."""
    cases = {case.case_id: case for case in library.cases()}
    owners = {slide.fingerprint: slide.case_id for slide in library.slides()}
    return {
        slide.case_id: cases[owner]
        for slide in document.slides
        if slide.case_id and (owner := owners.get(slide.fingerprint)) in cases and owner
    }


def _new_entry(case: ExportedCase, relative: Case | None) -> CaseEntry:
    """A patient whom the library knows by another id stays one patient, in one fold."""
    patient = relative or case
    return CaseEntry(
        case.case_id,
        id_is_stated=True,
        patient_id=patient.patient_id,
        fold=patient.fold,
        labels=case.labels,
        columns=case.columns,
    )
