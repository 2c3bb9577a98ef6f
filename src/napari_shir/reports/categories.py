"""Categories such as pT and the Gleason score, read from a report by rules that are data."""

import hashlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.reports import rewriting, rule_files
from napari_shir.reports.diagnosis import DiagnosisFinder, DiagnosisLine, Part
from napari_shir.reports.organs import OrganFinder
from napari_shir.reports.patterns import Cue, LazyPattern, Passage, Patterns, lower_case
from napari_shir.reports.rule_files import CategoryTable, RuleFile, RuleTable
from napari_shir.reports.terms import TermReader

ORGAN = "organ"  # the key of the category that holds a report's organ

# Raise this when the same rules would give other findings, so that stored ones are read again.
_VERSION = 2
# What rewriting takes out of a report. A rule that spells one out reads the report as it is.
_LAYOUT = re.compile(r"\\[nrt]|[^\x00-\x7f]")
_ANSWERS = {
    "absent": ("no", "n", "false", "0", "negative", "none", "notidentified"),
    "present": ("yes", "y", "true", "1", "positive", "identified"),
}


@dataclass(frozen=True)
class Category:
    """A fact that reports state, such as pT, and the values that it can have."""

    key: str
    title: str
    values: tuple[str, ...]  # in rising order
    weight: float  # how much agreement counts in an untrained text search
    in_paper_ranking: bool
    table: CategoryTable = field(repr=False, compare=False)

    def applies_to(self, organ: str | None) -> bool:
        """Tell whether reports on this organ, or with None on any organ, can state it."""
        organs = self.table.organs
        return (not organs or organ in organs) and organ not in self.table.not_for


@dataclass(frozen=True)
class CategoryMatch:
    """A category's value in a report. `text[start:end]` are the words that it came from."""

    value: str
    start: int
    end: int


@dataclass(frozen=True)
class _Rule:
    table: RuleTable
    pattern: re.Pattern[str]
    needs: re.Pattern[str] | None
    cues: tuple[tuple[Cue, ...], ...]
    reads_layout: bool


@dataclass(frozen=True)
class _Statement:
    values: dict[str, str]
    rank: int
    start: int
    end: int


class Rules:
    """Reads categories from reports. Make one with `Rules.load`."""

    def __init__(self, files: dict[Path, RuleFile]) -> None:
        self.categories: dict[str, Category] = {}
        self._tables: dict[str, CategoryTable] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        self._patterns = Patterns()
        self._files: list[RuleFile] = []
        self._diagnoses, self._organs = DiagnosisFinder(), OrganFinder()
        # A report's organ and its diagnosis are asked for in turn, and both need this.
        self._with_diagnosis = lru_cache(1)(self._find_diagnosis)
        self._rules: list[_Rule] = []
        self._passages: list[Passage] = []
        self._masks: list[tuple[LazyPattern, LazyPattern]] = []
        for path, file in files.items():
            try:
                if not _is_replaced(file, files.values()):
                    # The tests check the built-in patterns, which spares every start that time.
                    self._patterns.add(file, is_checked=path.parent != rule_files.BUILT_IN)
                    self._add(file)
            except (ValueError, re.error) as error:
                raise rule_files.rule_error(path, error) from error
        self._finds_organ = self.find(ORGAN) is None  # or a library's own rules do
        if self._finds_organ:
            self._add_category(ORGAN, self._organs.category())
        content = [str(_VERSION), *(file.model_dump_json() for file in files.values())]
        self.digest: str = hashlib.sha256("\n".join(content).encode()).hexdigest()[:16]

    @classmethod
    def load(cls, folder: Path | None = None) -> "Rules":
        """Load the built-in rules, and any `*.toml` in `folder`, which need not exist."""
        return cls(rule_files.read_rule_files(folder))

    def extract(self, text: str) -> dict[str, CategoryMatch]:
        """Find the value of each category that a text states, by the category's key."""
        statements = [*self._statements(text, reads_layout=False)]
        statements += self._statements(text, reads_layout=True)
        if self._finds_organ and (organ := self.organ(text)):
            statements.append(_Statement({ORGAN: organ.value}, 0, organ.start, organ.end))
        chosen = {key: self._choose((key,), statements) for key in self.categories}
        for key, table in self._tables.items():
            if table.sum_of and (total := chosen[key]):
                # The parts come from one statement, and one that adds up to the chosen sum.
                agreeing = [s for s in statements if s.values.get(key) == total.values[key]]
                chosen |= dict.fromkeys(table.sum_of, self._choose(table.sum_of, agreeing))
        return {key: CategoryMatch(s.values[key], s.start, s.end) for key, s in chosen.items() if s}

    def diagnosis(self, text: str) -> DiagnosisLine | None:
        """Find the words in which a report gives its main diagnosis, if it gives one."""
        report, line = self._with_diagnosis(text)
        if line is None:
            return None
        start, end = report.original_span(line.start, line.end)
        return replace(line, start=start, end=end)

    def parts(self, text: str) -> list[tuple[int, Part]]:
        """List where each part of a report starts, such as its history. The first starts at 0."""
        return self._diagnoses.parts(text)

    @cached_property
    def terms(self) -> TermReader:
        """The reader of search terms, with these rules' vocabulary and negation."""
        return TermReader(self._files, self._patterns)

    def organ(self, text: str) -> CategoryMatch | None:
        """Find the organ that a report is about. It is what `extract` gives, and much faster."""
        if not self._finds_organ:
            return self.extract(text).get(ORGAN)
        report, line = self._with_diagnosis(text)
        if (found := self._organs.find(report.text, line)) is None:
            return None
        return CategoryMatch(found.organ, *report.original_span(found.start, found.end))

    def organ_name(self, name: str) -> str:
        """Return the rules' own name for an organ ("Esophagus"), or else this in lower case."""
        known = self._spellings.get(ORGAN, {}).get(_folded(name), name)
        return " ".join(known.casefold().split())

    def mask_grades(self, text: str) -> str:
        """Replace every statement of a grade with spaces, so that offsets stay the same."""
        lowered = lower_case(text)
        spans = sorted(
            match.span()
            for pattern, needs in self._masks
            if needs.compiled.search(lowered)
            for match in pattern.compiled.finditer(lowered)
        )
        pieces, done = [], 0
        for start, end in spans:
            if end > done:
                pieces += [text[done:start], " " * (end - max(start, done))]
                done = end
        return "".join([*pieces, text[done:]])

    def find(self, name: str) -> Category | None:
        """Find a category by its key or title, ignoring letter case, spaces and underscores."""
        every, wanted = self.categories.values(), _folded(name)
        return next((c for c in every if wanted in (_folded(c.key), _folded(c.title))), None)

    def parse_value(self, category: Category, text: str) -> str:
        """Turn what a user typed ("pT3A", "yes", "4+3") into one of the category's values."""
        spellings = self._spellings[category.key]
        typed = _folded(text)
        if value := spellings.get(typed) or spellings.get(typed.removesuffix(".0")):
            return value
        finding = self.extract(text).get(category.key)
        if finding and _folded(text[finding.start : finding.end]) == typed:
            return finding.value
        raise ShirError(
            f"'{text}' is not a value of {category.title}. "
            f"Use one of: {', '.join(category.values)}."
        )

    def _find_diagnosis(self, text: str) -> tuple[rewriting.RewrittenText, DiagnosisLine | None]:
        report = rewriting.for_diagnosis(text)
        return report, self._diagnoses.find(report.text)

    def _statements(self, original: str, *, reads_layout: bool) -> Iterator[_Statement]:
        if not (rules := [rule for rule in self._rules if rule.reads_layout == reads_layout]):
            return
        rewrite = rewriting.RewrittenText if reads_layout else rewriting.for_categories
        report = rewrite(original)
        text = lower_case(report.text)
        met = {needs: bool(needs.search(text)) for needs in {r.needs for r in rules} if needs}
        passages = [(passage.table, passage.edges(text)) for passage in self._passages]
        for rule in rules:
            for match in rule.pattern.finditer(text) if not rule.needs or met[rule.needs] else ():
                if found := self._read(rule, match):
                    rank = found.rank + sum(
                        table.rank
                        for table, edges in passages
                        if bisect_right(edges, match.start()) % 2
                        and found.values.keys() & table.categories
                    )
                    span = report.original_span(found.start, found.end)
                    yield _Statement(found.values, rank, *span)

    def _read(self, rule: _Rule, match: re.Match[str]) -> _Statement | None:
        text, (start, end), rank = match.string, match.span(), rule.table.rank
        values = dict(rule.table.sets)
        for key, words in match.groupdict().items():
            if words is not None and (value := self._value(key, words)):
                values[key] = value
        for cues in rule.cues:
            for cue in cues:
                if span := cue.span(text, *match.span()):
                    if cue.table.drop:
                        return None
                    rank += cue.table.rank
                    if cue.table.value and rule.table.category:
                        values[rule.table.category] = cue.table.value
                        start, end = span
                    break
        for key, table in self._tables.items():
            if table.sum_of and all(part in values for part in table.sum_of):
                total = str(sum(int(values[part]) for part in table.sum_of))
                if total in table.values:
                    values[key] = total
        words = text[start:end]
        start, end = end - len(words.lstrip()), start + len(words.rstrip())
        return _Statement(values, rank, start, end) if values and start < end else None

    def _value(self, key: str, words: str) -> str | None:
        spellings, folded = self._spellings[key], _folded(words)
        if folded not in spellings:
            for wrong, right in self._tables[key].misreadings.items():
                folded = folded.replace(wrong, right)
        return spellings.get(folded)

    def _choose(self, keys: Sequence[str], statements: list[_Statement]) -> _Statement | None:
        """Choose among statements by rank, then by the commonest value, then by the highest."""
        stating = [s for s in statements if all(key in s.values for key in keys)]
        if not stating:
            return None
        rank = max(s.rank for s in stating)
        best = [s for s in stating if s.rank == rank]
        table = self._tables[keys[0]]
        counts = Counter(s.values[keys[0]] for s in best)
        if table.max_distinct and len(counts) > table.max_distinct:
            return None  # a template's list of options, with none marked
        value = max(counts, key=lambda v: (counts[v], table.values.index(v)))
        # "T2c" elsewhere in the report says more than "T2".
        finer = [s for s in stating if s.rank >= 0 and refines(s.values[keys[0]], value)]
        if len({s.values[keys[0]] for s in finer}) == 1:
            return finer[0]
        return min((s for s in best if s.values[keys[0]] == value), key=lambda s: s.start)

    def _add(self, file: RuleFile) -> None:
        self._files.append(file)
        for pattern in file.negation.words.values():
            self._patterns.lazy(pattern)  # so that an error names its file
        self._diagnoses.add(file, self._patterns)
        self._organs.add(file, self._patterns)
        for key, table in file.categories.items():
            self._add_category(key, table)
        self._rules += [self._compile_rule(rule) for rule in file.rules]
        lazy = self._patterns.lazy
        self._masks += [(lazy(mask.pattern), lazy(mask.needs or "")) for mask in file.masks]
        for passage in file.passages:
            for key in passage.categories:
                self._check(key)
            parts = map(lazy, (passage.start, passage.end, passage.needs))
            self._passages.append(Passage(passage, *parts))

    def _add_category(self, key: str, table: CategoryTable) -> None:
        if not key.isidentifier():
            raise ValueError(f"the key '{key}' must be made of letters, digits and underscores")
        if taken := self.find(key) or self.find(table.title):
            raise ValueError(f"the category '{key}' has the key or title of '{taken.key}'")
        self._tables[key] = table
        weight = table.weight if table.in_search else 0
        self.categories[key] = Category(
            key, table.title, table.values, weight, table.in_paper_ranking, table
        )
        for value in table.spellings.values():
            self._check(key, value)
        for part in table.sum_of:
            self._check(part)
            if not all(value.isdecimal() for value in self._tables[part].values):
                raise ValueError(f"'{key}' is a sum of '{part}', whose values are not numbers")
        spellings = {word: value for value in table.values for word in _ANSWERS.get(value, ())}
        spellings |= table.spellings | {value: value for value in table.values}
        self._spellings[key] = {_folded(word): value for word, value in spellings.items()}
        for value in table.values:
            # "pT3a" and "3a" for the value "T3a" of the category "pT".
            if value[:1] == key[-1] and value[1:2].isdigit():
                for word in (key + value[1:], value[1:]):
                    self._spellings[key].setdefault(_folded(word), value)

    def _compile_rule(self, table: RuleTable) -> _Rule:
        pattern = self._patterns.compile(table.pattern)
        if not (pattern.groupindex or table.sets or (table.category and table.cues)):
            raise ValueError(
                f"the rule '{table.pattern}' gives no value: it needs a named group, 'sets', "
                "or 'category' with 'cues'"
            )
        for key in pattern.groupindex:
            self._check(key)
        for key, value in table.sets.items():
            self._check(key, value)
        cues = self._patterns.cues(table.cues)
        if table.category:
            for cue in chain(*cues):
                self._check(table.category, cue.table.value)
        sources = [x.source for c in chain(*cues) for x in (c.before, c.after, c.within) if x]
        reads_layout = any(map(_LAYOUT.search, [pattern.pattern, table.needs or "", *sources]))
        return _Rule(table, pattern, self._patterns.optional(table.needs), cues, reads_layout)

    def _check(self, key: str, value: str | None = None) -> None:
        if key not in self._tables:
            raise ValueError(f"there is no category '{key}'")
        if value is not None and value not in self._tables[key].values:
            raise ValueError(f"'{value}' is not among the values of '{key}'")


def _is_replaced(file: RuleFile, files: Iterable[RuleFile]) -> bool:
    """Tell whether a built-in file gives way to a library's category of the same name."""

    def names(own: RuleFile) -> set[str]:
        return {_folded(x) for key, table in own.categories.items() for x in (key, table.title)}

    return file.is_fallback and any(names(file) & names(x) for x in files if x is not file)


def refines(value: str, coarser: str) -> bool:
    """Tell whether one value says more than another, as T2c does than T2."""
    return value[:-1] == coarser and coarser[-1:].isdigit() and value[-1].isalpha()


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()
