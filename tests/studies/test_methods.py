from dataclasses import replace

import numpy as np
import pytest
import torch
from benchmarks.studies.catalogue import base
from benchmarks.studies.cohort import GraphCohort
from benchmarks.studies.methods import (
    PATHS,
    REGIONS,
    Split,
    by_binary_codes,
    by_mean_cosine,
    by_network,
)
from torch.nn.functional import normalize

from napari_shir.library import Case
from napari_shir.model.dranet.graph import ViewGraph

CASES, VIEWS, CHANNELS = 12, 4, 8
SPLIT = Split(archive=np.arange(8), queries=np.arange(8, CASES))


@pytest.fixture
def made_up():
    """Cases alternate between two labels, whose features differ in their mean."""
    torch.manual_seed(0)
    positions = torch.tensor([[0, 0], [1, 0]])
    cases = [Case(f"{n}", f"{n}", ("ab"[n % 2],), (), None, False, {}) for n in range(CASES)]
    graphs = [
        ViewGraph((torch.randn(2, CHANNELS) + 3 * (n % 2)).half(), positions)
        for n in range(CASES)
        for _ in range(VIEWS)
    ]
    return GraphCohort(cases, list(np.arange(len(graphs)).reshape(CASES, VIEWS)), graphs, [], 2)


def test_the_base_learns_labels_that_are_easy_to_tell_apart(made_up):
    found = by_network(base(), made_up, SPLIT)
    nearest = found.similarities[PATHS].argsort(descending=True)[:, :4].numpy()
    assert (nearest % 2 == SPLIT.queries[:, None] % 2).all()
    assert found.curves["loss"][-1] < found.curves["loss"][0]


@pytest.mark.parametrize("method", [by_network, by_binary_codes])
def test_nothing_is_fitted_on_the_queries(made_up, method):
    loud = [replace(graph, windows=graph.windows * 50) for graph in made_up.graphs[-VIEWS:]]
    cases = [*made_up.cases[:-1], replace(made_up.cases[-1], labels=("a",))]
    other = replace(made_up, cases=cases, graphs=[*made_up.graphs[:-VIEWS], *loud])
    before, after = (
        method(base(epochs=8), own, SPLIT).similarities[REGIONS] for own in (made_up, other)
    )
    torch.testing.assert_close(before[:-VIEWS], after[:-VIEWS])
    assert not torch.allclose(before[-VIEWS:], after[-VIEWS:])


def test_mean_cosine_is_the_mean_over_all_pairs_of_windows(made_up):
    asked, archived = (
        normalize(torch.cat([g.windows for g in made_up.graphs_of(made_up.paths[n])]).float())
        for n in (SPLIT.queries[0], SPLIT.archive[1])
    )
    found = by_mean_cosine(base(), made_up, SPLIT).similarities[PATHS]
    torch.testing.assert_close(found[0, 1], (asked @ archived.T).mean())


def test_erasing_keeps_the_order_and_at_least_one_view(made_up):
    for whole, half in zip(made_up.paths, made_up.disturbed(base(erased=0.5)).paths, strict=True):
        assert len(half) == VIEWS // 2
        assert half.tolist() == [view for view in whole if view in half]
    assert set(map(len, made_up.disturbed(base(erased=0.99)).paths)) == {1}


def test_shuffling_changes_only_the_order(made_up):
    shuffled = made_up.disturbed(base(shuffled=True)).paths
    assert not np.array_equal(shuffled, made_up.paths)
    assert np.array_equal(np.sort(shuffled), made_up.paths)
