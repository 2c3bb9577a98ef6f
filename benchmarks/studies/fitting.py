"""Training a variant on whole paths, as the paper does, with a record of how it went."""

import math
from collections import defaultdict

import numpy as np
import torch
from benchmarks.studies.cohort import GraphCohort, Numbers
from benchmarks.studies.networks import Codes, Network
from benchmarks.studies.variants import PUBLISHED, Variant
from torch import Tensor
from torch.nn.functional import logsigmoid

from napari_shir.model.dranet.losses import label_loss, relevance, triplet_likelihood
from napari_shir.training.data.batches import balanced_weights
from napari_shir.training.loop import GRADIENT_CLIP, schedule_for

Curves = dict[str, list[float]]  # one value an epoch


def fit(variant: Variant, cohort: GraphCohort, training: Numbers) -> tuple[Network, Curves]:
    """Train a variant on these cases, and return the network with its curves."""
    truth = torch.from_numpy(cohort.case_truth())
    view_truth = torch.from_numpy(cohort.view_truth()) if variant.view_labels else torch.empty(0, 0)
    if variant.path_labels:
        paths = [cohort.paths[case][: PUBLISHED.views_per_path] for case in training]
        labels = truth[training]
    else:  # each view is a sample of its own
        views = cohort.views_of(training)
        paths, labels = list(views[:, None]), view_truth[views]
    torch.manual_seed(variant.seed)
    longest = max(len(path) for path in paths)
    channels = cohort.graphs[0].windows.shape[1]
    network = Network(variant, channels, truth.shape[1], view_truth.shape[1], longest)
    if variant.standardised:
        network.dranet.window_scaler.fit(cohort.sample_windows(training))
    steps = math.ceil(variant.epochs * len(paths) / PUBLISHED.batch_size)
    schedule = schedule_for(network, variant.recipe, steps)
    optimiser = schedule.optimizer
    random, weights = np.random.default_rng(variant.seed), balanced_weights(labels.numpy())
    records = defaultdict(list)
    for _ in range(steps):
        drawn = random.choice(len(paths), PUBLISHED.batch_size, p=weights)
        # Nothing in the network is random, so a path that is drawn twice is computed once.
        distinct, places = np.unique(drawn, return_inverse=True)
        views = np.concatenate([paths[number] for number in distinct])
        embedded = network.embed(cohort.graphs_of(views))
        if variant.path_labels:
            codes = network.path_codes(embedded, [len(paths[number]) for number in distinct])
        else:
            codes = network.view_codes(embedded)
        loss = own_loss = _loss(variant, codes, places, labels[drawn])
        if variant.path_labels and variant.view_labels:  # Eq. 14
            each = np.arange(len(views))
            loss = loss + _loss(variant, network.view_codes(embedded), each, view_truth[views])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_CLIP, foreach=True)
        optimiser.step()
        schedule.step()
        records["loss"].append(float(own_loss.detach()))
        records["codes"].append(len({row.tobytes() for row in codes.binary.detach().numpy()}))
        records["gap"].append(_hardest_gap(codes.real.detach()[places], labels[drawn]))
    epochs = np.array_split(np.arange(steps), min(steps, variant.epochs))
    curves = {name: np.array(values) for name, values in records.items()}
    return network, {name: [float(v[own].mean()) for own in epochs] for name, v in curves.items()}


def _loss(variant: Variant, codes: Codes, places: Numbers, labels: Tensor) -> Tensor:
    weight, code = variant.quantisation_weight, codes.real[places]
    hash_loss = _HASH_LOSSES[variant.hash_loss]
    if codes.averaged is None:
        # An interpolated path has a code for each place, which would multiply its loss.
        loss = hash_loss(code, labels, weight) * variant.bits / code.shape[1]
    else:
        loss = hash_loss(code, labels, 0) + weight * _quantisation(codes.averaged)
    if variant.label_weight:
        loss = loss + variant.label_weight * label_loss(codes.logits[places], labels, smoothing=0)
    return loss


def _quantisation(code: Tensor) -> Tensor:
    """Eq. 11's second term, where every code is in as many triplets as any other."""
    return 3 * (code - code.sign()).square().sum(1).mean()


def _all_triplets(code: Tensor, labels: Tensor, quantisation_weight: float) -> Tensor:
    """Eq. 11 over every triplet of the batch."""
    similarity, relevant = code @ code.T / 2, relevance(labels)
    positives = relevant & ~torch.eye(len(code), dtype=torch.bool)
    anchor, positive = positives.nonzero().T
    gaps = similarity[anchor, positive, None] - similarity[anchor]
    negatives = ~relevant[anchor]
    likelihood = (logsigmoid(gaps - code.shape[1] / 2) * negatives).sum()
    return quantisation_weight * _quantisation(code) - likelihood / negatives.sum().clamp(min=1)


def _pairwise(code: Tensor, labels: Tensor, quantisation_weight: float) -> Tensor:
    """Inner products are fitted to ± the number of bits. It is scaled to start as Eq. 11 does."""
    bits = code.shape[1]
    error = (code @ code.T / bits - (2.0 * relevance(labels) - 1)).square().mean()
    return bits / 2 * error + quantisation_weight * _quantisation(code)


def _hardest_gap(code: Tensor, labels: Tensor) -> float:
    """How much nearer the farthest positive is than the nearest negative. Eq. 11 raises it."""
    similarity, relevant = code @ code.T / 2, relevance(labels)
    to_positive = similarity.masked_fill(~relevant, torch.inf).amin(1)
    to_negative = similarity.masked_fill(relevant, -torch.inf).amax(1)
    return float((to_positive - to_negative).nan_to_num(0, 0, 0).mean())


_HASH_LOSSES = {
    "hardest": triplet_likelihood,
    "all": _all_triplets,
    "pairwise": _pairwise,
    "none": lambda code, labels, weight: 0,
}
