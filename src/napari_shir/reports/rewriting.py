"""Rewrites a report so that rules need not know its layout, and leads back to its own offsets.

In the text that categories are read from, every run of blanks and line breaks is one space. So no
category depends on where a line was wrapped.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]  # a pattern, and what replaces it

_MARKS = {
    **dict.fromkeys("−⁃─━•·▪●◦■➢►→", "-"),
    **dict.fromkeys("│┃║¦", "|"),
    **dict.fromkeys("’‘´", "'"),
    **dict.fromkeys("☒☑", "[x]"),
    **dict.fromkeys("✓✔", "x"),
    **dict.fromkeys("\x85\u2028\u2029", "\n"),
    "☐": "[ ]",
}


def _plain_character(match: re.Match[str]) -> str:
    """Spell a character without its accent, ligature or width, and any dash as a hyphen."""
    if unicodedata.category(match[0]) == "Pd":
        return "-"
    parts = _MARKS.get(match[0]) or unicodedata.normalize("NFKD", match[0])
    return "".join(part for part in parts if unicodedata.category(part) not in ("Mn", "Cf"))


def _plain_mark(match: re.Match[str]) -> str:
    return match[0] if match[0].isalpha() else _plain_character(match)


# A hyphen after or before one of these is a dash, and no split of a word at a line's end.
_ANSWER = r"no|yes|none|nil|present|absent|positive|negative|identified|lvs?i|pni|emvi"
_LAST_WORD = rf"{_ANSWER}|[a-z]*(?:tomy|psy|ion|sis|oma|gland|nodes?|margins?|grade|stage)"
_FIRST_WORD = (
    rf"{_ANSWER}|not|and|or|to|with|without|seen|free|clear|involved|margins?|grade|invasive"
    r"|infiltrating|benign|malignant|metastatic|squamous|papillary|tubular|basal|chronic|acute"
    r"|normal|well|moderately|poorly|high|low|(?:adeno|fibro|melan|semin|lymph)[a-z]+"
    r"|(?<![oO]-\s)carcinoma"
)
_SPLIT_WORD = (
    rf"\b(?=[A-Za-z]{{2,24}}+-\.?\s)(?!(?i:{_LAST_WORD})-)([A-Za-z]++)-\.?{{gap}}"
    rf"(?=[a-z]{{2,24}}+\b|(?<![a-z]-\s)[A-Z]{{2,24}}+\b)"
    rf"(?:(?<=\b[uU][nN]-\s)|(?!(?i:{_FIRST_WORD})\b))"
)
# No sentence ends in one of these words, so a full stop or a line break after it is the scan's.
_UNFINISHED = (
    r"\b(?=[A-Za-z]++[.\n])(?i:of|for|n?or|and|the|any|is|are|was|were|not|by|to|with|without|at|evidence|definite"
    r"|[a-z]{0,8}(?:vascular|lymphatic|neural)|venous|seminal|lymph|well|moderately|poorly|focally"
    r"|histologic|nuclear|squamous|cell|gall)"
)
_CONTINUES = r"(?i:of|n?or|and|is|are|was|were|differentiated)\b"
_OTHER_FINDING = r"necrosis|extension|involved|ulceration|perforation|dysplasia"
_FINDING = rf"(?:invasion|involvement|lvs?i|pni|emvi|{_OTHER_FINDING})"
_ASIDE = r"(?: ?\([^()]{0,45}\))?"
# What shows that the words after a "no" are the next entry of a form.
_NEXT_LABEL = (
    rf"(?:(?!{_FINDING})[a-z/-]{{2,20}} ){{0,3}}?"
    rf"(?:[a-z]{{0,12}}{_FINDING}|margins?|nodes?|grade|size|stage)"
    rf"{_ASIDE} ?(?:[:=?|]|[-.;]? ?(?:yes\b|no(?: ?[^a-z ]|$))|- ?(?:present|absent|not |clear|\d))"
)
_NEXT_ENTRY = rf"(?-i:[A-Z][a-z])|{_NEXT_LABEL}"


def _marked_answer(match: re.Match[str]) -> str:
    return match[0] + ";"


_FOR_DIAGNOSIS: Sequence[Rewrite] = (
    (r"\xad\s*+", ""),
    (r"[^\x00-\x7f]", _plain_mark),
    (r"\r\n?", "\n"),
    (r"(?<![ \t])[ \t]++\n[ \t]*+|\n[ \t]++", "\n"),
    # A compound keeps its hyphen at a line's end, and any other word loses it.
    (r"(?i)\b(well|[a-z]{1,12}ly|high|low|non|clear|signet|[bt])-\n", r"\1-"),
    (_SPLIT_WORD.replace("{gap}", r"\n"), r"\1"),
    (
        rf"(?i){_FINDING}{_ASIDE}[ \t.:=?|-]{{1,80}}+(?<![a-z]\. )(?<![a-z] )no(?=\n)",
        _marked_answer,
    ),
    (rf"({_UNFINISHED})\n(?=\w)", r"\1 "),
    (rf"(?<=\w)\n(?={_CONTINUES})|(?<=\.)\n(?=[a-z])", " "),
    # An adjective at a line's end belongs to the next word, unless that starts a new statement.
    (r"\n(?i:(?<=al\n|ic\n|ar\n)|(?<=ous\n|ary\n|oid\n))(?=[a-z]|[A-Z]{0,20}(?:OMA|CELL)\b)", " "),
)
_FOR_CATEGORIES: Sequence[Rewrite] = (
    (r"\xad\s*+", ""),
    (r"[^\x00-\x7f]", _plain_character),
    (r"\.(?<!\.\.)(?<!\. \.)\.(?! ?\.)", "."),  # a sentence's end, and the scan's at a line's end
    # A table's columns, and a row of dots that leads to an answer, become one bar.
    (r"(?i)(?<=\S) ?\t[ \t]*+(?=(?:yes|no)\b)", " | "),
    (r"\s{2,}+|[^\S ]", " "),
    (r"\.(?:\.| \. \.)(?: ?\.)*+|\|(?: ?\|)*+", "|"),
    (r"-(?:-|>)++|=>", "-"),
    (_SPLIT_WORD.replace("{gap}", " "), r"\1"),
    (rf"({_UNFINISHED}|[,;:/])\.(?= )", r"\1"),
    (rf"\.(?= {_CONTINUES})", ""),
    # Letter case alone tells Pn1, for perineural invasion, from pN1, and that from PNI.
    (r"(?<!Pt\d )(?<!Pt\d[a-d] )Pn ?(?=[01OX])(?![A-Z][a-z])", "pni"),
    (r"(?i:(v[012ox][ ,;/]{0,2}))(?:pn|PN)(?=[01](?![a-d]))", r"\1pni"),
    (r"pN[Il](?=[a-c]?(?![a-z]))", "pN1"),
    # It also tells a scanned N0 from the word "no".
    (r"(T ?[0-4][a-e]?[ ,]{0,2})NO(?= (?![A-Z]{2}))", r"\1N0"),
    # A "no" that answers a form's question gets a semicolon, so that it negates nothing after it.
    (
        rf"(?i){_FINDING}{_ASIDE} ?(?:(?:[-/] ?|_{{2,80}}+ ?)?no(?= (?:{_NEXT_ENTRY}))"
        rf"|[;.] no(?= {_NEXT_LABEL}))",
        _marked_answer,
    ),
    (
        rf"(?i)[:=?|](?<!diagnosis:)(?<!comment:)(?<!findings:) ?no(?= (?:{_NEXT_ENTRY}))"
        rf"|(?:{_OTHER_FINDING}) ?[:=?|] ?no(?= )"
        rf"|(?:neural invasion|pni){_ASIDE} ?[:=?|] ?no(?= (?![a-z /]{{0,40}}(?:neural|pni)))"
        rf"|(?:(?:vascular|venous|lymphatic) invasion|vs?i){_ASIDE} ?[:=?|] ?no"
        r"(?= (?![a-z /-]{0,40}(?:vascular|venous|lymphatic|vessel|vs?i\b)))",
        _marked_answer,
    ),
)


class _Edits(NamedTuple):
    """Where one rewrite put its replacements, and what each replaced."""

    starts: list[int]
    ends: list[int]
    replaced: list[tuple[int, int]]

    def before(self, start: int, end: int) -> tuple[int, int]:
        """Return the span that became this one."""
        if (at := bisect_right(self.starts, start) - 1) >= 0:
            first, last = self.replaced[at]
            start = first if start < self.ends[at] else last + start - self.ends[at]
        if (at := bisect_left(self.starts, end) - 1) >= 0:
            end = self.replaced[at][1] + max(0, end - self.ends[at])
        return start, end


class RewrittenText:
    """A report after a series of rewrites."""

    def __init__(self, text: str, rewrites: Sequence[Rewrite] = ()) -> None:
        self.text = text
        self._edits: list[_Edits] = []
        for rewrite in rewrites:
            self._apply(rewrite)

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the report that `text[start:end]` came from."""
        for edits in reversed(self._edits):
            start, end = edits.before(start, end)
        return start, end

    def _apply(self, rewrite: Rewrite) -> None:
        pattern, replacement = rewrite
        edits, growth = _Edits([], [], []), 0

        def replace(match: re.Match[str]) -> str:
            nonlocal growth
            if isinstance(replacement, str):  # `expand` parses it anew each time
                new = match.expand(replacement) if "\\" in replacement else replacement
            else:
                new = replacement(match)
            if len(new) != len(match[0]):
                # What both start with stays in place, so that a span can start or end within it.
                kept = sum(takewhile(bool, map(str.__eq__, new, match[0])))
                edits.starts.append(match.start() + growth + kept)
                growth += len(new) - len(match[0])
                edits.ends.append(match.end() + growth)
                edits.replaced.append((match.start() + kept, match.end()))
            return new

        self.text = re.sub(pattern, replace, self.text)
        if edits.starts:
            self._edits.append(edits)


def for_categories(text: str) -> RewrittenText:
    """Put a report on one line, in plain characters, without the marks of wrapping or scanning."""
    return RewrittenText(text, _FOR_CATEGORIES)


def for_diagnosis(text: str) -> RewrittenText:
    """Make a report's marks plain and mend its split words, but keep its lines for the headings."""
    return RewrittenText(text, _FOR_DIAGNOSIS)
