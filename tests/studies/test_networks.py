import pytest
import torch
from benchmarks.studies.catalogue import BASE, base
from benchmarks.studies.networks import Network

from napari_shir.model.dranet.gcn import VIEW_CHANNELS, ViewNetwork
from napari_shir.model.dranet.graph import ViewGraph, batch_graphs

CHANNELS = 8


def graphs(side):
    torch.manual_seed(0)
    positions = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    return [ViewGraph(torch.randn(side**2, CHANNELS), positions) for _ in range(5)]


def network(variant):
    torch.manual_seed(0)
    return Network(variant, CHANNELS, 2, 0, longest_path=3)


@pytest.mark.parametrize("side", [1, 2, 4])
def test_the_base_embeds_views_as_the_product_does(side):
    torch.manual_seed(0)
    product = ViewNetwork(CHANNELS)
    batch = batch_graphs(graphs(side), torch.device("cpu"))
    torch.testing.assert_close(network(BASE).embed(graphs(side)), product(batch))


@pytest.mark.parametrize(
    "change",
    [
        {"view": "no-edges"},
        {"view": "unnormalised"},
        {"attention": False},
        {"he_initialised": True},
        *({"summary": name} for name in ("lstm", "simple", "mean", "collection")),
    ],
    ids=str,
)
def test_an_ablation_changes_the_codes(change):
    def codes(own):
        return own.path_codes(own.embed(graphs(3)), [2, 3]).real

    assert not torch.allclose(codes(network(base(**change))), codes(network(BASE)), atol=1e-3)


def test_collection_distance_is_the_mean_over_all_pairs_of_views():
    own, views = network(base(summary="collection")), torch.randn(5, VIEW_CHANNELS)
    first, second = own.path_codes(views, [2, 3]).binary
    each = own.view_codes(views).binary
    torch.testing.assert_close(first @ second, (each[:2] @ each[2:].T).mean())
