"""How alike reports are, with no training: by their terms, and by what their categories state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_shir.reports.analysis import FULL_EMPHASIS, HASH_BITS, Analysis, TermKind, term_id
from napari_shir.reports.categories import Rules, refines
from napari_shir.search.ranking import Mask, Vectors
from napari_shir.search.text.passages import best_passage
from napari_shir.search.text.report_table import ReportTable
from napari_shir.search.text.slips import SlipCorrector
from napari_shir.search.text.term_matrix import Terms
from napari_shir.search.text.vocabulary import Vocabulary

# In a short query: what a term counts for, beside a single affirmed word of the query's own.
_NOT_MEANT, _PAIR, _NEGATED = 0.3, 0.5, 0.3
_COSINE_PART = 0.2
_TYPED_CATEGORIES = 0.15  # the least weight of its stages and findings, together

_COMMON = 0.75  # a term that this share of the reports have tells nothing by itself
_MOST_OF_QUERY = 0.5
# The rarity that a report must share: a part of the best report's and of the query's own, but never
# more than that of a few rare terms, since two whole reports differ in most of their words.
_SHARE_OF_BEST, _SHARE_OF_QUERY, _ALWAYS_ENOUGH = 0.3, 0.04, 10.0
_MOST_RARITY = 34.0  # at which even a part of the best is always enough, so more changes nothing


@dataclass(frozen=True)
class TermOverlap:
    """What each report shares with a query, of its terms and stated values.

    It decides which reports really match, so that the others do not count in the differential.
    """

    coverage: NDArray[np.float64]  # the share of those that the report has
    rarity: NDArray[np.float64]  # their summed inverse document frequencies, up to a limit
    is_telling: Mask  # whether it has an uncommon one, and enough of the query's own rarity
    is_on_topic: Mask  # whether it shares more than words such as "carcinoma"
    is_other_organ: Mask  # than the one that a short query is about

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
        template match though all its terms are common. Either way, it must be on the topic, and
        of the query's organ if any such report matches.
        """
        coverage, rarity = self.coverage * allowed, self.rarity * allowed
        has_most = coverage > _MOST_OF_QUERY
        is_near_best = rarity >= min(_SHARE_OF_BEST * rarity.max(initial=0), _ALWAYS_ENOUGH)
        is_fullest = has_most & (coverage == coverage.max(initial=0))
        has_two_signs = (has_most & is_near_best) | (self.is_telling & (has_most | is_near_best))
        matching = allowed & self.is_on_topic & (is_fullest | has_two_signs)
        of_organ = matching & ~self.is_other_organ
        return of_organ if of_organ.any() else matching


class ReportIndex:
    """Compares a query with reports, with no training. Each measure gives one score a report."""

    def __init__(self, tables: Sequence[ReportTable], is_current: Mask, rules: Rules) -> None:
        """The reports are those of the tables in turn, but only where `is_current`."""
        self._tables, self._is_current, self.rules = tables, is_current, rules
        self._kept = slice(None) if is_current.all() else np.flatnonzero(is_current)
        self._report_count = int(np.count_nonzero(is_current))
        self._counts = np.zeros(2**HASH_BITS, np.int32)  # of reports, by term id
        for table, own in self._with_current():
            table.terms.add_counts(self._counts, own)
        vocabulary = Vocabulary.counted(self._counts, self._report_count)
        self._idf = np.zeros(2**HASH_BITS, np.float32)  # 0 for a term that no report has
        self._idf[vocabulary.terms] = vocabulary.idf

    @classmethod
    def of(cls, reports: Sequence[Analysis], rules: Rules) -> "ReportIndex":
        """Index these reports, in this order."""
        return cls([ReportTable.of(reports, rules)], np.ones(len(reports), bool), rules)

    def __len__(self) -> int:
        return self._report_count

    @cached_property
    def slips(self) -> SlipCorrector:
        """The corrector of a query's slips, by these reports' words."""
        words = {word for table, own in self._with_current() for word in table.diagnosis_words(own)}
        return SlipCorrector(self.rules.terms, words, self._reports_with)

    def stated(self, key: str) -> list[str]:
        """List each report's value of a category, which is empty if it is not stated."""
        return self._joined(
            table.values[key].mapped(str, object) for table in self._tables
        ).tolist()

    def _with_current(self) -> Iterator[tuple[ReportTable, Mask]]:
        ends = np.cumsum([table.terms.report_count for table in self._tables])
        return zip(self._tables, np.split(self._is_current, ends[:-1]), strict=True)

    def _joined(self, by_table: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """Turn each table's values into one for each report."""
        return np.concatenate(list(by_table))[self._kept]

    def _reports_with(self, word: str) -> int:
        return int(self._counts[[term_id(word), term_id(f"-{word}")]].sum())

    @cached_property
    def _lengths(self) -> Vectors:
        """The lengths of the reports' tf-idf vectors."""
        return self._joined(table.terms.lengths(self._idf) for table in self._tables).clip(1e-9)

    def cosine(self, query: Analysis) -> Vectors:
        """Compute the tf-idf cosine of the query with each report."""
        terms, idf = query.terms, self._idf[query.terms]
        vector = query.weights * query.emphasis * idf
        vector *= idf / max(float(vector @ vector) ** 0.5, 1e-9)
        sums = self._joined(table.terms.by_weight(terms, vector) for table in self._tables)
        return sums / self._lengths

    def likeness(self, query: Analysis) -> Vectors:
        """Combine the terms' score with agreement on each category that the query states.

        "4+3=7" and "primary pattern 4, secondary 3" share no term, but they do share a category.
        """
        scores, total = self.cosine(query), 1.0
        weights = {
            key: category.weight
            for key in query.categories
            if (category := self.rules.categories.get(key)) and category.table.in_search
        }
        if not query.is_whole_report:
            scores = (1 - _COSINE_PART) * self._share_found(query) + _COSINE_PART * scores
            weights = {
                key: max(own, _TYPED_CATEGORIES / len(weights)) for key, own in weights.items()
            }
        for key, weight in weights.items():
            scores += weight * self._agreeing(key, query)
            total += weight
        return scores / total

    def _share_found(self, query: Analysis) -> Vectors:
        """Measure how much of a short query each report has, and how near to its diagnosis.

        A cosine would prefer short reports, and those that repeat a word.
        """
        terms, worth = self._worth(query)
        found = self._joined(table.terms.by_emphasis(terms, worth) for table in self._tables)
        return found / max(FULL_EMPHASIS * float(worth.sum()), 1e-9)

    def _worth(self, query: Analysis) -> tuple[Terms, Vectors]:
        """Give those of the query's terms that any report has, and how much each counts."""
        known = self._counts[query.terms] > 0
        terms, kinds = query.terms[known], query.kinds[known]
        worth = self._idf[terms]
        worth[kinds & TermKind.MEANT == 0] *= _NOT_MEANT
        worth[kinds & TermKind.PAIR != 0] *= _PAIR
        worth[kinds & TermKind.NEGATED != 0] *= _NEGATED
        return terms, worth

    def _agreeing(self, key: str, query: Analysis) -> Mask:
        """Find the reports that have the query's value. A typed "T3" asks for T3a as well."""
        value, values = query.categories[key], self.rules.categories[key].values
        finer = [] if query.is_whole_report else [own for own in values if refines(own, value)]
        return self._joined(table.values[key].among([value, *finer]) for table in self._tables)

    def category_likeness(self, query: Analysis) -> Vectors:
        """Score by the paper's five categories. As there, "not stated" is the lowest value."""
        gaps = []
        for key, category in self.rules.categories.items():
            if category.in_paper_ranking:
                steps = max(1, len(category.values) - 1)
                level = defaultdict(float, {v: n / steps for n, v in enumerate(category.values)})
                own = (table.values[key] for table in self._tables)
                levels = self._joined(x.mapped(level.__getitem__, np.float32) for x in own)
                gaps.append(abs(levels - level[query.categories.get(key, "")]))
        return 1 - np.stack(gaps).mean(0)

    def overlap(self, query: Analysis, by_paper_categories: bool = False) -> TermOverlap:
        """Measure shared terms and weighted categories, or else the paper's five alone."""
        stated = [
            self._agreeing(key, query)
            for key in query.categories
            if (category := self.rules.categories.get(key))
            and (category.in_paper_ranking if by_paper_categories else category.weight)
        ]
        is_on_topic, is_other_organ = np.zeros((2, len(self)), bool)
        for agrees in stated:
            is_on_topic |= agrees
        if by_paper_categories:
            return self._overlap(np.empty(0, np.int32), 0, stated, is_on_topic, is_other_organ)
        if query.organ and not query.is_whole_report:
            is_other_organ = ~self._joined(x.organs.among([query.organ, ""]) for x in self._tables)
        meant = query.terms[query.kinds & TermKind.MEANT != 0]
        known = meant[self._counts[meant] > 0]
        is_on_topic |= self._on_topic(query)
        return self._overlap(known, len(meant) - len(known), stated, is_on_topic, is_other_organ)

    def _overlap(
        self, known: Terms, lacking: int, stated: list[Mask], is_on_topic: Mask, is_other: Mask
    ) -> TermOverlap:
        """Measure it for these terms, for `lacking` more that no report has, and for values."""
        reports, terms = max(len(self), 1), len(known)
        counts = np.r_[self._counts[known], list(map(np.count_nonzero, stated))].clip(1)
        idf, is_uncommon = np.log(reports / counts), counts < _COMMON * (reports + 1)
        asked = (known, idf[:terms], is_uncommon[:terms], _MOST_RARITY)
        shared = (table.terms.shared(*asked) for table in self._tables)
        count, rarity, has_uncommon = map(self._joined, zip(*shared, strict=True))
        for agrees, own, tells in zip(stated, idf[terms:], is_uncommon[terms:], strict=True):
            count += agrees
            rarity += own * agrees
            has_uncommon |= agrees & tells
        of_query = idf.sum() + lacking * np.log(reports)
        is_telling = has_uncommon & (rarity >= min(_SHARE_OF_QUERY * of_query, _ALWAYS_ENOUGH))
        coverage = count / max(1, len(idf) + lacking)
        return TermOverlap(
            coverage, rarity.clip(max=_MOST_RARITY), is_telling, is_on_topic, is_other
        )

    def _on_topic(self, query: Analysis) -> Mask:
        """Find the reports that have one of the query's exact words, outside their history."""
        vague = TermKind.PAIR | TermKind.NEGATED | TermKind.GENERAL
        is_exact = query.kinds & (TermKind.MEANT | vague) == TermKind.MEANT
        if not is_exact.any():
            return np.ones(len(self), bool)
        return self._joined(x.terms.outside_history(query.terms[is_exact]) for x in self._tables)

    def passages(self, query: Analysis, reports: Iterable[tuple[str, Analysis]]) -> list[str]:
        """Quote from each report, given with its analysis, the words that show why it matched."""
        terms, worth = self._worth(query)
        worth *= self._idf[terms]
        decisive = [key for key in query.categories if self._weight_of(key) >= 1]
        return [best_passage(text, own, terms, worth, decisive) for text, own in reports]

    def _weight_of(self, key: str) -> float:
        return category.weight if (category := self.rules.categories.get(key)) else 0
