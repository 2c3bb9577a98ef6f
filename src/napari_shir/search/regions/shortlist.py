"""The boxes of a large archive that are worth reading, judged by the slides' summaries alone."""

import os
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.regions.boxes import Integers, dots, run_starts
from napari_shir.search.regions.projection import Floats
from napari_shir.search.regions.summaries import (
    BITS,
    CLUSTER,
    SCALE_STEP,
    STEP,
    BoxLevel,
    reduced,
    signs,
)

_CLUSTERS, _BOXES, _LISTED = 20_000, 80_000, 16_000  # how many go on from each stage
_LEAST_SLIDES = 100  # go on from each, so that a few large slides cannot crowd out the rest
_REACH = 2.5  # a cluster's best box lies about this many of its scales above its mean
_HAMMING_GAIN = 1.2  # the query's signs understate it, as a box's do
_ROWS_AT_ONCE = 4096  # few enough for the processor's cache, and enough to let go of the GIL
_MOST_THREADS = 4
_SAMPLED_SCORES = 30_000
_TYPES = (CLUSTER, *map(np.dtype, ("2<u8", "u1", "i1", "2u1")))  # of the arrays of a `BoxLevel`


class Shortlist(NamedTuple):
    """Some boxes, and a rougher estimate for every slide."""

    slides: Integers
    centres: Integers  # 2 × boxes
    estimates: Floats
    by_slide: Floats


class LevelIndex:
    """One level of many slides, numbered as they are added. Its arrays grow in place."""

    def __init__(self) -> None:
        self._columns = [bytearray() for _ in BoxLevel._fields]
        self._clusters, self._boxes = array("q", [0]), array("q", [0])  # each slide's first

    def add(self, level: BoxLevel) -> None:
        """The next slide's."""
        for column, content in zip(self._columns, level, strict=True):
            column.extend(content)
        self._clusters.append(len(self._columns[0]) // CLUSTER.itemsize)
        self._boxes.append(self._boxes[-1] + len(level.scales))

    def shortlist(self, vectors: Floats, slides: Integers) -> Shortlist:
        """The boxes of these slides that are likely to be most like one of the vectors."""
        arrays: list[NDArray[Any]] = [
            np.frombuffer(column, dtype)
            for column, dtype in zip(self._columns, _TYPES, strict=True)
        ]
        clusters, codes, scales, offsets, centres = arrays
        query = reduced(vectors)
        usual = query.mean(0, keepdims=True)  # one orientation serves for the first two stages

        # Every cluster, by its mean.
        def by_mean(part: slice) -> Floats:
            own = rows[part]
            run = clusters[own[0] : own[-1] + 1]  # which spares a copy where no row is left out
            run = run if len(run) == len(own) else clusters.take(own)
            reach = np.float32(_REACH * SCALE_STEP) * run["scale"]
            return _dots(run["mean"], usual * STEP)[0] + reach

        firsts = np.frombuffer(self._clusters, np.int64)
        counts = firsts[slides + 1] - firsts[slides]
        rows, begins = ranges(firsts[slides], counts), counts.cumsum() - counts
        scores = _in_parts(by_mean, len(rows))
        by_slide = np.full(len(firsts) - 1, -np.inf, np.float32)
        by_slide[slides] = np.maximum.reduceat(scores, begins)
        chosen = _leading(scores, begins, _CLUSTERS)
        best, owners = clusters.take(rows[chosen]), slides.repeat(counts)[chosen]
        of_means = _in_parts(lambda part: _dots(best["mean"][part], query * STEP), len(best))

        # The boxes of the best clusters, by Hamming distance.
        def by_signs(part: slice) -> Floats:
            own = codes.take(boxes := ranges(starts[part], sizes[part]), axis=0)
            differing = np.bitwise_count(own[:, 0] ^ first_word)
            differing += np.bitwise_count(own[:, 1] ^ second_word)
            coded: Floats = (BITS // 2 - differing.astype(np.int16)) * scales.take(boxes) * gain
            coded += np.float32(STEP) * offsets.take(boxes)
            coded += of_means[:, part].max(0).repeat(sizes[part])
            return coded

        sizes = best["size"].astype(np.int64)
        starts = np.frombuffer(self._boxes, np.int64)[owners] + best["first"]
        gain = 2 * _HAMMING_GAIN * SCALE_STEP * np.abs(usual[:, :BITS]).mean()
        (first_word, second_word), begins = signs(usual)[0], sizes.cumsum() - sizes
        scores = _in_parts(by_signs, len(sizes), _ROWS_AT_ONCE // 4)
        chosen = _leading(scores, begins[run_starts(owners)], _BOXES)
        cluster = np.arange(len(sizes)).repeat(
            np.diff(chosen.searchsorted(begins), append=len(chosen))
        )
        boxes = (starts - begins)[cluster] + chosen

        # The best of those, by the query itself in each orientation.
        def by_query(part: slice) -> Floats:
            own, leading = boxes[part], query[:, :BITS]
            bits = np.unpackbits(codes.take(own, axis=0).view(np.uint8), axis=1)
            coded = (2 * _dots(bits, leading) - leading.sum(1)[:, None]) * SCALE_STEP * scales[own]
            found: Floats = (of_means.take(cluster[part], axis=1) + coded).max(0)
            return found + np.float32(STEP) * offsets[own]

        scores = _in_parts(by_query, len(boxes))
        chosen = _leading(scores, run_starts(owners[cluster]), _LISTED)
        cluster, boxes = cluster[chosen], boxes[chosen]
        at = 256 * best["section"][cluster].astype(np.int64) + centres[boxes]
        return Shortlist(owners[cluster], at.T, scores[chosen], by_slide)


def ranges(starts: Integers, counts: Integers) -> Integers:
    """The numbers of each range, one range after another."""
    return np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)


def _leading(scores: Floats, slide_starts: Integers, count: int) -> Integers:
    """The positions of about `count` of the highest, and of the best of each leading slide."""
    if len(scores) <= count:
        return np.arange(len(scores))
    sample = scores[:: 1 + len(scores) // _SAMPLED_SCORES]
    kept = np.flatnonzero(scores >= np.quantile(sample, 1 - count / len(scores)))
    if np.count_nonzero(np.diff(kept.searchsorted(slide_starts))) < _LEAST_SLIDES:
        best = np.maximum.reduceat(scores, slide_starts)
        least = best.clip(np.sort(best)[-_LEAST_SLIDES:][0])
        leaders = np.flatnonzero(scores >= least.repeat(np.diff(slide_starts, append=len(scores))))
        kept = np.union1d(kept, leaders)
    return kept


def _in_parts(work: Callable[[slice], Floats], count: int, size: int = _ROWS_AT_ONCE) -> Floats:
    """`work` of `count` rows, `size` at a time, on several cores."""
    if count <= size:
        return work(slice(count))
    parts = (slice(at, at + size) for at in range(0, count, size))
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "shortlist") as pool:
        return np.hstack(list(pool.map(work, parts)))


def _dots(rows: NDArray[np.integer], query: Floats) -> Floats:
    return dots(rows.astype(np.float32), query)
