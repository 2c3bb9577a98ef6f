"""Views, and the paths that they make."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from napari_shir.errors import ShirError
from napari_shir.slides import Rect

_MAX_COORDINATE_PX = 2**31


@dataclass(frozen=True)
class View:
    """A rectangle on a library's slide, in full-resolution pixels from the slide's bounds.

    The id and the coordinates are rounded to whole numbers.

    Args:
        slide_id: The slide's `id` in the library.
        x: The left edge.
        y: The top edge.
        width: The number of columns.
        height: The number of rows.
        magnification: The magnification at which it was seen, if that is known.
        seen_at: When it was seen, if that is known.

    Raises:
        ShirError: A number is out of range or not finite, or the view is smaller than 1 × 1 px.
    """

    slide_id: int
    x: int
    y: int
    width: int
    height: int
    magnification: float | None = None
    seen_at: datetime | None = None

    def __post_init__(self) -> None:
        for name in ("slide_id", "x", "y", "width", "height"):
            value = getattr(self, name)
            if not (abs(value) < _MAX_COORDINATE_PX and math.isfinite(value)):
                raise ShirError(f"A view's {name} is out of range: {value}.")
            object.__setattr__(self, name, round(value))  # scripts pass floats and NumPy numbers
        if self.width < 1 or self.height < 1:
            raise ShirError(f"A view must be at least 1 × 1 px, not {self.width} × {self.height}.")

    @classmethod
    def of(
        cls,
        slide_id: int,
        rect: Rect,
        magnification: float | None = None,
        seen_at: datetime | None = None,
    ) -> "View":
        """Make a view from a slide's id and a `Rect`."""
        return cls(slide_id, rect.x, rect.y, rect.width, rect.height, magnification, seen_at)

    @property
    def rect(self) -> Rect:
        """The view's rectangle, without its slide."""
        return Rect(self.x, self.y, self.width, self.height)


def is_among(views: Iterable[View], others: Iterable[View]) -> bool:
    """Say whether every view is among the others.

    Magnifications are ignored, because they change when a slide's scale is corrected.
    """
    known = {(view.slide_id, view.rect, view.seen_at) for view in others}
    return all((view.slide_id, view.rect, view.seen_at) in known for view in views)


class Origin(StrEnum):
    """Whether a path was recorded here, imported from elsewhere, or proposed by the program."""

    RECORDED = "recorded"
    IMPORTED = "imported"
    PROPOSED = "proposed"


class Purpose(StrEnum):
    """Why a slide was read. Only diagnostic readings are trained on and searched."""

    DIAGNOSTIC = "diagnostic"
    TEACHING = "teaching"
    CURIOSITY = "curiosity"


class Confidence(StrEnum):
    """How sure a reader was of their diagnosis, from the most sure to the least."""

    CERTAIN = "certain"
    FAIRLY_SURE = "fairly sure"
    UNSURE = "unsure"
    GUESSING = "guessing"


@dataclass(frozen=True)
class Mark:
    """A reader's star, label and note on one view."""

    starred: bool = False
    label: str | None = None
    note: str = ""


NO_MARK = Mark()


@dataclass(frozen=True)
class BrowsingPath:
    """The views of one reading, in order, with its reader's own diagnosis."""

    id: int
    case_id: str | None
    origin: Origin
    purpose: Purpose
    reader: str
    finished_at: datetime | None
    diagnosis: tuple[str, ...]
    views: tuple[View, ...]
    uid: str  # names it in every library that it is exported to
    blinded: bool = False  # nothing was recommended or disclosed before its diagnosis
    marks: Mapping[View, Mark] = field(default_factory=dict)  # of the views that have one
    confidence: Confidence | None = None
    amended_at: datetime | None = None  # when its reader last changed how it ended
    amended_diagnosis: tuple[str, ...] = ()  # only if blinded, since `diagnosis` then stays

    @property
    def finished(self) -> bool:
        """Whether the reader has finished this reading."""
        return self.finished_at is not None
