"""Which reports really match a text, so that the others do not vote in its differential."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Mask = NDArray[np.bool_]

_COMMON = 0.75  # a term that this share of the reports have tells nothing by itself
_MOST_OF_QUERY = 0.5
# The rarity that a report must share: a part of the best report's and of the query's own, but never
# more than that of a few rare terms, since two whole reports differ in most of their words.
_SHARE_OF_BEST, _SHARE_OF_QUERY, _ALWAYS_ENOUGH = 0.3, 0.04, 10.0


@dataclass(frozen=True)
class TermOverlap:
    """What each report has in common with a query, of its terms and the values that it states."""

    coverage: NDArray[np.float64]  # the share of those that the report has
    rarity: NDArray[np.float64]  # their summed inverse document frequencies
    is_telling: Mask  # whether it has an uncommon one, and enough of the query's own rarity

    @classmethod
    def of(cls, has: sparse.sparray, asked: int) -> "TermOverlap":
        """`has` is reports × some of the query's `asked` terms: all that any report has."""
        has = (has != 0).astype(np.float64)
        reports, counts = max(has.shape[0], 1), np.maximum(has.sum(axis=0), 1)
        idf = np.log(reports / counts)
        rarity, own = has @ idf, idf.sum() + (asked - len(idf)) * np.log(reports)
        is_enough = rarity >= min(_SHARE_OF_QUERY * own, _ALWAYS_ENOUGH)
        is_telling = is_enough & (has @ (counts < _COMMON * (reports + 1)) > 0)
        return cls(has.sum(axis=1) / max(1, asked), rarity, is_telling)

    def spread(self, positions: NDArray[np.intp], size: int) -> "TermOverlap":
        """With the reports at these positions among `size` cases. The rest have nothing."""
        parts = [np.zeros(size, part.dtype) for part in vars(self).values()]
        for part, own in zip(parts, vars(self).values(), strict=True):
            part[positions] = own
        return TermOverlap(*parts)

    def matches(self, allowed: Mask) -> Mask:
        """Those of the allowed that show two of three signs, or have the most of the query.

        The latter lets a canned report match, though all its terms are common.
        """
        coverage, rarity = self.coverage * allowed, self.rarity * allowed
        has_most = coverage > _MOST_OF_QUERY
        is_near_best = rarity >= min(_SHARE_OF_BEST * rarity.max(initial=0), _ALWAYS_ENOUGH)
        is_fullest = has_most & (coverage == coverage.max(initial=0))
        has_two_signs = np.sum([has_most, is_near_best, self.is_telling], axis=0) >= 2
        return allowed & (is_fullest | has_two_signs)
