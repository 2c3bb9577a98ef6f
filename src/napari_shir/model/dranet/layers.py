"""DRA-Net's two graph layers: torch-geometric's, and the same arithmetic for a saved model.

torch-geometric defines and trains the network. Importing it takes longer than a whole search, so a
model that is loaded runs the few lines here on the same weights. A test holds the two equal.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class GraphLayers(NamedTuple):
    """What builds a graph convolution, and what pools a graph."""

    convolution: Callable[[int, int], nn.Module]
    diff_pool: Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, ...]]


def geometric_layers() -> GraphLayers:
    """Import torch-geometric, and return its layers."""
    from torch_geometric.nn import DenseGCNConv, dense_diff_pool

    return GraphLayers(DenseGCNConv, dense_diff_pool)


class _Convolution(nn.Module):
    """`DenseGCNConv`, for a graph that has its loops already."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, nodes: Tensor, adjacency: Tensor, mask: Tensor, add_loop: bool) -> Tensor:
        assert not add_loop
        scale = adjacency.sum(-1).clamp(min=1).pow(-0.5)
        normalised = scale[..., None] * adjacency * scale[..., None, :]
        return (normalised @ self.lin(nodes) + self.bias) * mask[..., None]


def _diff_pool(
    nodes: Tensor, adjacency: Tensor, logits: Tensor, mask: Tensor
) -> tuple[Tensor, ...]:
    """`dense_diff_pool`, without its losses."""
    shares = logits.softmax(-1) * mask[..., None]
    return shares.mT @ (nodes * mask[..., None]), shares.mT @ adjacency @ shares


SERVING_LAYERS = GraphLayers(_Convolution, _diff_pool)
