"""What the read-outs and the attention networks share: pooling tiles' logits into a vote."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized

import torch
from torch import Tensor, nn

from napari_shir.model.groups import group_mean, group_softmax, group_sum


class Voter(nn.Module, ABC):
    """Classifies each tile, and pools the logits of a view or a path by the tiles' weights."""

    @abstractmethod
    def scored(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For … × channels, return the logits (… × labels) and the log of each one's weight."""

    def logits(self, features: Tensor) -> Tensor:
        """Classify each tile or cell on its own: … × channels → … × labels."""
        return self.scored(features)[0]

    def embed(self, tiles: Tensor, bag_of_tile: Tensor) -> tuple[Tensor, Tensor]:
        """Pool tiles into bags, and return the bags' rows and each tile's weight in its bag.

        A row has 1 + labels values: the log of the bag's mean weight, then its logits.
        """
        logits, scores = self.scored(tiles)
        weights = group_softmax(scores, bag_of_tile)
        mass = group_mean(scores.double().exp(), bag_of_tile).log().float()
        pooled = group_sum(weights[:, None] * logits, bag_of_tile)
        return torch.cat([mass[:, None], pooled], 1), weights


def merge_views(rows: Tensor, path_of_view: Tensor) -> tuple[Tensor, Tensor]:
    """Pool views' rows from `Voter.embed`, and return each path's logits and each view's weight."""
    weights = group_softmax(rows[:, 0], path_of_view)
    return group_sum(weights[:, None] * rows[:, 1:], path_of_view), weights


def group_indices(groups: Sequence[Sized]) -> Tensor:
    """Return the index of each member's group, for all the groups' members in order."""
    return torch.repeat_interleave(torch.tensor(list(map(len, groups))))
