"""Choosing how much the text counts beside the image, on held-out patients."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from napari_shir.library import Case
from napari_shir.progress import no_progress
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import CaseOrder, SideScores, fuse_ranks, fuse_scores
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.report_cache import AnalysedReport
from napari_shir.search.text.text_model import TextModel
from napari_shir.training.text_training import can_learn, fit_text_model
from napari_shir.training.validation.rankings import average_precision, why_worse
from napari_shir.training.validation.trial import Trial

FEWEST_CASES = 20  # held out, with both a slide and a report
_WEIGHTS = [step / 10 for step in range(1, 10)]

Fuse = Callable[[CaseOrder, SideScores, SideScores, float], SideScores]


def with_validated_weights(
    model: TextModel, trial: Trial | None, reports: Sequence[AnalysedReport], rules: Rules
) -> TextModel:
    """Give a model the text weights that rank best in a large enough trial of slides."""
    if trial is None:
        return model
    images, report_of = trial.ranking, {report.case.case_id: report for report in reports}
    asked = [case for case in images.queries if case.case_id in report_of]
    case_order = images.case_order
    archived = {case.case_id for case in case_order.cases}
    kept = [report for report in reports if report.case.case_id in archived]
    if len(asked) < FEWEST_CASES or not can_learn(kept):
        return model
    text_trial = fit_text_model(kept, rules, no_progress).model
    texts = ReportScorer(case_order, kept, rules, text_trial, lambda ids: {})
    queries = [
        (case, images.side(case), texts.default(report_of[case.case_id].analysis)) for case in asked
    ]
    card = model.card
    by_score = choose_weight(fuse_scores, card.score_text_weight, case_order, queries)
    by_rank = choose_weight(fuse_ranks, card.rank_text_weight, case_order, queries)
    weights = {"score_text_weight": by_score, "rank_text_weight": by_rank}
    return replace(model, card=card.model_copy(update=weights))


def choose_weight(
    fuse: Fuse,
    usual: float,
    case_order: CaseOrder,
    queries: Sequence[tuple[Case, SideScores, SideScores]],
) -> float:
    """Return the best weight if it is clearly better than the usual one, or else the usual one."""
    precisions = {
        weight: {
            case.case_id: average_precision(case, case_order, fuse(case_order, image, text, weight))
            for case, image, text in queries
        }
        for weight in (usual, *_WEIGHTS)
    }
    best = max(precisions, key=lambda weight: np.mean(list(precisions[weight].values())))
    return best if why_worse(precisions[usual], precisions[best], "the best") else usual
