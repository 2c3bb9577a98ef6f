"""The inner loops of an EfficientNet. Maps are rows × columns × channels, in single precision.

Each function writes one kernel, for `Code.call`. Strides count floats, and a pair of 16-bit
integers counts as one float.
"""

import math
from typing import Literal

from napari_shir.model.runtime.fused.jit import Code, Value

Finish = Literal["plain", "silu", "sigmoid", "skip"]  # "skip" adds to what is there

DEPTHWISE_COLUMNS = 7  # divides the side of every map
# Rows of inputs and of weights are scaled to this length and rounded. Then each value fits in 16
# bits, and no dot product of two rows exceeds 32.
INTEGER_LENGTH = 32_700
QUANTISE_LANES = 8  # on every processor, so that a row's length is summed in the same order
_POWER_OF_TWO = (0.00957010, 0.05591786, 0.24024745, 0.69312181, 0.99999926)  # on ±0.5, to 3e-6
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's last bits
_LEAST_SQUARE = 1e-20  # so that a row of zeros has a unit
_MOST_POWER = 30  # so that no result is subnormal, which some processors are very slow at


def product(
    code: Code, rows: int, vectors: int, finish: Finish, runs: int, of_integers: bool
) -> None:
    """Compute a block of `finish(bias + inputs @ weights)`, summed in registers.

    A row's inputs are `runs` stretches of `depth` floats: one, or the stem's three image rows.
    With `of_integers`, they are as `quantise` wrote them, and `units` has each output channel's.
    """
    inputs, weights, bias, units, out, *indices = code.arguments
    depth, in_stride, run_stride, weight_stride, out_stride = indices
    lanes = range(0, vectors * code.lanes, code.lanes)
    add_product = code.add_pair_products if of_integers else code.fma

    def add_run(run: Value, sums: list[Value]) -> list[Value]:
        starts = [inputs + run * run_stride + in_stride * row for row in range(rows)]

        def add_input(at: Value, sums: list[Value]) -> list[Value]:
            line = weights + (run * depth + at) * weight_stride
            factors = [code.load(line + lane) for lane in lanes]
            totals, added = iter(sums), []
            for start in starts:
                value = code.broadcast(start + at)
                added += [add_product(value, factor, next(totals)) for factor in factors]
            return added

        return code.fold(depth, sums, add_input)

    first = [code.constant(0) if of_integers else code.load(bias + lane) for lane in lanes]
    totals = iter(code.fold(runs, first * rows, add_run))
    for row in range(rows):
        for lane in lanes:
            total, place = next(totals), out_stride * row + lane
            if of_integers:
                row_unit = code.broadcast(inputs + (in_stride * (row + 1) - QUANTISE_LANES))
                total = code.from_integers(total) * row_unit
                total = code.fma(total, code.load(units + lane), code.load(bias + lane))
            if finish == "skip":
                total += code.load(out + place)
            elif finish != "plain":
                total = _times_sigmoid(code, total if finish == "silu" else code.constant(1), total)
            code.store(out + place, total)


def quantise(code: Code, is_gated: bool) -> None:
    """Write rows as 16-bit integers, whose products take half the time of floats'.

    Each row is first multiplied by the `gate`, and ends with a vector that holds its unit.
    """
    values, gate, out, groups, vectors, in_stride = code.arguments
    half, together = code.lanes // 2, range(DEPTHWISE_COLUMNS)  # one row alone would wait on itself
    out_stride = vectors * half + code.lanes

    def write_group(group: Value) -> None:
        rows = [group * len(together) + row for row in together]
        starts, outs = ([at + row * step for row in rows] for at, step in ends)

        def read(vector: Value) -> list[Value]:
            found = [code.load(start + vector * code.lanes) for start in starts]
            factor = code.load(gate + vector * code.lanes) if is_gated else None
            return [own * factor if factor else own for own in found]

        def add_squares(vector: Value, sums: list[Value]) -> list[Value]:
            return list(map(code.fma, found := read(vector), found, sums))

        squares = code.fold(vectors, [code.constant(_LEAST_SQUARE)] * len(rows), add_squares)
        units = [code.sqrt(code.sum_of_lanes(own)) * (1 / INTEGER_LENGTH) for own in squares]
        gains = [code.constant(1) / unit for unit in units]

        def write(vector: Value) -> None:
            for own, gain, target in zip(read(vector), gains, outs, strict=True):
                code.store_low_halves(target + vector * half, code.fma(own, gain, _ROUNDER))

        code.repeat(vectors, write)
        for unit, target in zip(units, outs, strict=True):
            code.store(target + vectors * half, unit)

    ends = (values, in_stride), (out, out_stride)
    code.repeat(groups, write_group)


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
