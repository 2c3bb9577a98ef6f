"""Which reports have which terms, laid out so that a query of hundreds of terms is quick.

Nearly all that two whole reports share is a few hundred common terms. Each of those has a dense
row, and a bit in each report's words of bits. The rare terms are in sparse columns.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_shir.reports.analysis import HISTORY_EMPHASIS, Analysis
from napari_shir.search.ranking import Mask, Vectors
from napari_shir.search.text.vocabulary import Vocabulary

Places = NDArray[np.int32]  # of terms in the `Vocabulary`
_Words = NDArray[np.uint64]  # words × reports; each word has the bits of 64 common terms

_COMMON_SHARE = 1 / 8  # of the reports
_REPORTS_AT_ONCE = 512
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(float)  # by byte


class SharedTerms(NamedTuple):
    """What each report has of some terms."""

    number: NDArray[np.float64]
    total: NDArray[np.float64]  # of their values
    has_marked: Mask


class TermMatrix:
    """Holds each term's tf-idf weight and its emphasis in each report."""

    def __init__(self, reports: Sequence[Analysis], vocabulary: Vocabulary, counts: Places) -> None:
        """`counts` says how many of the reports have each of the vocabulary's terms."""
        self.report_count, self.counts = len(reports), counts
        common = np.flatnonzero(counts > _COMMON_SHARE * len(reports))
        common = common[counts[common].argsort(kind="stable")]
        self._rows = np.full(len(counts), -1, np.int32)  # by place; the rarest come first
        self._rows[common] = np.arange(len(common))
        shape = (-(-len(common) // 64) * 64, len(reports))
        self._weights, self._emphasis = np.empty(shape, np.float32), np.empty(shape, np.uint8)
        self._has, self._has_outside_history = np.empty((2, shape[0] // 64, shape[1]), np.uint64)
        starts = range(0, max(1, len(reports)), _REPORTS_AT_ONCE)
        rare, emphasis = zip(*(self._fill(reports, n, vocabulary) for n in starts), strict=True)
        by_report = sparse.vstack(rare, format="csr")
        self._rare_weights = by_report.tocsc()
        # Both matrices have the same entries, so they share their indices.
        by_report.data = np.concatenate(emphasis)
        parts = (by_report.tocsc().data, self._rare_weights.indices, self._rare_weights.indptr)
        self._rare_emphasis = sparse.csc_array(parts, shape=by_report.shape)

    def by_weight(self, places: Places, values: Vectors) -> Vectors:
        """Sum these terms' values for each report, each times its weight there."""
        rows, is_common = self._rows[places], self._rows[places] >= 0
        # A sparse product reads only those rows, and gives equal reports exactly equal sums.
        parts = (values[is_common], rows[is_common], [0, np.count_nonzero(is_common)])
        [found] = sparse.csr_array(parts, shape=(1, len(self._weights))) @ self._weights
        return found + self._rare_weights[:, places] @ values

    def by_emphasis(self, places: Places, values: Vectors) -> Vectors:
        """Sum a few terms' values for each report, each times its emphasis there."""
        found = self._rare_emphasis[:, places] @ values
        for row, value in zip(self._rows[places], values, strict=True):
            if row >= 0:
                found += value * self._emphasis[row]
        return found

    def outside_history(self, places: Places) -> Mask:
        """Find the reports that have one of these terms outside their history."""
        found = self._any_common(self._has_outside_history, places)
        if not found.all():
            rare = self._rare_emphasis[:, places]
            found[rare.indices[rare.data > HISTORY_EMPHASIS]] = True
        return found

    def shared(
        self, places: Places, values: NDArray[np.float64], is_marked: Mask, enough: float
    ) -> SharedTerms:
        """Count these terms in each report, sum their values, and look for the marked ones.

        No value may be negative. A sum that has reached `enough` may lack the rest of its terms.
        """
        rare = self._rare_emphasis[:, places]
        rare = sparse.csc_array((np.ones(rare.nnz), rare.indices, rare.indptr), shape=rare.shape)
        count, total = rare @ np.ones(len(places)), rare @ values
        has_marked = self._any_common(self._has, places[is_marked])
        if not has_marked.all():
            has_marked |= rare @ is_marked > 0
        rows, by_row = self._rows[places], np.zeros(len(self._weights))
        by_row[rows[rows >= 0]] = values[rows >= 0]
        by_byte = np.vecdot(by_row.reshape(-1, 8, 1, 8), _BITS)  # words × bytes × a byte's values
        common_count, below = np.zeros(self.report_count, np.int32), np.flatnonzero(total < enough)
        for word, bits in self._asked_words(self._has, places):
            common_count += np.bitwise_count(bits)
            own, sums = bits[below].view(np.uint8).reshape(-1, 8), total[below]
            for byte in np.flatnonzero(by_byte[word, :, -1]):
                sums += by_byte[word, byte].take(own[:, byte])
            total[below], below = sums, below[sums < enough]
        return SharedTerms(count + common_count, total, has_marked)

    def _any_common(self, words: _Words, places: Places) -> Mask:
        found = np.zeros(self.report_count, bool)
        for _, bits in self._asked_words(words, places):
            found |= bits != 0
            if found.all():
                break
        return found

    def _asked_words(self, words: _Words, places: Places) -> Iterator[tuple[int, _Words]]:
        """Yield each word that has one of these terms, with the other terms' bits cleared."""
        rows, is_asked = self._rows[places], np.zeros((1, len(self._weights)), bool)
        is_asked[0, rows[rows >= 0]] = True
        masks = _as_words(is_asked)[:, 0]
        return ((word, words[word] & masks[word]) for word in np.flatnonzero(masks).tolist())

    def _fill(
        self, reports: Sequence[Analysis], start: int, vocabulary: Vocabulary
    ) -> tuple[sparse.csr_array, NDArray[np.uint8]]:
        """Store some reports' common terms. Return the weights and the emphasis of the rest."""
        own = reports[part := slice(start, start + _REPORTS_AT_ONCE)]
        vectors = vocabulary.vectors(own, by_place=True)
        emphasis = np.concatenate([np.empty(0, np.uint8), *(report.emphasis for report in own)])
        rows, width = self._rows.take(vectors.indices), len(self._weights)
        common, rare = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        cells = (width * np.arange(len(own)).repeat(np.diff(vectors.indptr)) + rows)[common]
        for dense, values in ((self._weights, vectors.data), (self._emphasis, emphasis)):
            block = np.zeros((len(own), width), dense.dtype)
            block.put(cells, values[common])
            dense[:, part] = block.T
        self._has[:, part] = _as_words(block > 0)
        self._has_outside_history[:, part] = _as_words(block > HISTORY_EMPHASIS)
        starts = rare.searchsorted(vectors.indptr).astype(vectors.indptr.dtype)
        parts = (vectors.data[rare], vectors.indices[rare], starts)
        return sparse.csr_array(parts, shape=vectors.shape), emphasis[rare]


def _as_words(flags: Mask) -> _Words:
    """Pack reports × common terms into words × reports."""
    return np.packbits(flags, axis=1).view(np.uint64).T
