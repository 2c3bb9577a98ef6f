"""What the search by image gives to an answer, also where a query has no image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.model_vote import ModelVote
from napari_shir.engine.queries import Query
from napari_shir.engine.served_library import ServedLibrary
from napari_shir.paths import View
from napari_shir.search.fusion import SideScores
from napari_shir.search.numbering import RankedCase

if TYPE_CHECKING:
    from napari_shir.search.archive_index import Pair


@dataclass(frozen=True)
class ImageResult:
    """What the search by image gives to an answer. The last three lists have one item a view."""

    side: SideScores | None = None  # by case number
    neighbours: Sequence[RankedCase] | None = None  # by look alone; None to take the best scores
    pairs_of: Callable[[Sequence[int]], dict[int, "Pair"]] = lambda numbers: {}
    # The query's side of a pair, by `Pair.position`.
    part_view: Callable[[int], View | None] = lambda position: None
    vote: ModelVote | None = None  # where a model gave shares
    is_trained: bool = False
    unfamiliar: bool = False
    notes: Sequence[str] = ()
    done: int = 0
    total: int = 0
    attention: list[float] = field(default_factory=list)
    tiles: list[TileRects] = field(default_factory=list)
    cell_attention: list[bytes] = field(default_factory=list)


def image_not_searched(served: ServedLibrary, query: Query) -> ImageResult:
    """Return the empty result, for a query whose views, if any, are not compared."""
    count = len(query.regions)
    return ImageResult(
        is_trained=served.mark.state.active_model is not None and not query.text,
        attention=[0.0] * count,
        tiles=[TileRects()] * count,
        cell_attention=[b""] * count,
    )
