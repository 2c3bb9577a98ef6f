"""What DRA-Net is trained to do, from case labels alone."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid


def relevance(labels: Tensor) -> Tensor:
    """Mark the pairs of paths that share a label: paths × labels of 0 and 1 → paths × paths."""
    return labels @ labels.T > 0


def label_loss(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Return the classification loss, which the paper lacks. A case may have several labels."""
    label_count = labels.shape[1]
    smooth = labels * (1 - smoothing) + smoothing / label_count
    return binary_cross_entropy_with_logits(logits, smooth) * label_count


def triplet_likelihood(code: Tensor, labels: Tensor, quantisation_weight: float) -> Tensor:
    """Return Eq. 11's loss, with batch-hard triplets and a margin of half the bits.

    `code` is paths × bits. A path with no positive or no negative in the batch is not used as an
    anchor.
    """
    similarity = code @ code.T / 2
    relevant = relevance(labels)
    positives = relevant & ~torch.eye(len(code), dtype=torch.bool, device=code.device)
    anchors = positives.any(1) & (~relevant).any(1)
    if not anchors.any():
        return code.sum() * 0
    to_positive, positive = similarity.masked_fill(~positives, torch.inf)[anchors].min(1)
    to_negative, negative = similarity.masked_fill(relevant, -torch.inf)[anchors].max(1)
    likelihood = logsigmoid(to_positive - to_negative - code.shape[1] / 2)
    error = (code - code.sign()).square().sum(1)
    quantisation = error[anchors] + error[positive] + error[negative]
    return (quantisation_weight * quantisation - likelihood).mean()
