"""How each method compares queries with the archive, for one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from benchmarks.studies.cohort import GraphCohort, Numbers
from benchmarks.studies.fitting import Curves, fit
from benchmarks.studies.networks import Codes
from benchmarks.studies.variants import Variant
from torch import Tensor
from torch.nn.functional import normalize

PATHS, REAL, REGIONS = "paths", "real-valued", "regions"
PATH_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 20)
_VIEWS_AT_ONCE = 128


def first(count: int) -> str:
    """Name the ranking that uses only a path's first `count` views."""
    return f"first {count}"


@dataclass(frozen=True)
class Split:
    """The cases of one fold's archive and queries, as numbers in the cohort."""

    archive: Numbers
    queries: Numbers


@dataclass(frozen=True)
class MethodOutput:
    """A method's similarities in one fold, by the name of each ranking."""

    similarities: dict[str, Tensor]  # queries × archive, of views for REGIONS and else of cases
    curves: Curves = field(default_factory=dict)
    distinct_codes: int | None = None  # in the archive


def by_network(variant: Variant, cohort: GraphCohort, split: Split) -> MethodOutput:
    """Train the variant's network, and compare paths and views by its codes."""
    network, curves = fit(variant, cohort, split.archive)
    network.requires_grad_(False)
    every = np.arange(len(cohort.graphs))
    parts = np.split(every, every[_VIEWS_AT_ONCE::_VIEWS_AT_ONCE])
    views = torch.cat([network.embed(cohort.graphs_of(part)) for part in parts])
    is_hashed = not variant.path_labels and variant.hash_loss != "none"
    looks = network.view_codes(views).binary if is_hashed else normalize(views)
    regions = looks[cohort.views_of(split.queries)] @ looks[cohort.views_of(split.archive)].T
    if not variant.path_labels:
        sizes = [[len(cohort.paths[n]) for n in own] for own in (split.queries, split.archive)]
        return MethodOutput({PATHS: _mean_of_best(regions, *sizes), REGIONS: regions}, curves)

    def codes(cases: Numbers, length: int | None = None) -> Codes:
        paths = [cohort.paths[case][:length] for case in cases]
        return network.path_codes(views[np.concatenate(paths)], list(map(len, paths)))

    archive, queries = codes(split.archive), codes(split.queries)
    similarities = {
        PATHS: queries.binary @ archive.binary.T,
        REAL: normalize(queries.real) @ normalize(archive.real).T,
        REGIONS: regions,
    } | {first(n): codes(split.queries, n).binary @ archive.binary.T for n in PATH_LENGTHS}
    return MethodOutput(similarities, curves, len(archive.binary.unique(dim=0)))


def by_mean_cosine(variant: Variant, cohort: GraphCohort, split: Split) -> MethodOutput:
    """Compare paths by the mean cosine of their windows, as Jimenez-del-Toro and others do."""
    windows = (torch.cat([g.windows for g in cohort.graphs_of(path)]) for path in cohort.paths)
    means = torch.stack([normalize(own.float()).mean(0) for own in windows])
    return MethodOutput({PATHS: means[split.queries] @ means[split.archive].T})


def by_binary_codes(variant: Variant, cohort: GraphCohort, split: Split) -> MethodOutput:
    """Compare views by unsupervised patch codes: the signs of randomly rotated principal axes."""
    patches = cohort.sample_windows(split.archive)
    torch.manual_seed(variant.seed)
    axes = torch.pca_lowrank(patches, min(variant.bits, *patches.shape))[2]
    axes = axes @ torch.linalg.qr(torch.randn(axes.shape[1], axes.shape[1])).Q
    centre = patches.mean(0)
    codes = [((graph.windows - centre) @ axes).sign() for graph in cohort.graphs]
    archived = [codes[view] for view in cohort.views_of(split.archive)]
    every, sizes = torch.cat(archived), list(map(len, archived))
    rows = [
        _mean_of_best(codes[view] @ every.T, [len(codes[view])], sizes)
        for view in cohort.views_of(split.queries)
    ]
    return MethodOutput({REGIONS: torch.cat(rows)})


def _mean_of_best(similarity: Tensor, rows: Sequence[int], columns: Sequence[int]) -> Tensor:
    """Between sets of these sizes: each member of a query takes its best match in a candidate."""
    best = torch.stack([part.amax(1) for part in similarity.split(list(columns), 1)], 1)
    return torch.stack([part.mean(0) for part in best.split(list(rows))])
