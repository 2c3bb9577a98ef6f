"""The terms that some reports have, and the tf-idf vectors that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_shir.reports.analysis import HASH_BITS, Analysis
from napari_shir.search.ranking import Vectors


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Terms with their inverse document frequencies."""

    terms: NDArray[np.int32]
    idf: Vectors

    @classmethod
    def of(cls, reports: Sequence[Analysis], terms: NDArray[np.intp] | None = None) -> "Vocabulary":
        """Count these terms, whose ids must rise, or else all that the reports have."""
        return cls.counted(term_counts(reports), len(reports), terms)

    @classmethod
    def counted(
        cls, counts: NDArray[np.int32], report_count: int, terms: NDArray[np.intp] | None = None
    ) -> "Vocabulary":
        """Work as `of` does, from the reports' `term_counts`."""
        terms = np.flatnonzero(counts) if terms is None else terms
        idf = 1 + np.log((1 + report_count) / (1 + counts[terms]))
        return cls(terms.astype(np.int32), idf.astype(np.float32))

    def vectors(self, reports: Sequence[Analysis]) -> sparse.csr_array:
        """Make tf-idf vectors (reports × terms), each of unit length or empty."""
        columns, values = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for report in reports:
            places = self._place_by_id[report.terms]
            known = places >= 0
            row = report.weights[known] * self.idf[places[known]]
            columns.append(places[known])
            values.append((row / max(float(row @ row) ** 0.5, 1e-9)).astype(np.float32, copy=False))
        starts = np.cumsum(list(map(len, columns)))
        starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))  # half the memory
        parts = (np.concatenate(values), np.concatenate(columns), starts)
        return sparse.csr_array(parts, shape=(len(reports), len(self.terms)))

    @cached_property
    def _place_by_id(self) -> NDArray[np.int32]:
        places = np.full(2**HASH_BITS, -1, np.int32)
        places[self.terms] = np.arange(len(self.terms))
        return places


def term_counts(reports: Sequence[Analysis]) -> NDArray[np.int32]:
    """Count the reports that have each term, by its id."""
    counts = np.zeros(2**HASH_BITS, np.int32)
    for report in reports:
        counts[report.terms] += 1
    return counts
