"""The product's own recipes, trained as `shir train` trains them, to compare the studies with."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from benchmarks.studies.cohort import require_whole
from benchmarks.studies.methods import PATH_LENGTHS, PATHS, Comparison, first
from torch import Tensor

from napari_shir.library import Case, Library
from napari_shir.library.archive import ArchivePath
from napari_shir.model.codes import ViewCode
from napari_shir.model.encoder import Encoder
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import no_progress
from napari_shir.training.examples import ExampleSource
from napari_shir.training.fitting import Basis, fit_model, settle_basis
from napari_shir.training.recipes import Recipe

WITHOUT_DRANET, DRANET_ALONE = "without DRA-Net", "DRA-Net alone"
# Other blends of one trained model. They need no training of their own.
_BLENDS = {
    WITHOUT_DRANET: {"dranet_vote": 0, "code": 0},
    DRANET_ALONE: {"dranet_vote": 1, "appearance": 0},
}
_FEWEST_EVIDENCE_TILES = 32  # no study uses the evidence map

Views = Mapping[str, list[ViewCode]]  # by case id


def by_product(
    recipe: Recipe,
    scale: float | None,
    library: Library,
    encoder: Encoder,
    archive: Sequence[ArchivePath],
    queries: Sequence[ArchivePath],
) -> Comparison:
    recipe = recipe.model_copy(update={"evidence_tiles": _FEWEST_EVIDENCE_TILES})
    source = ExampleSource(library, no_progress)
    basis = settle_basis(Basis(encoder, encoder, scale), archive, recipe, source, no_progress)
    with tempfile.TemporaryDirectory(prefix="shir-study-") as scratch:
        if basis.tuned:  # its features serve this fold alone
            source = source.storing_in(Library(scratch))
        model = fit_model(basis, archive, recipe, source, no_progress).model
        views = {
            example.case.case_id: [
                code for some in example.read(example.paths[0]) for code in model.code_views(some)
            ]
            for example in source.examples(
                model.encoder, model.scale, [*archive, *queries], model.exact_windows
            )
        }
    require_whole(list(source.problems))
    archived, asking = ([path.case for path in own] for own in (archive, queries))

    def similarity(ranker: TrainedModel, length: int | None = None) -> Tensor:
        starts = {case_id: own[:length] for case_id, own in views.items()}
        known = _vectors(ranker, views, archived, with_labels=True)
        return _vectors(ranker, starts, asking, with_labels=False) @ known.T

    return Comparison(
        {PATHS: similarity(model)}
        | {first(count): similarity(model, count) for count in PATH_LENGTHS}
        | {name: similarity(_blended(model, blend)) for name, blend in _BLENDS.items()}
    )


def _vectors(model: TrainedModel, views: Views, cases: Sequence[Case], with_labels: bool) -> Tensor:
    """A case with no tissue at the scale that the product chose is like no other."""
    coded = [case for case in cases if case.case_id in views]
    codes = model.code_paths([views[case.case_id] for case in coded])
    vectors = {
        case.case_id: model.with_labels(code.vector, case.labels if with_labels else ())
        for case, code in zip(coded, codes, strict=True)
    }
    nothing = np.zeros_like(codes[0].vector)
    return torch.from_numpy(np.stack([vectors.get(case.case_id, nothing) for case in cases]))


def _blended(model: TrainedModel, changes: Mapping[str, float]) -> TrainedModel:
    blend = model.card.blend.model_copy(update=changes)
    return replace(model, card=model.card.model_copy(update={"blend": blend}))
