"""What is asked of a recommender, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_shir.api.tile_rects import TileRects
from napari_shir.options import Blinding, SearchOptions
from napari_shir.paths import View
from napari_shir.slides import Polygon

DEFAULT_TOP = 10
MAX_TOP, MAX_REGION_TOP = 10_000, 500
MAX_PATH_VIEWS, MAX_PREFETCHED_VIEWS = 10_000, 64
MAX_PREFETCHING_CLIENTS = 16
MAX_MARKED_REGIONS = 100  # of `like`, and of `unlike`
MAX_PLACE_CASES = 32
MAX_BODY_BYTES = 4_000_000
LIKELY_DIAGNOSES = 3
_LIKELY_SHARE = 0.01

# A list of every fault in a long request would take gigabytes.
Views = Annotated[tuple[View, ...], Field(fail_fast=True)]
PlaceBasis = Literal["star", "outline", "model", "peers", "typical"]


class EvidenceRequest(BaseModel, frozen=True, extra="forbid"):
    """Asks for a map of a label's evidence, under some views or over a whole slide."""

    slide_id: int
    label: str
    views: Views | None = None
    most_tiles: int | None = None


class EvidenceMap(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """A label's evidence, as a raster that spans the whole slide whatever was asked for.

    Attributes:
        label: The label, as the library now names it.
        rows: The raster's height.
        columns: Its width.
        levels: A byte a pixel, row by row. 0 is glass or not mapped, and 1 to 255 is rising
            evidence.
        done: How many tiles are mapped. Below `total`, the same request takes the map further.
        total: How many tiles were asked for.
        notes: What the search that chose the label left out, and why.
    """

    label: str
    rows: int
    columns: int
    levels: bytes
    done: int
    total: int
    notes: list[str] = []

    @property
    def values(self) -> NDArray[np.float32]:
        """The evidence as an array of rows × columns, from 0 to 1."""
        levels = np.frombuffer(self.levels, np.uint8).reshape(self.rows, self.columns)
        return np.divide(levels, 255, dtype=np.float32)


class RecommendRequest(BaseModel, frozen=True, extra="forbid"):
    """Asks for a recommendation. It carries the whole path, as the server keeps no reading."""

    views: Views = ()
    top: int = DEFAULT_TOP
    text: str = ""
    options: SearchOptions | None = None
    like: Views = ()
    unlike: Views = ()


class PrefetchRequest(BaseModel, frozen=True, extra="forbid"):
    """Asks the server to encode views in the background, the most urgent first."""

    views: Views = ()
    client: Annotated[str, Field(max_length=64)] = ""


class RegionRequest(BaseModel, frozen=True, extra="forbid"):
    """Asks for the regions most like a view, or like the part of it inside a polygon."""

    view: View
    polygon: Annotated[tuple[tuple[float, float], ...], Field(fail_fast=True)] = ()
    top: int = DEFAULT_TOP
    blinding: Blinding | None = None
    like: Views = ()
    unlike: Views = ()
    where: dict[str, str] | None = None


class Match(BaseModel, frozen=True):
    """A recommended case, with its pair: the query's view and the case's that look most alike.

    `query_view` and `resemblance` are None for a match by report alone, and for a case whose tissue
    is not indexed yet.

    Attributes:
        case_id: The case.
        score: What it was ranked by. It is comparable only within one answer.
        labels: The case's diagnoses.
        view: The case's side of the pair. None for a case with no slide. Where features have no
            coordinates it is the whole slide, or None if they have no image either.
        query_view: The query's side: one of its views, or a field of a wide one. Its `slide_id` is
            0 for a file that the library does not list. Without coordinates, it is as `view` is.
        resemblance: How alike the pair looks, from 0 to 1, as a rank among the archive's own best
            pairs.
        has_report: Whether the case has a report.
        sides: Which matched: "image", "report" or both.
        passage: The words of its report that match the query's text.
        slide_id: The slide of the case's side, even where that has no `view`.
        features_only: Whether that slide is known by its features alone, and so has no picture.
    """

    case_id: str
    score: float
    labels: tuple[str, ...]
    view: View | None
    query_view: View | None = None
    resemblance: float | None = None
    has_report: bool = False
    sides: tuple[str, ...] = ("image",)
    passage: str = ""
    slide_id: int | None = None
    features_only: bool = False

    @property
    def pictured_view(self) -> View | None:
        """Its `view`, if that has pixels to show."""
        return None if self.features_only else self.view


class Diagnosis(BaseModel, frozen=True):
    """One entry of the differential.

    Attributes:
        label: The diagnosis.
        share: Its probability. None without a model's vote, as a count of neighbours is no
            probability.
        count: How many of the `Recommendation.neighbours` nearest cases have this label.
        matches: The best matches with this label.
    """

    label: str
    share: float | None
    count: int
    matches: tuple[Match, ...]

    def amount(self, neighbours: int) -> str:
        """Format the share as "62%" or, if there is none, the count as "6 of 10"."""
        if self.share is None:
            return f"{self.count} of {neighbours}"
        # Rounding must not claim certainty.
        return ">99%" if self.share > 0.99 else "<1%" if self.share < 0.01 else f"{self.share:.0%}"


class Recommendation(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """The cases and diagnoses for a query, and the places of the query that led to them.

    Attributes:
        matches: The recommended cases, best first.
        differential: The likely diagnoses, the likeliest first.
        look_alikes: The cases that look most alike among those with none of `likely_diagnoses()`.
        attention: A weight for each view. They sum to 1, and a view without tissue has 0.
        tiles: Each view's encoded tiles. For a wide view, those of its fields. There are none
            for features without coordinates.
        cell_attention: Each view's attention by quadrant, which `attention_levels` reads.
        neighbours: How many of the nearest cases were counted for the differential.
        trained: Whether a model is in use.
        calibrated: Whether the shares were checked against held-out patients.
        unfamiliar: Whether the tissue is unlike the archive. The differential is then empty.
        text_weight: How much the text counted, from 0 to 1.
        notes: What was left out of the answer, and why.
        done: How many tiles of wide views are encoded. Below `total`, the same request refines the
            answer.
        total: How many tiles the wide views have, with those that the model has still to read.
    """

    matches: list[Match]
    differential: list[Diagnosis]
    look_alikes: list[Match] = []
    attention: list[float]
    tiles: list[TileRects]
    cell_attention: list[bytes] = []
    neighbours: int
    trained: bool
    calibrated: bool = False
    unfamiliar: bool = False
    text_weight: float = 0
    notes: list[str]
    done: int = 0
    total: int = 0

    def attention_levels(self, view_index: int) -> NDArray[np.uint8]:
        """Return how much each quadrant of a view's `tiles` counted for the leading diagnosis.

        Args:
            view_index: The view's position in the query.

        Returns:
            An array of tiles × 2 rows × 2 columns. 0 is glass, and 1 to 255 rises, on one scale for
            the whole path. It holds no tiles when no model gave a leading diagnosis.
        """
        levels = self.cell_attention[view_index] if self.cell_attention else b""
        return np.frombuffer(levels, np.uint8).reshape(-1, 2, 2)

    def is_refinable(self, before: "Recommendation | None") -> bool:
        """Whether to ask again: tiles are left, and it has gained on the answer `before` it."""
        has_gained = before is None or (before.done, before.total) != (self.done, self.total)
        return self.done < self.total and has_gained

    def likely_diagnoses(self) -> list[Diagnosis]:
        """Return the first few diagnoses, without those whose share is negligible."""
        likely = likely_labels({d.label: d.share for d in self.differential})
        return [d for d in self.differential if d.label in likely]

    def keeping(self, keep: Callable[[Sequence[Match]], Iterable[Match]]) -> "Recommendation":
        """Return a copy in which each list of matches holds only those that `keep` returns."""
        differential = [
            diagnosis.model_copy(update={"matches": tuple(keep(diagnosis.matches))})
            for diagnosis in self.differential
        ]
        lists = {"matches": list(keep(self.matches)), "look_alikes": list(keep(self.look_alikes))}
        return self.model_copy(update={"differential": differential, **lists})


def first_of_each_case(matches: Iterable[Match]) -> list[Match]:
    """Return each case's first match, in their order."""
    by_case: dict[str, Match] = {}
    for match in matches:
        by_case.setdefault(match.case_id, match)
    return list(by_case.values())


def likely_labels(differential: Mapping[str, float | None]) -> list[str]:
    """Return the first few labels of a differential, without those whose share is negligible."""
    head = list(differential)[:LIKELY_DIAGNOSES]
    return [x for x in head if (share := differential[x]) is None or share >= _LIKELY_SHARE] or head


class SimilarRegions(BaseModel, frozen=True):
    """The archived regions that look most like one region.

    Attributes:
        matches: Each case's most alike region, best first.
        searched: The extent of the query that was really compared. None for features with
            neither coordinates nor an image.
        unfamiliar: Whether the tissue is unlike the archive.
        notes: What was left out of the answer, and why.
    """

    matches: list[Match]
    searched: View | None = None
    unfamiliar: bool = False
    notes: list[str] = []


class PlacesRequest(BaseModel, frozen=True, extra="forbid"):
    """Asks for the place of each of these cases that best shows a diagnosis."""

    case_ids: Annotated[tuple[str, ...], Field(fail_fast=True)]
    label: str | None = None


class TellingPlace(BaseModel, frozen=True):
    """The place of a case that best shows one of its diagnoses.

    Attributes:
        case_id: The case.
        label: The diagnosis.
        view: The place. None if no reader has marked one and the case has no indexed tissue with
            coordinates.
        basis: What chose it: a reader's "star" or "outline", the "model", its likeness to "peers"
            (other patients with the diagnosis), or else that it is "typical" of the case.
    """

    case_id: str
    label: str
    view: View | None
    basis: PlaceBasis | None


class TellingPlaces(BaseModel, frozen=True):
    """A place for each case that was asked about, in the same order."""

    places: list[TellingPlace]


class Activity(BaseModel, frozen=True):
    """The progress of the work that is under way."""

    stage: str
    done: int
    total: int
    values: dict[str, float] = {}  # points of training's curves, by the curve's name


class Status(BaseModel, frozen=True):
    """What an engine has loaded, and what it is doing.

    Attributes:
        device: Where the networks run. None until the engine has imported torch.
        model: The name of the model of slides. None when untrained.
        text_model: The same, for reports.
        labels: The labels that the loaded model has learned.
        encoder: The encoder, with its licence. None until it is loaded.
        ready: Whether the model and the archive's latest state are loaded.
        searchable_cases: How many diagnosed cases have a report or indexed tissue.
        pending_cases: How many have tissue that is left for `shir index` to encode.
        unindexed_cases: How many of those have no tissue in the index yet.
        activity: The work that is under way, if any.
        problems: Why the model or some slides could not be used.
    """

    device: str | None
    model: str | None
    text_model: str | None = None
    labels: tuple[str, ...] = ()
    encoder: str | None = None
    ready: bool
    searchable_cases: int
    pending_cases: int = 0
    unindexed_cases: int = 0
    activity: Activity | None
    problems: list[str]


class Failure(BaseModel, frozen=True):
    """The body of a reply to a request that was refused or failed."""

    error: str  # the name of a class in napari_shir.errors
    message: str


class Recommender(Protocol):
    """What the viewer asks of `Engine`, `Client` or `ManagedServer`. `Engine` has the details.

    A request's fields have the names of its method's arguments: the client and the server pass
    them by name.
    """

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
        """Rank the archive for a path, a text or both, leaving out the query's own patient."""

    def prefetch(self, views: Sequence[View], *, client: str = "") -> None:
        """Start encoding these views in this order, in place of this client's last, and return."""

    def similar_regions(
        self,
        view: View,
        polygon: Polygon = (),
        top: int = DEFAULT_TOP,
        blinding: Blinding | None = None,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
        where: Mapping[str, str] | None = None,
    ) -> SimilarRegions:
        """Find the archived regions most like a view, or like the part of it inside a polygon."""

    def evidence(
        self,
        slide_id: int,
        label: str,
        views: Sequence[View] | None = None,
        most_tiles: int | None = None,
    ) -> EvidenceMap:
        """Map the evidence for a label under these views, or else over the whole slide."""

    def telling_places(self, case_ids: Sequence[str], label: str | None = None) -> TellingPlaces:
        """Choose the place of each of these cases that best shows a diagnosis."""

    def prepare(self) -> Status:
        """Load the model and index what is missing now, so that no recommendation has to."""

    def status(self) -> Status:
        """Report what is loaded and under way, without waiting for other calls."""
