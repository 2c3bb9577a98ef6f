"""One fold's methods: for slides, for reports, and for the two fused.

No report takes any part in the methods for slides.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
from cachetools import LRUCache, cached
from scipy.special import softmax

from napari_shir.atomic import scratch_folder
from napari_shir.errors import SlideError
from napari_shir.evaluation.answers import COSINE, PROBE, UNTRAINED, FoldMethod, FoldMethods
from napari_shir.evaluation.dataset import Corpus
from napari_shir.indexing.patches import PatchEmbedder, patch_scale
from napari_shir.indexing.tissue import scratch_indexes
from napari_shir.library import ArchivePath, Case, Library, case_slides
from napari_shir.metrics.labels import labels_of
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import Progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.search.fusion import FUSIONS, CaseOrder, SideScores, voted_among
from napari_shir.search.numbering import CaseNumbering
from napari_shir.search.scorers import ReportScorer
from napari_shir.search.text.text_model import TextModel, text_weight_for
from napari_shir.training.data.examples import Example, ExampleSource
from napari_shir.training.data.whole_slides import with_fields
from napari_shir.training.fitting import (
    FitContext,
    FittedModel,
    ModelBasis,
    fit_model,
    prepare_basis,
)
from napari_shir.training.text_training import can_learn, fit_linear, fit_text_model
from napari_shir.training.validation import rankings
from napari_shir.training.validation.rankings import Method, vector_method
from napari_shir.training.validation.trial import Trial

Paths = Sequence[ArchivePath]


@dataclass(frozen=True)
class SlideFold:
    """A fold's model, and the methods that it is compared with."""

    compared: FoldMethods
    model: TrainedModel
    trial: Trial | None
    source: ExampleSource


@contextmanager
def fold_indexes(
    library: Library,
    encoder: Encoder,
    cases: Sequence[Case],
    archives: Sequence[Collection[str]],
    source: ExampleSource,
) -> Iterator[Iterator[ArchiveIndex]]:
    """Yield a temporary index of all `cases` for each fold, fitted only on that fold's archive.

    `archives` holds each fold's case ids. The indexes come one at a time, to bound memory.
    """
    slides = case_slides(library)
    numbering = CaseNumbering(library, {case.case_id: case.labels for case in cases})
    fitted_on = [[slide for key in sorted(ids) for slide in slides[key]] for ids in archives]
    every = [slide for case in cases for slide in slides[case.case_id]]
    runtime = partial(source.runtime, encoder)
    with scratch_indexes(library, runtime, fitted_on, every, source.progress) as (made, report):
        source.problems |= dict.fromkeys(report.problems)

        def indexes() -> Iterator[ArchiveIndex]:
            for generation, ids in zip(made, archives, strict=True):
                index = ArchiveIndex(library, generation, numbering, scaled_on=ids)
                index.sync()
                yield index

        yield indexes()


@contextmanager
def trained_fold(
    start: ModelBasis, training: Paths, asking: Paths, context: FitContext
) -> Iterator[tuple[FittedModel, list[Example]]]:
    """Fit a model as `shir train` does, and yield it with the `asking` paths' examples.

    The examples' features can be read only inside the `with` block.
    """
    source = context.source
    basis, taught = prepare_basis(start, training, context)
    with scratch_folder("shir-fold-") as scratch:
        # A fine-tuned encoder's features serve only this fold: the library does not keep them.
        own = source.storing_in(Library(scratch)) if basis.tuned else source
        fitted = fit_model(basis, taught, replace(context, source=own))
        model = fitted.model
        read = with_fields(asking, context.index, model.scorer, source.progress)
        yield fitted, own.examples(model.encoder, model.scale, read, model.exact_windows)


def fit_slides(
    start: ModelBasis, case_order: CaseOrder, training: Paths, asking: Paths, context: FitContext
) -> SlideFold:
    """Train on the `training` paths, whose cases are then the archive for the `asking` ones."""
    source, index = context.source, context.index
    with trained_fold(start, training, asking, context) as (fitted, asked):
        model, progress = fitted.model, source.progress
        coded = rankings.code_cases(model, asked, "Scoring", progress)
        trained = rankings.model_ranking(model, index, case_order, coded, fitted.examples, progress)

    def untrained(paths: Paths, examples: list[Example]) -> list[Example]:
        """Make examples with the pretrained encoder, of the cases that every method can rank."""
        if fitted.basis.tuned or model.scorer or model.exact_windows:  # else the model's are those
            ids = {example.case.case_id for example in examples}
            plain = with_fields([path for path in paths if path.case.case_id in ids], index)
            examples = source.examples(model.pretrained, model.scale, plain, False)
        return [
            example
            for example in examples
            if any(index.whole_slide(view.region.slide.content_key) for view in example.query_views)
        ]

    queries, archive = untrained(asking, asked), untrained(training, fitted.examples)
    baselines = rankings.baseline_rankings(model.pretrained, index, case_order, queries, archive)
    names = (context.recipe.name, UNTRAINED, COSINE, PROBE)
    methods = {
        name: _fold_method(case_order, own.side)
        for name, own in zip(names, (trained, *baselines), strict=True)
    }
    candidates = [example.case for example in archive]
    by_hash = names[:1] if model.card.ranks_by_hash else ()
    compared = FoldMethods(methods, baselines.cosine.queries, candidates, by_hash)
    return SlideFold(compared, model, fitted.trial, source)


def _fold_method(case_order: CaseOrder, method: Method) -> FoldMethod:
    """Search once for each query, however many conditions and fused methods ask in turn."""
    search = cached(LRUCache(1), attrgetter("case_id"))(method)
    return lambda case, voters: voted_among(case_order, search(case), voters)


def patch_method(
    fold: SlideFold,
    case_order: CaseOrder,
    queries: Sequence[Case],
    candidates: Sequence[Case],
    library: Library,
    counts: tuple[int, int],
) -> FoldMethod:
    """Rank by the paper's patches. `counts` are how many are sampled and how many kept.

    A case without any patches scores 0.
    """
    cases, encoder = [*candidates, *queries], fold.model.encoder
    slides = case_slides(library)
    scale = patch_scale(library, (slide for case in cases for slide in slides[case.case_id]))
    vectors = np.zeros((len(cases), encoder.network_channels), np.float32)
    with scratch_folder("shir-patches-") as scratch:
        runtime = partial(fold.source.runtime, encoder)
        coder = PatchEmbedder(encoder, runtime, scale, *counts, scratch)
        for number, case in enumerate(cases):
            with suppress(SlideError):
                if (vector := coder.vector(slides[case.case_id])) is not None:
                    vectors[number] = vector
            fold.source.progress("Encoding patches", number + 1, len(cases))
    return _fold_method(case_order, vector_method(case_order, candidates, queries, vectors))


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
        self._scorer = ReportScorer.of(
            case_order, self.archive, corpus.rules, self.model, lambda ids: dict(corpus.texts)
        )
        self._methods: dict[str, FoldMethod] = {}

    def method(self, name: str) -> FoldMethod:
        """Rank by the method of `ReportScorer` that has this name."""
        method = _fold_method(self._case_order, partial(self._side, name))
        return self._methods.setdefault(name, method)

    def _side(self, name: str, case: Case) -> SideScores:
        if name == "doc2vec":
            return self._scorer.doc2vec(self._corpus.texts[case.case_id])
        return getattr(self._scorer, name)(self._corpus.reports[case.case_id].analysis)

    def probe(self, queries: Sequence[Case]) -> FoldMethod:
        """Rank by a logistic regression on tf-idf alone."""
        cases = [report.case for report in self.archive]
        model = fit_linear(self.archive, labels_of(cases), findings={})
        analyses = [self._corpus.reports[case.case_id].analysis for case in (*cases, *queries)]
        posteriors = softmax(model.logits(analyses), axis=1)
        method = vector_method(self._case_order, cases, queries, posteriors, model.card.labels)
        return _fold_method(self._case_order, method)

    def fused(self, image: FoldMethod, fusion: str = "scores", text: str = "default") -> FoldMethod:
        """Fuse a method for slides with one for reports, with the weight that the engine uses."""
        weight = text_weight_for(fusion, self.model if text == "default" else None)
        fuse, by_text = partial(FUSIONS[fusion], self._case_order), self.method(text)
        return lambda case, voters: fuse(image(case, voters), by_text(case, voters), weight)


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
    name: str, image: FoldMethod, patches: FoldMethod | None, plain: ReportFold, masked: ReportFold
) -> dict[str, FoldMethod]:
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
        methods |= {
            "paper": plain.fused(patches, "ranks", "doc2vec"),
            "paper-masked": masked.fused(patches, "ranks", "doc2vec"),
            "patches": patches,
        }
    return methods | {
        "doc2vec": plain.method("doc2vec"),
        "doc2vec-masked": masked.method("doc2vec"),
        "categories": plain.method("categories"),
    }
