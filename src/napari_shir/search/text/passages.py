"""Quotes the words of a report that best show why it matched a query."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_shir.reports.analysis import Analysis
from napari_shir.reports.categories import ORGAN
from napari_shir.search.ranking import Vectors

_PASSAGE_CHARACTERS = 160
_LEAD_IN = 60  # of its line, before the words that a category came from
_SHORT_CLAUSE_CHARACTERS = 30  # added to each length, so that a single word does not always win
_CLAUSE = re.compile(r"(?:[^.;\n]++|\.(?=\d))++")


def best_passage(
    text: str, report: Analysis, terms: NDArray[np.int32], worth: Vectors, decisive: Sequence[str]
) -> str:
    """Quote the statement of a `decisive` category, or else the clause with the most worth.

    The result is empty if the report has none of the query's `terms`. Its analysis says where they
    are, since reading dozens of reports again would take far longer than the search.
    """
    _, own, asked = np.intersect1d(report.terms, terms, True, return_indices=True)
    has_place = report.starts[own] >= 0
    is_only_organ = len(own) and not has_place.any()
    for key in [*decisive, ORGAN] if is_only_organ else decisive:
        if (start := report.category_starts.get(key)) is not None:
            line = text.rfind("\n", 0, start) + 1
            return _excerpt(text, line if start - line < _LEAD_IN else start)
    if not has_place.any():
        return ""

    own, asked = own[has_place], asked[has_place]
    edges = np.array([0, *(clause.start() for clause in _CLAUSE.finditer(text)), len(text)])
    clauses = np.searchsorted(edges[:-1], report.starts[own], side="right") - 1
    totals = np.bincount(clauses, worth[asked] * report.emphasis[own], len(edges) - 1)
    scores = totals / np.sqrt(np.diff(edges) + _SHORT_CLAUSE_CHARACTERS)
    return _excerpt(text, edges[scores.argmax()])


def _excerpt(text: str, start: int) -> str:
    excerpt = " ".join(text[start : start + 2 * _PASSAGE_CHARACTERS].split())
    if len(excerpt) <= _PASSAGE_CHARACTERS:
        return excerpt
    return excerpt[:_PASSAGE_CHARACTERS].rsplit(" ", 1)[0] + "…"
