"""What is kept with a path beside its views: the camera, what was shown, and what was useful."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from napari_shir.paths.dwell import CameraSample
from napari_shir.paths.view import View


class ShowingKind(StrEnum):
    """Which kind of recommendation was on the screen."""

    MATCHES = "matches"  # of the path, the notes or both
    REGIONS = "regions"  # of a region search
    OPENED = "opened"  # one match, beside the reader's slide


@dataclass(frozen=True)
class ShownMatch:
    """A case that was recommended, with its score at the time."""

    case_id: str
    score: float


@dataclass(frozen=True)
class ShownDiagnosis:
    """One row of a differential that was shown."""

    label: str
    share: float | None  # None where neighbours were only counted
    count: int


@dataclass(frozen=True)
class Showing:
    """A record of recommendations as they came on the screen."""

    at: datetime
    kind: ShowingKind
    view_count: int  # how long the path was then
    model: str | None
    matches: tuple[ShownMatch, ...]
    differential: tuple[ShownDiagnosis, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """Whether a reader pinned a match, and whether they found it useful."""

    case_id: str
    pinned: bool = False
    useful: bool | None = None
    score: float = 0.0
    view: View | None = None  # the match's, so that a pinned card can be drawn again


@dataclass(frozen=True)
class Journal:
    """All that was recorded during one reading, apart from its views."""

    camera: tuple[CameraSample, ...] = ()
    showings: tuple[Showing, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
