"""DRA-Net: view vectors → GRU → attention → hash code (Eqs. 6 to 9)."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from cachetools import LRUCache
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from napari_shir.model.codes import ViewCode
from napari_shir.model.dranet.gcn import VIEW_CHANNELS, ViewNetwork
from napari_shir.model.dranet.graph import ViewGraph, batch_graphs
from napari_shir.model.dranet.layers import GraphLayers
from napari_shir.model.groups import group_mean, group_softmax, group_sum

_REMEMBERED_PATHS = 64


class Architecture(BaseModel, frozen=True):
    """The settings that decide a model's layers and inputs."""

    width: int = 128
    hash_bits: int = 32
    dropout: float = 0.3
    has_skip: bool = True
    reads_texture: bool = True  # beside the encoder's own features
    exact_windows: bool = False
    attention_networks: int = 0  # that vote beside it


@dataclass(frozen=True)
class PathOutput:
    """DRA-Net's outputs for a batch of paths."""

    code: Tensor  # paths × bits, from -1 to 1; its sign is the hash code
    logits: Tensor  # paths × labels
    attention: Tensor  # every path's views, end to end; each path's sum to 1


class Standardiser(nn.Module):
    """Standardises each channel by fixed statistics, which do not depend on the batch."""

    centre: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))

    def fit(self, samples: Tensor, floor: float = 0.1) -> None:
        """Take statistics from samples × channels. No spread is below `floor` times the mean."""
        spread = samples.std(0, correction=0)
        self.centre.copy_(samples.mean(0))
        # The floor keeps a channel that is silent in training from dominating on other tissue.
        self.spread.copy_(spread.clamp(min=max(floor * float(spread.mean()), 1e-6)))

    def forward(self, values: Tensor) -> Tensor:
        """Standardise … × channels."""
        return (values - self.centre) / self.spread


class Attention(nn.Module):
    """Weights a path's views by how well each matches the path's summary (Eqs. 7 and 8)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(VIEW_CHANNELS, width, bias=False)
        self.value = nn.Linear(VIEW_CHANNELS, width, bias=False)

    def forward(self, query: Tensor, views: Tensor, path_of_view: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted values (paths × width) and the weights (one a view)."""
        scores = (self.key(views) * query[path_of_view]).sum(-1) / math.sqrt(query.shape[-1])
        weights = group_softmax(scores, path_of_view)
        return group_sum(weights[:, None] * self.value(views), path_of_view), weights


class DraNet(nn.Module):
    """The paper's network, with a classifier and a skip connection from the mean feature.

    A view's vector depends on that view alone, so a growing path pays only for its new view.
    """

    def __init__(
        self,
        channels: int,
        label_count: int,
        architecture: Architecture,
        layers: GraphLayers | None = None,
    ) -> None:
        super().__init__()
        width = architecture.width
        self.architecture = architecture
        self.window_scaler = Standardiser(channels)
        self.mean_scaler = Standardiser(channels)
        self.dropout = nn.Dropout(architecture.dropout)
        self.view_network = ViewNetwork(channels, layers)
        self.gru = nn.GRU(VIEW_CHANNELS, width)
        self.attention = Attention(width)
        self.skip = nn.Linear(channels, width) if architecture.has_skip else None
        self.hash_layer = nn.Linear(width, architecture.hash_bits)
        self.classifier = nn.Linear(width, label_count)

    def forward(self, paths: Sequence[Sequence[ViewGraph]]) -> PathOutput:
        """Run the whole network on paths, each a sequence of its views' graphs."""
        views = self.embed_views([view for path in paths for view in path])
        return self.embed_paths(views, [len(path) for path in paths])

    def embed_views(self, graphs: Sequence[ViewGraph]) -> Tensor:
        """Return views × (VIEW_CHANNELS + channels): each graph's vector, then its mean feature."""
        channels = len(self.window_scaler.centre)
        graphs = [replace(graph, windows=graph.windows[:, :channels]) for graph in graphs]
        batch = batch_graphs(graphs, self.hash_layer.weight.device)
        nodes = self.window_scaler(batch.nodes)
        # Whole channels are dropped: overlapping windows would fill in for single values.
        nodes = nodes * self.dropout(torch.ones_like(nodes[:, :1]))
        means = self.mean_scaler(torch.stack([graph.mean for graph in graphs]).to(nodes))
        return torch.cat([self.view_network(replace(batch, nodes=nodes)), means], dim=-1)

    def embed_paths(self, rows: Tensor, lengths: Sequence[int]) -> PathOutput:
        """Run the GRU and attention on the `rows` from `embed_views`, path after path, unpadded."""
        views, means = rows[:, :VIEW_CHANNELS], rows[:, VIEW_CHANNELS:]
        counts = torch.tensor(lengths, device=rows.device)
        path_of_view = torch.repeat_interleave(counts)

        # Packing positions, not vectors, spares the backward pass a padded copy for each path.
        positions = torch.arange(len(rows), device=rows.device).split(list(lengths))
        order = pack_sequence(list(positions), enforce_sorted=False)
        summary = self.gru(PackedSequence(views[order.data], *order[1:]))[1][0]
        attended, attention = self.attention(summary, views, path_of_view)
        merged = summary + attended
        if self.skip:
            merged = merged + self.skip(self.dropout(group_mean(means, path_of_view)))
        merged = self.dropout(merged)
        return PathOutput(self.hash_layer(merged).tanh(), self.classifier(merged), attention)


class IncrementalDraNet:
    """Caches the GRU's state for recent paths, so that a new view costs one step. Thread-safe."""

    def __init__(self, network: DraNet) -> None:
        self._network, self._lock = network, threading.Lock()
        self._summaries: LRUCache[tuple[ViewCode, ...], Tensor] = LRUCache(_REMEMBERED_PATHS)

    def embed(self, path: Sequence[ViewCode], rows: Tensor) -> PathOutput:
        """Return what `DraNet.embed_paths` would for one path, whose embeddings are `rows`."""
        network, views, means = self._network, rows[:, :VIEW_CHANNELS], rows[:, VIEW_CHANNELS:]
        summary = self._summary(tuple(path), views)
        # Eqs. 7 and 8 are linear in the views, so only one vector is projected each way.
        scores = views @ (summary @ network.attention.key.weight)[0] / math.sqrt(summary.shape[1])
        weights = scores.softmax(0)
        merged = summary + network.attention.value(weights @ views)
        if network.skip:
            merged = merged + network.skip(means.mean(0))
        return PathOutput(network.hash_layer(merged).tanh(), network.classifier(merged), weights)

    def _summary(self, path: tuple[ViewCode, ...], views: Tensor) -> Tensor:
        with self._lock:
            summary, before_last = self._summaries.get(path), self._summaries.get(path[:-1])
        if summary is None:
            unread = views if before_last is None else views[-1:]
            _, summary = self._network.gru(unread, before_last)
            with self._lock:
                self._summaries[path] = summary
        return summary
