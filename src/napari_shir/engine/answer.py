"""Makes a `Recommendation` from the searches by image and by text, a query's two *sides*."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_shir.api.types import MAX_TOP, Diagnosis, Match, Recommendation, likely_labels
from napari_shir.engine.image_result import ImageResult, image_not_searched
from napari_shir.engine.model_vote import are_calibrated, offered_shares, vote_notes
from napari_shir.engine.queries import Query, require_within
from napari_shir.engine.served_library import SearchScope, ServedLibrary
from napari_shir.engine.text_query import TextResult, search_text
from napari_shir.library.cases.archive import case_paths
from napari_shir.options import METHODS, SearchOptions
from napari_shir.search.fusion import FUSIONS, standing
from napari_shir.search.numbering import RankedCase
from napari_shir.search.ranking import NEIGHBOURS, Scores
from napari_shir.search.text.text_model import text_weight_for
from napari_shir.wording import NO_OTHER_PATIENT, UNFAMILIAR, counted

_MAX_DIAGNOSES = 10
_MATCHES_PER_DIAGNOSIS = 3
_MATCHING_STANDING = 0.8  # a side "matched" a case that is in its top fifth
_NO_REAL_MATCH = "No report shares enough with the text to suggest a diagnosis."


@dataclass(frozen=True)
class _Ranking:
    """The two sides' scores as one ranking. Cases go by their numbers in the `CaseNumbering`."""

    scores: Scores  # NaN for a case that is not offered
    voters: Scores  # the same, NaN also for a case that does not count in the differential
    shares: dict[str, float] | None
    neighbours: Sequence[RankedCase] | None = None  # None to take the best of the voters
    sides_of: Callable[[list[int]], list[tuple[str, ...]]] = lambda own: [("image",)] * len(own)
    is_quoted: Callable[[int], bool] = lambda number: False


def answer(served: ServedLibrary, query: Query, top: int) -> Recommendation:
    """Rank the archive for a query's image, its text or both."""
    require_within("matches", top, MAX_TOP)
    options = query.options
    loaded = served.load_index() if query.regions and METHODS[options.method].image else None
    scope = served.scope(query)
    if loaded:
        image = served.images().search(served, loaded, query, scope)
    else:
        image = image_not_searched(served, query)
    text = search_text(served, query, scope)
    has_image = image.side is not None
    if has_image and text.side and not text.matching.any():  # it would only add noise
        text = TextResult(notes=["No report matches the text, so only the image was compared."])
    weight = _text_weight(scope, options) if has_image and text.side else float(bool(text.side))
    notes = [*image.notes, *text.notes]
    if loaded and not (loaded.query_encoder or notes or text.side):
        notes.append(NO_OTHER_PATIENT)
    result = Recommendation(
        matches=[],
        differential=[],
        attention=image.attention,
        tiles=image.tiles,
        cell_attention=image.cell_attention,
        done=image.done,
        total=image.total,
        neighbours=0,
        trained=image.is_trained or (text.is_trained and not has_image),
        unfamiliar=image.unfamiliar and not text.side,
        text_weight=weight,
        notes=notes,
    )
    if not (has_image or text.side):
        return result

    # Rank the cases, and let the nearest of them and the models decide the differential.
    numbering, unfamiliar = served.numbering, has_image and image.unfamiliar and weight < 1
    parts = ((image, weight < 1 and not image.unfamiliar), (text, weight > 0))
    sides = [part for part, is_counted in parts if is_counted]
    votes = [part.vote for part in sides if part.vote]
    ranked = _rank(scope, image, text, weight, options)
    best = numbering.best(ranked.scores, top)
    neighbours = ranked.neighbours
    if neighbours is None:
        neighbours = numbering.best(ranked.voters, NEIGHBOURS)
    counts = numbering.count_labels(neighbours)
    shares = offered_shares((ranked.shares or {}) if best and not unfamiliar else {}, votes)
    shares = shares if neighbours or not text.side else {}
    # Where labels tie, the label of the nearer case comes first.
    labels = sorted({**counts, **shares}, key=lambda x: (-shares.get(x, 0), -counts[x]))
    labels = [] if unfamiliar else labels[:_MAX_DIAGNOSES]
    given = [part.side.voted for part in sides if part.side]
    voted = {label: max(own.get(label, 0) for own in given) for label in labels if shares}
    among = ranked.scores if shares else ranked.voters
    by_label = {label: numbering.best(among, _MATCHES_PER_DIAGNOSIS, label) for label in labels}
    likely = likely_labels({label: shares.get(label) for label in labels})
    look_alikes = _look_alikes(served, image, ranked, likely)
    shown = {x.number: x for part in (look_alikes, best, *by_label.values()) for x in part}
    matches = _matches(served, list(shown.values()), image, text, ranked)

    # Tell the reader what was left out, and why.
    if unfamiliar:
        notes.append(UNFAMILIAR)
    if text.side and best and not neighbours:
        notes.append(_NO_REAL_MATCH)
    elif text.side and (uncounted := len(set(best[:NEIGHBOURS]) - set(neighbours))):
        notes.append(f"The differential leaves out {counted(uncounted, 'weakly matching case')}.")
    if not best and not (loaded and loaded.unindexed):
        notes.append("No case passes the filter." if options.where else NO_OTHER_PATIENT)
    if labels:
        notes += vote_notes(votes, bool(shares), counts, voted)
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
            "look_alikes": [matches[found.number] for found in look_alikes],
            "neighbours": len(neighbours),
            "calibrated": bool(shares) and are_calibrated(votes, counts, voted),
            "unfamiliar": unfamiliar,
            "notes": notes,
        }
    )


def _look_alikes(
    served: ServedLibrary, image: ImageResult, ranked: _Ranking, likely: Sequence[str]
) -> list[RankedCase]:
    """Find the offered cases that look most alike, among those with no likely diagnosis."""
    if not (image.side and likely):
        return []
    count = min(len(ranked.scores), len(image.side.likeness))
    is_other = served.numbering.agreement(dict.fromkeys(likely, 1.0), count) == 0
    is_other &= ~np.isnan(ranked.scores[:count])
    likeness = np.where(is_other, image.side.likeness[:count], np.nan)
    found = served.numbering.best(likeness, _MATCHES_PER_DIAGNOSIS)
    return [case._replace(score=float(ranked.scores[case.number])) for case in found]


def _text_weight(scope: SearchScope, options: SearchOptions) -> float:
    if options.text_weight is not None:
        return options.text_weight
    method = METHODS[options.method]
    model = scope.snapshot.reports.model if method.text == "terms" else None
    return text_weight_for(method.fusion, model)


def _rank(
    scope: SearchScope, image: ImageResult, text: TextResult, weight: float, options: SearchOptions
) -> _Ranking:
    """Rank by the one side that a query has, or fuse the two.

    Fusion weighs each case against all the others, so it scores every one. A text alone offers the
    reports that share any term with it, and only those that really match vote. Beside an image, a
    case takes part by its tissue or by a report that really matches.
    """
    snapshot, allowed = scope.snapshot, scope.allowed
    if image.side and not text.side:
        count = min(len(allowed), len(image.side.scores))
        scores = np.where(allowed[:count], image.side.scores[:count], np.nan)
        return _Ranking(scores, scores, image.side.shares, image.neighbours)
    case_order, numbers = snapshot.case_order, snapshot.numbers
    by_image = image.side.take(numbers) if image.side else None
    if text.side and options.order == "resemblance":
        text = replace(text, side=replace(text.side, scores=text.side.likeness))
    side = by_image or text.side
    if by_image and text.side:
        side = FUSIONS[METHODS[options.method].fusion](case_order, by_image, text.side, weight)
    assert side
    parts = (("image", by_image, 1 - weight), ("report", text.side, weight))
    counted_scores = {name: own.scores for name, own, part in parts if own and part}
    offered = voting = quoted = allowed[numbers]
    if text.side and text.side.overlap and "image" not in counted_scores:
        offered = quoted = offered & (text.side.overlap.coverage > 0)
        voting = text.matching
    elif text.side:
        quoted = text.matching
        offered = voting = offered & (text.matching | ~np.isnan(counted_scores["image"]))

    places = snapshot.places

    def sides_of(shown: list[int]) -> list[tuple[str, ...]]:
        at = places[shown].tolist()
        standings = {name: standing(own, at) for name, own in counted_scores.items()}
        if len(standings) == 2:
            standings["report"][~text.matching[at]] = np.nan
        return [
            _matched({x: float(own[n]) for x, own in standings.items()}) for n in range(len(at))
        ]

    scores, voters = np.full((2, len(allowed)), np.nan, np.float32)
    own = side.likeness if options.order == "resemblance" else side.scores
    scores[numbers], voters[numbers] = np.where([offered, offered & voting], own, np.nan)
    return _Ranking(scores, voters, side.shares, None, sides_of, lambda n: bool(quoted[places[n]]))


def _matched(standings: dict[str, float]) -> tuple[str, ...]:
    """Name the sides that matched a case, given its standing in each. There is at least one."""
    own = {name: value for name, value in standings.items() if not np.isnan(value)}
    bar = min(_MATCHING_STANDING, max(own.values()))
    return tuple(name for name, value in own.items() if value >= bar)


def _matches(
    served: ServedLibrary,
    shown: Sequence[RankedCase],
    image: ImageResult,
    text: TextResult,
    ranked: _Ranking,
) -> dict[int, Match]:
    """Make the matches, by case number. A case with no pair shows its first path's first view."""
    rows = {found.number: served.numbering.rows[found.number] for found in shown}
    ids = {found.case_id: found.number for found in shown}
    pairs = image.pairs_of(list(rows))
    views = {number: pair.view for number, pair in pairs.items()}
    unpaired = [row.case_id for n, row in rows.items() if row.slide_ids and n not in pairs]
    cases = case_paths(served.library, unpaired)
    views |= {ids[case.row.case_id]: case.paths[0].views[0] for case in cases if case.paths}
    quoted = [case_id for case_id, number in ids.items() if ranked.is_quoted(number)]
    passages = text.passages_of(quoted)
    sides = dict(zip(rows, ranked.sides_of(list(rows)), strict=True))
    return {
        number: Match(
            case_id=case_id,
            score=score,
            labels=rows[number].labels,
            view=views.get(number),
            query_view=image.part_view(pairs[number].position) if number in pairs else None,
            resemblance=pairs[number].resemblance if number in pairs else None,
            has_report=rows[number].has_report,
            sides=sides[number],
            passage=passages.get(case_id, ""),
        )
        for number, score, case_id in shown
    }
