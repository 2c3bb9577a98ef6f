"""The boxes of a large archive that are worth reading, judged by the slides' summaries alone."""

from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.search.boxes import Integers, dots, maxima
from napari_shir.search.projection import Floats
from napari_shir.search.summaries import BITS, CLUSTER, SCALE_STEP, STEP, Level, reduced, signs

_CLUSTERS, _BOXES = 20_000, 80_000  # how many go on from the first stage, and from the second
_LEAST_SLIDES = 100  # go on from each, so that a few large slides cannot crowd out the rest
_REACH = 2.5  # a cluster's best box lies about this many of its scales above its mean
_HAMMING_GAIN = 1.2  # the query's signs understate it, as a box's do
_ROWS_AT_ONCE = 1024  # so as to stay in the processor's cache
_SAMPLED_SCORES = 30_000
_TYPES = (CLUSTER, *map(np.dtype, ("2<u8", "u1", "i1", "2u1")))  # of the arrays of a `Level`


class Shortlist(NamedTuple):
    """Some boxes, and a rougher estimate for every slide."""

    slides: Integers
    centres: Integers  # 2 × boxes
    estimates: Floats
    by_slide: Floats


class LevelIndex:
    """One level of many slides, numbered as they are added. Its arrays grow in place."""

    def __init__(self) -> None:
        self._columns = [bytearray() for _ in Level._fields]
        self._clusters, self._boxes = array("q", [0]), array("q", [0])  # each slide's first

    def add(self, level: Level) -> None:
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
        firsts = np.frombuffer(self._clusters, np.int64)
        counts = firsts[slides + 1] - firsts[slides]
        rows, owners = ranges(firsts[slides], counts), slides.repeat(counts)
        scores = np.concatenate([_best_of(clusters.take(part), usual) for part in _parts(rows)])
        by_slide = maxima(scores, owners, len(firsts) - 1)
        chosen = _leading(scores, owners, _CLUSTERS)
        clusters, owners = clusters.take(rows[chosen]), owners[chosen]
        of_means = _dots(clusters["mean"], query * STEP)

        # The boxes of the best clusters, by Hamming distance.
        sizes = clusters["size"].astype(np.int64)
        starts = np.frombuffer(self._boxes, np.int64)[owners] + clusters["first"]
        gain = 2 * _HAMMING_GAIN * SCALE_STEP * np.abs(usual[:, :BITS]).mean()
        (first_word, second_word), found = signs(usual)[0], []
        for part in _parts(np.arange(len(sizes))):
            own = codes.take(boxes := ranges(starts[part], sizes[part]), axis=0)
            differing = np.bitwise_count(own[:, 0] ^ first_word)
            differing += np.bitwise_count(own[:, 1] ^ second_word)
            coded = (BITS // 2 - differing.astype(np.int16)) * scales.take(boxes) * gain
            coded += np.float32(STEP) * offsets.take(boxes)
            found.append(coded + of_means[:, part].max(0).repeat(sizes[part]))
        chosen = _leading(np.concatenate(found), owners.astype(np.int32).repeat(sizes), _BOXES)
        ends = sizes.cumsum()
        cluster = ends.searchsorted(chosen, "right")
        boxes = (starts + sizes - ends)[cluster] + chosen

        # The best of those, by the query itself in each orientation.
        bits, query = (
            np.unpackbits(codes.take(boxes, axis=0).view(np.uint8), axis=1),
            query[:, :BITS],
        )
        coded = (2 * _dots(bits, query) - query.sum(1)[:, None]) * SCALE_STEP * scales[boxes]
        estimates = (of_means[:, cluster] + coded).max(0) + np.float32(STEP) * offsets[boxes]
        at = 256 * clusters["section"][cluster].astype(np.int64) + centres[boxes]
        return Shortlist(owners[cluster], at.T, estimates, by_slide)


def ranges(starts: Integers, counts: Integers) -> Integers:
    """The numbers of each range, one range after another."""
    return np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)


def _best_of(clusters: NDArray[Any], query: Floats) -> Floats:
    reach = np.float32(_REACH * SCALE_STEP) * clusters["scale"]
    return _dots(clusters["mean"], query * STEP)[0] + reach


def _leading(scores: Floats, slides: NDArray[np.integer], count: int) -> Integers:
    """The positions of about `count` of the highest, and of the best of each leading slide."""
    if len(scores) <= count:
        return np.arange(len(scores))
    sample = scores[:: 1 + len(scores) // _SAMPLED_SCORES]
    kept = scores >= np.quantile(sample, 1 - count / len(scores))
    if np.count_nonzero(np.diff(slides[kept])) < _LEAST_SLIDES:
        best = maxima(scores, slides, slides.max() + 1)
        kept |= (scores == best[slides]) & (scores >= np.sort(best)[-_LEAST_SLIDES:][0])
    return np.flatnonzero(kept)


def _parts(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return [rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)]


def _dots(rows: NDArray[np.integer], query: Floats) -> Floats:
    return np.hstack([dots(part.astype(np.float32), query) for part in _parts(rows)])
