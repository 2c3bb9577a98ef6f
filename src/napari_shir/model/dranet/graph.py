"""A view's patch graph (the paper's Fig. 3), built from tile quadrants."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from napari_shir.library import TileFeatures

_CORNERS = ((0, 0), (1, 0), (0, 1), (1, 1))  # column and row, in the order of a tile's quadrants


@dataclass(frozen=True)
class ViewGraph:
    """A view as a graph whose nodes are half-overlapping windows, each the size of a tile."""

    windows: Tensor  # nodes × channels, half precision
    positions: Tensor  # nodes × 2: column and row, in half tiles
    step: int = 1  # between neighbours; 2 where only whole tiles have features

    @property
    def tiles(self) -> Tensor:
        """The features of the windows that lie exactly on tiles: tiles × channels."""
        return self.windows[(self.positions % 2 == 0).all(1)]

    @property
    def mean(self) -> Tensor:
        """The mean of the tiles' features."""
        return self.tiles.float().mean(0)

    def around(self, window: int, side_tiles: int) -> "ViewGraph":
        """Crop the graph to a square of tiles that holds this window's first tile."""
        span = 2 * (side_tiles - 1)
        corner = self.positions[window] // 2 * 2 - span // 4 * 2
        corner = corner.clamp(max=self.positions.amax(0) - span).clamp(min=self.positions.amin(0))
        inside = ((self.positions >= corner) & (self.positions <= corner + span)).all(1)
        return ViewGraph(self.windows[inside], self.positions[inside], self.step)


def view_graph(view: TileFeatures, exact_windows: bool = False) -> ViewGraph:
    """Make a view's graph. Each window's features are the mean of its 2 × 2 quadrants.

    With `exact_windows`, the window was encoded itself, and is stored as its first quadrant.
    Imported features have no quadrants, so each tile is a node.
    """
    if view.quadrants.shape[1] == 1:
        windows = torch.from_numpy(view.quadrants).flatten(1)
        return ViewGraph(windows, torch.from_numpy(2 * np.array(view.tiles)), step=2)
    quadrants = torch.from_numpy(view.quadrants).float().flatten(0, 2)
    positions = (2 * np.array(view.tiles)[:, None] + _CORNERS).reshape(-1, 2)  # of the quadrants
    members = positions[:, None] + _CORNERS  # of the window that starts at each
    # Places are looked up by sorting: a wide view's few tiles lie on a large grid.
    stride = members[..., 1].max() + 1
    places, wanted = positions @ (stride, 1), members @ (stride, 1)
    order = places.argsort()
    found = order[np.searchsorted(places, wanted, sorter=order).clip(max=len(places) - 1)]
    is_whole = (places[found] == wanted).all(1)
    parts = torch.from_numpy(found[is_whole, : 1 if exact_windows else None])
    windows = reduce(Tensor.add_, (quadrants.index_select(0, x) for x in parts.T)) / parts.shape[1]
    return ViewGraph(windows.half(), torch.from_numpy(positions[is_whole]))


@dataclass(frozen=True)
class GraphBatch:
    """Graphs padded to one size. Padding has no edges and is masked everywhere."""

    nodes: Tensor  # graphs × nodes × channels
    adjacency: Tensor  # graphs × nodes × nodes
    mask: Tensor  # graphs × nodes


def batch_graphs(graphs: Sequence[ViewGraph], device: torch.device) -> GraphBatch:
    """Pad graphs to one size, and join each window to its four neighbours."""
    nodes = pad_sequence([graph.windows for graph in graphs], batch_first=True).to(device)
    positions = pad_sequence([graph.positions // graph.step for graph in graphs], batch_first=True)
    positions = positions.to(device, torch.float32)
    sizes = torch.tensor([len(graph.windows) for graph in graphs], device=device)
    mask = torch.arange(nodes.shape[1], device=device) < sizes[:, None]
    neighbours = (torch.cdist(positions, positions, p=1) == 1) & mask[:, None] & mask[:, :, None]
    return GraphBatch(nodes.float(), neighbours.float(), mask)
