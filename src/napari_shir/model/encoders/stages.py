"""An EfficientNet as a trunk that stays as it was pretrained, and a tail that is fine-tuned."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, linear, silu

TRUNK_STAGES = 5  # down to a sixteenth of the tile's side


def has_stages(backbone: Any) -> bool:
    """Say whether a network is an EfficientNet that can be split into a trunk and a tail."""
    return backbone.pretrained_cfg["architecture"] in {f"efficientnet_b{size}" for size in range(5)}


def run_trunk(backbone: Any, images: Tensor) -> list[Tensor]:
    """Run the early stages, and return each one's map: batch × channels × rows × columns."""
    maps = [backbone.bn1(backbone.conv_stem(images))]
    for stage in backbone.blocks[:TRUNK_STAGES]:
        maps.append(stage(maps[-1]))
    return maps[1:]


def run_tail(backbone: Any, trunk: Tensor) -> Tensor:
    """Run the late stages and the head on the trunk's last map."""
    for stage in backbone.blocks[TRUNK_STAGES:]:
        trunk = stage(trunk)
    return backbone.bn2(backbone.conv_head(trunk))


def texture(maps: list[Tensor], side: int) -> Tensor:
    """Measure each channel's mean and deviation in each cell: batch × side × side × channels.

    The early stages see nuclei and stain, which ImageNet's last stage has learned to ignore.
    """
    parts = []
    for feature_map in maps:
        values, cell = feature_map.float(), int(feature_map.shape[-1]) // side
        mean = avg_pool2d(values, cell)
        parts += [mean, (avg_pool2d(values * values, cell) - mean * mean).clamp(min=0).sqrt()]
    return torch.cat(parts, dim=1).permute(0, 2, 3, 1).to(maps[0].dtype)


class TrainableTail(nn.Module):
    """`run_tail` on the same weights, in the form that trains fastest on a CPU.

    Channels come last, 1 × 1 convolutions are matrix products, and the batch statistics are
    frozen and folded into the weights. The depthwise filters, whose gradient is slow, stay fixed.
    """

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        blocks = [block for stage in backbone.blocks[TRUNK_STAGES:] for block in stage]
        self.blocks: Any = nn.ModuleList(blocks)
        self.head, self.head_norm = backbone.conv_head, backbone.bn2

    def forward(self, values: Tensor) -> Tensor:
        """Turn trunk maps (batch × rows × columns × channels) into batch × channels."""
        for block in self.blocks:
            wide = silu(_pointwise(values, block.conv_pw, block.bn1))
            wide = silu(_depthwise(wide, block.conv_dw, block.bn2))
            squeeze, excite = block.se.conv_reduce, block.se.conv_expand
            gate = silu(linear(wide.mean((1, 2)), squeeze.weight.flatten(1), squeeze.bias))
            gate = linear(gate, excite.weight.flatten(1), excite.bias).sigmoid()
            narrow = _pointwise(wide * gate[:, None, None], block.conv_pwl, block.bn3)
            values = values + narrow if block.has_skip else narrow
        return silu(_pointwise(values, self.head, self.head_norm)).mean((1, 2))


def folded(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """Fold a batch normalisation into the convolution before it, and return its weight and bias."""
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return conv.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain


def _pointwise(values: Tensor, conv: Any, norm: Any) -> Tensor:
    weight, bias = folded(conv, norm)
    return linear(values, weight.flatten(1), bias)


def _depthwise(values: Tensor, conv: Any, norm: Any) -> Tensor:
    weight, bias = (part.detach() for part in folded(conv, norm))
    maps = values.permute(0, 3, 1, 2)
    return conv2d(maps, weight, bias, conv.stride, conv.padding, 1, conv.groups).permute(0, 2, 3, 1)
