"""Splitting a report into the terms by which it is searched. A negated word is a separate term."""

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise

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
