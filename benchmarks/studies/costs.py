"""What a new view costs: arithmetic (Table V), and the time of each stage (Fig. 7)."""

import math
import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from benchmarks.studies.catalogue import BASE
from benchmarks.studies.networks import Network
from benchmarks.studies.runner import Runner
from torch.utils.flop_counter import FlopCounterMode

from napari_shir.model.dranet.gcn import VIEW_CHANNELS, ViewNetwork
from napari_shir.model.dranet.graph import ViewGraph, batch_graphs
from napari_shir.model.encoders.encoder import Encoder, blank_tiles
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.slides import TILE_PX

# The paper's mean view and path, and the size of its archive.
WINDOWS, TILES, VIEWS, ARCHIVE = 165, 48, 10, 550
_REPEATS = 20


def view_gflop(encoder: Encoder, encoded: float, windows: float) -> float:
    """Count a view's GFLOP in the encoder and the GCNs. A multiply-add counts once."""
    channels = encoder.network_channels
    batch = batch_graphs([_graph(round(windows), channels)], torch.device("cpu"))
    with FlopCounterMode(display=False) as counter:
        ViewNetwork(channels)(batch)
    return (counter.get_total_flops() + encoded * _tile_flop(encoder)) / 2e9


@torch.no_grad()
def stage_times_ms(runner: Runner) -> dict[str, float]:
    """Time each stage on made-up input, since no stage's work depends on the values."""
    encoder, channels = runner.encoder, runner.encoder.network_channels
    runtime = fastest_runtime(encoder, runner.library.cache_folder)
    tiles = np.random.default_rng(0).integers(256, size=(4, TILE_PX, TILE_PX, 3), dtype=np.uint8)
    tile_ms = _cpu_ms(lambda: runtime(tiles)) / len(tiles)
    network, graph = Network(BASE, channels, 2, 0, VIEWS), _graph(WINDOWS, channels)
    views, archive = torch.randn(VIEWS, VIEW_CHANNELS), torch.randn(ARCHIVE, BASE.bits).sign()
    return {
        f"Encoder, {WINDOWS} exact windows": WINDOWS * tile_ms,
        f"Encoder, {TILES} tiles (the product)": TILES * tile_ms,
        "GCNs": _cpu_ms(lambda: network.embed([graph])),
        f"GRU, attention and hash, {VIEWS} views": _cpu_ms(
            lambda: network.path_codes(views, [VIEWS])
        ),
        f"Search of {ARCHIVE} codes": _cpu_ms(lambda: (archive @ archive[0]).argsort()),
    }


def _cpu_ms(work: Callable[[], object]) -> float:
    work()
    start = time.process_time()
    for _ in range(_REPEATS):
        work()
    return (time.process_time() - start) * 1000 / _REPEATS


@cache
def _tile_flop(encoder: Encoder) -> int:
    with FlopCounterMode(display=False) as counter:
        encoder.backbone.forward_features(encoder.normalise(blank_tiles(1)))
    return counter.get_total_flops()


def _graph(windows: int, channels: int) -> ViewGraph:
    positions = torch.tensor([divmod(number, math.isqrt(windows)) for number in range(windows)])
    return ViewGraph(torch.randn(windows, channels), positions)
