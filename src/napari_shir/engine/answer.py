"""From a query's sides to the matches and the differential."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from napari_shir.api.types import MAX_TOP, Diagnosis, Match, Recommendation
from napari_shir.engine.asking import AskedImage, AskedText, ask_image, ask_text, unasked
from napari_shir.engine.model_vote import are_calibrated, offered_shares, vote_notes
from napari_shir.engine.queries import Query, require_within
from napari_shir.engine.serving import Serving
from napari_shir.engine.snapshot import Snapshot
from napari_shir.library.archive import case_paths
from napari_shir.paths import View
from napari_shir.search.fusion import (
    EVEN_TEXT_WEIGHT,
    PAPER_TEXT_WEIGHT,
    fuse_ranks,
    fuse_scores,
    standing,
)
from napari_shir.search.path_index import Found
from napari_shir.search.ranking import NEIGHBOURS, Ranking
from napari_shir.search_options import METHODS, SearchOptions
from napari_shir.wording import NO_OTHER_PATIENT, UNFAMILIAR, counted

_MAX_DIAGNOSES = 10
_MATCHES_PER_DIAGNOSIS = 3
_MATCHING_STANDING = 0.8  # a side "matched" a case that is in its top fifth
_FUSIONS = {"scores": fuse_scores, "ranks": fuse_ranks}
_NO_REAL_MATCH = "No report shares enough with the text to suggest a diagnosis."

_Best = Callable[[int, str | None], list[Found]]  # so many, of a label or of any


@dataclass(frozen=True)
class _Ranked:
    best: _Best
    voters: _Best  # likewise, of the cases that count in the differential
    shares: dict[str, float] | None
    sides_of: Callable[[int], tuple[str, ...]] = lambda number: ("image",)
    is_quoted: Callable[[int], bool] = lambda number: False


def answer(serving: Serving, query: Query, top: int, options: SearchOptions) -> Recommendation:
    require_within("matches", top, MAX_TOP)
    query = replace(query, blinding=options.blinding)
    images = serving.images() if query.regions and METHODS[options.method].image else None
    snapshot, scope = serving.snapshot, serving.scope(query, options.where)
    image = unasked(serving, query)
    if images:
        image = ask_image(serving, images, snapshot, query, scope, options)
    text = ask_text(serving, snapshot, query, scope, options)
    has_image = bool(image.side or image.path)
    if has_image and text.side and not text.matching.any():  # it would only add noise
        text = AskedText(notes=["No report matches the text, so only the image was compared."])
    weight = _text_weight(snapshot, options) if has_image and text.side else float(bool(text.side))
    notes = [*image.notes, *text.notes]
    result = Recommendation(
        matches=[],
        differential=[],
        attention=image.attention,
        tiles=image.tiles,
        neighbours=0,
        trained=image.is_trained or (text.is_trained and not has_image),
        text_weight=weight,
        notes=notes,
    )
    if not (has_image or text.side):
        return result

    rows, unfamiliar = serving.register.rows, image.unfamiliar and weight < 1
    parts = ((image.vote, weight < 1 and not image.unfamiliar), (text.vote, weight > 0))
    votes = [vote for vote, is_counted in parts if vote and is_counted]
    with serving.lock:
        allowed = scope.allowed
        if len(allowed) < len(rows):  # the library has changed meanwhile
            allowed = np.pad(allowed, (0, len(rows) - len(allowed)))
        if image.path and not (image.side or text.side):
            ranking = image.path.images.index.rank(image.path.vector, allowed)
            ranked = _Ranked(ranking.best, ranking.best, image.path.shares)
        else:
            ranked = _rank_all(snapshot, image, text, weight, options, allowed)
        best = ranked.best(max(top, NEIGHBOURS), None)[:top]
        neighbours = ranked.voters(NEIGHBOURS, None)
        counts = Counter(label for found in neighbours for label in rows[found.number].labels)
        shares = (ranked.shares or {}) if neighbours and not unfamiliar else {}
        shares = offered_shares(shares, votes)
        # Of labels that tie, that of the nearer case comes first.
        labels = sorted({**counts, **shares}, key=lambda x: (-shares.get(x, 0), -counts[x]))
        labels = [] if unfamiliar else labels[:_MAX_DIAGNOSES]
        best_of = ranked.best if shares else ranked.voters
        by_label = {label: best_of(_MATCHES_PER_DIAGNOSIS, label) for label in labels}
        shown = {found.number: found for part in (best, *by_label.values()) for found in part}
        path = image.path
        views = path.images.most_alike_views(list(shown), path.look, path.vector) if path else None
    matches = _matches(serving, list(shown.values()), views, text, ranked)

    if unfamiliar:
        notes.append(UNFAMILIAR)
    if best and not neighbours:
        notes.append(_NO_REAL_MATCH)
    elif uncounted := len(set(best[:NEIGHBOURS]) - set(neighbours)):
        notes.append(f"The differential leaves out {counted(uncounted, 'weakly matching case')}.")
    if not best and not (has_image and serving.tally.pending_cases):
        notes.append("No case passes the filter." if options.where else NO_OTHER_PATIENT)
    if labels:
        notes += vote_notes(votes, bool(shares), counts)
    differential = [
        Diagnosis(
            label=label,
            share=shares.get(label),
            count=counts[label],
            matches=tuple(matches[found.number] for found in own),
        )
        for label, own in by_label.items()
    ]
    return result.model_copy(
        update={
            "matches": [matches[found.number] for found in best],
            "differential": differential,
            "neighbours": len(neighbours),
            "calibrated": bool(shares) and are_calibrated(votes, counts),
            "unfamiliar": unfamiliar,
            "notes": notes,
        }
    )


def _text_weight(snapshot: Snapshot, options: SearchOptions) -> float:
    if options.text_weight is not None:
        return options.text_weight
    method = METHODS[options.method]
    model = snapshot.reports.model if method.text == "terms" else None
    if method.fusion == "ranks":
        return model.card.rank_text_weight if model else PAPER_TEXT_WEIGHT
    return model.card.score_text_weight if model else EVEN_TEXT_WEIGHT


def _rank_all(
    snapshot: Snapshot,
    image: AskedImage,
    text: AskedText,
    weight: float,
    options: SearchOptions,
    allowed: NDArray[np.bool_],
) -> _Ranked:
    """Fusion weighs each case against all the others, so it scores every one.

    A text alone offers the reports that have any of it, and those that really match vote.
    Beside an image, a case takes part by its tissue or by a report that really matches.
    """
    roster, numbers = snapshot.roster, snapshot.numbers
    by_image = image.side or (image.path.side(snapshot) if image.path else None)
    if by_image and image.unfamiliar:  # such tissue has no diagnosis to add to the text's
        by_image = replace(by_image, shares=None)
    side = by_image or text.side
    if by_image and text.side:
        side = _FUSIONS[METHODS[options.method].fusion](roster, by_image, text.side, weight)
    assert side
    parts = (("image", by_image, 1 - weight), ("report", text.side, weight))
    standings = {name: standing(own.scores) for name, own, part in parts if own and part}
    places: dict[int, int] = {}  # in the roster, by number
    offered = voting = quoted = allowed[numbers]
    if text.side and text.side.overlap and "image" not in standings:
        offered = quoted = offered & (text.side.overlap.coverage > 0)
        voting = text.matching
    elif text.side:
        quoted = text.matching
        if "report" in standings:
            standings["report"][~text.matching] = np.nan
        offered = voting = offered & (text.matching | ~np.isnan(standings["image"]))

    def best(ranking: Ranking, count: int, label: str | None) -> list[Found]:
        hits = ranking.best(count, label)
        places.update((numbers[hit.path], hit.path) for hit in hits)
        return [Found(numbers[hit.path], hit.score, hit.case.case_id) for hit in hits]

    def sides_of(number: int) -> tuple[str, ...]:
        values = {name: float(part[places[number]]) for name, part in standings.items()}
        own = {name: value for name, value in values.items() if not np.isnan(value)}
        bar = min(_MATCHING_STANDING, max(own.values()))
        return tuple(name for name, value in own.items() if value >= bar)

    every = roster.rank(np.where(offered, side.scores, np.nan))
    voters = replace(every, order=every.order[voting[every.order]])
    return _Ranked(
        partial(best, every),
        partial(best, voters),
        side.shares,
        sides_of,
        lambda number: bool(quoted[places[number]]),
    )


def _matches(
    serving: Serving,
    shown: Sequence[Found],
    views: dict[int, View] | None,
    text: AskedText,
    ranked: _Ranked,
) -> dict[int, Match]:
    """By number. With no `views`, each case shows the start of its first path."""
    rows = {found.number: serving.register.rows[found.number] for found in shown}
    ids = {found.case_id: found.number for found in shown}
    if views is None:
        cases = case_paths(serving.library, ids)
        views = {ids[case.row.case_id]: case.paths[0].views[0] for case in cases if case.paths}
    quoted = [case_id for case_id, number in ids.items() if ranked.is_quoted(number)]
    texts = serving.library.reports.texts(quoted) if text.side else {}
    passages = dict(zip(texts, text.passages_of(list(texts.values())), strict=True))
    return {
        number: Match(
            case_id=case_id,
            score=score,
            labels=rows[number].labels,
            view=views.get(number),
            has_report=rows[number].has_report,
            sides=ranked.sides_of(number),
            passage=passages.get(case_id, ""),
        )
        for number, score, case_id in shown
    }
