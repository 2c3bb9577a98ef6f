"""A query's image and its text, each made ready to rank by, as the chosen method has it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from napari_shir.api.tile_rects import TileRects
from napari_shir.engine.images import Images
from napari_shir.engine.model_vote import Vote
from napari_shir.engine.queries import Query, unusable_slides
from napari_shir.engine.serving import Scope, Serving
from napari_shir.engine.snapshot import Snapshot
from napari_shir.engine.view_coder import CodedView
from napari_shir.model.codes import Floats, ViewCode, tile_shares, unit
from napari_shir.model.trained import TrainedModel
from napari_shir.reports.analysis import analyse
from napari_shir.search.fusion import Side
from napari_shir.search.overlap import Mask
from napari_shir.search.sides import without_diagnosis
from napari_shir.search_options import METHODS, SearchOptions
from napari_shir.wording import NO_TISSUE, counted


@dataclass(frozen=True)
class AskedPath:
    images: Images
    vector: Floats
    look: Floats
    shares: dict[str, float] | None

    def side(self, snapshot: Snapshot) -> Side:
        looks = without_diagnosis(self.vector, self.shares)
        scores, likeness = (self.images.index.scores(query) for query in (self.vector, looks))
        return Side(scores[snapshot.numbers], likeness[snapshot.numbers], self.shares)


@dataclass(frozen=True)
class _Asked:
    side: Side | None = None  # every case's score, where the method gives one
    is_trained: bool = False
    vote: Vote | None = None  # where a model gave shares
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class AskedImage(_Asked):
    path: AskedPath | None = None
    attention: list[float] = field(default_factory=list)
    tiles: list[TileRects] = field(default_factory=list)
    unfamiliar: bool = False


@dataclass(frozen=True)
class AskedText(_Asked):
    # In the roster's order: the allowed cases whose reports really match.
    matching: Mask = field(default_factory=lambda: np.zeros(0, bool))
    passages_of: Callable[[Sequence[str]], list[str]] = lambda texts: []


def pending_notes(serving: Serving) -> list[str]:
    if pending := serving.tally.pending_cases:
        return [
            f"The slides of {counted(pending, 'case')} are not indexed yet, so were not compared."
        ]
    return []


def ask_image(
    serving: Serving,
    images: Images,
    snapshot: Snapshot,
    query: Query,
    scope: Scope,
    options: SearchOptions,
) -> AskedImage:
    by_path = _ask_path(serving, images, snapshot, query, scope)
    if METHODS[options.method].image == "path":
        return by_path
    # Patches take each of the query's slides whole. The check for unlike tissue is the path's.
    coder, sides, problems = snapshot.patches(images.coder, options)
    left_out = unusable_slides(query, coder.scale)
    slides = {r.slide.fingerprint: r.slide for r in query.regions}
    vector = coder.vector([slide for key, slide in slides.items() if key not in left_out])
    notes = [*left_out.values(), *problems[:1]]
    if vector is None:
        return replace(unasked(serving, query), notes=notes or [NO_TISSUE])
    return replace(by_path, side=sides.side(vector, None), vote=None, notes=notes)


def unasked(serving: Serving, query: Query) -> AskedImage:
    return AskedImage(
        is_trained=serving.mark.state.active_model is not None and not query.text,
        attention=[0.0] * len(query.regions),
        tiles=[TileRects()] * len(query.regions),
    )


def _ask_path(
    serving: Serving, images: Images, snapshot: Snapshot, query: Query, scope: Scope
) -> AskedImage:
    model, labels = images.coder.model, images.labels
    left_out = unusable_slides(query, model.scale)
    usable = [region for region in query.regions if region.slide.fingerprint not in left_out]
    views = images.coder.code(usable)
    if left_out:
        coded = iter(views)
        views = [
            CodedView() if r.slide.fingerprint in left_out else next(coded) for r in query.regions
        ]
    if not (codes := [view.code for view in views if view.code]):
        return replace(unasked(serving, query), notes=list(left_out.values()) or [NO_TISSUE])
    path = model.code_growing_path(codes)
    attention = np.zeros(len(views))
    attention[[view.code is not None for view in views]] = path.attention
    look = path.attention @ labels.merged(np.array([code.look for code in codes]))
    asked = AskedPath(images, labels.merged(path.vector), look, labels.shares(path.shares))
    vote = side = None
    if asked.shares and isinstance(model, TrainedModel):
        vote = Vote.of(serving, scope, model, asked.shares)
    with serving.lock:
        unfamiliar = images.is_unfamiliar([view for view in views if view.code])
        if vote and vote.refusal and isinstance(model, TrainedModel):
            asked = _by_appearance(asked, codes, model.card.blend.appearance)
            if not model.card.blend.appearance:  # the paper's vectors hold only what was learned
                side = Side.untrained(images.look_scores(asked.look)[snapshot.numbers])
    return AskedImage(
        side=side,
        path=asked,
        vote=vote,
        is_trained=isinstance(model, TrainedModel),
        notes=[*left_out.values(), *pending_notes(serving)],
        attention=attention.tolist(),
        tiles=[view.tiles for view in views],
        unfamiliar=unfamiliar,
    )


def _by_appearance(path: AskedPath, codes: Sequence[ViewCode], weight: float) -> AskedPath:
    """With nothing that labels have shaped: no shares, no hash code and no tuned channels.

    Appearance ends both a vector, where it has this `weight`, and a look.
    """
    appearance = unit(tile_shares(codes) @ np.array([code.appearance for code in codes]))
    vector, look = (
        np.pad(appearance, (len(whole) - len(appearance), 0)) for whole in (path.vector, path.look)
    )
    return AskedPath(path.images, vector / (weight or 1) ** 0.5, look, None)


def ask_text(
    serving: Serving, snapshot: Snapshot, query: Query, scope: Scope, options: SearchOptions
) -> AskedText:
    if not (query.text and (compared := METHODS[options.method].text)):
        return AskedText()
    reports = snapshot.reports
    if not reports.reports:
        return AskedText(notes=["No diagnosed case has a report, so the text was not compared."])
    analysis = analyse(query.text, snapshot.rules)
    vote, model = None, reports.model
    if compared == "terms" and model and (shares := model.shares(analysis)):
        vote = Vote.of(serving, scope, model, shares)
    side = {
        "terms": partial(reports.untrained if vote and vote.refusal else reports.default, analysis),
        "categories": partial(reports.categories, analysis),
        "doc2vec": partial(reports.doc2vec, query.text),
    }[compared]()
    assert side.overlap
    allowed = scope.allowed[snapshot.numbers]
    if allowed.any() and not side.overlap.coverage[allowed].any():
        which = "No report that passes the filter" if options.where else "No report"
        if compared == "categories":
            return AskedText(notes=[f"{which} states the same stage or invasion as the text."])
        return AskedText(notes=[f"{which} has any of these words."])
    return AskedText(
        side=side,
        matching=side.overlap.matches(allowed),
        vote=vote,
        is_trained=model is not None,
        passages_of=partial(reports.index.passages, analysis),
    )
