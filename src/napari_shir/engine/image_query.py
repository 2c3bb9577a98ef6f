"""Searches by image: what a query's views resemble, and what the model takes them for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from napari_shir.api.tile_rects import TileRects
from napari_shir.api.types import Match, SimilarRegions
from napari_shir.engine.encoding.encoders import CodedView, ViewCodeCache
from napari_shir.engine.encoding.query_encoder import EncodedView
from napari_shir.engine.encoding.usable_slides import require_usable, unusable_slides
from napari_shir.engine.image_result import ImageResult, image_not_searched
from napari_shir.engine.index_updater import LoadedIndex
from napari_shir.engine.model_vote import ModelVote
from napari_shir.engine.paper_methods import PaperMethods
from napari_shir.engine.queries import Query
from napari_shir.engine.real_places import real_matches, real_view
from napari_shir.engine.served_library import SearchScope, ServedLibrary
from napari_shir.indexing.fields import ViewPart
from napari_shir.model.codes import PathCode
from napari_shir.options import METHODS
from napari_shir.paths import View
from napari_shir.progress import Progress
from napari_shir.search.archive_index import ModelGuess, TissueQuery
from napari_shir.slides import Polygon
from napari_shir.slides.tissue.detection import MIN_TISSUE_SHARE
from napari_shir.wording import NO_OTHER_PATIENT, NO_TISSUE, UNFAMILIAR, counted


class _PlacedPart(NamedTuple):
    position: int  # of its view in the query
    part: ViewPart


@dataclass(frozen=True)
class _ModelOutput:
    """What the model made of the parts of the query that it could read."""

    parts: list[_PlacedPart]
    coded: list[CodedView]
    path: PathCode


def _backlog_notes(loaded: LoadedIndex) -> list[str]:
    """Tell the reader about the cases that are still being indexed."""
    notes = []
    if loaded.unindexed:
        cases = counted(len(loaded.unindexed), "case")
        notes.append(f"The slides of {cases} are not indexed yet, so were not compared.")
    if loaded.sampled_cases:
        cases = counted(loaded.sampled_cases, "case")
        notes.append(f"Only a sample of the tissue of {cases} is indexed so far.")
    return notes


def search_image(
    served: ServedLibrary,
    loaded: LoadedIndex,
    query: Query,
    scope: SearchScope,
    paper_methods: PaperMethods,
    progress: Progress,
) -> ImageResult:
    """Score every case against the query's views.

    Resemblance alone ranks the cases, unless a model reads the path and its shares count.
    """
    result, index, options = image_not_searched(served, query), loaded.index, query.options
    encoder, codes = loaded.query_encoder, loaded.encoders.view_codes
    left_out = unusable_slides(
        query, loaded.encoders.frozen.encoder, encoder.scale if encoder else None
    )
    if all(region.slide.fingerprint in query.other_stains for region in query.regions):
        return replace(result, unfamiliar=True, notes=list(left_out.values()))
    if encoder is None:
        return replace(result, notes=[*left_out.values(), *_backlog_notes(loaded)])

    # Encode the views that can be compared.
    usable = {n: r for n, r in enumerate(query.regions) if r.slide.fingerprint not in left_out}
    found = encoder.encode(list(usable.values()), options.most_tiles, progress)
    encoded = dict(zip(usable, found, strict=True))
    distinct = {usable[n].key: view for n, view in encoded.items()}.values()
    done = sum(view.coverage.done for view in distinct)
    total = sum(view.coverage.total + view.unread_tiles for view in distinct)
    result = replace(result, done=done, total=total)
    if not (parts := [_PlacedPart(n, part) for n, view in encoded.items() for part in view.parts]):
        return replace(result, notes=list(left_out.values()) or [NO_TISSUE])

    # Ask the model, if there is one, and decide whether its shares count.
    amounts = [own.part.tissue_um2 for own in parts]
    unmarked = TissueQuery.of([own.part.look for own in parts], amounts)
    unfamiliar = index.is_unfamiliar(unmarked, scope.others)
    output = vote = guess = shares = None
    if codes:
        left_out = unusable_slides(query, codes.model.encoder, codes.model.scale) | left_out
        fine = {n: v for n, v in encoded.items() if usable[n].slide.fingerprint not in left_out}
        if output := _run_model(codes, fine):
            learned = served.present_labels(codes.model).shares(output.path.shares)
            vote = ModelVote.of(served, query, scope, codes.model, learned)
            shares = None if vote.refusal or unfamiliar else vote.shares
            guess = ModelGuess(shares, None, vote.unfiltered) if shares else None

    # Score the cases.
    by_look = encoder.apply_marks(unmarked, query.like, query.unlike)
    paired, paired_parts = by_look, parts
    if output and guess and options.order == "diagnosis":  # pair what the model attended to
        attended = TissueQuery.of([own.part.look for own in output.parts], output.path.attention)
        paired, paired_parts = encoder.apply_marks(attended, query.like, query.unlike), output.parts
        guess = guess._replace(attended=paired)
    ranked = index.rank(by_look, scope.allowed, guess, loaded.unindexed)
    result = replace(
        result,
        side=ranked.side,
        neighbours=ranked.neighbours,
        pairs_of=partial(index.pairs, paired, scope.allowed),
        part_view=cache(partial(_view_of, query, paired_parts)),
        vote=vote,
        is_trained=codes is not None,
        unfamiliar=unfamiliar,
        notes=[*left_out.values(), *_whole_slide_notes(query), *_backlog_notes(loaded)],
        attention=_by_view(len(query.regions), parts, amounts),
        tiles=[encoded.get(n, EncodedView()).tiles for n in range(len(query.regions))],
    )
    if output:
        result = _with_attention(result, output, shares is not None)
    result = _without_made_up_tiles(result, query)

    # The papers' methods replace the scores, but keep the pairs.
    if METHODS[options.method].image == "patches":
        side, notes = paper_methods.by_patches(loaded.encoders, query)
        notes = notes if notes or side else [NO_TISSUE]
        return replace(result, side=side, neighbours=None, vote=None, notes=notes)
    if codes and output and guess and guess.attended and codes.model.card.ranks_by_hash:
        side = paper_methods.by_hash_code(codes, output.path.hash_code, guess.shares)
        side = replace(ranked.side, scores=side.scores, likeness=side.likeness)
        return replace(result, side=side)
    return result


def similar_regions(
    served: ServedLibrary, query: Query, polygon: Polygon, top: int
) -> SimilarRegions:
    """Find the archived regions most like one region, which is the paper's ROI retrieval.

    Each case gives one region, so that ten matches are ten second opinions.
    """
    loaded, [region] = served.load_index(), query.regions
    index, encoder, notes = loaded.index, loaded.query_encoder, _backlog_notes(loaded)
    require_usable(query, loaded.encoders.frozen.encoder, encoder.scale if encoder else None)
    if encoder is None:
        return SimilarRegions(matches=[], notes=notes or [NO_OTHER_PATIENT])
    if (drawn := encoder.drawn_look(region, tuple((x, y) for x, y in polygon))) is None:
        return SimilarRegions(matches=[], notes=["This region shows no tissue."])

    scope, notes = served.scope(query), [*_whole_slide_notes(query, bool(polygon)), *notes]
    searched = real_view(View.of(query.views[0].slide_id, drawn.searched), region.slide)
    unmarked = TissueQuery.of([drawn.look], [1])
    marked = encoder.apply_marks(unmarked, query.like, query.unlike)
    best = index.regions(marked.looks[0], scope.allowed, top)
    pairs = index.pairs(marked, scope.allowed, [found.number for found in best])
    matches = [
        Match(
            case_id=case_id,
            score=score,
            labels=served.numbering.rows[number].labels,
            view=pairs[number].view,
            query_view=searched,
            resemblance=pairs[number].resemblance,
            has_report=served.numbering.rows[number].has_report,
        )
        for number, score, case_id in best
        if number in pairs
    ]
    if unfamiliar := index.is_unfamiliar(unmarked, scope.others):
        notes.insert(0, UNFAMILIAR)
    if not (matches or notes):
        notes = ["No case passes the filter." if query.options.where else NO_OTHER_PATIENT]
    matches = real_matches(served, matches)
    return SimilarRegions(matches=matches, searched=searched, unfamiliar=unfamiliar, notes=notes)


def _run_model(codes: ViewCodeCache, encoded: dict[int, EncodedView]) -> _ModelOutput | None:
    parts = [_PlacedPart(n, part) for n, view in encoded.items() for part in view.model_parts]
    coded = codes.code([own.part.region for own in parts])
    if not (path := [view.code for view in coded if view.code]):
        return None
    parts = [own for own, view in zip(parts, coded, strict=True) if view.code]
    fields = Counter(own.position for own in parts)
    code = codes.model.code_growing_path(path, [fields[own.position] for own in parts])
    return _ModelOutput(parts, [view for view in coded if view.code], code)


def _view_of(query: Query, parts: Sequence[_PlacedPart], number: int) -> View | None:
    view, part = query.views[parts[number].position], parts[number].part
    slide, rect = part.region.slide, part.region.rect
    is_own = rect == view.rect and slide.has_places
    return view if is_own else real_view(View.of(view.slide_id, rect), slide)


def _whole_slide_notes(query: Query, is_outlined: bool = False) -> list[str]:
    """Tell the reader who asked about a part of a slide that has no places."""
    names = {
        region.slide.path.name: None
        for region, view in zip(query.regions, query.views, strict=True)
        if not region.slide.has_places and (is_outlined or view.rect != region.rect)
    }
    return [f"The features of {x} have no coordinates, so all of it was compared." for x in names]


def _without_made_up_tiles(result: ImageResult, query: Query) -> ImageResult:
    """Drop the tiles of the slides that have no places, and the attention to them."""
    tiles, cells = list(result.tiles), list(result.cell_attention)
    for position, region in enumerate(query.regions):
        if not region.slide.has_places:
            tiles[position], cells[position] = TileRects(), b""
    return replace(result, tiles=tiles, cell_attention=cells)


def _by_view(count: int, parts: Sequence[_PlacedPart], weights: Sequence[float]) -> list[float]:
    """Sum the parts' weights for each view, and scale the sums to add up to 1."""
    sums = np.bincount([own.position for own in parts], weights, count)
    return list((sums / sums.sum()).tolist())


def _with_attention(result: ImageResult, output: _ModelOutput, has_shares: bool) -> ImageResult:
    """Add the tiles that the model read, and its attention to each view and quadrant."""
    path, count = output.path, len(result.attention)
    sizes = [len(view.tissue) for view in output.coded]
    levels = b""
    if has_shares:
        # Relative to even attention over the view, so that a view's size does not dim a tumour.
        gains = (path.attention * sizes).repeat(sizes)
        parts = np.concatenate(path.cell_attention) * gains[:, None, None].astype(np.float32)
        is_tissue = np.concatenate([view.tissue for view in output.coded]) >= MIN_TISSUE_SHARE
        highest = max(float(parts[is_tissue].max(initial=0)), 1e-12)
        scaled = (parts * (255 / highest)).round().clip(1, 255) * is_tissue
        levels = scaled.astype(np.uint8).tobytes()
    tiles, cells, start = [TileRects()] * count, [b""] * count, 0
    pairs = zip(output.parts, output.coded, strict=True)
    for position, group in groupby(pairs, lambda pair: pair[0].position):
        own = [view.tiles for _, view in group]
        tiles[position] = own[0] if len(own) == 1 else TileRects([r for part in own for r in part])
        end = start + 4 * len(tiles[position])
        cells[position], start = levels[start:end], end
    attention = _by_view(count, output.parts, path.attention.tolist())
    return replace(result, attention=attention, tiles=tiles, cell_attention=cells)
