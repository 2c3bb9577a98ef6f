"""A fine map of the evidence for each label, learned from case labels alone."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_shir.model.encoders.encoder import CELLS
from napari_shir.slides import TILE_PX, Pixels
from napari_shir.slides.tissue.detection import MIN_TISSUE_SHARE

_RIDGE, _SUSPECTS_RIDGE = 1.0, 0.1  # a better first guess allows a closer fit
_LESION_AMONG_SUSPECTS = 0.4  # of a case's cells, when half of its tiles are suspects
_ROUNDS = 3
_FIRST_GUESS_WEIGHT = 0.5
_STEEPNESS = 2.0  # the log-odds of a label's own strong cells, and minus those of other cases'


def stain_density(tiles: Pixels) -> Tensor:
    """Measure absorbed red, which is high where nuclei are dense: tiles × CELLS × CELLS."""
    cell_px = TILE_PX // CELLS
    red = tiles[..., 0].reshape(-1, CELLS, cell_px, CELLS, cell_px).mean((2, 4), np.float32)
    return 255 - torch.from_numpy(red)


def first_guess(density: Tensor, suspect_tiles: int) -> Tensor:
    """Guess which of a case's cells show its labels, in the units of `stain_density`.

    The guess is its first `suspect_tiles` tiles if it has any, and otherwise its densest cells.
    """
    if not suspect_tiles:
        return density
    guess = torch.zeros_like(density)
    guess[:suspect_tiles] = 255
    return guess


class EvidenceHead(nn.Module):
    """Scores each cell of a tile for each label, as a linear function of its texture.

    A case's label says that a lesion is somewhere in it, but not where. So fitting starts from a
    guess at the cells, and each round guesses again from the last fit. Cells of cases without the
    label are always negatives.
    """

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, channels: int, label_count: int) -> None:
        super().__init__()
        # A centre for each place in the tile, because padding makes border cells read differently.
        self.register_buffer("centre", torch.zeros(CELLS, CELLS, channels))
        self.register_buffer("weight", torch.zeros(channels, label_count))
        self.register_buffer("bias", torch.zeros(label_count))

    def read(self, cells: NDArray[np.float16], tissue: NDArray[np.float16]) -> NDArray[np.float16]:
        """Score cells from 0 to 1: … × CELLS × CELLS × labels. Those without `tissue` get 0."""
        is_tissue = torch.from_numpy(tissue >= MIN_TISSUE_SHARE)
        logits = (torch.from_numpy(cells) - self.centre) @ self.weight + self.bias
        return (logits.sigmoid().clamp(min=1e-3) * is_tissue[..., None]).half().numpy()

    def fit(
        self,
        cells: Sequence[Tensor],
        guesses: Sequence[Tensor],
        truth: Tensor,
        weights: Tensor,
        has_suspects: bool = False,
    ) -> None:
        """Fit to each case's cells and its `first_guess`. `truth` is cases × labels."""
        sizes = torch.tensor([part.numel() for part in guesses])
        features = torch.cat(list(cells)).float()
        self.centre.copy_(features.mean(0))
        features = features.sub_(self.centre).flatten(0, 2)
        spread = features.std(0)
        spread = spread.clamp(min=max(0.01 * float(spread.mean()), 1e-6))
        share = (weights / weights.sum() / sizes).float().repeat_interleave(sizes)[:, None]
        features /= spread
        mean = (share * features).sum(0)
        features -= mean
        ridge = _SUSPECTS_RIDGE if has_suspects else _RIDGE
        gram = (share * features).T @ features + ridge * torch.eye(len(spread))

        has_label = truth.repeat_interleave(sizes, dim=0)
        prior = _standardised(torch.cat([part.flatten() for part in guesses])[:, None])
        guess = prior
        for _ in range(_ROUNDS + 1):
            target = has_label * torch.cat(list(map(_ranks, guess.split(sizes.tolist()))))
            if has_suspects:  # the rest of a whole slide is no part of its lesion
                target = (1 - (1 - target) / _LESION_AMONG_SUSPECTS).clamp(min=0).sqrt()
            weight = torch.linalg.solve(gram, features.T @ (share * target))
            scores = features @ weight
            guess = _standardised(scores) + _FIRST_GUESS_WEIGHT * prior

        high, low = (
            (share * part * scores).sum(0) / (share * part).sum(0).clamp(min=1e-9)
            for part in (target**2, 1 - has_label)
        )
        gain = 2 * _STEEPNESS / torch.maximum(high - low, scores.std(0)).clamp(min=1e-9)
        self.weight.copy_(weight / spread[:, None] * gain)
        self.bias.copy_(-(mean @ weight + (high + low) / 2) * gain)


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean(0)) / values.std(0).clamp(min=1e-9)


def _ranks(values: Tensor) -> Tensor:
    """Replace each column's values with their ranks, from 0 to 1."""
    return (values.argsort(0).argsort(0) + 0.5) / len(values)
