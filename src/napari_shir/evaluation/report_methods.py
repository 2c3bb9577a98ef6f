"""One fold's methods for reports, and for reports fused with slides."""

from collections.abc import Sequence

from scipy.special import softmax

from napari_shir.evaluation.answers import COSINE, PROBE, UNTRAINED, FoldMethods
from napari_shir.evaluation.dataset import Corpus
from napari_shir.library import Case
from napari_shir.metrics.labels import labels_of
from napari_shir.progress import Progress
from napari_shir.search import fusion
from napari_shir.search.fusion import CaseOrder
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.text_model import TextModel
from napari_shir.training.fusion_weights import Fuse, with_validated_weights
from napari_shir.training.text_training import can_learn, fit_linear, fit_text_model
from napari_shir.training.validation.rankings import Method, vector_method
from napari_shir.training.validation.trial import Trial


class ReportFold:
    """Fits a model to one fold's archive of reports, and makes the methods that search it."""

    def __init__(
        self, corpus: Corpus, case_order: CaseOrder, trial: Trial | None, progress: Progress
    ) -> None:
        self._corpus, self._case_order = corpus, case_order
        ids = (case.case_id for case in case_order.cases)
        self.archive = [corpus.reports[key] for key in ids if key in corpus.reports]
        self.model: TextModel | None = None
        if can_learn(self.archive):
            fitted = fit_text_model(self.archive, corpus.rules, progress).model
            self.model = with_validated_weights(fitted, trial, self.archive, corpus.rules)
        self._scorer = ReportScorer(
            case_order, self.archive, corpus.rules, self.model, lambda ids: dict(corpus.texts)
        )

    def method(self, name: str) -> Method:
        """Rank by the method of `ReportScorer` that has this name."""
        if name == "doc2vec":
            return lambda case: self._scorer.doc2vec(self._corpus.texts[case.case_id])
        rank = getattr(self._scorer, name)
        return lambda case: rank(self._corpus.reports[case.case_id].analysis)

    def probe(self, queries: Sequence[Case]) -> Method:
        """Rank by a logistic regression on tf-idf alone."""
        cases = [report.case for report in self.archive]
        model = fit_linear(self.archive, labels_of(cases), findings={})
        analyses = [self._corpus.reports[case.case_id].analysis for case in (*cases, *queries)]
        posteriors = softmax(model.logits(analyses), axis=1)
        return vector_method(self._case_order, cases, queries, posteriors, model.card.labels)

    def fused(self, image: Method) -> Method:
        """Fuse the scores of slides and reports, as the engine does by default."""
        weight = self.model.card.score_text_weight if self.model else fusion.EVEN_TEXT_WEIGHT
        return self._fusing(fusion.fuse_scores, image, "default", weight)

    def fused_by_ranks(self, image: Method) -> Method:
        """Fuse the same two sides by their ranks."""
        weight = self.model.card.rank_text_weight if self.model else fusion.PAPER_TEXT_WEIGHT
        return self._fusing(fusion.fuse_ranks, image, "default", weight)

    def as_in_the_paper(self, patches: Method) -> Method:
        """Fuse patches and doc2vec by their ranks, with the paper's weight."""
        return self._fusing(fusion.fuse_ranks, patches, "doc2vec", fusion.PAPER_TEXT_WEIGHT)

    def _fusing(self, fuse: Fuse, image: Method, name: str, weight: float) -> Method:
        text = self.method(name)
        return lambda case: fuse(self._case_order, image(case), text(case), weight)


def text_methods(
    name: str, plain: ReportFold, masked: ReportFold, queries: list[Case]
) -> FoldMethods:
    """Gather the methods that rank by report alone. The model's is called `name`."""
    methods = {
        name: plain.method("default"),
        f"{name}-masked": masked.method("default"),
        **{other: plain.method(other) for other in (UNTRAINED, "doc2vec", "categories", COSINE)},
        PROBE: plain.probe(queries),
    }
    return FoldMethods(methods, queries, [report.case for report in plain.archive])


def fused_methods(
    name: str, image: Method, patches: Method | None, plain: ReportFold, masked: ReportFold
) -> dict[str, Method]:
    """Gather the methods that rank by slide and report together, and each side alone."""
    methods = {
        name: plain.fused(image),
        "image": image,
        "text": plain.method("default"),
        f"{name}-masked": masked.fused(image),
        "text-masked": masked.method("default"),
        "ranks": plain.fused_by_ranks(image),
    }
    if patches:
        methods |= {"paper": plain.as_in_the_paper(patches), "patches": patches}
    return methods | {other: plain.method(other) for other in ("doc2vec", "categories")}
