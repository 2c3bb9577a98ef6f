"""Fitting DRA-Net and its read-outs to case labels, on tile features that are already encoded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from napari_shir.api.training import HELD_OUT_LOSS, LOSS
from napari_shir.library import Case
from napari_shir.metrics.calibration import calibrated_losses
from napari_shir.metrics.labels import label_matrix
from napari_shir.metrics.splits import fold_numbers
from napari_shir.model.dranet.losses import label_loss, triplet_likelihood
from napari_shir.model.dranet.network import PathOutput
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.heads.readout import Readout, TileBags, group_indices
from napari_shir.model.runtime.interface import training_device
from napari_shir.model.trained import Networks
from napari_shir.progress import Progress
from napari_shir.training.data.batches import GraphCache, balanced_weights, draw_cases, draw_crops
from napari_shir.training.data.examples import Example
from napari_shir.training.recipes import Recipe

GRADIENT_CLIP = 2.0
_POINTS, _HELD_OUT_POINTS = 40, 5  # on the loss curves, after that of the first step
_SAMPLED_ROWS = 20_000  # of tiles or windows, for the fits that take all their data at once
_FEWEST_ROWS_A_CASE = 4
_HELD_OUT_BATCHES = 2  # for the curve
_FOLDS = 4  # in which the read-outs are cross-validated
_MOST_LABELS_TO_VARY = 4  # each costs a cross-validation
_SUSPECTS_PENALTY_FACTOR = 10  # a few fields a case are soon overfitted


class Chart(Protocol):
    """A callback like `Progress` that also takes a point of each named curve."""

    def __call__(self, stage: str, done: int, total: int, **values: float) -> None:
        """Report a step of a stage, with its losses by name."""


@dataclass
class Curve:
    """Reports a fit's progress and, if there is a chart, points of its loss."""

    stage: str
    progress: Progress
    chart: Chart | None = None
    held_out_loss: Callable[[], float] | None = None  # slow, so it is measured at few points
    _losses: list[Tensor] = field(default_factory=list)  # since the last point

    def add(self, done: int, total: int, loss: Tensor) -> None:
        """Record one step."""

        def is_one_of(points: int) -> bool:
            return done == 1 or done * points // total > (done - 1) * points // total

        self.progress(self.stage, done, total)
        if self.chart is None:
            return
        self._losses.append(loss.detach())
        if is_one_of(_POINTS):
            values = {LOSS: float(torch.stack(self._losses).mean())}
            self._losses.clear()
            if self.held_out_loss and is_one_of(_HELD_OUT_POINTS):
                values[HELD_OUT_LOSS] = self.held_out_loss()
            self.chart(self.stage, done, total, **values)


def fit_networks(
    examples: Sequence[Example],
    encoder: Encoder,
    labels: Sequence[str],
    recipe: Recipe,
    curve: Curve,
    held_out: Sequence[Example] = (),
) -> Networks:
    """Fit the read-outs, and then DRA-Net. The `held_out` cases serve only to draw a curve."""
    curve.progress(curve.stage, 0, 1)
    cases = [example.case for example in examples]
    truth = torch.from_numpy(label_matrix(cases, labels))
    sampled = np.sort(draw_cases(cases, recipe.seed)[: _SAMPLED_ROWS // _FEWEST_ROWS_A_CASE])
    tiles, suspects, means = _sample_rows([examples[n] for n in sampled.tolist()], recipe.seed)
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        networks = Networks(encoder, len(labels), recipe.architecture)
        own = CaseTiles([cases[n] for n in sampled.tolist()], tiles, suspects, truth[sampled])
        fit_readouts(networks.readouts, own)
        networks.log_prior.copy_(truth.sum(0).clamp(min=0.5).log())
        if recipe.standardises:
            channels = len(networks.dranet.window_scaler.centre)
            networks.dranet.window_scaler.fit(torch.cat(tiles)[:, :channels])
            networks.dranet.mean_scaler.fit(torch.cat(means)[:, :channels])
        del tiles, means, own
        if held_out and curve.chart:
            curve = replace(curve, held_out_loss=_held_out_loss(networks, held_out, labels, recipe))
        _fit_dranet(networks, examples, truth, recipe, curve)
    return networks.cpu().eval()


def _sample_rows(
    examples: Sequence[Example], seed: int
) -> tuple[list[Tensor], list[int], list[Tensor]]:
    """Sample each case's tile vectors (suspects first), its count of suspects, and view means."""
    random = np.random.default_rng(seed)
    count = _SAMPLED_ROWS // len(examples)
    tile_draws, suspects = zip(*(_draw_tiles(own, count, random) for own in examples), strict=True)
    view_draws = [random.permutation(len(example.views))[:count] for example in examples]
    tiles, means = [], []
    for example, own_tiles, own_views in zip(examples, tile_draws, view_draws, strict=True):
        views = [
            torch.from_numpy(view.quadrants).float().flatten(1, 2).mean(1).half()  # as in a graph
            for view in example.read(example.views)
        ]
        tiles.append(torch.cat(views)[own_tiles].float())
        means.append(torch.stack([views[n].float().mean(0) for n in own_views.tolist()]))
    return tiles, list(suspects), means


def _draw_tiles(
    example: Example, count: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], int]:
    """Draw positions among a case's tiles, and count the suspects, which fill up to half."""
    order, views = random.permutation(example.tile_count), example.views
    is_suspect = np.repeat([v.is_suspect for v in views], [v.tile_count for v in views])[order]
    suspects = order[is_suspect][: count // 2]
    return np.concatenate([suspects, order[~is_suspect]])[:count], len(suspects)


def _fit_dranet(
    networks: Networks, examples: Sequence[Example], truth: Tensor, recipe: Recipe, curve: Curve
) -> None:
    random = np.random.default_rng(recipe.seed)
    weights, cache = balanced_weights(truth.numpy()), GraphCache()
    steps = math.ceil(recipe.epochs * len(examples) / recipe.batch_size)
    steps = min(max(steps, recipe.min_steps), recipe.max_steps)
    device = training_device()
    network = networks.dranet.to(device).train()
    schedule = schedule_for(network, recipe, steps)
    for step in range(steps):
        cases = random.choice(len(examples), recipe.batch_size, p=weights)
        batch = [examples[case] for case in cases]
        paths = [example.draw_path(random) for example in batch]
        output = network(list(map(cache.graphs, batch, draw_crops(paths, recipe, random))))
        loss, drawn = _losses(output, truth[cases].to(device), recipe)
        take_step(loss, schedule, network)
        curve.add(step + 1, steps, drawn)


def schedule_for(network: nn.Module, recipe: Recipe, steps: int) -> LRScheduler:
    """Make the recipe's optimiser and schedule: one cycle of AdamW, or the paper's stepped SGD."""
    parameters, rate, decay = network.parameters(), recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "adamw":
        adamw = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
        return OneCycleLR(adamw, rate, steps)
    sgd = torch.optim.SGD(parameters, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)
    return MultiStepLR(sgd, [steps // 2, steps * 3 // 4])


def take_step(loss: Tensor, schedule: LRScheduler, clipped: nn.Module) -> None:
    """Take one step of the schedule's optimiser, with the gradient of `clipped` bounded."""
    schedule.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(clipped.parameters(), GRADIENT_CLIP)
    schedule.optimizer.step()
    schedule.step()


def _losses(output: PathOutput, labels: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Return the whole loss, and its leading term, which the curve shows."""
    by_label = recipe.label_weight * label_loss(output.logits, labels, recipe.label_smoothing)
    triplets = triplet_likelihood(output.code, labels, recipe.quantisation_weight)
    loss = by_label + recipe.triplet_weight * triplets
    return loss, by_label if recipe.label_weight else loss


def _held_out_loss(
    networks: Networks, held_out: Sequence[Example], labels: Sequence[str], recipe: Recipe
) -> Callable[[], float]:
    """Return a function that measures the loss on one fixed batch of held-out cases."""
    random = np.random.default_rng([recipe.seed, 1])
    truth = label_matrix([example.case for example in held_out], labels)
    count = min(len(held_out), _HELD_OUT_BATCHES * recipe.batch_size)
    cases = random.choice(len(held_out), count, p=balanced_weights(truth))
    batch = [held_out[case] for case in cases]
    crops = draw_crops([example.query_views for example in batch], recipe, random)
    parts = list(map(GraphCache().graphs, batch, crops))

    @torch.no_grad()
    def loss() -> float:
        output = networks.dranet.eval()(parts)  # without dropout, it draws nothing
        networks.dranet.train()
        return float(_losses(output, torch.from_numpy(truth[cases]).to(output.code), recipe)[1])

    return loss


@dataclass(frozen=True)
class CaseTiles:
    """A sample of each training case's tiles."""

    cases: Sequence[Case]
    tiles: Sequence[Tensor]  # tiles × channels
    suspects: Sequence[int]  # how many of each case's first tiles are from its suspect fields
    truth: Tensor  # cases × labels

    def bags(self, positions: Sequence[int], only_suspects: bool = False) -> TileBags:
        """Return these cases' bags. With `only_suspects`, a case that has any gives only those."""
        counts = self.suspects if only_suspects else [0] * len(self.cases)
        tiles = [self.tiles[n][: counts[n] or None] for n in positions]
        truth = self.truth[list(positions)]
        if all(counts):  # no case then shows ordinary tissue, which must favour no label
            rests = [rest for n in positions if len(rest := self.tiles[n][counts[n] :])]
            tiles, truth = tiles + rests, torch.cat([truth, torch.ones(len(rests), truth.shape[1])])
        return TileBags.of(tiles, truth)

    def suspect_variants(self) -> list["CaseTiles"]:
        """List the sets of suspects to try: all of them, and all but those of each label.

        The others are tried only if every case has suspects, since one label's may then be chance.
        """
        ways = [self] if any(self.suspects) else []
        if all(self.suspects) and self.truth.shape[1] <= _MOST_LABELS_TO_VARY:
            for has_label in self.truth.T.tolist():
                kept = [0 if own else n for n, own in zip(self.suspects, has_label, strict=True)]
                ways.append(replace(self, suspects=kept))
        return ways


def fit_readouts(readouts: Sequence[Readout], sample: CaseTiles) -> None:
    """Fit the read-outs to all tiles, to focal tiles or to suspects, whichever validates best.

    The last read-out makes the choice, because fine-tuning does not change its channels.
    """
    folds, bags = fold_numbers(sample.cases, _FOLDS), sample.bags(range(len(sample.cases)))

    def loss(logits: Tensor) -> float:
        return float(calibrated_losses(logits.numpy(), sample.truth.numpy()).mean())

    losses = {False: 0.0}  # by whether the labels are focal
    if len(set(folds)) == _FOLDS:
        losses = {x: loss(_plain_logits(readouts[-1], sample, folds, x)) for x in (False, True)}
        ways = sample.suspect_variants()
        by_way = [loss(_fit_to_suspects(readouts[-1].untrained(), way, folds)) for way in ways]
        if ways and min(by_way) < min(losses.values()):
            for readout in readouts:
                _fit_to_suspects(readout, ways[int(np.argmin(by_way))], folds)
            return
    for readout in readouts:
        readout.fit(bags, is_focal=min(losses, key=losses.__getitem__))


def _plain_logits(like: Readout, sample: CaseTiles, folds: np.ndarray, is_focal: bool) -> Tensor:
    """Return cross-validated logits, cases × labels, from read-outs that ignore suspects."""
    logits = torch.zeros_like(sample.truth)
    for fold in range(_FOLDS):
        fitted, asked = np.flatnonzero(folds != fold).tolist(), np.flatnonzero(folds == fold)
        (readout := like.untrained()).fit(sample.bags(fitted), is_focal)
        tiles = [sample.tiles[n] for n in asked.tolist()]
        logits[asked] = readout.embed(torch.cat(tiles), group_indices(tiles))[:, 1:].detach()
    return logits


def _fit_to_suspects(readout: Readout, sample: CaseTiles, folds: np.ndarray) -> Tensor:
    """Fit a read-out to the suspect fields, and return cross-validated logits, cases × labels.

    The fields that the weights learned from score higher than a new patient's lesion will. So the
    pooling learns from each case's tiles as scored by the other folds' weights.
    """
    bags = sample.bags(every := range(len(sample.cases)))
    logits = torch.zeros(len(bags.tiles), sample.truth.shape[1])
    for fold in range(_FOLDS):
        fitted = sample.bags(np.flatnonzero(folds != fold).tolist(), only_suspects=True)
        (others := readout.untrained()).fit(fitted, False, _SUSPECTS_PENALTY_FACTOR)
        asked = torch.from_numpy(folds == fold)[bags.case_of_tile]
        logits[asked] = others.logits(bags.tiles[asked]).detach()
    readout.fit(sample.bags(every, only_suspects=True), False, _SUSPECTS_PENALTY_FACTOR)
    return readout.fit_pooling(logits, bags)
