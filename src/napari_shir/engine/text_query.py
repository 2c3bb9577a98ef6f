"""Searches by text: scores the archive's reports by the chosen method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from napari_shir.engine.model_vote import ModelVote
from napari_shir.engine.queries import Query
from napari_shir.engine.served_library import SearchScope, ServedLibrary
from napari_shir.options import METHODS
from napari_shir.reports.analysis import analyse, is_whole_report
from napari_shir.search.fusion import SideScores
from napari_shir.search.ranking import Mask


@dataclass(frozen=True)
class TextResult:
    """What the search by text gives to an answer. Its arrays follow the `CaseOrder`."""

    side: SideScores | None = None
    is_trained: bool = False
    vote: ModelVote | None = None  # where a model gave shares
    notes: Sequence[str] = ()
    matching: Mask = field(default_factory=lambda: np.zeros(0, bool))  # allowed, and really match
    passages_of: Callable[[list[str]], dict[str, str]] = lambda case_ids: {}


def search_text(served: ServedLibrary, query: Query, scope: SearchScope) -> TextResult:
    """Score every report against the query's text. With no scores, a note may say why."""
    if not (query.text and (compared := METHODS[query.options.method].text)):
        return TextResult()
    reports = scope.snapshot.reports
    if not len(reports.index):
        return TextResult(notes=["No diagnosed case has a report, so the text was not compared."])
    typed, slips = query.text, dict[str, str]()
    if compared == "terms" and not is_whole_report(typed):
        typed, slips = reports.index.slips.corrected(typed)
    analysis = analyse(typed, scope.snapshot.rules)
    vote, model = None, reports.model
    if compared == "terms" and model and (shares := model.shares(analysis)):
        vote = ModelVote.of(served, query, scope, model, shares)
    numbers = scope.snapshot.numbers
    allowed, by_terms = scope.allowed[numbers], partial(reports.untrained, analysis)
    if vote and not vote.refusal:
        unfiltered = (vote.unfiltered & served.numbering.with_report[: len(scope.allowed)])[numbers]
        by_terms = partial(reports.diagnosed, analysis, vote.shares, allowed, unfiltered)
    side = {
        "terms": by_terms,
        "categories": partial(reports.categories, analysis),
        "doc2vec": partial(reports.doc2vec, query.text),
    }[compared]()
    assert side.overlap
    if allowed.any() and not side.overlap.coverage[allowed].any():
        which = "No report that passes the filter" if query.options.where else "No report"
        if compared == "categories":
            return TextResult(notes=[f"{which} states the same stage or invasion as the text."])
        return TextResult(notes=[f"{which} has any of these words."])
    return TextResult(
        side=side,
        notes=[f'Took "{slip}" for "{right}".' for slip, right in slips.items()],
        matching=side.overlap.matches(allowed),
        vote=vote,
        is_trained=model is not None,
        passages_of=partial(scope.snapshot.passages, analysis),
    )
