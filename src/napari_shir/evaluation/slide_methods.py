"""One fold's methods for slides. No report takes any part in them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_shir.atomic import scratch_folder
from napari_shir.errors import SlideError
from napari_shir.evaluation.methods import COSINE, PROBE, Contest, Method, posterior_method
from napari_shir.library import Case, Library
from napari_shir.library.archive import ArchivePath, case_slides
from napari_shir.metrics.precision import labels_of
from napari_shir.model.codes import Model, UntrainedModel
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import Progress
from napari_shir.search.fusion import Roster
from napari_shir.search.ranking import CaseIndex
from napari_shir.search.sides import PathSides
from napari_shir.training.examples import ExampleSource
from napari_shir.training.fitting import Basis, Trial, fit_model, settle_basis
from napari_shir.training.patches import PatchCoder, patch_scale
from napari_shir.training.recipes import Recipe
from napari_shir.training.scale_probe import probe_posteriors
from napari_shir.training.validation import CodedCase, code_archive, index_of


@dataclass(frozen=True)
class SlideFold:
    contest: Contest
    model: TrainedModel
    trial: Trial | None
    source: ExampleSource


def fit_slides(
    library: Library,
    start: Basis,
    recipe: Recipe,
    roster: Roster,
    training: Sequence[ArchivePath],
    asking: Sequence[ArchivePath],
    progress: Progress,
) -> SlideFold:
    source = ExampleSource(library, progress)
    basis = settle_basis(start, training, recipe, source, progress)
    with scratch_folder("shir-fold-") as scratch:
        # A fine-tuned encoder's features serve only this fold: the library does not keep them.
        own = source.storing_in(Library(scratch)) if basis.tuned else source
        fitted = fit_model(basis, training, recipe, own, progress)
        model, trial = fitted.model, fitted.trial
        del fitted
        trained = _path_method(
            model, roster, *(code_archive(model, own, p) for p in (asking, training))
        )
    untrained = UntrainedModel(model.pretrained, model.scale)
    queries, archive = (code_archive(untrained, source, p) for p in (asking, training))
    asked, cases = [item.case for item in queries], [item.case for item in archive]
    means, labels = (
        np.stack([item.asking.vector for item in (*archive, *queries)]),
        labels_of(cases),
    )
    posteriors = probe_posteriors(means[: len(cases)], cases, means, labels)
    methods = {
        recipe.name: trained,
        COSINE: _path_method(untrained, roster, queries, archive),
        PROBE: posterior_method(roster, cases, asked, posteriors, labels),
    }
    return SlideFold(Contest(methods, asked, cases), model, trial, source)


def patch_method(
    fold: SlideFold,
    roster: Roster,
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
    sides = PathSides(roster, CaseIndex(candidates, vectors[: len(candidates)]))
    vector_of = dict(zip((case.case_id for case in cases), vectors, strict=True))
    return lambda case: sides.side(vector_of[case.case_id], None)


def _path_method(
    model: Model, roster: Roster, queries: Sequence[CodedCase], archive: Sequence[CodedCase]
) -> Method:
    """As the engine ranks. With the untrained model, this is the `cosine` baseline."""
    asked = {query.case.case_id: query.asking for query in queries}
    sides = PathSides(roster, index_of(model, archive))
    return lambda case: sides.side(asked[case.case_id].vector, asked[case.case_id].shares)
