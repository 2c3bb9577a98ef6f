"""Reducing a report to what a search needs of it, in a form that can be cached."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_shir.reports.categories import Rules
from napari_shir.reports.terms import term_ids, words

_WHOLE_REPORT_WORDS = 30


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
