"""From a view's graph to its vector: three GCNs with two DiffPools (Eqs. 1 to 5)."""

import math
from itertools import repeat

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from napari_shir.model.dranet.graph import GraphBatch
from napari_shir.model.dranet.layers import GraphLayers, geometric_layers

STEP_CHANNELS = (110, 110, 50)
GCN_CHANNELS = sum(STEP_CHANNELS)
VIEW_CHANNELS = 3 * GCN_CHANNELS
NODES_PER_CLUSTER = 5  # the paper's reduction factor, 0.2
MAX_CLUSTERS = (60, 12)


class Gcn(nn.Module):
    """Embeds a graph's nodes (Eqs. 1 and 2). The steps' outputs are L2-normalised and joined."""

    def __init__(self, in_channels: int, layers: GraphLayers) -> None:
        super().__init__()
        inputs = (in_channels, *STEP_CHANNELS[:-1])
        self.steps = nn.ModuleList(map(layers.convolution, inputs, STEP_CHANNELS))

    def forward(self, graph: GraphBatch) -> Tensor:
        """Return graphs × nodes × GCN_CHANNELS, which is zero for padding and never negative."""
        # Adding E ourselves keeps a pooled graph's own diagonal, which the layer would overwrite.
        with_loops = graph.adjacency + torch.diag_embed(graph.mask.to(graph.adjacency.dtype))
        outputs = [graph.nodes]
        for step in self.steps:
            embedded = step(outputs[-1], with_loops, graph.mask, add_loop=False)
            outputs.append(normalize(embedded.relu(), dim=-1, eps=1e-6))
        return torch.cat(outputs[1:], dim=-1)


class DiffPool(nn.Module):
    """Pools a graph's nodes into a fifth as many clusters (Eqs. 3 and 4)."""

    def __init__(self, in_channels: int, max_clusters: int, layers: GraphLayers) -> None:
        super().__init__()
        self.gcn, self._pool = Gcn(in_channels, layers), layers.diff_pool
        self.assign = nn.Linear(GCN_CHANNELS, max_clusters)

    def forward(self, graph: GraphBatch, embedded: Tensor) -> GraphBatch:
        """Return the graph of clusters, whose nodes are mixtures of the `embedded` ones."""
        logits = self.assign(self.gcn(graph))
        logits = logits[..., : math.ceil(graph.mask.shape[1] / NODES_PER_CLUSTER)]
        slots = torch.arange(logits.shape[-1], device=logits.device)
        mask = slots * NODES_PER_CLUSTER < graph.mask.sum(1, keepdim=True)
        logits = logits.masked_fill(~mask[:, None], -torch.inf)
        nodes, adjacency, *_ = self._pool(embedded, graph.adjacency, logits, graph.mask)
        return GraphBatch(nodes, adjacency, mask)


class ViewNetwork(nn.Module):
    """Turns a view's graph into a vector: the nodes' maximum (Eq. 5) after each of three GCNs."""

    def __init__(self, in_channels: int, layers: GraphLayers | None = None) -> None:
        super().__init__()
        layers = layers or geometric_layers()
        inputs = (in_channels, GCN_CHANNELS, GCN_CHANNELS)
        self.gcns = nn.ModuleList(map(Gcn, inputs, repeat(layers)))
        self.pools = nn.ModuleList(map(DiffPool, inputs, MAX_CLUSTERS, repeat(layers)))

    def forward(self, graph: GraphBatch) -> Tensor:
        """Return graphs × VIEW_CHANNELS."""
        maxima = []
        for stage, gcn in enumerate(self.gcns):
            embedded = gcn(graph)
            maxima.append(embedded.amax(dim=1))  # padding is zero, so it never exceeds a node
            if stage < len(self.pools):
                graph = self.pools[stage](graph, embedded)
        return torch.cat(maxima, dim=-1)
