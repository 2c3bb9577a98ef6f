"""Linear classifiers of a path's tiles, called read-outs, which vote beside DRA-Net.

A few hundred cases cannot teach a recurrent network that one field of carcinoma outweighs ten of
normal tissue. A read-out learns that as one number for each label: its salience.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_shir.model.dranet.network import Standardiser
from napari_shir.model.groups import group_softmax, group_sum
from napari_shir.model.heads.voter import Voter, group_indices

_WEIGHT_PENALTY = 0.02  # for 544 channels; it grows with their number
_SALIENCE_PENALTY = 3e-4
_SALIENCE_STEP = 3.0  # so that one optimiser suits both the weights and the saliences
_TILE_LOSS_SHARE = 0.3
_POOLING_SMOOTHING = 0.05  # of the labels, so that separable cases leave the gain finite
_ITERATIONS = 40


@dataclass(frozen=True)
class TileBags:
    """Several cases' tiles in one tensor, with each tile's case and each case's labels."""

    tiles: Tensor  # tiles × channels
    case_of_tile: Tensor
    truth: Tensor  # cases × labels; each row sums to 1

    @classmethod
    def of(cls, tiles: Sequence[Tensor], truth: Tensor) -> "TileBags":
        """Join each case's tiles. `truth` is cases × labels, of 0 and 1."""
        shares = truth / truth.sum(1, keepdim=True)
        return cls(torch.cat(list(tiles)).float(), group_indices(tiles), shares)


def tile_scores(logits: Tensor, salience: Tensor) -> Tensor:
    """Return the log of each tile's weight in pooling, from its logits (… × labels)."""
    return logits.softmax(-1) @ salience * _SALIENCE_STEP


class Readout(Voter):
    """Pools tiles' logits, each weighted by the salience of the labels that it suggests."""

    def __init__(self, channels: range, label_count: int) -> None:
        super().__init__()
        self._channels = slice(channels.start, channels.stop)
        self.scaler = Standardiser(len(channels))
        self.weight = nn.Parameter(torch.zeros(len(channels), label_count))
        self.bias = nn.Parameter(torch.zeros(label_count))
        self.salience = nn.Parameter(torch.zeros(label_count))

    def untrained(self) -> "Readout":
        """Make a new read-out for the same channels and labels."""
        return Readout(range(self._channels.start, self._channels.stop), len(self.bias))

    def scored(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For … × channels, return the logits (… × labels) and the log of each one's weight."""
        logits = self.scaler(features[..., self._channels]) @ self.weight + self.bias
        return logits, tile_scores(logits, self.salience)

    def fit(self, bags: TileBags, is_focal: bool, penalty_factor: float = 1) -> None:
        """Fit the weights, and also the saliences if the labels are focal.

        Focal labels show in only some of a case's tiles. Others, such as an organ, show in all.
        `penalty_factor` multiplies the penalty on the weights.
        """
        tiles, owner = bags.tiles[:, self._channels], bags.case_of_tile
        self.scaler.fit(tiles)
        tiles = self.scaler(tiles)
        tile_weights = 1 / torch.bincount(owner)[owner] / len(bags.truth)
        penalty = penalty_factor * _WEIGHT_PENALTY * tiles.shape[1] / 544

        def loss() -> Tensor:
            logits = tiles @ self.weight + self.bias
            total = cross_entropy(self._pool(logits, owner), bags.truth)
            if not is_focal:
                each = cross_entropy(logits, bags.truth[owner], reduction="none")
                total = torch.lerp(total, each @ tile_weights, _TILE_LOSS_SHARE)
            return total + penalty / 2 * self.weight.square().sum()

        self._minimise(loss, [self.weight, self.bias, *([self.salience] if is_focal else [])])

    def fit_pooling(self, logits: Tensor, bags: TileBags) -> Tensor:
        """Fit the saliences, a gain and a shift to these tile logits.

        The gain and the shift are folded into the weights. Returns the pooled logits, cases ×
        labels.
        """
        log_gain = torch.zeros(1, requires_grad=True)
        shift = torch.zeros(len(self.bias), requires_grad=True)

        def pooled() -> Tensor:
            return self._pool(log_gain.exp() * logits + shift, bags.case_of_tile)

        def loss() -> Tensor:
            return cross_entropy(pooled(), bags.truth, label_smoothing=_POOLING_SMOOTHING)

        self._minimise(loss, [log_gain, shift, self.salience])
        with torch.no_grad():
            self.weight.mul_(log_gain.exp())
            self.bias.mul_(log_gain.exp()).add_(shift)
            return pooled()

    def _minimise(self, loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
        optimiser = torch.optim.LBFGS(
            parameters, max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )

        def evaluate() -> Tensor:
            optimiser.zero_grad()
            total = loss() + _SALIENCE_PENALTY * (_SALIENCE_STEP * self.salience).square().sum()
            total.backward()
            return total

        optimiser.step(evaluate)

    def _pool(self, logits: Tensor, bag_of_tile: Tensor) -> Tensor:
        weights = group_softmax(tile_scores(logits, self.salience), bag_of_tile)
        return group_sum(weights[:, None] * logits, bag_of_tile)
