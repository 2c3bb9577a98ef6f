"""What is asked of a recommender, and what it answers."""

from collections.abc import Sequence
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_shir.api.tile_rects import TileRects
from napari_shir.options import Blinding, SearchOptions
from napari_shir.paths import View
from napari_shir.slides.polygon import Polygon

DEFAULT_TOP = 10
MAX_TOP, MAX_REGION_TOP = 10_000, 500
MAX_PATH_VIEWS, MAX_PREFETCHED_VIEWS = 10_000, 64
MAX_MARKED_REGIONS = 100  # of `like`, and of `unlike`
MAX_BODY_BYTES = 4_000_000
LIKELY_DIAGNOSES = 3
_LIKELY_SHARE = 0.01

# A list of every fault in a long request would take gigabytes.
Views = Annotated[tuple[View, ...], Field(fail_fast=True)]


class EvidenceRequest(BaseModel, frozen=True, extra="forbid"):
    slide_id: int
    label: str
    views: Views | None = None
    most_tiles: int | None = None


class EvidenceMap(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """A raster that spans the whole slide, whatever part of it was asked for."""

    label: str
    rows: int
    columns: int
    levels: bytes  # row by row; 0 is glass or not mapped, and 1 to 255 is rising evidence
    done: int  # tiles; when it is less than `total`, the same request takes the map further
    total: int
    notes: list[str] = []

    @property
    def values(self) -> NDArray[np.float32]:
        """rows × columns, from 0 to 1."""
        levels = np.frombuffer(self.levels, np.uint8).reshape(self.rows, self.columns)
        return np.divide(levels, 255, dtype=np.float32)


class RecommendRequest(BaseModel, frozen=True, extra="forbid"):
    """The whole path, every time: the server keeps no state for a reading."""

    views: Views = ()
    top: int = DEFAULT_TOP
    text: str = ""
    options: SearchOptions | None = None
    like: Views = ()
    unlike: Views = ()


class PrefetchRequest(BaseModel, frozen=True, extra="forbid"):
    views: Views = ()


class RegionRequest(BaseModel, frozen=True, extra="forbid"):
    view: View
    polygon: Annotated[tuple[tuple[float, float], ...], Field(fail_fast=True)] = ()
    top: int = DEFAULT_TOP
    blinding: Blinding | None = None
    like: Views = ()
    unlike: Views = ()


class Match(BaseModel, frozen=True):
    """A recommended case, with its pair: the query's view and the case's that look most alike.

    `query_view` and `resemblance` are None for a match by report alone, and for a case whose
    tissue is not indexed yet.
    """

    case_id: str
    score: float  # comparable within one answer
    labels: tuple[str, ...]
    view: View | None  # the case's side of the pair; None for a case with no slide
    # The query's side: one of its views, or a field of a wide one. Its `slide_id` is 0 for a file
    # that the library does not list.
    query_view: View | None = None
    resemblance: float | None = None  # 0 to 1: a rank among the archive's own best pairs
    has_report: bool = False
    sides: tuple[str, ...] = ("image",)  # which matched: "image", "report" or both
    passage: str = ""  # the words of its report that match the query's text


class Diagnosis(BaseModel, frozen=True):
    label: str
    share: float | None  # None without a model's vote: a count of neighbours is no probability
    count: int  # how many of the `Recommendation.neighbours` nearest cases have this label
    matches: tuple[Match, ...]  # the best with this label

    def amount(self, neighbours: int) -> str:
        if self.share is None:
            return f"{self.count} of {neighbours}"
        # Rounding must not claim certainty.
        return ">99%" if self.share > 0.99 else "<1%" if self.share < 0.01 else f"{self.share:.0%}"


class Recommendation(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """The cases and diagnoses for a query, and the places of the query that led to them."""

    matches: list[Match]
    differential: list[Diagnosis]
    attention: list[float]  # one a view; they sum to 1, and a view without tissue has 0
    tiles: list[TileRects]  # each view's encoded tiles; for a wide view, those of its fields
    cell_attention: list[bytes] = []  # one a view; `attention_levels` reads it
    neighbours: int
    trained: bool
    calibrated: bool = False  # whether the shares were checked against held-out patients
    unfamiliar: bool = False  # the tissue is unlike the archive, and the differential is empty
    text_weight: float = 0  # how much the text counted, from 0 to 1
    notes: list[str]  # what was left out of the answer, and why
    done: int = 0  # tiles of wide views; below `total`, the same request refines the answer
    total: int = 0

    def attention_levels(self, view_index: int) -> NDArray[np.uint8]:
        """The part that each quadrant of a view's `tiles` has in the leading diagnosis.

        It is tiles × 2 rows × 2 columns: 0 is glass, and 1 to 255 rises, on one scale for the
        whole path. It holds no tiles when no model gave a leading diagnosis.
        """
        levels = self.cell_attention[view_index] if self.cell_attention else b""
        return np.frombuffer(levels, np.uint8).reshape(-1, 2, 2)

    def likely_diagnoses(self) -> list[Diagnosis]:
        """The head of the differential: what is worth a reader's glance."""
        head = self.differential[:LIKELY_DIAGNOSES]
        return [d for d in head if d.share is None or d.share >= _LIKELY_SHARE] or head


class SimilarRegions(BaseModel, frozen=True):
    """The archived regions that look most like one region."""

    matches: list[Match]  # each case's most alike region, best first
    searched: View | None = None  # the extent of the query that was really compared
    unfamiliar: bool = False
    notes: list[str] = []


class Activity(BaseModel, frozen=True):
    stage: str
    done: int
    total: int
    values: dict[str, float] = {}  # points of training's curves, by the curve's name


class Status(BaseModel, frozen=True):
    device: str
    model: str | None  # None when untrained
    text_model: str | None = None  # likewise, for reports
    labels: tuple[str, ...] = ()  # those that the loaded model has learned
    encoder: str | None = None  # with its licence; None until it is loaded
    ready: bool  # false until the model and the archive's latest state are loaded
    searchable_cases: int
    pending_cases: int = 0  # diagnosed, with tissue that is left for `shir index` to encode
    unindexed_cases: int = 0  # those of them that have no tissue in the index yet
    activity: Activity | None
    problems: list[str]  # why the model or some slides could not be used


class Failure(BaseModel, frozen=True):
    error: str  # the name of a class in napari_shir.errors
    message: str


class Recommender(Protocol):
    """Met by `Engine` in this process, and by `Client` over HTTP."""

    def recommend(
        self,
        views: Sequence[View] = (),
        top: int = DEFAULT_TOP,
        text: str = "",
        options: SearchOptions | None = None,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> Recommendation:
        """Rank the archive for a path, a text or both. No case of its own patient is returned.

        `like` and `unlike` are archived regions that the reader marked as right or wrong.
        """

    def prefetch(self, views: Sequence[View]) -> None:
        """Returns at once, and encodes these views in this order. Each call replaces the last."""

    def similar_regions(
        self,
        view: View,
        polygon: Polygon = (),
        top: int = DEFAULT_TOP,
        blinding: Blinding | None = None,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> SimilarRegions:
        """The archived regions most like a view, or like the part of it inside a polygon.

        `like` and `unlike` are archived regions that the reader marked as right or wrong.
        """

    def evidence(
        self,
        slide_id: int,
        label: str,
        views: Sequence[View] | None = None,
        most_tiles: int | None = None,
    ) -> EvidenceMap:
        """Map a label under these views, or else over the whole slide.

        With `most_tiles` it returns after that many new tiles, and goes on when asked again.
        """

    def prepare(self) -> Status:
        """Load the model and index what is missing now, so that no recommendation has to."""

    def status(self) -> Status:
        """Answers at once, whatever else is running."""
