"""Fine-tuning the encoder's last stages on case labels, from cached outputs of its trunk."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from napari_shir.api.training import FINE_TUNING
from napari_shir.library import have_two_diagnoses
from napari_shir.metrics.labels import label_matrix, labels_of
from napari_shir.model.dranet.network import Standardiser
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.stages import TrainableTail
from napari_shir.model.heads.readout import tile_scores
from napari_shir.model.runtime.devices import training_device
from napari_shir.model.runtime.interface import Runtime
from napari_shir.progress import Progress
from napari_shir.slides import Pixels
from napari_shir.training.data.sampling import CaseRegions, TileSampler
from napari_shir.training.loop import Chart, Curve, take_step
from napari_shir.training.recipes import Tuning

_HEAD_LEARNING_RATE, _SALIENCE_LEARNING_RATE = 1e-3, 0.02
_FEATURE_GAIN = 0.25
_DROPOUT, _LABEL_SMOOTHING = 0.2, 0.05
_SCALER_TILES = 256
# Optical densities of haematoxylin, eosin and a third axis (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_STAIN_SPREAD = 0.15  # the deviation of the log of each stain's strength
_DENSITY_OF_LEVEL = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
_MIRRORED = (False, True, True, False, True, False, False, True)
VARIANTS = len(_MIRRORED)


def fine_tune(
    pretrained: Encoder,
    trunk: Runtime,
    cases: Sequence[CaseRegions],
    scale: float,
    tuning: Tuning,
    seed: int,
    progress: Progress,
    chart: Chart | None = None,
) -> Encoder | None:
    """Return a fine-tuned copy of an encoder. None if the sampled cases have only one diagnosis."""

    def trunk_maps(tiles: Pixels, random: np.random.Generator) -> Tensor:
        return torch.from_numpy(np.concatenate([*map(trunk, variants(tiles, random))]))

    sampler = TileSampler(scale, tuning.tile_budget, tuning.tiles_per_case, seed, trunk.threads)
    sample = sampler.take(cases, trunk_maps, "Sampling tiles", progress)
    sampled, maps = [own.case for own in sample], [own.kept for own in sample]
    if not have_two_diagnoses(sampled):
        return None
    truth = torch.from_numpy(label_matrix(sampled, labels_of(sampled)))
    backbone = copy.deepcopy(pretrained.backbone)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        tail = TrainableTail(backbone).to(training_device())
        curve = Curve(FINE_TUNING, progress, chart)
        _fit(tail, maps, truth / truth.sum(1, keepdim=True), tuning, seed, curve)
    backbone.zero_grad()
    return Encoder(pretrained.card, backbone.cpu())


def _fit(
    tail: TrainableTail, maps: list[Tensor], truth: Tensor, tuning: Tuning, seed: int, curve: Curve
) -> None:
    """Train the tail. `maps` holds each case's trunk outputs, and each row of `truth` sums to 1."""
    random, device = np.random.default_rng(seed), training_device()
    per_step = min(tuning.cases_per_step, len(maps))
    tile_count = sum(map(len, maps)) / VARIANTS
    steps = math.ceil(tuning.epochs * tile_count / (per_step * tuning.tiles_per_step))
    steps = min(max(steps, tuning.min_steps), tuning.max_steps)

    def features(cases: Sequence[int]) -> Tensor:
        """Encode some tiles of each case: cases × tiles × channels. Variants ensure enough."""
        count = tuning.tiles_per_step
        tiles = [maps[case][random.permutation(len(maps[case]))[:count]] for case in cases]
        return tail(torch.cat(tiles).to(device, torch.float32)).unflatten(0, (len(cases), count))

    with torch.no_grad():
        cases = np.resize(random.permutation(len(maps)), _SCALER_TILES // tuning.tiles_per_step)
        before = torch.cat([features(part.tolist()) for part in np.array_split(cases, 8)])
    scaler = Standardiser(before.shape[-1]).to(device)
    scaler.fit(before.flatten(0, 1), floor=0.5)
    head = nn.Linear(before.shape[-1], truth.shape[1], device=device)
    nn.init.zeros_(head.weight)
    head.bias.data.copy_((truth.sum(0) + 0.5).log())
    salience = torch.zeros(truth.shape[1], device=device, requires_grad=True)

    groups = [{"params": part} for part in (tail.parameters(), head.parameters(), [salience])]
    optimiser = torch.optim.AdamW(groups, fused=True)
    rates = [tuning.learning_rate, _HEAD_LEARNING_RATE, _SALIENCE_LEARNING_RATE]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps)
    for step in range(steps):
        batch = random.choice(len(maps), per_step, replace=False).tolist()
        logits = head(dropout(scaler(features(batch)) * _FEATURE_GAIN, _DROPOUT))
        logits = (tile_scores(logits, salience).softmax(1)[..., None] * logits).sum(1)
        loss = cross_entropy(logits, truth[batch].to(device), label_smoothing=_LABEL_SMOOTHING)
        take_step(loss, schedule, tail)
        curve.add(step + 1, steps, loss)


def variants(tiles: Pixels, random: np.random.Generator) -> list[Pixels]:
    """Return the tiles in all eight orientations, the last four also with their stain varied."""
    found = []
    for number, is_mirrored in enumerate(_MIRRORED):
        turned = np.rot90(tiles, number, axes=(1, 2))[:, :, :: -1 if is_mirrored else 1]
        restained = turned if number < 4 else [_restain(tile, random) for tile in turned]
        found.append(np.ascontiguousarray(restained))
    return found


def _restain(tile: Pixels, random: np.random.Generator) -> Pixels:
    gains = np.diag(np.exp(random.normal(0, _STAIN_SPREAD, 3)))
    mixing = (np.linalg.inv(_STAINS) @ gains @ _STAINS).astype(np.float32)
    return (256 * np.exp(-_DENSITY_OF_LEVEL[tile] @ mixing) - 1).clip(0, 255).astype(np.uint8)
