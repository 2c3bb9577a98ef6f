"""The product's own recipes, trained as `shir train` trains them, to compare the studies with."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from benchmarks.studies.cohort import require_whole
from benchmarks.studies.methods import PATH_LENGTHS, PATHS, MethodOutput, first
from torch import Tensor

from napari_shir.evaluation.methods import fold_indexes, trained_fold
from napari_shir.library import Library
from napari_shir.library.cases.archive import ArchivePath
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.trained import TrainedModel
from napari_shir.search.fusion import CaseOrder
from napari_shir.training.data.examples import ExampleSource
from napari_shir.training.fitting import FitContext, ModelBasis
from napari_shir.training.recipes import Recipe
from napari_shir.training.validation.rankings import code_cases, model_ranking

WITHOUT_DRANET, DRANET_ALONE = "without DRA-Net", "DRA-Net alone"
_DRANET_VOTES = {WITHOUT_DRANET: 0, DRANET_ALONE: 1}  # these need no training of their own
_FEWEST_EVIDENCE_TILES = 32  # no study uses the evidence map
_NO_MATCH = -1  # the score of a case that has no tissue at the scale that the product chose


def by_product(
    recipe: Recipe,
    scale: float | None,
    library: Library,
    source: ExampleSource,
    encoder: Encoder,
    archive: Sequence[ArchivePath],
    queries: Sequence[ArchivePath],
) -> MethodOutput:
    """Train a recipe of the product on the archive, and score the queries as the engine does."""
    recipe = recipe.model_copy(update={"evidence_tiles": _FEWEST_EVIDENCE_TILES})
    start = ModelBasis(encoder, encoder, scale)
    case_order, asking = CaseOrder([path.case for path in archive]), [path.case for path in queries]
    cases, archived = [*case_order.cases, *asking], {case.case_id for case in case_order.cases}
    with ExitStack() as stack:
        (index,) = stack.enter_context(fold_indexes(library, encoder, cases, [archived], source))
        source.problems.clear()  # a slide of glass is no fault; training meets an unreadable one
        training = trained_fold(start, archive, queries, FitContext(recipe, source, index))
        fitted, asked = stack.enter_context(training)
        require_whole(list(source.problems))

        def similarity(model: TrainedModel, length: int | None = None) -> Tensor:
            starts = [replace(own, paths=[own.paths[0][:length]]) for own in asked]
            ranking = model_ranking(
                model, index, case_order, code_cases(model, starts), fitted.examples
            )
            scores = {case.case_id: ranking.side(case).scores for case in ranking.queries}
            nothing = np.full(len(archive), _NO_MATCH, np.float32)
            rows = np.stack([scores.get(case.case_id, nothing) for case in asking])
            return torch.from_numpy(rows).nan_to_num(_NO_MATCH)

        model = fitted.model
        return MethodOutput(
            {PATHS: similarity(model)}
            | {first(count): similarity(model, count) for count in PATH_LENGTHS}
            | {name: similarity(_voting(model, vote)) for name, vote in _DRANET_VOTES.items()}
        )


def _voting(model: TrainedModel, dranet_vote: float) -> TrainedModel:
    return replace(model, card=model.card.model_copy(update={"dranet_vote": dranet_vote}))
