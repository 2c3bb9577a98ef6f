"""A query's image: what it resembles, and what the model takes it for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.encoding.query_coder import QueryCoder, SeenView
from napari_shir.engine.encoding.view_coder import CodedView, ViewCoder
from napari_shir.engine.image_search import Images
from napari_shir.engine.model_vote import Vote
from napari_shir.engine.queries import Query, unusable_slides
from napari_shir.engine.serving import Scope, Serving
from napari_shir.indexing.parts import ViewPart
from napari_shir.model.codes import PathCode
from napari_shir.options import METHODS, SearchOptions
from napari_shir.paths import View
from napari_shir.progress import Progress
from napari_shir.search.archive_index import ModelGuess, Pair, TissueQuery
from napari_shir.search.fusion import SideScores
from napari_shir.search.numbering import Mask, RankedCase
from napari_shir.slides.tissue.detection import MIN_TISSUE_SHARE
from napari_shir.wording import NO_TISSUE, counted


class _Placed(NamedTuple):
    position: int  # of its view in the query
    part: ViewPart


@dataclass(frozen=True)
class PairFinder:
    """Finds the pairs of the cases that an answer shows."""

    images: Images
    looks: TissueQuery
    parts: Sequence[ViewPart]
    views: Sequence[View]  # one a part
    allowed: Mask

    def of(self, numbers: Sequence[int]) -> dict[int, tuple[View, Pair]]:
        """The query's side, and the rest of the pair, for each of these cases that has tissue."""
        unmarked = [part.look for part in self.parts]
        pairs = self.images.index.pairs(self.looks, self.allowed, numbers, unmarked)
        return {number: (self.views[pair.position], pair) for number, pair in pairs.items()}


@dataclass(frozen=True)
class AskedImage:
    """All that an answer takes from the query's views. The last three lists have one a view."""

    side: SideScores | None = None  # by case number
    neighbours: Sequence[RankedCase] | None = (
        None  # by look alone; None where the side's best count
    )
    pairing: PairFinder | None = None
    vote: Vote | None = None  # where a model gave shares
    is_trained: bool = False
    unfamiliar: bool = False
    notes: Sequence[str] = ()
    done: int = 0
    total: int = 0
    attention: list[float] = field(default_factory=list)
    tiles: list[TileRects] = field(default_factory=list)
    cell_attention: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class _Reading:
    """What the model made of the parts that it could read."""

    parts: list[_Placed]
    coded: list[CodedView]
    path: PathCode

    def weights(self) -> list[float]:
        """Each part's attention. A wide view's many fields together count as one view."""
        positions = np.array([own.position for own in self.parts])
        return list((self.path.attention / np.bincount(positions)[positions]).tolist())


def unasked(serving: Serving, query: Query) -> AskedImage:
    """For a query whose views, if it has any, are not compared."""
    count = len(query.regions)
    return AskedImage(
        is_trained=serving.mark.state.active_model is not None and not query.text,
        attention=[0.0] * count,
        tiles=[TileRects()] * count,
        cell_attention=[b""] * count,
    )


def backlog_notes(images: Images) -> list[str]:
    """What a reader should know of the cases that are still being indexed."""
    notes = []
    if images.unindexed:
        cases = counted(len(images.unindexed), "case")
        notes.append(f"The slides of {cases} are not indexed yet, so were not compared.")
    if images.sampled_cases:
        cases = counted(images.sampled_cases, "case")
        notes.append(f"Only a sample of the tissue of {cases} is indexed so far.")
    return notes


def ask_image(
    serving: Serving,
    images: Images,
    query: Query,
    scope: Scope,
    options: SearchOptions,
    progress: Progress,
) -> AskedImage:
    """Resemblance alone ranks, unless a model reads the path and its vote counts."""
    asked, coder, views = unasked(serving, query), images.coder, images.encoders.views
    left_out = unusable_slides(query, coder.scale if coder else None)
    if all(region.slide.fingerprint in query.other_stains for region in query.regions):
        return replace(asked, unfamiliar=True, notes=list(left_out.values()))
    if coder is None:
        return replace(asked, notes=[*left_out.values(), *backlog_notes(images)])
    usable = {n: r for n, r in enumerate(query.regions) if r.slide.fingerprint not in left_out}
    found = coder.see(list(usable.values()), options.most_tiles, progress)
    seen = dict(zip(usable, found, strict=True))
    covered = {usable[n].key: view.coverage for n, view in seen.items()}.values()
    asked = replace(asked, done=sum(c.done for c in covered), total=sum(c.total for c in covered))
    if not (plain := [_Placed(n, part) for n, view in seen.items() for part in view.plain]):
        return replace(asked, notes=list(left_out.values()) or [NO_TISSUE])

    amounts = [own.part.tissue_um2 for own in plain]
    unmarked = TissueQuery.of([own.part.look for own in plain], amounts)
    unfamiliar = images.index.is_unfamiliar(unmarked, scope.others)
    reading = vote = guess = shares = None
    if views:
        left_out = unusable_slides(query, views.model.scale) | left_out
        fine = {n: view for n, view in seen.items() if usable[n].slide.fingerprint not in left_out}
        if reading := _read(views, fine):
            learned = serving.present_labels(views.model).shares(reading.path.shares)
            vote = Vote.of(serving, scope, views.model, learned)
            shares = None if vote.refusal or unfamiliar else learned
    pairing = by_look = _pairing(images, coder, query, scope, plain, amounts)
    if reading and shares and options.order == "diagnosis":
        pairing = _pairing(images, coder, query, scope, reading.parts, reading.weights())
        guess = ModelGuess(shares, pairing.looks)
    ranked = images.index.rank(by_look.looks, scope.allowed, guess, images.unindexed)

    asked = replace(
        asked,
        side=replace(ranked.side, shares=shares),
        neighbours=ranked.neighbours,
        pairing=pairing,
        vote=vote,
        is_trained=views is not None,
        unfamiliar=unfamiliar,
        notes=[*left_out.values(), *backlog_notes(images)],
        attention=_by_view(len(query.regions), plain, amounts),
        tiles=[seen[n].tiles if n in seen else TileRects() for n in range(len(query.regions))],
    )
    if reading:
        asked = _with_attention(asked, reading, shares is not None)
    if METHODS[options.method].image == "patches":
        side, notes = serving.comparisons.by_patches(images.encoders, query, options)
        notes = notes if notes or side else [NO_TISSUE]
        return replace(asked, side=side, neighbours=None, vote=None, notes=notes)
    if views and reading and guess and views.model.card.ranks_by_hash:
        side = serving.comparisons.by_hash_code(views, reading.path.hash_code, guess.shares)
        return replace(asked, side=side)
    return asked


def _read(views: ViewCoder, seen: dict[int, SeenView]) -> _Reading | None:
    parts = [_Placed(n, part) for n, view in seen.items() for part in view.for_model]
    coded = views.code([own.part.region for own in parts])
    if not (codes := [view.code for view in coded if view.code]):
        return None
    return _Reading(
        [own for own, view in zip(parts, coded, strict=True) if view.code],
        [view for view in coded if view.code],
        views.model.code_growing_path(codes),
    )


def _pairing(
    images: Images,
    coder: QueryCoder,
    query: Query,
    scope: Scope,
    parts: Sequence[_Placed],
    weights: Sequence[float],
) -> PairFinder:
    looks = TissueQuery.of([own.part.look for own in parts], weights)
    if query.like or query.unlike:
        marked = [coder.marked(look, query.like, query.unlike) for look in looks.looks]
        looks = replace(looks, looks=marked)
    views = [
        view if part.region.rect == view.rect else View.of(view.slide_id, part.region.rect)
        for position, part in parts
        for view in [query.views[position]]
    ]
    return PairFinder(images, looks, [own.part for own in parts], views, scope.allowed)


def _by_view(count: int, parts: Sequence[_Placed], weights: Sequence[float]) -> list[float]:
    """Each view's share of its parts' weights."""
    sums = np.bincount([own.position for own in parts], weights, count)
    return list((sums / sums.sum()).tolist())


def _with_attention(asked: AskedImage, reading: _Reading, has_shares: bool) -> AskedImage:
    """With the tiles that the model read, and the part of each view and quadrant in its vote."""
    path, count = reading.path, len(asked.attention)
    sizes = [len(view.tissue) for view in reading.coded]
    levels = b""
    if has_shares:
        # Against an even spread over its view, so that a tumour is as hot in a view of any size.
        gains = (path.attention * sizes).repeat(sizes)
        parts = np.concatenate(path.cell_attention) * gains[:, None, None].astype(np.float32)
        is_tissue = np.concatenate([view.tissue for view in reading.coded]) >= MIN_TISSUE_SHARE
        highest = max(float(parts[is_tissue].max(initial=0)), 1e-12)
        scaled = (parts * (255 / highest)).round().clip(1, 255) * is_tissue
        levels = scaled.astype(np.uint8).tobytes()
    tiles, cells, start = [TileRects()] * count, [b""] * count, 0
    pairs = zip(reading.parts, reading.coded, strict=True)
    for position, group in groupby(pairs, lambda pair: pair[0].position):
        own = [view.tiles for _, view in group]
        tiles[position] = own[0] if len(own) == 1 else TileRects([r for part in own for r in part])
        end = start + 4 * len(tiles[position])
        cells[position], start = levels[start:end], end
    attention = _by_view(count, reading.parts, path.attention.tolist())
    return replace(asked, attention=attention, tiles=tiles, cell_attention=cells)
