"""The product's DRA-Net with one part exchanged, and the networks that it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from benchmarks.studies.variants import PUBLISHED, Variant
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch_geometric.nn import DenseGCNConv
from torch_geometric.utils import scatter

from napari_shir.model.dranet.gcn import VIEW_CHANNELS, DiffPool, Gcn
from napari_shir.model.dranet.graph import GraphBatch, ViewGraph, batch_graphs
from napari_shir.model.dranet.network import DraNet

_BILSTM_WIDTH, _BILSTM_LAYERS = 64, 4


@dataclass(frozen=True)
class Codes:
    """A network's outputs, with a row for each path or each view."""

    real: Tensor  # what the loss sees
    binary: Tensor  # what ranks, by its dot product
    logits: Tensor
    averaged: Tensor | None = None  # the views' codes, where `real` is their mean


class Network(nn.Module):
    """DRA-Net with the parts that a variant exchanges, and heads for single views."""

    def __init__(
        self, variant: Variant, channels: int, labels: int, view_labels: int, longest_path: int
    ) -> None:
        super().__init__()
        architecture = PUBLISHED.architecture.model_copy(update={"hash_bits": variant.bits})
        self.dranet = dranet = DraNet(channels, labels, architecture)
        self._variant, self._longest_path = variant, longest_path
        view_channels = VIEW_CHANNELS
        dranet.view_network.pools = nn.ModuleList(map(_PoolOfSeveral, dranet.view_network.pools))
        if variant.view == "unnormalised":
            for gcn in [part for part in dranet.modules() if isinstance(part, Gcn)]:
                gcn.steps = nn.ModuleList(map(_Unnormalised, gcn.steps))
        if variant.view == "bilstm":
            dranet.view_network, view_channels = _BiLstm(channels), 2 * _BILSTM_WIDTH
        if variant.summary in _IN_PLACE_OF_GRU:
            dranet.gru = _IN_PLACE_OF_GRU[variant.summary](VIEW_CHANNELS, architecture.width)
        if not variant.attention:
            dranet.attention = _NoAttention()
        self.view_hash = nn.Linear(view_channels, variant.bits)  # Eq. 13
        self.view_classifier = nn.Linear(view_channels, view_labels or labels)
        if variant.he_initialised:
            for weights in (own for own in self.parameters() if own.dim() > 1):
                nn.init.kaiming_uniform_(weights, nonlinearity="relu")

    def embed(self, graphs: Sequence[ViewGraph]) -> Tensor:
        """Turn each view's graph into a vector."""
        batch = batch_graphs(graphs, torch.device("cpu"))
        if self._variant.view == "no-edges":
            batch = replace(batch, adjacency=torch.zeros_like(batch.adjacency))
        nodes = self.dranet.window_scaler(batch.nodes)
        return self.dranet.view_network(replace(batch, nodes=nodes))

    def view_codes(self, views: Tensor) -> Codes:
        """Give each view a code of its own."""
        code = self.view_hash(views).tanh()
        return Codes(code, code.sign(), self.view_classifier(views))

    def path_codes(self, views: Tensor, lengths: Sequence[int]) -> Codes:
        """Combine views' vectors into a code for each path, in the variant's way."""
        summary = self._variant.summary
        if summary not in ("nearest", "linear", "collection"):
            output = self.dranet.embed_paths(views, lengths)
            return Codes(output.code, output.code.sign(), output.logits)
        mean = partial(scatter, index=torch.repeat_interleave(torch.tensor(lengths)), reduce="mean")
        own = self.view_codes(views)
        if summary == "collection":  # the mean over all pairs is the product of two means
            return Codes(mean(own.real), mean(own.binary), mean(own.logits), own.real)
        # The layer is linear, so it can come before the resizing, where it costs less.
        paths = self.view_hash(views).split(list(lengths))
        resized = [interpolate(path.T[None], self._longest_path, mode=summary) for path in paths]
        code = torch.cat(resized).flatten(1).tanh()
        return Codes(code, code.sign(), mean(own.logits))


class _PoolOfSeveral(nn.Module):
    """One node pools to itself whatever the weights are, so that work is spared."""

    def __init__(self, pool: DiffPool) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, graph: GraphBatch, embedded: Tensor) -> GraphBatch:
        if graph.mask.shape[1] == 1:
            return replace(graph, nodes=embedded)
        return self.pool(graph, embedded)


class _Unnormalised(nn.Module):
    """A H W in place of Eq. 1, from the paper's discussion: no degrees, and no loops."""

    def __init__(self, step: DenseGCNConv) -> None:
        super().__init__()
        self.step = step

    def forward(self, nodes: Tensor, with_loops: Tensor, mask: Tensor, add_loop: bool) -> Tensor:
        adjacency = with_loops - torch.diag_embed(mask.float())
        return (adjacency @ self.step.lin(nodes) + self.step.bias) * mask[..., None]


class _BiLstm(nn.Module):
    """Yan and others: a view's patches in reading order, and the last state of each direction."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, _BILSTM_WIDTH, _BILSTM_LAYERS, bidirectional=True)

    def forward(self, graph: GraphBatch) -> Tensor:
        patches = pack_padded_sequence(graph.nodes, graph.mask.sum(1), True, enforce_sorted=False)
        return torch.cat(list(self.lstm(patches)[1][0][-2:]), dim=-1)


class _Lstm(nn.LSTM):
    def forward(self, views: PackedSequence) -> tuple[PackedSequence, Tensor]:
        outputs, (state, _) = super().forward(views)
        return outputs, state


class _MeanOfLinear(nn.Linear):
    def forward(self, views: PackedSequence) -> tuple[PackedSequence, Tensor]:
        outputs = views._replace(data=super().forward(views.data))
        padded, lengths = pad_packed_sequence(outputs)
        return outputs, padded.sum(0, keepdim=True) / lengths[:, None]


class _NoAttention(nn.Module):
    def forward(self, query: Tensor, views: Tensor, path_of_view: Tensor) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(query), torch.zeros(len(views))


_IN_PLACE_OF_GRU = {"lstm": _Lstm, "simple": nn.RNN, "mean": _MeanOfLinear}
