"""The JSON export, from which every other format is made. Its schema is generated from here.

The docstrings of the models and their fields are the schema's descriptions. A change that an older
reader would misread needs the next `VERSION`.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from napari_shir.errors import ShirError, TableError
from napari_shir.library.importing.sheet import MAX_TABLE_BYTES
from napari_shir.paths import Confidence, DwellRule, Origin, Purpose, ShowingKind
from napari_shir.paths.dwell import DEFAULT_DWELL_S, MIN_MAGNIFICATION, REPEAT_OVERLAP
from napari_shir.slides import Rect
from napari_shir.slides.scale import MAX_MPP, MIN_MPP

FORMAT: Literal["napari-shir-paths"] = "napari-shir-paths"
VERSION: Literal[1] = 1

Coordinate = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Length = Annotated[int, Field(ge=1, lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Name = Annotated[str, Field(min_length=1)]
Ring = Annotated[list[tuple[float, float]], Field(min_length=4)]


class _DocumentPart(BaseModel):
    model_config = ConfigDict(
        frozen=True, from_attributes=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Rule(_DocumentPart):
    """How camera samples become views."""

    dwell_s: Annotated[float, Field(ge=0, le=3600)] = DEFAULT_DWELL_S
    """How long the camera must rest to make a view, in seconds."""
    min_magnification: Annotated[float, Field(ge=0)] = MIN_MAGNIFICATION
    """The lowest magnification at which a view is made."""
    repeat_overlap: Annotated[float, Field(gt=0, le=1)] = REPEAT_OVERLAP
    """A view is a repeat if an earlier one at a similar zoom covers this share of it."""

    @classmethod
    def given(cls, **values: float | None) -> Self | None:
        """Make a rule from the values that are not None, or return None if there are none."""
        stated = {name: value for name, value in values.items() if value is not None}
        try:
            return cls(**stated) if stated else None
        except ValidationError as error:
            raise ShirError(f"The rule cannot be used: {first_error(error)}.") from None

    def dwell_rule(self) -> DwellRule:
        """Make a new `DwellRule` with these settings."""
        return DwellRule(self.dwell_s, self.min_magnification, self.repeat_overlap)


class Viewport(_DocumentPart):
    """A rectangle in full-resolution pixels, counted from the slide's bounds."""

    slide_id: Count
    x: Coordinate
    y: Coordinate
    width: Length
    height: Length
    magnification: Annotated[float, Field(ge=0)] | None = None

    @property
    def rect(self) -> Rect:
        """The rectangle, without its slide."""
        return Rect(self.x, self.y, self.width, self.height)


class ExportedView(Viewport):
    """One view of a path, with its reader's star, label and note."""

    seen_at: AwareDatetime | None = None
    starred: bool = False
    label: str | None = None
    note: str = ""


class ExportedSample(_DocumentPart):
    """The camera, from this moment until the next sample."""

    time_s: float
    at: AwareDatetime | None = None
    view: Viewport | None = None
    """Null when no slide was on the screen, or recording was paused."""
    loaded: bool = True
    button_down: bool = False
    away: bool = False
    """The reader was at another window."""
    passive: bool = False
    """The reader did not move here themselves."""


class ExportedMatch(_DocumentPart):
    """A case that was recommended."""

    case_id: str
    score: float


class ExportedDiagnosis(_DocumentPart):
    """A diagnosis of the differential that was shown."""

    label: str
    share: float | None = None
    """Null where neighbours were only counted."""
    count: Count


class ExportedShowing(_DocumentPart):
    """Recommendations, as they came on the screen."""

    at: AwareDatetime
    kind: ShowingKind
    view_count: Count
    """How long the path was then."""
    model: str | None = None
    matches: list[ExportedMatch] = []
    differential: list[ExportedDiagnosis] = []


class ExportedVerdict(_DocumentPart):
    """A reader's word on one match."""

    case_id: str
    pinned: bool = False
    useful: bool | None = None
    score: float = 0.0
    view: Viewport | None = None
    """On the match's slide, if that is in this file."""


class ExportedPath(_DocumentPart):
    """The views of one reading, in order, with its journal."""

    uid: Name
    """The same in every export, and in every library that imports it."""
    origin: Origin
    purpose: Purpose
    reader: str = ""
    blinded: bool = False
    finished_at: AwareDatetime | None = None
    """Null while the reading is still open."""
    diagnosis: list[str] = []
    """The reader's own, which need not be the case's. A blinded one is as it was first given."""
    confidence: Confidence | None = None
    """How sure the reader was of `diagnosis`. Null if they did not say."""
    amended_at: AwareDatetime | None = None
    """When the reader last amended the finished reading."""
    amended_diagnosis: list[str] = []
    """What a blinded reader said later, if that differs."""
    views: Annotated[list[ExportedView], Field(min_length=1)]
    camera: list[ExportedSample] = []
    showings: list[ExportedShowing] = []
    verdicts: list[ExportedVerdict] = []

    @property
    def started_at(self) -> datetime | None:
        """The earliest time that the path records."""
        times = [
            *(view.seen_at for view in self.views),
            *(sample.at for sample in self.camera),
            *(showing.at for showing in self.showings),
            self.finished_at,
        ]
        return min(filter(None, times), default=None)


class ExportedOutline(_DocumentPart):
    """A polygon that was drawn on a slide, in full-resolution pixels."""

    rings: Annotated[list[Ring], Field(min_length=1)]
    """Closed rings of x and y: the outer one, then its holes."""
    label: str | None = None
    name: str = ""


class ExportedSlide(_DocumentPart):
    """A slide's identity, size and scale, with its outlines."""

    id: Count
    """What views call it, within this file."""
    name: str
    fingerprint: Name
    """A digest of the slide's content, by which another library finds it."""
    width: Length
    height: Length
    mpp: Annotated[float, Field(ge=MIN_MPP, le=MAX_MPP)]
    """Micrometres per full-resolution pixel."""
    stain: str
    case_id: str | None = None
    location: str | None = None
    """Only where identifiers were kept."""
    outlines: list[ExportedOutline] = []


class ExportedCase(_DocumentPart):
    """One diagnosis of one patient."""

    case_id: Name
    patient_id: Name
    labels: list[str] = []
    fold: str | None = None
    columns: dict[str, str] = {}


class Document(_DocumentPart):
    """Browsing paths, with their slides and cases."""

    model_config = ConfigDict(title="napari-shir paths")

    format: Literal["napari-shir-paths"]
    version: Literal[1]
    pseudonymised: bool
    """If so, identifiers are pseudonyms and each path starts at 2000-01-01T00:00:00Z."""
    rule: Rule | None = None
    """Null unless the views were derived again from the camera logs."""
    cases: list[ExportedCase]
    slides: list[ExportedSlide]
    paths: list[ExportedPath]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        slides = {slide.id: slide for slide in self.slides}
        if not len(self.slides) == len(slides) == len({s.fingerprint for s in self.slides}):
            raise ValueError("a slide is listed twice")
        if len({path.uid for path in self.paths}) < len(self.paths):
            raise ValueError("a path is listed twice")
        if unlisted := {s.case_id for s in self.slides} - {None, *(c.case_id for c in self.cases)}:
            raise ValueError(f"the case {unlisted.pop()} is not listed")
        for path in self.paths:
            for number, view in enumerate(path.views, 1):
                slide = slides.get(view.slide_id)
                if not (slide and view.rect.intersection(Rect(0, 0, slide.width, slide.height))):
                    raise ValueError(f"view {number} of path {path.uid} lies on no listed slide")
        return self

    def paths_with_cases(self) -> Iterator[tuple[ExportedPath, ExportedCase | None]]:
        """Yield each path with its case, or with None if its slide has no case."""
        cases = {case.case_id: case for case in self.cases}
        of_slide = {slide.id: cases.get(slide.case_id or "") for slide in self.slides}
        return ((path, of_slide[path.views[0].slide_id]) for path in self.paths)


def json_schema() -> dict[str, Any]:
    """Generate the JSON Schema that the manual publishes."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Document.model_json_schema()


def write_document(document: Document, file: Path) -> None:
    """Write an export as JSON."""
    file.write_text(document.model_dump_json() + "\n", "utf-8")


def read_document(file: Path) -> Document:
    """Read a JSON export, or raise a `TableError` that says what is wrong with it."""
    if file.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"{file} is over {MAX_TABLE_BYTES // 10**6} MB. Export fewer cases.")
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise TableError(f"{file} is not whole JSON ({error}). Export it again.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise TableError(f"{file} is not an export of paths. Give one, as JSON or CSV, or a log.")
    return checked_document(file, content)


def checked_document(file: Path, content: dict[str, Any]) -> Document:
    """Validate the content that was read from a file as an export."""
    check_version(file, content.get("version"))
    try:
        return Document.model_validate(content)
    except ValidationError as error:
        raise TableError(f"{file} is damaged: {first_error(error)}. Export it again.") from None


def check_version(file: Path, version: object) -> None:
    """Refuse an export that a newer version wrote."""
    if isinstance(version, int | float) and version > VERSION:
        raise TableError(
            f"{file} was written by a newer napari-shir (format {version}). Upgrade to import it."
        )


def first_error(error: ValidationError) -> str:
    """Describe the first error of a validation in one line."""
    fault = error.errors()[0]
    place, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause


@dataclass(frozen=True)
class ExchangeResult:
    """What an export or an import did.

    Attributes:
        summary: One sentence for the user.
        paths: The number of paths that were written or added.
        views: The number of their views.
        notes: What was left out or decided, and how to change that.
        missing_slides: Every slide that an import could not find. A note names the first few.
    """

    summary: str
    paths: int
    views: int
    notes: tuple[str, ...] = ()
    missing_slides: tuple[str, ...] = ()
