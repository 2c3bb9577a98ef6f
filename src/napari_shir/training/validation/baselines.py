"""The two plain rankings of slides that a model is measured against: cosine and a linear probe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_shir.library import Case
from napari_shir.metrics.precision import labels_of
from napari_shir.model.codes import Floats, tile_vectors, unit
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.ranking import CaseIndex
from napari_shir.search.scorers import PathScorer
from napari_shir.training.data.examples import Example, StoredView
from napari_shir.training.scale_probe import probe_posteriors
from napari_shir.training.validation.rankings import CaseRanking, Method


class Baselines(NamedTuple):
    """Both start from the mean of a case's unit tile vectors."""

    cosine: CaseRanking
    probe: CaseRanking


def baseline_rankings(
    encoder: Encoder, case_order: CaseOrder, asked: Sequence[Example], archive: Sequence[Example]
) -> Baselines:
    """The examples must hold this `encoder`'s features."""

    def mean(example: Example, views: Sequence[StoredView]) -> Floats:
        tiles = (tile_vectors(view) for some in example.read(views) for view in some)
        sums = [unit(own[:, : encoder.network_channels]).sum(0) for own in tiles]
        return unit(np.sum(sums, axis=0))

    queries, cases = ([example.case for example in own] for own in (asked, archive))
    means = np.stack([mean(example, example.joined) for example in (*archive, *asked)])
    owners, by_path = [], []
    for example, whole in zip(archive, means, strict=False):
        owners += [example.case] * len(example.paths)
        by_path += [mean(example, path) for path in example.paths] if example.paths[1:] else [whole]
    sides = PathScorer(case_order, CaseIndex(owners, np.stack(by_path)))
    mean_of = dict(zip((case.case_id for case in queries), means[len(cases) :], strict=True))
    labels = labels_of(cases)
    posteriors = probe_posteriors(means[: len(cases)], cases, means, labels)
    return Baselines(
        CaseRanking(case_order, queries, lambda case: sides.side(mean_of[case.case_id])),
        CaseRanking(
            case_order, queries, posterior_method(case_order, cases, queries, posteriors, labels)
        ),
    )


def posterior_method(
    case_order: CaseOrder,
    archive: Sequence[Case],
    queries: Sequence[Case],
    posteriors: Floats,
    labels: Sequence[str],
) -> Method:
    """Ranks by the dot product of posteriors: the archive's rows, then the queries'."""
    sides = PathScorer(case_order, CaseIndex(archive, posteriors[: len(archive)]))
    asked = dict(zip((case.case_id for case in queries), posteriors[len(archive) :], strict=True))

    def side(case: Case) -> SideScores:
        own = asked[case.case_id]
        return sides.side(own, dict(zip(labels, own.tolist(), strict=True)))

    return side
