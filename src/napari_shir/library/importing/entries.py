"""Cases as a user's table or folder states them, before any slide is opened."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_shir.library.importing.patients.names import PatientBasis


@dataclass(frozen=True)
class SlideEntry:
    place: str  # where the user can find it again, such as "row 7"
    path: Path
    mpp: float | None = None
    stain: str | None = None


@dataclass
class CaseEntry:
    """What is None or empty was not stated, and leaves an existing case as it is."""

    case_id: str
    id_is_stated: bool  # or else it is the slide's name
    patient_id: str | None = None
    fold: str | None = None
    report: str | None = None
    labels: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    slides: list[SlideEntry] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # its rows that could be read
    patient_basis: PatientBasis | None = None  # how an unstated patient was inferred

    @property
    def stated_patient(self) -> str | None:
        return None if self.patient_basis else self.patient_id
