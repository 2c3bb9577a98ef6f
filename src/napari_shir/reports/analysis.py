"""All that a search needs of one report. It is worked out once, and can be kept."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_shir.reports.categories import Rules
from napari_shir.reports.terms import term_ids, words

_WHOLE_REPORT_WORDS = 30


@dataclass(frozen=True)
class Analysis:
    terms: NDArray[np.int32]  # ids, rising
    weights: NDArray[np.float32]  # one a term: 1 + the log of its count
    categories: dict[str, str]  # values, by category key
    is_whole_report: bool  # rather than a few words


def analyse(text: str, rules: Rules) -> Analysis:
    terms, counts = np.unique(np.array(term_ids(text), np.int32), return_counts=True)
    categories = {key: finding.value for key, finding in rules.extract(text).items()}
    return Analysis(terms, 1 + np.log(counts, dtype=np.float32), categories, is_whole_report(text))


def is_whole_report(text: str) -> bool:
    return len(set(words(text))) >= _WHOLE_REPORT_WORDS


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def content_digest(text: str) -> str:
    """The same for a copy of a report, however it was wrapped or spaced on the way."""
    return text_digest("".join(text.casefold().split()))
