"""Reducing a report to its search terms and categories, in a form that can be cached.

A negated word is a separate term.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from napari_shir.reports.categories import Rules

_WHOLE_REPORT_WORDS = 30

TERMS_VERSION = 1  # raise it when terms change: cached ones then go unused
HASH_BITS = 22

_CLAUSE = re.compile(r"(?:[^.;\n]|\.(?=\d))+")
_WORD = re.compile(r"\d\+\d|[^\W_]+")
_SUM = re.compile(r"(?<=\d) ?\+ ?(?=\d)")
_DENIES_WHAT_FOLLOWS = {"no", "not", "without", "negative", "free"}
_ENDS_DENIAL = {"but", "however", "with", "except"}
_DENIES_ITS_CLAUSE = re.compile(
    r"\b(?:not (?:identified|seen|present)|absent|negative|none|no)\W*$"
)
_STOP_WORDS = {"a", "an", "and", "are", "by", "for", "in", "is", "of", "or", "the", "to", "with"}


@dataclass(frozen=True)
class Analysis:
    """A report's weighted terms and its categories."""

    terms: NDArray[np.int32]  # ids, rising
    weights: NDArray[np.float32]  # one a term: 1 + the log of its count
    categories: dict[str, str]  # values, by category key
    is_whole_report: bool  # rather than a few words


def analyse(text: str, rules: Rules) -> Analysis:
    """Find a text's terms and categories."""
    terms, counts = np.unique(np.array(term_ids(text), np.int32), return_counts=True)
    categories = {key: finding.value for key, finding in rules.extract(text).items()}
    return Analysis(terms, 1 + np.log(counts, dtype=np.float32), categories, is_whole_report(text))


def is_whole_report(text: str) -> bool:
    """Say whether a text has enough different words to be a report, not just a short query."""
    return len(set(words(text))) >= _WHOLE_REPORT_WORDS


def text_digest(text: str) -> str:
    """Digest a text exactly as it is, as a key for caches."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def content_digest(text: str) -> str:
    """Digest a report so that its copies match, whatever their wrapping, spaces or letter case."""
    return text_digest("".join(text.casefold().split()))


def clauses(text: str) -> Iterator[re.Match[str]]:
    """Split a text at full stops, semicolons and line breaks, but not within decimals."""
    return _CLAUSE.finditer(text)


def words(text: str) -> list[str]:
    """Split a text into lower-case words. A sum such as "3 + 4" is one word."""
    return _WORD.findall(_SUM.sub("+", text.casefold()))


def clause_terms(clause: str) -> list[str]:
    """List a clause's words and each pair of neighbours. Negated words start with "-"."""
    is_all_denied = bool(_DENIES_ITS_CLAUSE.search(clause[-40:].casefold()))
    found, is_denied = [], False
    for word in words(clause):
        is_denied = word in _DENIES_WHAT_FOLLOWS or (is_denied and word not in _ENDS_DENIAL)
        if word not in _STOP_WORDS and word not in _DENIES_WHAT_FOLLOWS:
            found.append("-" * (is_denied or is_all_denied) + _stem(word))
    return [*found, *map(" ".join, pairwise(found))]


def term_ids(text: str) -> list[int]:
    """List the ids of a text's terms, each as often as it occurs."""
    return [term_id(term) for clause in clauses(text) for term in clause_terms(clause[0])]


def term_id(term: str) -> int:
    """Hash a term to an id that is the same in every process, so that ids can be stored."""
    return zlib.crc32(term.encode(errors="replace")) % 2**HASH_BITS


def _stem(word: str) -> str:
    """Merge plurals and British spellings, and no more: other endings carry meaning here."""
    word = word.replace("tumour", "tumor").replace("haem", "hem").replace("oesoph", "esoph")
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "siu" else word
