"""One fold's methods for slides. No report takes any part in them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_shir.atomic import scratch_folder
from napari_shir.errors import SlideError
from napari_shir.evaluation.methods import COSINE, PROBE, UNTRAINED, FoldMethods
from napari_shir.indexing.patches import PatchCoder, patch_scale
from napari_shir.indexing.tissue import scratch_indexes
from napari_shir.library import Case, Library
from napari_shir.library.cases.archive import ArchivePath, case_slides
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import Progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.search.fusion import CaseOrder
from napari_shir.search.numbering import CaseNumbering
from napari_shir.search.ranking import CaseIndex
from napari_shir.search.scorers import PathScorer
from napari_shir.training.data.examples import Example, ExampleSource
from napari_shir.training.data.whole_slides import with_fields
from napari_shir.training.fitting import Fitted, ModelBasis, Trial, fit_model, settle_basis
from napari_shir.training.recipes import Recipe
from napari_shir.training.validation.baselines import baseline_rankings
from napari_shir.training.validation.rankings import (
    Method,
    code_cases,
    model_ranking,
    untrained_ranking,
)


@dataclass(frozen=True)
class SlideFold:
    """A fold's model, and the methods that it is compared with."""

    contest: FoldMethods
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
    """For each archive's case ids, a temporary index of all `cases` that only those have shaped.

    They come one at a time, so that one fold's vectors are in memory at once.
    """
    slides, numbering = (
        case_slides(library),
        CaseNumbering(library, {c.case_id: c.labels for c in cases}),
    )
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
    index: ArchiveIndex,
    start: ModelBasis,
    recipe: Recipe,
    training: Sequence[ArchivePath],
    asking: Sequence[ArchivePath],
    source: ExampleSource,
) -> Iterator[tuple[Fitted, list[Example]]]:
    """A model, fitted as `shir train` fits it, and the `asking` paths' cases as it reads them.

    The examples' features can be read until this ends.
    """
    progress = source.progress
    basis, taught = settle_basis(start, training, recipe, source, index, progress)
    with scratch_folder("shir-fold-") as scratch:
        # A fine-tuned encoder's features serve only this fold: the library does not keep them.
        own = source.storing_in(Library(scratch)) if basis.tuned else source
        fitted = fit_model(basis, taught, recipe, own, index, progress)
        model = fitted.model
        read = with_fields(asking, index, model.scorer, progress)
        yield fitted, own.examples(model.encoder, model.scale, read, model.exact_windows)


def fit_slides(
    index: ArchiveIndex,
    start: ModelBasis,
    recipe: Recipe,
    case_order: CaseOrder,
    training: Sequence[ArchivePath],
    asking: Sequence[ArchivePath],
    source: ExampleSource,
) -> SlideFold:
    """Train on the `training` paths, whose cases are then the archive for the `asking` ones."""
    with trained_fold(index, start, recipe, training, asking, source) as (fitted, asked):
        model, progress = fitted.model, source.progress
        coded = code_cases(model, asked, "Scoring", progress)
        trained = model_ranking(model, index, case_order, coded, fitted.examples, progress)

    def untrained(paths: Sequence[ArchivePath], among: Sequence[Case]) -> list[Example]:
        """Only the cases that every method can rank."""
        ids = {case.case_id for case in among}
        plain = with_fields([path for path in paths if path.case.case_id in ids], index)
        return [
            example
            for example in source.examples(model.pretrained, model.scale, plain, False)
            if any(index.whole_slide(view.region.slide.content_key) for view in example.joined)
        ]

    queries = untrained(asking, trained.queries)
    archive = untrained(training, [example.case for example in fitted.examples])
    cosine, probe = baseline_rankings(model.pretrained, case_order, queries, archive)
    methods = {
        recipe.name: trained.side,
        UNTRAINED: untrained_ranking(index, case_order, queries).side,
        COSINE: cosine.side,
        PROBE: probe.side,
    }
    contest = FoldMethods(methods, cosine.queries, [example.case for example in archive])
    return SlideFold(contest, model, fitted.trial, source)


def patch_method(
    fold: SlideFold,
    case_order: CaseOrder,
    queries: Sequence[Case],
    candidates: Sequence[Case],
    library: Library,
    counts: tuple[int, int],
    progress: Progress,
) -> Method:
    """`counts` are the patches sampled and kept. A case without any scores 0."""
    cases, encoder = [*candidates, *queries], fold.model.encoder
    slides = case_slides(library)
    scale = patch_scale(library, (slide for case in cases for slide in slides[case.case_id]))
    vectors = np.zeros((len(cases), encoder.network_channels), np.float32)
    with scratch_folder("shir-patches-") as scratch:
        runtime = partial(fold.source.runtime, encoder)
        coder = PatchCoder(encoder, runtime, scale, *counts, scratch)
        for number, case in enumerate(cases):
            with suppress(SlideError):
                if (vector := coder.vector(slides[case.case_id])) is not None:
                    vectors[number] = vector
            progress("Encoding patches", number + 1, len(cases))
    sides = PathScorer(case_order, CaseIndex(candidates, vectors[: len(candidates)]))
    vector_of = dict(zip((case.case_id for case in cases), vectors, strict=True))
    return lambda case: sides.side(vector_of[case.case_id])
