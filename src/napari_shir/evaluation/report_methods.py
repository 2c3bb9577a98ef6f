"""One fold's methods for reports, and for reports fused with slides."""

from collections.abc import Sequence

from scipy.special import softmax

from napari_shir.evaluation.answers import COSINE, PROBE, UNTRAINED, FoldMethods
from napari_shir.evaluation.dataset import Corpus
from napari_shir.library import Case
from napari_shir.metrics.labels import labels_of
from napari_shir.progress import Progress
from napari_shir.search.fusion import FUSIONS, CaseOrder
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.text_model import TextModel, text_weight_for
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
            self.model = fit_text_model(self.archive, corpus.rules, progress, trial).model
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

    def fused(self, image: Method, fusion: str = "scores", text: str = "default") -> Method:
        """Fuse a method for slides with one for reports, with the weight that the engine uses."""
        weight = text_weight_for(fusion, self.model if text == "default" else None)
        by_text = self.method(text)
        return lambda case: FUSIONS[fusion](self._case_order, image(case), by_text(case), weight)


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
        "ranks": plain.fused(image, "ranks"),
    }
    if patches:
        methods |= {"paper": plain.fused(patches, "ranks", "doc2vec"), "patches": patches}
    return methods | {other: plain.method(other) for other in ("doc2vec", "categories")}
