"""The inner loops of an EfficientNet, in single precision. Maps are rows × columns × channels.

Each function writes one kernel, for `Code.call`. Strides count floats.
"""

import math
from typing import Literal

from napari_shir.model.runtime.fused.jit import Code, Value

Finish = Literal["plain", "silu", "sigmoid", "skip"]  # "skip" adds to what is there

DEPTHWISE_COLUMNS = 7  # divides the side of every map
_POWER_OF_TWO = (0.00957010, 0.05591786, 0.24024745, 0.69312181, 0.99999926)  # on ±0.5, to 3e-6
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's last bits
_MOST_POWER = 30  # so that no result is subnormal, which some processors are very slow at


def product(code: Code, rows: int, vectors: int, finish: Finish, runs: int) -> None:
    """Compute a block of `finish(bias + inputs @ weights)`, summed in registers.

    A row's inputs are `runs` stretches of `depth` floats: one, or the stem's three image rows.
    """
    inputs, weights, bias, out, *indices = code.arguments
    depth, in_stride, run_stride, weight_stride, out_stride = indices
    lanes = range(0, vectors * code.lanes, code.lanes)

    def add_run(run: Value, sums: list[Value]) -> list[Value]:
        starts = [inputs + run * run_stride + in_stride * row for row in range(rows)]

        def add_input(at: Value, sums: list[Value]) -> list[Value]:
            line = weights + (run * depth + at) * weight_stride
            factors = [code.load(line + lane) for lane in lanes]
            totals, added = iter(sums), []
            for start in starts:
                value = code.broadcast(start + at)
                added += [code.fma(value, factor, next(totals)) for factor in factors]
            return added

        return code.fold(depth, sums, add_input)

    totals = iter(code.fold(runs, [code.load(bias + lane) for lane in lanes] * rows, add_run))
    for row in range(rows):
        for lane in lanes:
            total, place = next(totals), out_stride * row + lane
            if finish == "skip":
                total += code.load(out + place)
            elif finish != "plain":
                total = _times_sigmoid(code, total if finish == "silu" else code.constant(1), total)
            code.store(out + place, total)


def depthwise(code: Code, size: int, stride: int, vectors: int) -> None:
    """Compute one row of a depthwise convolution and its SiLU, and add it to `sums` too.

    `lines` are the padded input rows. The filters are size × size × channels, then the bias.
    """
    *lines, filters, out, sums, groups, out_stride = code.arguments
    width = vectors * code.lanes

    def write_group(group: Value, lane: Value) -> None:
        first = group * DEPTHWISE_COLUMNS
        own_filters = filters + lane
        totals = [code.load(own_filters + size * size * width)] * DEPTHWISE_COLUMNS
        for row, line in enumerate(lines):
            taps = [code.load(own_filters + (row * size + tap) * width) for tap in range(size)]
            start = line + first * (stride * width) + lane
            for at in range((DEPTHWISE_COLUMNS - 1) * stride + size):
                value = code.load(start + at * width)
                for column, total in enumerate(totals):
                    if 0 <= (tap := at - column * stride) < size:
                        totals[column] = code.fma(value, taps[tap], total)
        results = [_times_sigmoid(code, total, total) for total in totals]
        for column, result in enumerate(results):
            code.store(out + (first + column) * out_stride + lane, result)
        code.store(sums + lane, code.load(sums + lane) + sum(results[1:], results[0]))

    code.repeat(
        groups, lambda group: code.repeat(vectors, lambda n: write_group(group, n * code.lanes))
    )


def multiply_rows(code: Code) -> None:
    """Multiply each row by `factors`, in place."""
    values, factors, rows, vectors = code.arguments

    def multiply(row: Value, vector: Value) -> None:
        place = values + (row * vectors + vector) * code.lanes
        code.store(place, code.load(place) * code.load(factors + vector * code.lanes))

    code.repeat(rows, lambda row: code.repeat(vectors, lambda vector: multiply(row, vector)))


def clear(code: Code) -> None:
    """Set a run of vectors to zero."""
    values, vectors = code.arguments
    code.repeat(vectors, lambda vector: code.store(values + vector * code.lanes, code.constant(0)))


def moments(code: Code, cell: int) -> None:
    """Compute the mean and deviation of one vector of channels over cell × cell places."""
    values, mean_out, deviation_out, column_stride, row_stride = code.arguments
    origin = code.load(values)  # sums of differences from it lose less to rounding

    def add_row(row: Value, sums: list[Value]) -> list[Value]:
        def add(column: Value, sums: list[Value]) -> list[Value]:
            value = code.load(values + row * row_stride + column * column_stride) - origin
            return [sums[0] + value, code.fma(value, value, sums[1])]

        return code.fold(cell, sums, add)

    mean, square = (total / cell**2 for total in code.fold(cell, [code.constant(0)] * 2, add_row))
    code.store(mean_out, origin + mean)
    code.store(deviation_out, code.sqrt(code.limit(square - mean * mean, ">", 0)))


def _times_sigmoid(code: Code, factor: Value, value: Value) -> Value:
    power = code.limit(code.limit(value * -math.log2(math.e), "<", _MOST_POWER), ">", -_MOST_POWER)
    rounded = power + _ROUNDER
    fraction = power - (rounded - _ROUNDER)
    exponential = code.constant(_POWER_OF_TWO[0])
    for coefficient in _POWER_OF_TWO[1:]:
        exponential = code.fma(exponential, fraction, coefficient)
    return factor / (code.add_to_exponent(exponential, rounded) + 1)
