"""A query's text, scored against the archive's reports as the chosen method has it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from napari_shir.engine.model_vote import Vote
from napari_shir.engine.queries import Query
from napari_shir.engine.serving import Scope, Serving
from napari_shir.engine.snapshot import CaseSnapshot
from napari_shir.options import METHODS, SearchOptions
from napari_shir.reports.analysis import analyse
from napari_shir.search.fusion import SideScores
from napari_shir.search.text.term_overlap import Mask


@dataclass(frozen=True)
class AskedText:
    """All that an answer takes from the query's text. Its arrays follow the `CaseOrder`."""

    side: SideScores | None = None
    is_trained: bool = False
    vote: Vote | None = None  # where a model gave shares
    notes: Sequence[str] = ()
    matching: Mask = field(default_factory=lambda: np.zeros(0, bool))  # allowed, and really match
    passages_of: Callable[[Sequence[str]], list[str]] = lambda texts: []


def ask_text(
    serving: Serving, snapshot: CaseSnapshot, query: Query, scope: Scope, options: SearchOptions
) -> AskedText:
    """It has no side where there is nothing to compare, and a note then says why."""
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
