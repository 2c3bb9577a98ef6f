"""Finds which organ a report is about."""

import re
from collections import Counter
from typing import NamedTuple

from napari_shir.reports.diagnosis import DiagnosisLine
from napari_shir.reports.patterns import Patterns, lower_case
from napari_shir.reports.rule_files import CategoryTable, OrganTable, RuleFile

# An organ's points: for its name in the diagnosis line, for a diagnosis that is typical of it, for
# its name in the specimen's heading just before the line, and for being named most often.
_IN_LINE, _TYPICAL, _NEAR, _MOST_NAMED = 9, 10, 5, 8
_NEAR_CHARS, _MANY_MENTIONS = 130, 3


class OrganMention(NamedTuple):
    """An organ, and the words of a report that point to it."""

    organ: str
    start: int
    end: int


class OrganFinder:
    """Weighs a report's mentions of the organs that the rule files list."""

    def __init__(self) -> None:
        self._tables: dict[str, OrganTable] = {}
        self._words: dict[str, re.Pattern[str]] = {}
        self._diagnoses: dict[str, re.Pattern[str] | None] = {}
        self._any_word = re.compile("(?!)")

    def add(self, file: RuleFile, patterns: Patterns) -> None:
        """Take a file's organs. One that has an earlier one's name replaces it."""
        for name, table in file.organs.items():
            self._tables[name] = table
            self._words[name] = patterns.compile(table.words)
            self._diagnoses[name] = patterns.optional(table.diagnoses)
        if file.organs:
            every = "|".join(words.pattern for words in self._words.values())
            self._any_word = re.compile(rf"\b(?=[a-z]{{3}})(?:{every})")

    def category(self) -> CategoryTable:
        """Describe the organ as a category, so that it can be corrected and filtered by."""
        spellings = {word: name for name, own in self._tables.items() for word in own.spellings}
        values = tuple(sorted(self._tables))
        return CategoryTable(
            title="Organ", values=values, spellings=spellings, in_search=False, brief="", order=0
        )

    def find(self, text: str, line: DiagnosisLine | None) -> OrganMention | None:
        """Return the organ with the most points, or None if there is none or a tie."""
        text, (start, end) = lower_case(text), (line.start, line.end) if line else (0, 0)
        counts: Counter[str] = Counter()
        best: dict[str, tuple[int, OrganMention]] = {}
        for match in self._any_word.finditer(text):
            at = match.start()
            name = next(name for name, words in self._words.items() if words.match(text, at))
            points = _IN_LINE if start <= at < end else _NEAR * (0 < start - at <= _NEAR_CHARS)
            if self._tables[name].only_near:
                points = min(points, _NEAR - 1)
            else:
                counts[name] += 1
            if name not in best or points > best[name][0]:
                best[name] = points, OrganMention(name, *match.span())
        most = max(_MANY_MENTIONS, *counts.values(), 0)
        scores = {name: own + _MOST_NAMED * counts[name] / most for name, (own, _) in best.items()}
        for name, diagnoses in self._diagnoses.items():
            if diagnoses and (typical := diagnoses.search(text, start, end)):
                scores[name] = scores.get(name, 0) + _TYPICAL
                best.setdefault(name, (0, OrganMention(name, *typical.span())))
        first, second = [*sorted(scores.values(), reverse=True), 0, 0][:2]
        return best[max(scores, key=scores.__getitem__)][1] if first > second else None
