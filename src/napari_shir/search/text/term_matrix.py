"""Which reports have which terms, laid out so that a query of hundreds of terms is quick.

Nearly all that two whole reports share is a few hundred common terms. Each of those has a dense
row, and a bit in each report's words of bits. The rare terms are in sparse columns.

Nothing here depends on how rare a term is in the archive, so it stays true as other reports come.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_shir.reports.analysis import HASH_BITS, HISTORY_EMPHASIS, Analysis
from napari_shir.search.ranking import Mask, Vectors
from napari_shir.search.text.vocabulary import term_counts

Terms = NDArray[np.int32]  # ids
_Words = NDArray[np.uint64]  # words × reports; each word has the bits of 64 common terms

_COMMON_SHARE = 1 / 8  # of the reports
_REPORTS_AT_ONCE = 512
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(float)  # by byte


class SharedTerms(NamedTuple):
    """What each report has of some terms."""

    number: NDArray[np.float64]
    total: NDArray[np.float64]  # of their values
    has_marked: Mask


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """Holds each term's emphasis in each report, and its weight there times that emphasis."""

    common: Terms  # by row; the rarest come first
    weights: Vectors  # rows × reports, with empty rows up to a whole word
    emphasis: NDArray[np.uint8]
    has: _Words
    has_outside_history: _Words
    rare: Terms  # by column, rising
    rare_starts: NDArray[np.int32]  # of each column in the next three, which have the same entries
    rare_reports: NDArray[np.int32]
    rare_squares: Vectors  # of the weights, so that `lengths` needs no copy of them all
    rare_emphasis: NDArray[np.uint8]

    @classmethod
    def of(cls, reports: Sequence[Analysis], common: Terms | None = None) -> "TermMatrix":
        """Lay out reports. Matrices with the same `common` terms give a report the same sums."""
        counts = term_counts(reports)
        if common is None:
            common = np.flatnonzero(counts > _COMMON_SHARE * len(reports)).astype(np.int32)
            common = common[counts[common].argsort(kind="stable")]
        counts[common] = 0
        rare, width = np.flatnonzero(counts).astype(np.int32), -(-len(common) // 64) * 64
        places = np.empty(2**HASH_BITS, np.int32)  # a row, or `width` and a column
        places[common], places[rare] = np.arange(len(common)), width + np.arange(len(rare))
        weights = np.empty((width, len(reports)), np.float32)
        emphasis = np.empty(weights.shape, np.uint8)
        has, outside_history = np.empty((2, width // 64, len(reports)), np.uint64)
        rare_squares, rare_emphasis = [], []
        for start in range(0, max(1, len(reports)), _REPORTS_AT_ONCE):
            part = slice(start, start + _REPORTS_AT_ONCE)
            own_weights, own_emphasis = _by_report(reports[part], places, width + len(rare))
            block = own_emphasis[:, :width].toarray()
            weights[:, part], emphasis[:, part] = own_weights[:, :width].toarray().T, block.T
            has[:, part] = _as_words(block > 0)
            outside_history[:, part] = _as_words(block > HISTORY_EMPHASIS)
            rare_squares.append(own_weights[:, width:].power(2))
            rare_emphasis.append(own_emphasis[:, width:])
        by_term = sparse.vstack(rare_squares, format="csr").tocsc()
        entries = sparse.vstack(rare_emphasis, format="csr").tocsc().data
        rare_parts = (rare, by_term.indptr, by_term.indices, by_term.data, entries)
        return cls(common, weights, emphasis, has, outside_history, *rare_parts)

    def check(self) -> None:
        """Raise ValueError unless every index is within bounds, which SciPy takes on trust."""
        self._sparse(self.rare_squares).check_format()
        if len(self.common) > len(self.weights):
            raise ValueError("A common term has no row.")

    @property
    def report_count(self) -> int:
        """How many reports it holds."""
        return self.weights.shape[1]

    def add_counts(self, counts: NDArray[np.int32], is_counted: Mask) -> None:
        """Add to each term's count, by its id, the number of these reports that have it."""
        counts[self.common] += self._common_counts
        counts[self.rare] += np.diff(self.rare_starts)
        if not is_counted.all():
            uncounted = self.emphasis[: len(self.common), np.flatnonzero(~is_counted)]
            counts[self.common] -= np.count_nonzero(uncounted, axis=1)
            entries = np.flatnonzero((~is_counted)[self.rare_reports])
            np.subtract.at(
                counts, self.rare[self.rare_starts.searchsorted(entries, "right") - 1], 1
            )

    def lengths(self, values: Vectors) -> Vectors:
        """Measure each report's vector, in which a weight is times its term's value, by id."""
        total = self._sparse(self.rare_squares) @ np.square(values[self.rare])
        for row, value in zip(self.weights, values[self.common], strict=False):
            total += np.square(value * row)
        return np.sqrt(total)

    def by_weight(self, terms: Terms, values: Vectors) -> Vectors:
        """Sum these terms' values for each report, each times its weight there."""
        rows, is_common = self._rows(terms)
        # A sparse product reads only those rows, and gives equal reports exactly equal sums.
        parts = (values[is_common], rows, [0, len(rows)])
        [found] = sparse.csr_array(parts, shape=(1, len(self.weights))) @ self.weights
        rare, is_rare = self._columns(self.rare_squares, terms)
        np.sqrt(rare.data, out=rare.data)  # a copy
        return found + rare @ values[is_rare]

    def by_emphasis(self, terms: Terms, values: Vectors) -> Vectors:
        """Sum a few terms' values for each report, each times its emphasis there."""
        rare, is_rare = self._columns(self.rare_emphasis, terms)
        rows, is_common = self._rows(terms)
        found = rare @ values[is_rare]
        for row, value in zip(rows, values[is_common], strict=True):
            found += value * self.emphasis[row]
        return found

    def outside_history(self, terms: Terms) -> Mask:
        """Find the reports that have one of these terms outside their history."""
        found = self._any_common(self.has_outside_history, terms)
        if not found.all():
            rare, _ = self._columns(self.rare_emphasis, terms)
            found[rare.indices[rare.data > HISTORY_EMPHASIS]] = True
        return found

    def shared(
        self, terms: Terms, values: NDArray[np.float64], is_marked: Mask, enough: float
    ) -> SharedTerms:
        """Count these terms in each report, sum their values, and look for the marked ones.

        No value may be negative. A sum that has reached `enough` may lack the rest of its terms.
        """
        rare, is_rare = self._columns(self.rare_emphasis, terms)
        rare = sparse.csc_array((np.ones(rare.nnz), rare.indices, rare.indptr), shape=rare.shape)
        count, total = rare @ np.ones(rare.shape[1]), rare @ values[is_rare]
        has_marked = self._any_common(self.has, terms[is_marked])
        if not has_marked.all():
            has_marked |= rare @ is_marked[is_rare] > 0
        (rows, is_common), by_row = self._rows(terms), np.zeros(len(self.weights))
        by_row[rows] = values[is_common]
        by_byte = np.vecdot(by_row.reshape(-1, 8, 1, 8), _BITS)  # words × bytes × a byte's values
        common_count, below = np.zeros(self.report_count, np.int32), np.flatnonzero(total < enough)
        for word, bits in self._asked_words(self.has, terms):
            common_count += np.bitwise_count(bits)
            own, sums = bits[below].view(np.uint8).reshape(-1, 8), total[below]
            for byte in np.flatnonzero(by_byte[word, :, -1]):
                sums += by_byte[word, byte].take(own[:, byte])
            total[below], below = sums, below[sums < enough]
        return SharedTerms(count + common_count, total, has_marked)

    @cached_property
    def _common_counts(self) -> NDArray[np.int32]:
        return np.fromiter(map(np.count_nonzero, self.emphasis[: len(self.common)]), np.int32)

    @cached_property
    def _rising_rows(self) -> NDArray[np.intp]:
        return self.common.argsort()

    def _rows(self, terms: Terms) -> tuple[NDArray[np.intp], Mask]:
        """Return the rows of those terms that are common, and which terms those are."""
        ranks, is_common = _find(self.common[self._rising_rows], terms)
        return self._rising_rows[ranks], is_common

    def _columns(self, entries: NDArray[Any], terms: Terms) -> tuple[sparse.csc_array, Mask]:
        """Return the columns of those terms that are rare, and which terms those are."""
        columns, is_rare = _find(self.rare, terms)
        return self._sparse(entries)[:, columns], is_rare

    def _sparse(self, entries: NDArray[Any]) -> sparse.csc_array:
        parts = (entries, self.rare_reports, self.rare_starts)
        return sparse.csc_array(parts, shape=(self.report_count, len(self.rare)))

    def _any_common(self, words: _Words, terms: Terms) -> Mask:
        found = np.zeros(self.report_count, bool)
        for _, bits in self._asked_words(words, terms):
            found |= bits != 0
            if found.all():
                break
        return found

    def _asked_words(self, words: _Words, terms: Terms) -> Iterator[tuple[int, _Words]]:
        """Yield each word that has one of these terms, with the other terms' bits cleared."""
        is_asked = np.zeros((1, len(self.weights)), bool)
        is_asked[0, self._rows(terms)[0]] = True
        masks = _as_words(is_asked)[:, 0]
        return ((word, words[word] & masks[word]) for word in np.flatnonzero(masks).tolist())


def _by_report(
    reports: Sequence[Analysis], places: NDArray[np.int32], width: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Make the matrices of weights and of emphasis: reports × the `places` of terms, by id."""
    terms = np.concatenate([np.empty(0, np.int32), *(report.terms for report in reports)])
    weights = np.concatenate([np.empty(0, np.float32), *(report.weights for report in reports)])
    emphasis = np.concatenate([np.empty(0, np.uint8), *(report.emphasis for report in reports)])
    starts = np.cumsum([0, *(len(report.terms) for report in reports)], dtype=np.int32)
    layout, shape = (places[terms], starts), (len(reports), width)
    return (
        sparse.csr_array((weights * emphasis, *layout), shape=shape),
        sparse.csr_array((emphasis, *layout), shape=shape),
    )


def _find(rising: Terms, terms: Terms) -> tuple[NDArray[np.intp], Mask]:
    """Return the places of those terms that are among the `rising` ones, and which those are."""
    places = rising.searchsorted(terms)
    is_found = places < rising.searchsorted(terms, "right")
    return places[is_found], is_found


def _as_words(flags: Mask) -> _Words:
    """Pack reports × common terms into words × reports."""
    return np.packbits(flags, axis=1).view(np.uint64).T
