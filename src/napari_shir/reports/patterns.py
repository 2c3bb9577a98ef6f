"""Compiles the rule files' patterns, with the terms and the lists of cues that they share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from napari_shir.reports.rule_files import CueTable, RuleFile, expand

_CUE_REACH_CHARS = 300


@dataclass(frozen=True)
class Cue:
    """Words next to a match that change its meaning."""

    table: CueTable
    before: re.Pattern[str] | None
    after: re.Pattern[str] | None
    within: re.Pattern[str] | None

    def span(self, text: str, start: int, end: int) -> tuple[int, int] | None:
        """Widen a match by this cue's words, or return None if they are not next to it."""
        if self.within and not self.within.search(text[start:end]):
            return None
        if self.after:
            if not (found := self.after.match(text, end, end + _CUE_REACH_CHARS)):
                return None
            end = found.end()
        if self.before:
            if not (found := self.before.search(text, max(0, start - _CUE_REACH_CHARS), start)):
                return None
            start = found.start()
        return start, end


class Patterns:
    """The terms and cues of the files so far, which later patterns may use."""

    def __init__(self) -> None:
        self._terms: dict[str, str] = {}
        self._cues: dict[str, tuple[Cue, ...]] = {}

    def add(self, file: RuleFile) -> None:
        """Take a file's terms and cues."""
        for name, pattern in file.terms.items():
            self._terms[name] = expand(pattern, self._terms)
        for name, cues in file.cues.items():
            self._cues[name] = tuple(
                Cue(x, self.optional(x.before, r"\Z"), *map(self.optional, (x.after, x.within)))
                for x in cues
            )

    def compile(self, pattern: str, suffix: str = "") -> re.Pattern[str]:
        """Compile a rule's pattern, followed by a plain regular expression."""
        return re.compile(f"(?:{expand(pattern, self._terms)}){suffix}")

    def optional(self, pattern: str | None, suffix: str = "") -> re.Pattern[str] | None:
        """Compile a pattern that a table may leave out."""
        return None if pattern is None else self.compile(pattern, suffix)

    def cues(self, names: Sequence[str]) -> tuple[tuple[Cue, ...], ...]:
        """Return the lists of cues that have these names."""
        for name in names:
            if name not in self._cues:
                raise ValueError(f"there are no cues named '{name}'")
        return tuple(self._cues[name] for name in names)


def lower_case(text: str) -> str:
    """Return a report as patterns see it. Offsets stay the same."""
    # The dotted capital I is the one letter whose lower case is longer, which would shift offsets.
    return text.replace("İ", "I").lower()
