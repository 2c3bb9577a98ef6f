"""Fitting the read-outs in the way that cross-validates best in the training cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from napari_shir.library import Case
from napari_shir.metrics.calibration import calibrated_losses
from napari_shir.metrics.splits import deal_folds
from napari_shir.model.heads.readout import Readout, TileBags, owners

_FOLDS = 4
_MOST_LABELS_DOUBTED = 4  # each costs a cross-validation
_SUSPECTS_CAUTION = 10  # a few fields a case are soon learned by heart


@dataclass(frozen=True)
class CaseTiles:
    """A sample of each training case's tiles."""

    cases: Sequence[Case]
    tiles: Sequence[Tensor]  # tiles × channels
    suspects: Sequence[int]  # how many of each case's first tiles are from its suspect fields
    truth: Tensor  # cases × labels

    def bags(self, positions: Sequence[int], only_suspects: bool = False) -> TileBags:
        """Of these cases. With `only_suspects`, only those speak for a case that has any."""
        counts = self.suspects if only_suspects else [0] * len(self.cases)
        tiles = [self.tiles[n][: counts[n] or None] for n in positions]
        truth = self.truth[list(positions)]
        if all(counts):  # no case then shows ordinary tissue, which must speak for no label
            rests = [rest for n in positions if len(rest := self.tiles[n][counts[n] :])]
            tiles, truth = tiles + rests, torch.cat([truth, torch.ones(len(rests), truth.shape[1])])
        return TileBags.of(tiles, truth)

    def ways_to_suspect(self) -> list["CaseTiles"]:
        """Itself, if it has suspects. If every case has, one label's may be a coincidence."""
        ways = [self] if any(self.suspects) else []
        if all(self.suspects) and self.truth.shape[1] <= _MOST_LABELS_DOUBTED:
            for has_label in self.truth.T.tolist():
                kept = [0 if own else n for n, own in zip(self.suspects, has_label, strict=True)]
                ways.append(replace(self, suspects=kept))
        return ways


def fit_readouts(readouts: Sequence[Readout], sample: CaseTiles) -> None:
    """Labels may show in all of a case's tiles, in some, or only in its suspect fields.

    The last read-out decides among those, since fine-tuning leaves its channels be.
    """
    dealt, every = deal_folds(sample.cases, _FOLDS), range(len(sample.cases))
    folds, bags = np.array([dealt[case.case_id] for case in sample.cases]), sample.bags(every)

    def loss(logits: Tensor) -> float:
        return float(calibrated_losses(logits.numpy(), sample.truth.numpy()).mean())

    losses = {False: 0.0}  # by whether the labels are focal
    if len(set(folds)) == _FOLDS:
        losses = {x: loss(_plain_logits(readouts[-1], sample, folds, x)) for x in (False, True)}
        ways = sample.ways_to_suspect()
        by_way = [loss(_fit_to_suspects(readouts[-1].untrained(), way, folds)) for way in ways]
        if ways and min(by_way) < min(losses.values()):
            for readout in readouts:
                _fit_to_suspects(readout, ways[int(np.argmin(by_way))], folds)
            return
    for readout in readouts:
        readout.fit(bags, is_focal=min(losses, key=losses.__getitem__))


def _plain_logits(like: Readout, sample: CaseTiles, folds: np.ndarray, is_focal: bool) -> Tensor:
    """cases × labels, each from a read-out that was fitted on the other folds."""
    logits = torch.zeros_like(sample.truth)
    for fold in range(_FOLDS):
        fitted, asked = np.flatnonzero(folds != fold).tolist(), np.flatnonzero(folds == fold)
        (readout := like.untrained()).fit(sample.bags(fitted), is_focal)
        tiles = [sample.tiles[n] for n in asked.tolist()]
        logits[asked] = readout.embed(torch.cat(tiles), owners(tiles))[:, 1:].detach()
    return logits


def _fit_to_suspects(readout: Readout, sample: CaseTiles, folds: np.ndarray) -> Tensor:
    """Returns cross-validated logits, cases × labels.

    The weights learn from the suspect fields. Those then score higher than a new patient's lesion
    will, so the pooling learns from each case's tiles as scored by the other folds' weights.
    """
    bags = sample.bags(every := range(len(sample.cases)))
    logits = torch.zeros(len(bags.tiles), sample.truth.shape[1])
    for fold in range(_FOLDS):
        fitted = sample.bags(np.flatnonzero(folds != fold).tolist(), only_suspects=True)
        (others := readout.untrained()).fit(fitted, False, _SUSPECTS_CAUTION)
        asked = torch.from_numpy(folds == fold)[bags.case_of_tile]
        logits[asked] = others.logits(bags.tiles[asked]).detach()
    readout.fit(sample.bags(every, only_suspects=True), False, _SUSPECTS_CAUTION)
    return readout.fit_pooling(logits, bags)
