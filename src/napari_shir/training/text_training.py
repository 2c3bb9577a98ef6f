"""Fitting the model of reports. That is quick, so it is cross-validated on all the cases."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from napari_shir.library import Case, have_two_diagnoses
from napari_shir.library.models.files import dated_name
from napari_shir.library.models.learned_cases import LearnedCase
from napari_shir.metrics.calibration import Values, calibrated_losses, fit_temperature
from napari_shir.metrics.labels import MOST_LEARNED_LABELS, label_matrix, learned_labels
from napari_shir.metrics.splits import FOLDS, fold_numbers, patient_order
from napari_shir.progress import Progress, no_progress
from napari_shir.reports.analysis import Analysis
from napari_shir.reports.categories import Rules
from napari_shir.search.fusion import CaseOrder, SideScores, diagnosed_side, fuse_ranks, fuse_scores
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.report_cache import AnalysedReport
from napari_shir.search.text.report_index import ReportIndex
from napari_shir.search.text.text_model import TextCard, TextModel, text_features
from napari_shir.search.text.vocabulary import Vocabulary
from napari_shir.training.data.batches import draw_cases
from napari_shir.training.validation.chance import Predictions, at_chance
from napari_shir.training.validation.rankings import CaseRanking, Scores
from napari_shir.training.validation.trial import Trial

MAX_TRAINING_REPORTS = 4000
_VOCABULARY = 20_000
_FEWEST_PATIENTS_A_TERM = 3  # a rarer term may be somebody's name or accession number
_C = 30
_FEWEST_TO_VALIDATE = 10
_VALIDATED_QUERIES = 100  # a fold
# With more labels and reports than these a fit is slow, so fewer folds are tried, with one sizing.
_MANY_LABELS, _MANY_REPORTS, _FOLDS_OF_MANY = 32, 200, 2
_CAUTIOUS_TEMPERATURE = 1.5
_UNSEEN_LOGIT = -10.0
_FEWEST_TO_WEIGH = 20  # held-out cases with both a slide and a report
_FAR_STRONGER, _WEIGHT_OF_STRONGER = 0.15, 0.8  # a side's lead in MAP, and its weight then
_LEAST_GAIN = 0.01  # of MAP
_TEXT_WEIGHTS = [step / 10 for step in range(1, 10)]
# Categories can say all about one kind of label and be noise to another, so validation picks how
# large their features are, given their weights.
_CATEGORY_SIZES: dict[str, Callable[[float], float]] = {
    "by weight": lambda weight: weight,
    "none": lambda weight: 0,
    "all alike": lambda weight: 1,
}


@dataclass(frozen=True)
class FittedText:
    """A model of reports, with its cross-validated results if there were enough patients."""

    model: TextModel
    reports: Sequence[AnalysedReport]  # that it learned from
    predictions: Predictions | None = None  # cross-validated; None with too few patients
    # Average precisions by case id: its own, cross-validated, and those to set against them.
    scores: Scores = field(default_factory=dict)
    untrained: Scores = field(default_factory=dict)

    def learned_cases(self) -> dict[str, LearnedCase]:
        """Describe how each case was used, by its id, for the catalogue."""
        cases, scores = (report.case for report in self.reports), self.scores
        return {c.case_id: LearnedCase(c.labels, scores=scores.get(c.case_id, {})) for c in cases}

    def at_chance(self) -> str | None:
        """Say why the model is no better than chance, or return None if it is better."""

        def features(positions: list[int]) -> Values:
            analyses = [self.reports[position].analysis for position in positions]
            model = self.model
            return text_features(model.vocabulary, model.card.findings, analyses).toarray()

        return at_chance(self.predictions, [report.case for report in self.reports], features)


def can_learn(reports: Sequence[AnalysedReport]) -> bool:
    """Say whether these reports have at least two different diagnoses to learn."""
    return have_two_diagnoses(report.case for report in reports)


def fit_text_model(
    reports: Sequence[AnalysedReport], rules: Rules, progress: Progress, trial: Trial | None
) -> FittedText:
    """Fit a model of reports. A `trial` of slides decides how much it counts beside the image."""
    fitted = _cross_validated(reports, rules, progress)
    if trial is None:
        return fitted
    return replace(fitted, model=_with_validated_weights(fitted.model, trial, reports, rules))


def _cross_validated(
    reports: Sequence[AnalysedReport], rules: Rules, progress: Progress
) -> FittedText:
    """Fit a model with a category size and a temperature that cross-validation chooses."""
    labels = learned_labels(report.case for report in reports)
    reports, others = _to_learn_from(reports, labels)
    cases = [report.case for report in reports]
    dealt = fold_numbers(cases)
    if len({case.patient_key for case in cases}) < _FEWEST_TO_VALIDATE:
        return FittedText(_fit(reports, labels, rules, "by weight"), reports)

    is_slow = len(labels) > _MANY_LABELS and len(reports) > _MANY_REPORTS
    fold_count, sizings = (
        (_FOLDS_OF_MANY, ["by weight"]) if is_slow else (FOLDS, [*_CATEGORY_SIZES])
    )
    in_fold = (dealt == fold for fold in range(fold_count))
    splits = [([*compress(reports, own)], [*compress(reports, ~own)]) for own in in_fold]
    trials, logits_by_fold = defaultdict(list), defaultdict(list)  # both by sizing
    for fold, (asked, kept) in enumerate(splits):
        progress("Learning from reports", fold, fold_count + 1)
        for sizing in sizings:
            trials[sizing].append(trial := _fit(kept, labels, rules, sizing))
            logits_by_fold[sizing].append(trial.logits([report.analysis for report in asked]))
    in_turn = [report.case for asked, _ in splits for report in asked]
    truth, folds = label_matrix(in_turn, labels), np.sort(dealt)[: len(in_turn)]
    logits = {sizing: np.concatenate(parts) for sizing, parts in logits_by_fold.items()}

    def settings(among: NDArray[np.bool_]) -> tuple[str, float]:
        """Choose the sizing and the temperature that suit these cases."""
        sizing = min(logits, key=lambda s: calibrated_losses(logits[s][among], truth[among]).mean())
        return sizing, fit_temperature(logits[sizing][among], truth[among])

    trained: Scores = {}
    untrained: Scores = {}
    guessed = []
    for fold, (asked, kept) in enumerate(splits):
        sizing, temperature = settings(folds != fold)  # no case is scored by its own choice
        trial = _with_temperature(trials[sizing][fold], temperature)
        guessed.append(logits[sizing][folds == fold])
        patients = {report.case.patient_key for report in asked}
        archive = kept + [own for own in others if own.case.patient_key not in patients]
        with_model, without = _ranked(asked[:_VALIDATED_QUERIES], archive, rules, trial)
        trained |= with_model
        untrained |= without
    sizing, temperature = settings(np.ones(len(truth), bool))
    model = _with_temperature(_fit(reports, labels, rules, sizing), temperature)
    progress("Learning from reports", fold_count + 1, fold_count + 1)
    predictions = Predictions(in_turn, labels, np.concatenate(guessed))
    return FittedText(model, reports, predictions, trained, untrained)


def _to_learn_from(
    reports: Sequence[AnalysedReport], labels: Sequence[str]
) -> tuple[list[AnalysedReport], list[AnalysedReport]]:
    """Sample the reports that have one of these labels, and those that are only searched."""
    learned = set(labels)
    teaching = [report for report in reports if not learned.isdisjoint(report.case.labels)]
    cases = [
        replace(own.case, labels=tuple(filter(learned.__contains__, own.case.labels)))
        for own in teaching
    ]
    taken = sorted(draw_cases(cases, seed=0)[:MAX_TRAINING_REPORTS].tolist())
    others = [report for report in reports if learned.isdisjoint(report.case.labels)]
    others.sort(key=lambda report: patient_order(report.case))
    return [teaching[position] for position in taken], others[:MAX_TRAINING_REPORTS]


def _ranked(
    asked: Sequence[AnalysedReport],
    archive: Sequence[AnalysedReport],
    rules: Rules,
    model: TextModel,
) -> tuple[Scores, Scores]:
    """Score the archive's ranking for each of these reports, with the model and without."""
    case_order = CaseOrder([report.case for report in archive])
    index = ReportIndex.of([report.analysis for report in archive], rules)
    likeness = {own.case.case_id: index.likeness(own.analysis) for own in asked}

    def scores(shares_of: Callable[[Analysis], dict[str, float] | None]) -> Scores:
        sides = {
            key: diagnosed_side(case_order, likeness[key], shares_of(own.analysis))
            for key, own in zip(likeness, asked, strict=True)
        }
        return _average_precisions(case_order, [own.case for own in asked], sides)

    return scores(model.shares), scores(lambda _: None)


def _average_precisions(
    case_order: CaseOrder, queries: list[Case], sides: Mapping[str, SideScores]
) -> Scores:
    scores = CaseRanking(case_order, queries, lambda case: sides[case.case_id]).scores()
    return {key: {"MAP": own["MAP"]} for key, own in scores.items()}


def _with_temperature(model: TextModel, temperature: float) -> TextModel:
    fitted = {"temperature": temperature, "is_calibrated": True}
    return replace(model, card=model.card.model_copy(update=fitted))


def _shared_terms(reports: Sequence[AnalysedReport]) -> NDArray[np.intp]:
    """Choose the terms of the most patients. Hashing hides no word, so rare ones are dropped."""
    by_patient = defaultdict(list)
    for report in reports:
        by_patient[report.case.patient_key].append(report.analysis.terms)
    of_patients = [np.unique(np.concatenate(own)) for own in by_patient.values()]
    terms, counts = np.unique(np.concatenate(of_patients), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_VOCABULARY]
    return np.sort(terms[commonest[counts[commonest] >= _FEWEST_PATIENTS_A_TERM]])


def _fit(
    reports: Sequence[AnalysedReport], labels: tuple[str, ...], rules: Rules, sizing: str
) -> TextModel:
    findings = {
        f"{key}={value}": _CATEGORY_SIZES[sizing](category.weight)
        for key, category in rules.categories.items()
        if category.weight
        for value in category.values
    }
    return fit_linear(reports, labels, findings)


def fit_linear(
    reports: Sequence[AnalysedReport], labels: tuple[str, ...], findings: dict[str, float]
) -> TextModel:
    """Fit a logistic regression on tf-idf, and on category values with the sizes in `findings`.

    Of more `labels` than a model can learn, it takes the reports' `learned_labels`.
    """
    if len(labels) > MOST_LEARNED_LABELS:
        labels = learned_labels(report.case for report in reports)
    analyses = [report.analysis for report in reports]
    vocabulary = Vocabulary.of(analyses, _shared_terms(reports))
    features = text_features(vocabulary, findings, analyses)
    truth = label_matrix([report.case for report in reports], labels)
    rows, classes = np.nonzero(truth)  # a case with several labels is shared between them
    weight = np.zeros((features.shape[1], len(labels)), np.float32)
    bias = np.where(truth.any(0), 0, _UNSEEN_LOGIT).astype(np.float32)
    if len(seen := np.unique(classes)) > 1 and features.shape[1]:
        # Reports share so few telling terms that, unbalanced, the commonest label always wins.
        fitted = LogisticRegression(C=_C, class_weight="balanced", max_iter=200, tol=1e-3)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # labels can be rare
            fitted.fit(features[rows], classes, 1 / truth.sum(1)[rows])
        # With two labels, only the second has coefficients.
        own = seen[-len(fitted.intercept_) :]
        weight[:, own], bias[own] = fitted.coef_.T, fitted.intercept_
    card = TextCard(
        labels=labels, findings=findings, temperature=_CAUTIOUS_TEMPERATURE, is_balanced=True
    )
    return TextModel(dated_name("reports"), card, vocabulary, weight, bias)


def _with_validated_weights(
    model: TextModel, trial: Trial, reports: Sequence[AnalysedReport], rules: Rules
) -> TextModel:
    """Give a model the text weights that rank best in a large enough trial of slides."""
    images, report_of = trial.ranking, {report.case.case_id: report for report in reports}
    asked = [case for case in images.queries if case.case_id in report_of]
    case_order = images.case_order
    archived = {case.case_id for case in case_order.cases}
    kept = [report for report in reports if report.case.case_id in archived]
    if len(asked) < _FEWEST_TO_WEIGH or not can_learn(kept):
        return model
    text_trial = _cross_validated(kept, rules, no_progress).model
    texts = ReportScorer.of(case_order, kept, rules, text_trial)
    queries = [
        (case, images.side(case), texts.default(report_of[case.case_id].analysis)) for case in asked
    ]
    card = model.card
    by_score = choose_weight(fuse_scores, card.score_text_weight, case_order, queries)
    by_rank = choose_weight(fuse_ranks, card.rank_text_weight, case_order, queries)
    weights = {"score_text_weight": by_score, "rank_text_weight": by_rank}
    return replace(model, card=card.model_copy(update=weights))


def choose_weight(
    fuse: Callable[[CaseOrder, SideScores, SideScores, float], SideScores],
    usual: float,
    case_order: CaseOrder,
    queries: Sequence[tuple[Case, SideScores, SideScores]],
) -> float:
    """Choose the text's weight: the usual one, or one that favours a far stronger side.

    On a few dozen cases the best of nine weights is mostly the luckiest, so another is taken only
    if it is clearly better.
    """
    cases = [case for case, *_ in queries]

    def precisions(weight: float) -> Values:
        sides = {c.case_id: fuse(case_order, image, text, weight) for c, image, text in queries}
        scores = _average_precisions(case_order, cases, sides)
        return np.array([own["MAP"] for own in scores.values()])

    lead = precisions(1) - precisions(0)
    if abs(lead.mean()) >= _FAR_STRONGER and _is_clear(lead * np.sign(lead.mean())):
        usual = _WEIGHT_OF_STRONGER if lead.mean() > 0 else round(1 - _WEIGHT_OF_STRONGER, 1)
    found = {weight: precisions(weight) for weight in dict.fromkeys([usual, *_TEXT_WEIGHTS])}
    best = max(found, key=lambda weight: found[weight].mean())
    return best if _is_clear(found[best] - found[usual]) else usual


def _is_clear(gains: Values) -> bool:
    """Whether the mean gain in average precision passes two standard errors, and a little more."""
    return bool(gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5 + _LEAST_GAIN)
