import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import scatter, softmax

from napari_shir.library import TileFeatures
from napari_shir.model import groups
from napari_shir.model.dranet.gcn import VIEW_CHANNELS
from napari_shir.model.dranet.graph import batch_graphs, view_graph
from napari_shir.model.dranet.layers import SERVING_LAYERS
from napari_shir.model.dranet.losses import relevance, triplet_likelihood
from napari_shir.model.dranet.network import Architecture, DraNet
from tensors import CHANNELS, random_view

SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 4))
PATHS = st.lists(SHAPES, min_size=1, max_size=4)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return DraNet(CHANNELS, 3, Architecture()).eval()


def graphs(shapes, seed=0):
    random = np.random.default_rng(seed)
    return [view_graph(random_view(random, *shape)) for shape in shapes]


def test_a_loaded_models_layers_give_what_torch_geometrics_do(network):
    served = DraNet(CHANNELS, 3, Architecture(), SERVING_LAYERS).eval()
    state = {name: own + 0.05 for name, own in network.state_dict().items()}  # no bias is zero
    (trained := copy.deepcopy(network)).load_state_dict(state)
    served.load_state_dict(state)
    views = graphs([(8, 6), (1, 1), (3, 2)])
    assert torch.equal(served.embed_views(views), trained.embed_views(views))


def test_sums_means_and_softmaxes_by_group_are_torch_geometrics():
    rows, group = 50 * torch.randn(6, 3), torch.tensor([0, 0, 1, 2, 2, 2])
    assert torch.equal(groups.group_sum(rows, group), scatter(rows, group))
    assert torch.equal(groups.group_mean(rows, group), scatter(rows, group, reduce="mean"))
    assert torch.equal(groups.group_softmax(rows[:, 0], group), softmax(rows[:, 0], group))


def test_48_tiles_give_the_papers_165_windows_with_four_neighbours():
    batch = batch_graphs(graphs([(8, 6)]), torch.device("cpu"))
    degrees = batch.adjacency[0].sum(1)
    assert len(degrees) == 165
    assert degrees.long().bincount().tolist() == [0, 0, 4, 44, 117]


def test_window_between_two_tiles_is_the_mean_of_their_facing_quadrants():
    view = random_view(np.random.default_rng(0), 2, 1)
    graph = view_graph(view)
    between = graph.windows[graph.positions.tolist().index([1, 0])]
    left, right = view.quadrants.astype(np.float32)
    np.testing.assert_allclose(between, (left[:, 1] + right[:, 0]).sum(0) / 4, atol=2e-3)


@given(shape=SHAPES, side=st.integers(1, 4), window=st.integers(0, 100))
def test_part_of_a_view_is_a_whole_square_of_its_tiles(shape, side, window):
    [graph] = graphs([shape])
    part = graph.around(window % len(graph.windows), side)
    assert len(part.tiles) == min(side, shape[0]) * min(side, shape[1])


def test_no_window_spans_glass():
    view = random_view(np.random.default_rng(0), 3, 1)
    apart = TileFeatures(view.tiles[::2], view.quadrants[::2])
    assert view_graph(apart).positions.tolist() == [[0, 0], [4, 0]]


@given(path=PATHS, others=st.lists(PATHS, min_size=1, max_size=3))
def test_code_of_a_path_does_not_depend_on_its_batch(network, path, others):
    mine = graphs(path)
    with torch.inference_mode():
        alone = network([mine])
        among = network([*(graphs(other, seed=1) for other in others), mine])
    torch.testing.assert_close(among.code[-1], alone.code[0], atol=1e-5, rtol=0)
    torch.testing.assert_close(among.attention[-len(mine) :], alone.attention, atol=1e-5, rtol=0)
    assert float(alone.attention.sum()) == pytest.approx(1)


def test_vector_of_a_view_does_not_depend_on_the_order_of_its_tiles(network):
    view = random_view(np.random.default_rng(0), 4, 3)
    backwards = TileFeatures(view.tiles[::-1], view.quadrants[::-1].copy())
    with torch.inference_mode():
        rows = network.embed_views([view_graph(view), view_graph(backwards)])
    assert VIEW_CHANNELS == 810
    torch.testing.assert_close(rows[0], rows[1], atol=1e-4, rtol=0)


def test_order_of_the_views_reaches_the_code(network):
    path = graphs([(2, 2), (3, 1), (1, 1)])
    with torch.inference_mode():
        forwards, backwards = network([path, path[::-1]]).code
    assert (forwards - backwards).abs().max() > 1e-3


def test_every_weight_is_trained():
    network = DraNet(CHANNELS, 3, Architecture())
    output = network([graphs([(8, 6), (3, 3)]), graphs([(4, 4), (2, 1)])])
    (output.code.sum() + output.logits.sum()).backward()
    assert [name for name, p in network.named_parameters() if not p.grad.any()] == []


def test_paths_are_relevant_when_they_share_any_label():
    labels = torch.tensor([[1.0, 1, 0], [0, 1, 0], [0, 0, 1]])
    assert relevance(labels)[0].tolist() == [True, True, False]


def test_loss_takes_the_hardest_triplet_and_adds_its_quantisation_error():
    code = torch.tensor([[1.0, 1], [0.5, -1], [1, 1], [-1, -1]])
    labels = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    # Anchor 0: positive -0.25, hardest negative 1. Anchor 1: positive -0.25, negative 0.25.
    likelihood = np.mean([np.logaddexp(0, 1 + 0.25 + 1), np.logaddexp(0, 0.25 + 0.25 + 1)])
    assert float(triplet_likelihood(code, labels, 0)) == pytest.approx(likelihood)
    assert float(triplet_likelihood(code, labels, 2)) == pytest.approx(likelihood + 2 * 0.25)


def test_batch_of_one_label_has_no_triplet_loss():
    assert float(triplet_likelihood(torch.rand(3, 4), torch.ones(3, 1), 0.01)) == 0
