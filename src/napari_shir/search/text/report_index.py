"""How alike reports are, with no training: by their terms, and by what their categories state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_shir.reports.analysis import Analysis, clause_terms, clauses, term_id
from napari_shir.reports.categories import Rules
from napari_shir.search.ranking import Mask, Vectors

_PASSAGE_CHARACTERS = 160
_LEAD_IN = 60  # of its line, before the words that a category came from
_SEARCHED_CHARACTERS = 20_000  # for a passage

_COMMON = 0.75  # a term that this share of the reports have tells nothing by itself
_MOST_OF_QUERY = 0.5
# The rarity that a report must share: a part of the best report's and of the query's own, but never
# more than that of a few rare terms, since two whole reports differ in most of their words.
_SHARE_OF_BEST, _SHARE_OF_QUERY, _ALWAYS_ENOUGH = 0.3, 0.04, 10.0


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Terms with their inverse document frequencies."""

    terms: NDArray[np.int32]
    idf: Vectors

    @classmethod
    def of(cls, reports: Sequence[Analysis], terms: NDArray[np.intp] | None = None) -> "Vocabulary":
        """Count these terms, whose ids must rise, or else all that the reports have."""
        counts = np.bincount(np.concatenate([np.empty(0, np.int32), *(r.terms for r in reports)]))
        terms = np.flatnonzero(counts) if terms is None else terms
        idf = 1 + np.log((1 + len(reports)) / (1 + counts[terms]))
        return cls(terms.astype(np.int32), idf.astype(np.float32))

    def vectors(self, reports: Sequence[Analysis]) -> sparse.csr_array:
        """Make tf-idf vectors (reports × terms), each of unit length or empty."""
        columns, values = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for report in reports:
            places = np.searchsorted(self.terms, report.terms).astype(np.int32)
            known = places < len(self.terms)
            known[known] = self.terms[places[known]] == report.terms[known]
            row = report.weights[known] * self.idf[places[known]]
            columns.append(places[known])
            values.append(row / max(float(np.linalg.norm(row)), 1e-9))
        starts = np.cumsum(list(map(len, columns)))
        parts = (np.concatenate(values), np.concatenate(columns), starts)
        return sparse.csr_array(parts, shape=(len(reports), len(self.terms)))


@dataclass(frozen=True)
class TermOverlap:
    """What each report shares with a query, of its terms and stated values.

    It decides which reports really match, so that the others do not count in the differential.
    """

    coverage: NDArray[np.float64]  # the share of those that the report has
    rarity: NDArray[np.float64]  # their summed inverse document frequencies
    is_telling: Mask  # whether it has an uncommon one, and enough of the query's own rarity

    @classmethod
    def of(cls, has: sparse.sparray, asked: int) -> "TermOverlap":
        """Measure it from `has`: reports × those of the `asked` terms that any report has."""
        has = (has != 0).astype(np.float64)
        reports, counts = max(has.shape[0], 1), np.maximum(has.sum(axis=0), 1)
        idf = np.log(reports / counts)
        rarity, own = has @ idf, idf.sum() + (asked - len(idf)) * np.log(reports)
        is_enough = rarity >= min(_SHARE_OF_QUERY * own, _ALWAYS_ENOUGH)
        is_telling = is_enough & (has @ (counts < _COMMON * (reports + 1)) > 0)
        return cls(has.sum(axis=1) / max(1, asked), rarity, is_telling)

    def spread(self, positions: NDArray[np.intp], size: int) -> "TermOverlap":
        """Place the reports at these positions among `size` cases. The rest share nothing."""
        parts = [np.zeros(size, part.dtype) for part in vars(self).values()]
        for part, own in zip(parts, vars(self).values(), strict=True):
            part[positions] = own
        return TermOverlap(*parts)

    def matches(self, allowed: Mask) -> Mask:
        """Return the allowed reports that really match.

        A report must show two of three signs: it has most of the query, it is near the best in
        rarity, and it `is_telling`. Or it must have more of the query than any other, which lets a
        template match though all its terms are common.
        """
        coverage, rarity = self.coverage * allowed, self.rarity * allowed
        has_most = coverage > _MOST_OF_QUERY
        is_near_best = rarity >= min(_SHARE_OF_BEST * rarity.max(initial=0), _ALWAYS_ENOUGH)
        is_fullest = has_most & (coverage == coverage.max(initial=0))
        has_two_signs = np.sum([has_most, is_near_best, self.is_telling], axis=0) >= 2
        return allowed & (is_fullest | has_two_signs)


class ReportIndex:
    """Compares a query with reports, with no training. Each measure gives one score a report."""

    def __init__(self, reports: Sequence[Analysis], rules: Rules) -> None:
        self._rules = rules
        self._vocabulary = Vocabulary.of(reports)
        self._by_term = self._vocabulary.vectors(reports).tocsc()
        self._values = {
            key: np.array([report.categories.get(key, "") for report in reports], str)
            for key in rules.categories
        }

    def cosine(self, query: Analysis) -> Vectors:
        """Compute the tf-idf cosine of the query with each report."""
        vector = self._vocabulary.vectors([query])
        return self._by_term[:, vector.indices] @ vector.data

    def likeness(self, query: Analysis) -> Vectors:
        """Combine the cosine with agreement on each category that the query states.

        "4+3=7" and "primary pattern 4, secondary 3" share no term, but they do share a category.
        """
        scores, total = self.cosine(query), 1.0
        for key, value in query.categories.items():
            if category := self._rules.categories.get(key):
                scores += category.weight * (self._values[key] == value)
                total += category.weight
        return scores / total

    def category_likeness(self, query: Analysis) -> Vectors:
        """Score by the paper's five categories. As there, "not stated" is the lowest value."""
        gaps = []
        for key, category in self._rules.categories.items():
            if category.in_paper_ranking:
                steps = max(1, len(category.values) - 1)
                level = {v: n / steps for n, v in enumerate(category.values)}
                levels = np.array([level.get(v, 0) for v in self._values[key].tolist()], np.float32)
                gaps.append(abs(levels - level.get(query.categories.get(key, ""), 0)))
        return 1 - np.stack(gaps).mean(0)

    def overlap(self, query: Analysis, by_paper_categories: bool = False) -> TermOverlap:
        """Measure shared terms and weighted categories, or else the paper's five alone."""
        stated = [
            self._values[key] == value
            for key, value in query.categories.items()
            if (category := self._rules.categories.get(key))
            and (category.in_paper_ranking if by_paper_categories else category.weight)
        ]
        values = sparse.csc_array(np.reshape(stated, (len(stated), self._by_term.shape[0])).T)
        if by_paper_categories:
            return TermOverlap.of(values, len(stated))
        terms = self._by_term[:, self._vocabulary.vectors([query]).indices]
        return TermOverlap.of(sparse.hstack([terms, values]), len(query.terms) + len(stated))

    def passages(self, query: Analysis, texts: Sequence[str]) -> list[str]:
        """Quote from each text the words that best show why it matched."""
        vector = self._vocabulary.vectors([query])
        terms, idf = self._vocabulary.terms[vector.indices], self._vocabulary.idf[vector.indices]
        worth = dict(zip(terms.tolist(), (vector.data * idf).tolist(), strict=True))
        return [self._passage(query, text, worth) for text in texts]

    def _passage(self, query: Analysis, text: str, worth: dict[int, float]) -> str:
        weights = {key: c.weight for key, c in self._rules.categories.items()}
        decisive = [key for key in query.categories if weights.get(key, 0) >= 1]
        found = self._rules.extract(text[:_SEARCHED_CHARACTERS]) if decisive else {}
        if finding := next((found[key] for key in decisive if key in found), None):
            line = text.rfind("\n", 0, finding.start) + 1
            return _excerpt(text, line if finding.start - line < _LEAD_IN else finding.start)

        def score(clause: str) -> float:
            ids = set(map(term_id, clause_terms(clause)))
            return sum(worth.get(term, 0) for term in ids) / (len(ids) + 8) ** 0.5

        scored = ((score(c[0]), -c.start()) for c in clauses(text[:_SEARCHED_CHARACTERS]))
        best, start = max(scored, default=(0, 0))
        return _excerpt(text, -start) if best else ""


def _excerpt(text: str, start: int) -> str:
    excerpt = " ".join(text[start : start + 2 * _PASSAGE_CHARACTERS].split())
    if len(excerpt) <= _PASSAGE_CHARACTERS:
        return excerpt
    return excerpt[:_PASSAGE_CHARACTERS].rsplit(" ", 1)[0] + "…"
