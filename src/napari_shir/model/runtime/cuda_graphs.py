"""Replays a network's CUDA kernels in one call, in place of hundreds of calls from Python."""

import threading
from collections.abc import Iterable

import torch
from torch import Tensor

_RECORDING = threading.Lock()  # a process can record only one graph at a time


class RecordedNetwork:
    """A network's kernels, recorded for a few sizes of batch. Not thread-safe.

    Launching them one by one takes longer than running them, and each launch waits for the GIL.
    """

    def __init__(self, network: torch.nn.Module, batch: Tensor, sizes: Iterable[int]) -> None:
        self._network = network  # it owns the weights that the kernels read
        self._tiles = batch.cuda()
        self._recorded: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        stream.wait_stream(torch.cuda.current_stream())
        for size in sorted(sizes, reverse=True):  # the smaller ones reuse the largest's memory
            graph, tiles = torch.cuda.CUDAGraph(), self._tiles[:size]
            with _RECORDING, torch.cuda.stream(stream):
                network(tiles)  # cuDNN chooses its kernels, which must not be recorded
                with torch.cuda.graph(graph, pool, stream, "thread_local"):
                    self._recorded[size] = graph, network(tiles)

    def __call__(self, tiles: Tensor) -> Tensor:
        """Run a batch of one of the sizes. The next call overwrites the result."""
        graph, features = self._recorded[len(tiles)]
        self._tiles[: len(tiles)].copy_(tiles)
        graph.replay()
        return features
