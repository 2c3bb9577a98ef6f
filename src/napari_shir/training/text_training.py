"""Fitting the model of reports. It is quick, so every case validates it in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from napari_shir.library.model_files import dated_name
from napari_shir.library.records import have_two_diagnoses
from napari_shir.metrics.calibration import calibrated_losses, fit_temperature
from napari_shir.metrics.precision import label_matrix, labels_of
from napari_shir.metrics.splits import FOLDS, deal_folds, diagnosis_digest
from napari_shir.progress import Progress
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import Roster, diagnosed_side
from napari_shir.search.report_cache import CaseReport
from napari_shir.search.report_index import Vocabulary
from napari_shir.search.sides import ReportSides
from napari_shir.search.text_model import TextCard, TextModel, text_features
from napari_shir.training.batches import draw_cases
from napari_shir.training.validation import average_precision

MAX_TRAINING_REPORTS = 4000
_VOCABULARY = 20_000
_C = 30
_FEWEST_TO_VALIDATE = 10
_VALIDATED_QUERIES = 100  # a fold
_CAUTIOUS_TEMPERATURE = 1.5
_UNSEEN_LOGIT = -10.0
# Categories can say all about one kind of label and be noise to another, so validation picks how
# large their features are, given their weights.
_CATEGORY_SIZES: dict[str, Callable[[float], float]] = {
    "by weight": lambda weight: weight,
    "none": lambda weight: 0,
    "all alike": lambda weight: 1,
}


@dataclass(frozen=True)
class FittedText:
    model: TextModel
    reports: int
    untrained: dict[str, float]  # average precisions, to set against the model's own


def can_learn(reports: Sequence[CaseReport]) -> bool:
    return have_two_diagnoses(report.case for report in reports)


def fit_text_model(reports: Sequence[CaseReport], rules: Rules, progress: Progress) -> FittedText:
    taken = draw_cases([report.case for report in reports], seed=0)[:MAX_TRAINING_REPORTS]
    reports = [reports[position] for position in sorted(taken.tolist())]
    cases = [report.case for report in reports]
    labels, dealt = labels_of(cases), deal_folds(cases, FOLDS)
    if len({case.patient_key for case in cases}) < _FEWEST_TO_VALIDATE:
        return FittedText(_fit(reports, labels, rules, "by weight"), len(reports), {})

    splits = [
        (
            [report for report in reports if dealt[report.case.case_id] == fold],
            [report for report in reports if dealt[report.case.case_id] != fold],
        )
        for fold in range(FOLDS)
    ]
    trials: dict[str, list[TextModel]] = {sizing: [] for sizing in _CATEGORY_SIZES}
    for fold, (_, kept) in enumerate(splits):
        progress("Learning from reports", fold, FOLDS + 1)
        for sizing, models in trials.items():
            models.append(_fit(kept, labels, rules, sizing))
    truth = label_matrix([report.case for asked, _ in splits for report in asked], labels)
    logits = {
        sizing: np.concatenate(
            [
                m.logits([r.analysis for r in asked])
                for m, (asked, _) in zip(models, splits, strict=True)
            ]
        )
        for sizing, models in trials.items()
    }
    sizing = min(logits, key=lambda sizing: calibrated_losses(logits[sizing], truth).mean())
    calibration = {"temperature": fit_temperature(logits[sizing], truth)}

    trained, untrained = {}, {}
    for trial, (asked, kept) in zip(trials[sizing], splits, strict=True):
        trial = replace(trial, card=trial.card.model_copy(update=calibration))
        roster = Roster([report.case for report in kept])
        sides = ReportSides(roster, kept, rules, None, lambda ids: {})
        for report in asked[:_VALIDATED_QUERIES]:
            plain, key = sides.untrained(report.analysis), diagnosis_digest(report.case)
            learned = diagnosed_side(roster, plain.likeness, trial.shares(report.analysis))
            trained[key] = average_precision(report.case, roster, learned)
            untrained[key] = average_precision(report.case, roster, plain)
    model = _fit(reports, labels, rules, sizing)
    card = model.card.model_copy(update=calibration | {"average_precision": trained})
    progress("Learning from reports", FOLDS + 1, FOLDS + 1)
    return FittedText(replace(model, card=card), len(reports), untrained)


def _fit(
    reports: Sequence[CaseReport], labels: tuple[str, ...], rules: Rules, sizing: str
) -> TextModel:
    findings = {
        f"{key}={value}": _CATEGORY_SIZES[sizing](category.weight)
        for key, category in rules.categories.items()
        for value in category.values
    }
    return fit_linear(reports, labels, findings)


def fit_linear(
    reports: Sequence[CaseReport], labels: tuple[str, ...], findings: dict[str, float]
) -> TextModel:
    analyses = [report.analysis for report in reports]
    vocabulary = Vocabulary.of(analyses, _VOCABULARY)
    features = text_features(vocabulary, findings, analyses)
    truth = label_matrix([report.case for report in reports], labels)
    rows, classes = np.nonzero(truth)  # a case with several labels is shared between them
    weight = np.zeros((features.shape[1], len(labels)), np.float32)
    bias = np.where(truth.any(0), 0, _UNSEEN_LOGIT).astype(np.float32)
    if len(seen := np.unique(classes)) > 1 and features.shape[1]:
        # Reports share so few telling terms that, unbalanced, the commonest label always wins.
        fitted = LogisticRegression(C=_C, class_weight="balanced", max_iter=200, tol=1e-3)
        fitted.fit(features[rows], classes, 1 / truth.sum(1)[rows])
        # With two labels, only the second has coefficients.
        own = seen[-len(fitted.intercept_) :]
        weight[:, own], bias[own] = fitted.coef_.T, fitted.intercept_
    name = dated_name("reports")
    card = TextCard(labels=labels, findings=findings, temperature=_CAUTIOUS_TEMPERATURE)
    return TextModel(name, card, vocabulary, weight, bias)
