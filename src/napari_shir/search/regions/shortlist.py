"""The boxes of a large archive that are worth reading, judged by the slides' summaries alone."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from napari_shir.search.growing_array import GrowingArray
from napari_shir.search.regions import summaries
from napari_shir.search.regions.boxes import Integers, dots, ranges, run_starts
from napari_shir.search.regions.projection import Floats
from napari_shir.search.regions.summaries import (
    BITS,
    BOX_TYPES,
    CLUSTER,
    SCALE_STEP,
    STEP,
    Summaries,
)

_CLUSTERS, _BOXES, _LISTED = 20_000, 80_000, 16_000  # how many go on from each stage
_LEAST_SLIDES = 100  # go on from each stage, so that a few large slides cannot crowd out the rest
_REACH = 2.5  # a cluster's best box lies about this many of its scales above its mean
_HAMMING_GAIN = 1.2  # the query's signs understate it, as a box's do
_ROWS_AT_ONCE = 4096  # few enough for the processor's cache, and enough to let go of the GIL
_MOST_THREADS = 4
_SAMPLED_SCORES = 30_000
_TYPES = {"clusters": CLUSTER, **BOX_TYPES}


class Shortlist(NamedTuple):
    """The boxes that are worth reading, and a rougher estimate for every slide."""

    slides: Integers
    centres: Integers  # 2 × boxes
    estimates: Floats
    by_slide: Floats


class _Clusters(NamedTuple):
    """The clusters that the first stage chose."""

    records: NDArray[np.void]  # CLUSTER
    slides: Integers  # that each belongs to
    first_boxes: Integers
    similarities: Floats  # orientations × clusters: of the query to each one's mean


class BoxIndex:
    """The boxes of many slides' summaries, at all levels. Slides are numbered as they are added."""

    def __init__(self) -> None:
        self._columns = {name: bytearray() for name in _TYPES}
        self._first_clusters, self._first_boxes = GrowingArray(np.int64), GrowingArray(np.int64)
        self._cluster_counts, self._fullest = GrowingArray(np.uint32), GrowingArray(np.float32)
        self._first_levels = GrowingArray(np.int64)  # by slide, and then the end
        self._first_levels.extend([0])

    def add(self, slides: Summaries) -> None:
        """Append the next slides."""
        levels, cluster_count = slides.levels, len(self._columns["clusters"]) // CLUSTER.itemsize
        self._first_clusters.extend(cluster_count + levels.first_clusters)
        self._first_boxes.extend(len(self._columns["scales"]) + levels.first_boxes)
        self._cluster_counts.extend(levels.cluster_counts)
        self._fullest.extend(levels.fullest)
        for part in slides.parts:
            for column, content in zip(self._columns.values(), part, strict=True):
                column.extend(content)
        self._first_levels.extend(self._first_levels.values[-1] + slides.level_counts.cumsum())

    def fullest(self, slides: Integers, levels: Integers) -> Floats:
        """Return the greatest share of tissue in a box of each of these slides, at its level."""
        return self._fullest.values[self._level_rows(slides, levels)]

    def shortlist(
        self, vectors: Floats, slides: Integers, level: int, is_for_each: bool = False
    ) -> Shortlist:
        """Choose the boxes of these slides that are likely to be most like one of the vectors.

        Each of three stages estimates similarity better than the last, for fewer candidates. With
        `is_for_each`, as many go on for each slide as would otherwise for all of them.
        """
        times = len(slides) if is_for_each else 1
        query = summaries.reduced(vectors)
        clusters, by_slide = self._choose_clusters(query, slides, level, times * _CLUSTERS)
        boxes, cluster_of = self._choose_boxes(query, clusters, times * _BOXES)
        scores = self._estimate_boxes(query, boxes, clusters, cluster_of)
        chosen = _leading(scores, run_starts(clusters.slides[cluster_of]), times * _LISTED)
        boxes, cluster_of = boxes[chosen], cluster_of[chosen]
        sections = clusters.records["section"][cluster_of].astype(np.int64)
        at = 256 * sections + self._array("centres")[boxes]
        return Shortlist(clusters.slides[cluster_of], at.T, scores[chosen], by_slide)

    def _level_rows(self, slides: Integers, levels: Integers | int) -> Integers:
        """A slide's last level stands for those that are larger than the slide."""
        firsts = self._first_levels.values
        return np.minimum(firsts[slides] + levels, firsts[1:][slides] - 1)

    def _choose_clusters(
        self, query: Floats, slides: Integers, level: int, count: int
    ) -> tuple[_Clusters, Floats]:
        """Judge every cluster by its mean. Also returns each slide's best score."""
        usual = query.mean(0, keepdims=True)  # one orientation serves for the first two stages
        clusters, levels = self._array("clusters"), self._level_rows(slides, level)
        counts = self._cluster_counts.values[levels].astype(np.int64)
        rows = ranges(self._first_clusters.values[levels], counts)
        begins = counts.cumsum() - counts

        def by_mean(part: slice) -> Floats:
            own = rows[part]
            run = clusters[own[0] : own[-1] + 1]  # which spares a copy where no row is left out
            run = run if len(run) == len(own) and (own[1:] > own[:-1]).all() else clusters.take(own)
            reach = np.float32(_REACH * SCALE_STEP) * run["scale"]
            return _dots(run["mean"], usual * STEP)[0] + reach

        scores = _in_parts(by_mean, len(rows))
        by_slide = np.full(len(self._first_levels) - 1, -np.inf, np.float32)
        by_slide[slides] = np.maximum.reduceat(scores, begins)
        chosen = _leading(scores, begins, count)
        best = clusters.take(rows[chosen])
        of_means = _in_parts(lambda part: _dots(best["mean"][part], query * STEP), len(best))
        owners = begins.searchsorted(chosen, "right") - 1
        first_boxes = self._first_boxes.values[levels[owners]] + best["first"]
        return _Clusters(best, slides[owners], first_boxes, of_means), by_slide

    def _choose_boxes(
        self, query: Floats, clusters: _Clusters, count: int
    ) -> tuple[Integers, Integers]:
        """Judge their boxes by Hamming distance. Returns the best, with their clusters."""
        codes, scales, offsets = map(self._array, ("signs", "scales", "offsets"))
        sizes = clusters.records["size"].astype(np.int64)
        starts = clusters.first_boxes
        usual, begins = query.mean(0, keepdims=True), sizes.cumsum() - sizes
        gain = 2 * _HAMMING_GAIN * SCALE_STEP * np.abs(usual[:, :BITS]).mean()
        first_word, second_word = summaries.signs(usual)[0]

        def by_signs(part: slice) -> Floats:
            own = codes.take(boxes := ranges(starts[part], sizes[part]), axis=0)
            differing = np.bitwise_count(own[:, 0] ^ first_word)
            differing += np.bitwise_count(own[:, 1] ^ second_word)
            coded: Floats = (BITS // 2 - differing.astype(np.int16)) * scales.take(boxes) * gain
            coded += np.float32(STEP) * offsets.take(boxes)
            coded += clusters.similarities[:, part].max(0).repeat(sizes[part])
            return coded

        scores = _in_parts(by_signs, len(sizes), _ROWS_AT_ONCE // 4)
        chosen = _leading(scores, begins[run_starts(clusters.slides)], count)
        counts = np.diff(chosen.searchsorted(begins), append=len(chosen))
        cluster_of = np.arange(len(sizes)).repeat(counts)
        return (starts - begins)[cluster_of] + chosen, cluster_of

    def _estimate_boxes(
        self, query: Floats, boxes: Integers, clusters: _Clusters, cluster_of: Integers
    ) -> Floats:
        """Estimate the boxes' similarities from the query itself, in each orientation."""
        codes, scales, offsets = map(self._array, ("signs", "scales", "offsets"))

        def by_query(part: slice) -> Floats:
            own, leading = boxes[part], query[:, :BITS]
            bits = np.unpackbits(codes.take(own, axis=0).view(np.uint8), axis=1)
            coded = (2 * _dots(bits, leading) - leading.sum(1)[:, None]) * SCALE_STEP * scales[own]
            found: Floats = (clusters.similarities.take(cluster_of[part], axis=1) + coded).max(0)
            return found + np.float32(STEP) * offsets[own]

        return _in_parts(by_query, len(boxes))

    def _array(self, name: str) -> NDArray[Any]:
        """View a column without copying it. It cannot grow until the view is dropped."""
        return np.frombuffer(self._columns[name], _TYPES[name])


def _leading(scores: Floats, slide_starts: Integers, count: int) -> Integers:
    """Find about `count` of the highest scores, and the best of each leading slide."""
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
    """Run `work` on `count` rows, `size` at a time, on several cores."""
    if count <= size:
        return work(slice(count))
    parts = (slice(at, at + size) for at in range(0, count, size))
    with ThreadPoolExecutor(min(_MOST_THREADS, CPU_COUNT), "shortlist") as pool:
        return np.hstack(list(pool.map(work, parts)))


def _dots(rows: NDArray[np.integer], query: Floats) -> Floats:
    return dots(rows.astype(np.float32), query)
