"""What the catalogue holds, as plain values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from napari_shir.errors import SlideError
from napari_shir.slides import Slide, SlideFile

DEFAULT_STAIN = "H&E"  # for as long as the slide looks it
OTHER_STAIN = "not H&E"  # by its look, where no table states one
STATED_STAIN = "H&E (as stated)"  # by a table, against its look
_HAEMATOXYLIN_AND_EOSIN = re.compile(
    r"h(and|et|u)?e(stain(ed)?|asstated)?|ha?ematoxylin(and)?eosin"
)


def is_encodable_stain(stain: str) -> bool:
    return bool(_HAEMATOXYLIN_AND_EOSIN.fullmatch(re.sub(r"[\W_]", "", stain.casefold())))


def checked_stain(stain: str, file: SlideFile, is_stated: bool = False) -> str:
    """The stain to store. Only `DEFAULT_STAIN` is checked, which reads the slide's overview."""
    if stain != DEFAULT_STAIN or file.open().tissue.is_he:
        return stain
    return STATED_STAIN if is_stated else OTHER_STAIN


@dataclass(frozen=True)
class SlideRecord(SlideFile):
    """A slide that a library lists."""

    id: int
    stain: str
    case_id: str | None
    replaced: bool = False  # by a rescan; it stays in its case, for its readings

    def open(self) -> Slide:
        try:
            return super().open()
        except SlideError as error:
            if not self.replaced:
                raise
            raise SlideError(
                f"{self.path} has been replaced by a rescan. To see this earlier scan, open a "
                "copy of its file."
            ) from error


@dataclass(frozen=True)
class Case:
    case_id: str
    patient_id: str
    labels: tuple[str, ...]
    slide_ids: tuple[int, ...]  # without those that a rescan has replaced
    fold: str | None
    has_report: bool
    columns: dict[str, str]

    @property
    def patient_key(self) -> str:
        return patient_key(self.patient_id)


def have_two_diagnoses(cases: Iterable[Case]) -> bool:
    """The least that anything can be learned from."""
    return len({case.labels for case in cases if case.labels}) > 1


def patient_key(patient_id: str) -> str:
    """Ids that differ only in letter case are taken for one patient: the safe mistake."""
    return patient_id.casefold()
