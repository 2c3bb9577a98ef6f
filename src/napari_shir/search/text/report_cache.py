"""The analyses of a library's reports, kept so that each report is read by the rules only once."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_shir.library import Case, Library, postponing_erasure
from napari_shir.library.cache import CacheRow, CacheTable
from napari_shir.progress import Progress
from napari_shir.reports.analysis import (
    TERMS_VERSION,
    Analysis,
    analyse,
    content_digest,
    text_digest,
)
from napari_shir.reports.categories import ORGAN, Rules

_REPORTS_AT_ONCE = 200
_BY_TERM = np.dtype([("weights", "<f4"), ("emphasis", "u1"), ("kinds", "u1"), ("starts", "<i4")])


@dataclass(frozen=True)
class AnalysedReport:
    """A case with the terms and categories of its report."""

    case: Case
    analysis: Analysis  # with readers' corrections
    content: str  # a digest by which a copy is recognised


def load_reports(
    library: Library, cases: Sequence[Case], rules: Rules, progress: Progress
) -> list[AnalysedReport]:
    """Analyse the reports of those cases that have one, using the cache where it can."""
    file = library.cache_folder / f"reports-{rules.digest}-v{TERMS_VERSION}.sqlite"
    cases = [case for case in cases if case.has_report]
    table, reports, is_slow = CacheTable(file, "reports"), [], False
    for start in range(0, len(cases), _REPORTS_AT_ONCE):
        batch = {case.case_id: case for case in cases[start : start + _REPORTS_AT_ONCE]}
        keys = {key: text_digest(text) for key, text in library.reports.texts(batch).items()}
        cached = table.find(keys.values())
        rows = {case_id: cached[key] for case_id, key in keys.items() if key in cached}
        if new := [case_id for case_id in keys if case_id not in rows]:
            rows |= _analysed_rows(library, new, rules, table)
        if is_slow := is_slow or bool(new):
            progress("Reading reports", start + len(batch), len(cases))
        corrections = library.reports.corrections(batch)
        for case_id, case in batch.items():
            if row := rows.get(case_id):  # unless the case was removed meanwhile
                reports.append(_from_row(case, row, corrections[case_id]))
    return reports


def _analysed_rows(
    library: Library, case_ids: Sequence[str], rules: Rules, table: CacheTable
) -> dict[str, CacheRow]:
    """Analyse these cases' reports and cache them. Only this has to wait for an erasure."""
    with postponing_erasure(library):
        texts = library.reports.texts(case_ids)
        by_text = {text: _to_row(text, rules) for text in set(texts.values())}
        if by_text:
            table.save(list(by_text.values()))
    return {case_id: by_text[text] for case_id, text in texts.items()}


def _to_row(text: str, rules: Rules) -> CacheRow:
    found = analyse(text, rules)
    rest = [found.categories, found.category_starts, found.is_whole_report, found.diagnosis_words]
    rest += [found.organ, content_digest(text)]
    by_term: list[NDArray[Any]] = [found.weights, found.emphasis, found.kinds, found.starts]
    packed = np.rec.fromarrays(by_term, _BY_TERM).tobytes()
    return text_digest(text), found.terms.tobytes(), packed, json.dumps(rest)


def _from_row(case: Case, row: CacheRow, corrected: Mapping[str, Any]) -> AnalysedReport:
    _, terms, packed, rest = row
    categories, category_starts, is_whole, diagnosis_words, organ, content = json.loads(rest)
    by_term = np.frombuffer(packed, _BY_TERM)
    analysis = Analysis(
        terms=np.frombuffer(terms, np.int32),
        weights=by_term["weights"],
        emphasis=by_term["emphasis"],
        kinds=by_term["kinds"],
        starts=by_term["starts"],
        categories={key: value for key, value in (categories | corrected).items() if value},
        category_starts=category_starts,
        is_whole_report=is_whole,
        diagnosis_words=tuple(diagnosis_words),
        organ=corrected.get(ORGAN, organ),
    )
    return AnalysedReport(case, analysis, content)
