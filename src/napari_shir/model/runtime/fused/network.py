"""An EfficientNet encoder as one compiled function of a tile.

A general runtime writes each layer's whole map to memory and reads it back. Here a block widens
a few rows of a few channels, filters them while they are in the cache, and applies each
activation while the sums are still in registers. The arithmetic is `Encoder`'s, in single
precision, but that the large matrix products take rows that are rounded to 16-bit integers.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.codes import Floats
from napari_shir.model.encoders.encoder import CELLS, Encoder, Output, pooling_shares
from napari_shir.model.encoders.stages import TRUNK_STAGES, folded
from napari_shir.model.runtime.fused import kernels
from napari_shir.model.runtime.fused.jit import Code, Processor, Value, load_program
from napari_shir.model.runtime.fused.program import Program, cached_program
from napari_shir.model.runtime.torch_runtime import THREADS
from napari_shir.slides import TILE_PX, Pixels

_PANEL_VECTORS = 3  # a panel is the channels that are computed together
_PLACES_AT_ONCE = 49  # divides the area of every map
_ALIGNMENT = 16  # floats in a cache line
_NEGLIGIBLE = 1e-12  # dead channels have weights so small that products would be subnormal
_IMAGE_STRIDE = (TILE_PX + 2) * 3  # a row of the tile with its padding


class FusedRuntime:
    """Runs an EfficientNet through compiled kernels, one tile on each core. It is thread-safe."""

    device = "cpu"
    batch_size = 1
    threads = THREADS

    def __init__(self, encoder: Encoder, processor: Processor, output: Output = "forward") -> None:
        self.encoder = encoder
        identity = f"{encoder.whole_digest} {output} {processor}"
        program = cached_program(identity, partial(_write_program, encoder, processor, output))
        self._run = load_program(program.machine_code.tobytes(), processor, pointers=2)
        self._weights = _aligned_zeros(len(program.weights))
        self._weights[:] = program.weights
        self._result, self._scratch_size = program.result, program.scratch_size.item()
        self._mean_row = np.tile(encoder.mean.numpy().ravel(), TILE_PX)
        self._per_thread = threading.local()

    def __call__(self, tiles: Pixels) -> Quadrants:
        """Encode a batch of tiles into the features of their quadrants."""
        return np.array(list(map(self._encode, tiles)), np.float16)

    def _encode(self, tile: Pixels) -> Floats:
        """Encode one tile, 224 × 224 × RGB, as rows × columns × channels."""
        if (scratch := getattr(self._per_thread, "scratch", None)) is None:
            scratch = self._per_thread.scratch = _aligned_zeros(self._scratch_size)
        image = scratch[: (TILE_PX + 2) * _IMAGE_STRIDE].reshape(-1, _IMAGE_STRIDE)
        np.subtract(tile.reshape(TILE_PX, -1), self._mean_row, out=image[1:-1, 3:-3])
        self._run(self._weights.ctypes.data, scratch.ctypes.data)
        return scratch[self._result]


def _write_program(encoder: Encoder, processor: Processor, output: Output) -> Program:
    with torch.no_grad():
        writer = _ProgramWriter(encoder, processor)
        result = writer.write(output)
    weights = np.concatenate(writer.weights)
    machine_code = np.frombuffer(writer.code.compile(), np.uint8)
    return Program(machine_code, weights, np.array([writer.scratch_size]), result)


@dataclass(frozen=True)
class _FeatureMap:
    start: int  # in the scratch memory
    side: int
    channels: int
    stride: int  # the channels, padded to whole vectors; or a row as `kernels.quantise` writes it

    @property
    def places(self) -> NDArray[np.intp]:
        """Where each value is: side × side × channels."""
        starts = self.start + np.arange(self.side**2).reshape(self.side, -1, 1) * self.stride
        return starts + np.arange(self.channels)


@dataclass(frozen=True)
class _Matrix:
    """A layer's weights, stored panel after panel. Each panel is depth × its channels."""

    weights: Value
    bias: Value
    depth: int
    width: int  # padded
    finish: kernels.Finish
    runs: int = 1
    stride: int | None = None  # between rows, if it is an ordinary matrix and not in panels
    units: Value | None = None  # of each channel's weights, if they are pairs of integers


class _ProgramWriter:
    """Lays out the weights and the scratch memory while it writes the program."""

    def __init__(self, encoder: Encoder, processor: Processor) -> None:
        self.code = Code.program(processor, pointers=2)
        self.weights: list[Floats] = []
        self.scratch_size = 0
        self._encoder, self._lanes = encoder, processor.lanes
        self._weights, self._scratch = self.code.arguments
        self._image = self._scratch + self._reserve((TILE_PX + 2) * _IMAGE_STRIDE)
        # Blocks take turns with the same memory, which then stays in the cache. No map is larger
        # than the widest block's at half the tile's side.
        self._shared: dict[str, int] = {}
        blocks = [block for stage in encoder.backbone.blocks[:2] for block in stage]
        widest = max(self._padded(block.conv_dw.out_channels) for block in blocks)
        self._largest_map = (TILE_PX // 2) ** 2 * widest

    def write(self, output: Output) -> NDArray[np.intp]:
        """Write the whole network, and return where each result will be in the scratch memory."""
        backbone = self._encoder.backbone
        current, textures = None, []
        for number, stage in enumerate(backbone.blocks):
            if number == TRUNK_STAGES and output != "forward":
                break
            for block in stage:
                current = self._block(block, current)
            assert current is not None
            if number < TRUNK_STAGES and output == "forward":
                textures += self._texture(current, 2)
            elif number > 0 and output == "cells":
                textures += self._texture(current, CELLS)
        assert current is not None
        if output == "forward":
            textures.insert(0, self._head(current))
        return np.concatenate([part.places for part in textures or [current]], axis=-1)

    def _block(self, block: Any, source: _FeatureMap | None) -> _FeatureMap:
        """Write one block. The first has no widening layer, so the stem takes that place."""
        code, widens = self.code, hasattr(block, "conv_pwl")
        if source is None:
            weight, bias = folded(self._encoder.backbone.conv_stem, self._encoder.backbone.bn1)
            weight = (weight / self._encoder.std).permute(0, 2, 3, 1)
            widen = self._matrix(weight, bias, "silu", runs=3)
        elif widens:
            widen = self._integer_matrix(*folded(block.conv_pw, block.bn1), "silu")
            source = self._quantised(source, self._scratch + source.start, source.side**2)
        else:
            widen = self._matrix(torch.eye(source.channels), torch.zeros(source.channels), "plain")
        wide, sums = self._filter(source, widen, block.conv_dw, block.bn2 if widens else block.bn1)
        gate = self._gate(block.se, sums, wide.side**2)
        layers = (block.conv_pwl, block.bn3) if widens else (block.conv_pw, block.bn2)
        narrow = self._integer_matrix(*folded(*layers), "skip" if block.has_skip else "plain")
        # A skip is added in place. Otherwise the source has been used up, and is overwritten.
        out = self._new_map(wide.side, layers[0].out_channels, "narrow")

        def narrow_places(turn: Value) -> None:
            first = turn * _PLACES_AT_ONCE
            inputs = self._scratch + wide.start + first * wide.stride
            rows = self._quantised(wide, inputs, _PLACES_AT_ONCE, gate)
            target = self._scratch + out.start + first * out.stride
            self._product(narrow, self._scratch + rows.start, rows.stride, target, _PLACES_AT_ONCE)

        code.repeat(wide.side**2 // _PLACES_AT_ONCE, narrow_places)
        return out

    def _quantised(
        self, source: _FeatureMap, first: Value, places: int, gate: Value | None = None
    ) -> _FeatureMap:
        """Write some places of a map as integers, which last until the next are written."""
        lanes, out = kernels.QUANTISE_LANES, self._new_map(source.side, source.channels, "integers")
        vectors = math.ceil(source.channels / lanes)
        pointers = (first, gate or first, self._scratch + out.start)
        sizes = (places // kernels.DEPTHWISE_COLUMNS, vectors, source.stride)
        self.code.call(kernels.quantise, (gate is not None,), pointers, sizes, lanes)
        return replace(out, stride=vectors * lanes // 2 + lanes)

    def _filter(
        self, source: _FeatureMap | None, widen: _Matrix, conv: Any, norm: Any
    ) -> tuple[_FeatureMap, Value]:
        """Write the widening and the depthwise filter. Return the map and each channel's sum."""
        code, lanes = self.code, self._lanes
        size, stride, pad = conv.kernel_size[0], conv.stride[0], conv.padding[0]
        if source is None:
            side, inputs = TILE_PX // 2, self._image
            column_stride, row_stride = 2 * 3, 2 * _IMAGE_STRIDE  # the stem steps by two pixels
        else:
            side, inputs, column_stride = source.side, self._scratch + source.start, source.stride
            row_stride = side * column_stride
        out = self._new_map(side // stride, conv.out_channels, "wide")
        weight, bias = folded(conv, norm)
        taps_and_bias = torch.cat([weight.flatten(1), bias[:, None]], 1)
        filters = self._add_weights(self._in_panels(taps_and_bias))
        sums = self._scratch + self._reserve(out.stride)
        code.call(kernels.clear, (), [sums], [out.stride // lanes])

        def filter_panel(vector: Value, vectors: int) -> None:
            # A ring of the last `size` widened rows, then a row of zeros. Padding stays zero.
            channel, width = vector * lanes, vectors * lanes
            line = (side + 2 * pad) * width
            ring = self._scratch + self._reserve((size + 1) * line)

            def take_row(turn: Value) -> None:
                with code.when_within(turn, side):
                    row = inputs + turn * row_stride
                    target = ring + turn % size * line + pad * width
                    self._panel(widen, channel, vectors, row, column_stride, target, width, side)
                middle = turn - pad
                with code.when_within(middle, side), code.when_within(middle % stride, 1):
                    lines = [
                        code.choose(row, side, ring + row % size * line, ring + size * line)
                        for row in (turn - back for back in reversed(range(size)))
                    ]
                    target = self._scratch + out.start + middle / stride * (out.side * out.stride)
                    own = (filters + channel * (size**2 + 1), target + channel, sums + channel)
                    sizes = (out.side // kernels.DEPTHWISE_COLUMNS, out.stride)
                    code.call(kernels.depthwise, (size, stride, vectors), (*lines, *own), sizes)

            code.repeat(side + pad, take_row)

        self._each_part(out.stride // lanes, _PANEL_VECTORS, filter_panel)
        return out, sums

    def _gate(self, layers: Any, values: Value, area: int) -> Value:
        """Write the squeeze-and-excitation, which starts from each channel's sum."""
        squeeze, excite = layers.conv_reduce, layers.conv_expand
        for matrix in (
            self._matrix(squeeze.weight / area, squeeze.bias, "silu"),
            self._matrix(excite.weight, excite.bias, "sigmoid"),
        ):
            inputs, values = values, self._scratch + self._reserve(matrix.width)
            self._product(matrix, inputs, 0, values, rows=1)
        return values

    def _head(self, source: _FeatureMap) -> _FeatureMap:
        backbone, area = self._encoder.backbone, source.side**2
        head = self._integer_matrix(*folded(backbone.conv_head, backbone.bn2), "silu")
        source = self._quantised(source, self._scratch + source.start, area)
        top = self._scratch + self._new_map(source.side, head.width, "wide").start
        self._product(head, self._scratch + source.start, source.stride, top, area)
        out = self._new_map(2, backbone.num_features)
        zeros = self._add_weights(np.zeros(head.width))
        pooled = _Matrix(top, zeros, area, head.width, "plain", stride=head.width)
        shares = self._add_weights(pooling_shares(source.side, 2).numpy())
        self._product(pooled, shares, area, self._scratch + out.start, rows=4)
        return out

    def _texture(self, source: _FeatureMap, side: int) -> list[_FeatureMap]:
        outs, cell = [self._new_map(side, source.channels) for _ in range(2)], source.side // side
        vectors = source.stride // self._lanes

        def measure(turn: Value) -> None:
            place, lane = turn / vectors, turn % vectors * self._lanes
            corner = (place / side * source.side + place % side) * (cell * source.stride)
            pointers = [self._scratch + source.start + corner + lane]
            pointers += [self._scratch + out.start + turn * self._lanes for out in outs]
            strides = (source.stride, source.side * source.stride)
            self.code.call(kernels.moments, (cell,), pointers, strides)

        self.code.repeat(side**2 * vectors, measure)
        return outs

    def _product(self, matrix: _Matrix, inputs: Value, stride: int, out: Value, rows: int) -> None:
        def write_panel(vector: Value, vectors: int) -> None:
            channel = vector * self._lanes
            self._panel(matrix, channel, vectors, inputs, stride, out + channel, matrix.width, rows)

        self._each_part(matrix.width // self._lanes, _PANEL_VECTORS, write_panel)

    def _panel(
        self,
        matrix: _Matrix,
        channel: Value,
        vectors: int,
        inputs: Value,
        in_stride: int,
        out: Value,
        out_stride: int,
        rows: int,
    ) -> None:
        weights = matrix.weights + (channel if matrix.stride else channel * matrix.depth)
        weight_stride = matrix.stride or vectors * self._lanes
        sizes = (matrix.depth // matrix.runs, in_stride, _IMAGE_STRIDE, weight_stride, out_stride)

        def write_block(row: Value, count: int) -> None:
            units = (matrix.units or matrix.bias) + channel
            pointers = (inputs + row * in_stride, weights, matrix.bias + channel, units)
            variant = (count, vectors, matrix.finish, matrix.runs, matrix.units is not None)
            self.code.call(kernels.product, variant, (*pointers, out + row * out_stride), sizes)

        self._each_part(rows, self.code.processor.block_rows, write_block)

    def _each_part(self, total: int, most: int, write: Callable[[Value, int], None]) -> None:
        """Write loops over `_parts`, which call `write` with each part's start and size."""
        parts, start = _parts(total, most), 0
        for size in dict.fromkeys(parts):
            self.code.repeat(parts.count(size), lambda turn: write(turn * size + start, size))  # noqa: B023
            start += parts.count(size) * size

    def _matrix(
        self, weight: torch.Tensor, bias: torch.Tensor, finish: kernels.Finish, runs: int = 1
    ) -> _Matrix:
        weight = weight.flatten(1)
        weights = self._add_weights(self._in_panels(weight))
        biases = self._add_weights(self._in_panels(bias[:, None]))
        return _Matrix(weights, biases, weight.shape[1], self._padded(len(bias)), finish, runs)

    def _integer_matrix(
        self, weight: torch.Tensor, bias: torch.Tensor, finish: kernels.Finish
    ) -> _Matrix:
        rows = weight.flatten(1).double()
        units = rows.norm(dim=1, keepdim=True).clamp(min=_NEGLIGIBLE) / kernels.INTEGER_LENGTH
        pairs = (rows / units).round().short().contiguous().view(torch.int32)
        own_units = self._add_weights(self._in_panels(units))
        return replace(self._matrix(pairs, bias, finish), units=own_units)

    def _in_panels(self, weight: torch.Tensor) -> NDArray[Any]:
        """Rearrange channels × depth as each panel's depth × channels, end to end."""
        padded = np.pad(weight.detach().numpy(), ((0, -len(weight) % self._lanes), (0, 0)))
        edges = np.cumsum(_parts(len(padded) // self._lanes, _PANEL_VECTORS))[:-1] * self._lanes
        return np.concatenate([panel.T.ravel() for panel in np.split(padded, edges)])

    def _add_weights(self, values: NDArray[Any]) -> Value:
        start = sum(map(len, self.weights))
        padding = np.zeros(-values.size % _ALIGNMENT, np.float32)
        if values.dtype != np.int32:
            values = np.where(np.abs(values) < _NEGLIGIBLE, 0, values).astype(np.float32)
        self.weights += [values.ravel().view(np.float32), padding]
        return self._weights + start

    def _new_map(
        self, side: int, channels: int, shared: Literal["wide", "narrow", "integers", ""] = ""
    ) -> _FeatureMap:
        stride = self._padded(channels)
        if not shared:
            return _FeatureMap(self._reserve(side**2 * stride), side, channels, stride)
        assert side**2 * stride <= self._largest_map
        if shared not in self._shared:
            self._shared[shared] = self._reserve(self._largest_map)
        return _FeatureMap(self._shared[shared], side, channels, stride)

    def _reserve(self, size: int) -> int:
        start = self.scratch_size
        self.scratch_size += size + -size % _ALIGNMENT
        return start

    def _padded(self, channels: int) -> int:
        return channels + -channels % self._lanes


def _parts(total: int, most: int) -> list[int]:
    """Split `total` into sizes that are as even as can be, because a very small block is slow."""
    count = math.ceil(total / most)
    return [total // count + (number < total % count) for number in range(count)]


def _aligned_zeros(size: int) -> Floats:
    memory = np.zeros(size + _ALIGNMENT, np.float32)
    start = -memory.ctypes.data // memory.itemsize % _ALIGNMENT
    return memory[start : start + size]
