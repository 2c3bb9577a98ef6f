"""Grouping cases into patients where no table says who they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.importing.patients.folders import Parts, folder_hints
from napari_shir.library.importing.patients.names import PatientBasis, PatientHint, name_hint

_CASES_NAMED = 12
_RANKS = {basis: rank for rank, basis in enumerate(PatientBasis)}


@dataclass(frozen=True)
class PatientGroup:
    """Cases that an import takes for one patient's."""

    patient_id: str
    basis: PatientBasis
    case_ids: tuple[str, ...]

    def __str__(self) -> str:
        more = len(self.case_ids) - _CASES_NAMED
        named = ", ".join(self.case_ids[:_CASES_NAMED]) + (f" and {more:,} more" * (more > 0))
        return f"patient {self.patient_id} ({self.basis}): {named}"


def infer_patients(entries: Sequence[CaseEntry], paths: Sequence[Parts], labels: set[str]) -> None:
    """Gives a patient to each entry that states none and whose slide's path names one.

    Slides that share any hint are one patient's, and take the id that a row states for one of them.
    """
    hints = [
        # A patient's folder may be named by a barcode or an accession number too.
        list(filter(None, (name_hint(parts[-1]), folder, folder and name_hint(folder.patient_id))))
        for parts, folder in zip(paths, folder_hints(paths, labels), strict=True)
    ]
    linked = _Links()
    for own in hints:
        for hint in own[1:]:
            linked.join(own[0].key, hint.key)
    best: dict[str, PatientHint] = {}
    stated: dict[str, str] = {}
    for entry, own in zip(entries, hints, strict=True):
        for hint in own:
            group = linked.first(hint.key)
            best[group] = min(best.get(group, hint), hint, key=lambda each: _RANKS[each.basis])
            if entry.patient_id:
                stated.setdefault(group, entry.patient_id)
    for entry, own in zip(entries, hints, strict=True):
        if own and not entry.patient_id:
            group = linked.first(own[0].key)
            entry.patient_id = stated.get(group, best[group].patient_id)
            entry.patient_basis = best[group].basis


class _Links:
    """Disjoint sets of keys."""

    def __init__(self) -> None:
        self._towards: dict[str, str] = {}

    def first(self, key: str) -> str:
        while (parent := self._towards.get(key, key)) != key:
            self._towards[key] = key = self._towards.get(parent, parent)
        return key

    def join(self, one: str, other: str) -> None:
        self._towards[self.first(other)] = self.first(one)
