"""Fitting DRA-Net and its read-outs to case labels, on tile features that are already encoded."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from napari_shir.metrics.precision import label_matrix
from napari_shir.model.dranet.losses import label_loss, triplet_likelihood
from napari_shir.model.dranet.network import PathOutput
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime.interface import training_device
from napari_shir.model.trained import Networks
from napari_shir.training.curves import Curve
from napari_shir.training.data.batches import GraphCache, balanced_weights, draw_cases, draw_parts
from napari_shir.training.data.examples import Example
from napari_shir.training.readouts import CaseTiles, fit_readouts
from napari_shir.training.recipes import Recipe

GRADIENT_CLIP = 2.0
_SAMPLED_ROWS = 20_000  # of tiles or windows, for the fits that take all their data at once
_FEWEST_ROWS_A_CASE = 4
_WATCHED_BATCHES = 2  # of held-out cases, for the curve


def fit_networks(
    examples: Sequence[Example],
    encoder: Encoder,
    labels: Sequence[str],
    recipe: Recipe,
    curve: Curve,
    held_out: Sequence[Example] = (),
) -> Networks:
    """The held-out cases are only watched, for the curve: they change nothing that is fitted."""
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
        watch = _watcher(networks, held_out, labels, recipe) if held_out and curve.chart else None
        _fit_dranet(networks, examples, truth, recipe, curve, watch)
    return networks.cpu().eval()


def _sample_rows(
    examples: Sequence[Example], seed: int
) -> tuple[list[Tensor], list[int], list[Tensor]]:
    """Some of each case's tile vectors, how many of those lead as suspects, and views' means."""
    random = np.random.default_rng(seed)
    count = _SAMPLED_ROWS // len(examples)
    tile_draws, suspects = zip(*(_draw_tiles(own, count, random) for own in examples), strict=True)
    view_draws = [random.permutation(len(example.views))[:count] for example in examples]
    tiles, means = [], []
    for example, own_tiles, own_views in zip(examples, tile_draws, view_draws, strict=True):
        views = [
            torch.from_numpy(view.quadrants).float().flatten(1, 2).mean(1).half()  # as in a graph
            for some in example.read(example.views)
            for view in some
        ]
        tiles.append(torch.cat(views)[own_tiles].float())
        means.append(torch.stack([views[n].float().mean(0) for n in own_views.tolist()]))
    return tiles, list(suspects), means


def _draw_tiles(
    example: Example, count: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], int]:
    """Positions among its views' tiles, and how many of the first, at most half, are suspects."""
    order, views = random.permutation(example.tile_count), example.views
    is_suspect = np.repeat([v.is_suspect for v in views], [v.tile_count for v in views])[order]
    suspects = order[is_suspect][: count // 2]
    return np.concatenate([suspects, order[~is_suspect]])[:count], len(suspects)


def _fit_dranet(
    networks: Networks,
    examples: Sequence[Example],
    truth: Tensor,
    recipe: Recipe,
    curve: Curve,
    watch: Callable[[], float] | None,
) -> None:
    random = np.random.default_rng(recipe.seed)
    weights, cache = balanced_weights(truth.numpy()), GraphCache()
    steps = math.ceil(recipe.epochs * len(examples) / recipe.batch_size)
    steps = min(max(steps, recipe.min_steps), recipe.max_steps)
    device = training_device()
    network = networks.dranet.to(device).train()
    schedule = schedule_for(network, recipe, steps)
    optimiser = schedule.optimizer
    for step in range(steps):
        cases = random.choice(len(examples), recipe.batch_size, p=weights)
        batch = [examples[case] for case in cases]
        paths = [example.draw_path(random) for example in batch]
        output = network(list(map(cache.graphs, batch, draw_parts(paths, recipe, random))))
        loss, drawn = _losses(output, truth[cases].to(device), recipe)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_CLIP)
        optimiser.step()
        schedule.step()
        curve.add(step + 1, steps, drawn, watch)


def schedule_for(network: nn.Module, recipe: Recipe, steps: int) -> LRScheduler:
    """AdamW in one cycle, or the paper's SGD, whose rate drops tenfold twice."""
    parameters, rate, decay = network.parameters(), recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "adamw":
        adamw = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
        return OneCycleLR(adamw, rate, steps)
    sgd = torch.optim.SGD(parameters, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)
    return MultiStepLR(sgd, [steps // 2, steps * 3 // 4])


def _losses(output: PathOutput, labels: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """The whole loss, and its leading term, which the curve shows."""
    by_label = recipe.label_weight * label_loss(output.logits, labels, recipe.label_smoothing)
    triplets = triplet_likelihood(output.code, labels, recipe.quantisation_weight)
    loss = by_label + recipe.triplet_weight * triplets
    return loss, by_label if recipe.label_weight else loss


def _watcher(
    networks: Networks, held_out: Sequence[Example], labels: Sequence[str], recipe: Recipe
) -> Callable[[], float]:
    """The loss on fixed batches of held-out cases, which are drawn as training's are."""
    random = np.random.default_rng([recipe.seed, 1])
    truth = label_matrix([example.case for example in held_out], labels)
    count = min(len(held_out), _WATCHED_BATCHES * recipe.batch_size)
    cases = random.choice(len(held_out), count, p=balanced_weights(truth))
    batch = [held_out[case] for case in cases]
    cuts = draw_parts([example.joined for example in batch], recipe, random)
    parts = list(map(GraphCache().graphs, batch, cuts))

    @torch.no_grad()
    def loss() -> float:
        output = networks.dranet.eval()(parts)  # without dropout, it draws nothing
        networks.dranet.train()
        return float(_losses(output, torch.from_numpy(truth[cases]).to(output.code), recipe)[1])

    return loss
