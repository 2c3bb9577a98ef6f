"""Weak fine-tuning: the encoder's last stages learn from case labels, on cached trunk outputs."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from napari_shir.api.training import FINE_TUNING
from napari_shir.library.records import have_two_diagnoses
from napari_shir.metrics.precision import label_matrix, labels_of
from napari_shir.model.dranet.network import Standardiser
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.stages import TrainableTail
from napari_shir.model.heads.readout import tile_scores
from napari_shir.model.runtime.interface import Runtime, training_device
from napari_shir.progress import Progress
from napari_shir.training.curves import Chart, Curve
from napari_shir.training.data.augment import VARIANTS, variants
from napari_shir.training.data.sampling import CaseRegions, TileSampler
from napari_shir.training.recipes import Tuning

_HEAD_LEARNING_RATE, _SALIENCE_LEARNING_RATE = 1e-3, 0.02
_FEATURE_GAIN = 0.25
_DROPOUT, _LABEL_SMOOTHING, _GRADIENT_CLIP = 0.2, 0.05, 2.0
_SCALER_TILES = 256


def fine_tune(
    pretrained: Encoder,
    trunk: Runtime,
    cases: Sequence[CaseRegions],
    scale: float,
    settings: Tuning,
    seed: int,
    progress: Progress,
    chart: Chart | None = None,
) -> Encoder | None:
    """A fine-tuned copy; None if the cases with tissue do not differ in their labels."""
    sampler = TileSampler(scale, settings.tile_budget, settings.tiles_per_case, seed, trunk.threads)
    sample = sampler.take(
        cases,
        lambda tiles, random: torch.from_numpy(
            np.concatenate([*map(trunk, variants(tiles, random))])
        ),
        "Sampling tiles",
        progress,
    )
    sampled, maps = [own.case for own in sample], [own.kept for own in sample]
    if not have_two_diagnoses(sampled):
        return None
    truth = torch.from_numpy(label_matrix(sampled, labels_of(sampled)))
    backbone = copy.deepcopy(pretrained.backbone)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        tail = TrainableTail(backbone).to(training_device())
        curve = Curve(FINE_TUNING, progress, chart)
        _fit(tail, maps, truth / truth.sum(1, keepdim=True), settings, seed, curve)
    backbone.zero_grad()
    return Encoder(pretrained.card, backbone.cpu())


def _fit(
    tail: TrainableTail,
    maps: Sequence[Tensor],
    truth: Tensor,
    settings: Tuning,
    seed: int,
    curve: Curve,
) -> None:
    """`maps` holds each case's trunk outputs; each row of `truth` sums to 1."""
    random, device = np.random.default_rng(seed), training_device()
    per_step = min(settings.cases_per_step, len(maps))
    tile_count = sum(map(len, maps)) / VARIANTS
    steps = math.ceil(settings.epochs * tile_count / (per_step * settings.tiles_per_step))
    steps = min(max(steps, settings.min_steps), settings.max_steps)

    def features(cases: Sequence[int]) -> Tensor:
        """cases × tiles × channels. Every tile has eight variants, so a case always has enough."""
        count = settings.tiles_per_step
        tiles = [maps[case][random.permutation(len(maps[case]))[:count]] for case in cases]
        return tail(torch.cat(tiles).to(device, torch.float32)).unflatten(0, (len(cases), count))

    with torch.no_grad():
        cases = np.resize(random.permutation(len(maps)), _SCALER_TILES // settings.tiles_per_step)
        before = torch.cat([features(part.tolist()) for part in np.array_split(cases, 8)])
    scaler = Standardiser(before.shape[-1]).to(device)
    scaler.fit(before.flatten(0, 1), floor=0.5)
    head = nn.Linear(before.shape[-1], truth.shape[1], device=device)
    nn.init.zeros_(head.weight)
    head.bias.data.copy_((truth.sum(0) + 0.5).log())
    salience = torch.zeros(truth.shape[1], device=device, requires_grad=True)

    groups = [{"params": part} for part in (tail.parameters(), head.parameters(), [salience])]
    optimiser = torch.optim.AdamW(groups, fused=True)
    rates = [settings.learning_rate, _HEAD_LEARNING_RATE, _SALIENCE_LEARNING_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps)
    for step in range(steps):
        batch = random.choice(len(maps), per_step, replace=False).tolist()
        logits = head(dropout(scaler(features(batch)) * _FEATURE_GAIN, _DROPOUT))
        logits = (tile_scores(logits, salience).softmax(1)[..., None] * logits).sum(1)
        loss = cross_entropy(logits, truth[batch].to(device), label_smoothing=_LABEL_SMOOTHING)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(tail.parameters(), _GRADIENT_CLIP)
        optimiser.step()
        schedule.step()
        curve.add(step + 1, steps, loss)
