"""What a blinded reader must not be shown."""

from napari_shir.library.case_list import CaseList, list_cases
from napari_shir.library.library import Library
from napari_shir.library.records import patient_key
from napari_shir.search_options import Blinding


def blinded_cases(library: Library) -> CaseList:
    """The cases that can be read blinded: a report cannot, and a lone slide is in no study."""
    return CaseList(x for x in list_cases(library) if x.first_slide_id and isinstance(x.key, str))


def withheld_by(library: Library, blinding: Blinding) -> frozenset[str]:
    """The cases that a blinded search leaves out."""
    worklist = blinded_cases(library).search(blinding.worklist)
    return withheld_cases(library, blinding.reader, worklist)


def withheld_cases(library: Library, reader: str, worklist: CaseList) -> frozenset[str]:
    """The worklist's cases that the reader has not finished, and their patients' other cases."""
    is_finished = library.paths.progress(reader)
    with library.catalogue.read() as db:
        db.row_factory = None
        rows = db.execute("SELECT id, patient_id FROM cases").fetchall()
    patients = {case_id: patient_key(patient_id) for case_id, patient_id in rows}
    listed = (str(case.key) for case in worklist)
    unread = {patients.get(case_id) for case_id in listed if not is_finished.get(case_id)}
    return frozenset(case_id for case_id, patient in patients.items() if patient in unread)
