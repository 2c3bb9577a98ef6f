"""Fitting DRA-Net and its voters to case labels, on tile features that are already encoded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from napari_shir.api.training import HELD_OUT_LOSS, LOSS
from napari_shir.metrics.labels import label_matrix
from napari_shir.model.dranet.losses import label_loss, triplet_likelihood
from napari_shir.model.dranet.network import DraNet, PathOutput
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime.devices import training_device
from napari_shir.model.trained import ModelCard, Networks
from napari_shir.progress import Progress
from napari_shir.training.attention import BALANCE, fit_attention
from napari_shir.training.data.batches import GraphCache, balanced_weights, draw_crops
from napari_shir.training.data.case_tiles import CaseTiles
from napari_shir.training.data.examples import Example, with_any_of
from napari_shir.training.readouts import fit_readouts
from napari_shir.training.recipes import Recipe

GRADIENT_CLIP = 2.0
_POINTS, _HELD_OUT_POINTS = 40, 5  # on the loss curves, after that of the first step
_READOUT_TILES = 20_000
_ATTENTION_VALUES = 100_000_000  # tiles times channels: 200 MB
_HELD_OUT_BATCHES = 2  # for the curve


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
    card: ModelCard,
    recipe: Recipe,
    curve: Curve,
    held_out: Sequence[Example] = (),
    dranet: DraNet | None = None,
) -> Networks:
    """Fit the voters, and then DRA-Net unless one is given. `held_out` only draws a curve."""
    curve.progress(curve.stage, 0, 1)
    labels, seed = card.labels, recipe.seed
    examples, held_out = (with_any_of(labels, own) for own in (examples, held_out))
    truth = torch.from_numpy(label_matrix([example.case for example in examples], labels))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        networks = Networks(encoder, len(labels), card.architecture)
        if networks.attention:
            sample = CaseTiles.of(examples, truth, _ATTENTION_VALUES // encoder.channels, seed)
            fit_attention(networks.attention, sample, seed, curve.progress)
            sample = sample.thinned(_READOUT_TILES, seed)
        else:
            sample = CaseTiles.of(examples, truth, _READOUT_TILES, seed)
        fit_readouts(networks.readouts, sample)
        # Beside attention networks, DRA-Net leans to rare labels as far as they do.
        undone = 1 - BALANCE if networks.attention else 1
        networks.log_prior.copy_(undone * truth.sum(0).clamp(min=0.5).log())
        if dranet:
            networks.dranet = dranet
            return networks.eval()
        if recipe.standardises:
            channels = len(networks.dranet.window_scaler.centre)
            networks.dranet.window_scaler.fit(torch.cat([*sample.tiles])[:, :channels].float())
            networks.dranet.mean_scaler.fit(torch.cat([*sample.view_means])[:, :channels])
        del sample
        if held_out and curve.chart:
            curve = replace(curve, held_out_loss=_held_out_loss(networks, held_out, labels, recipe))
        _fit_dranet(networks, examples, truth, recipe, curve)
    return networks.cpu().eval()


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
