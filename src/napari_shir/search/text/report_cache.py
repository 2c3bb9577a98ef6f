"""The analyses of a library's reports, kept so that each report is read by the rules only once."""

import json
from collections.abc import Iterable, Mapping, Sequence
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
    cases, reports, is_slow = [case for case in cases if case.has_report], [], False
    for start in range(0, len(cases), _REPORTS_AT_ONCE):
        batch = {case.case_id: case for case in cases[start : start + _REPORTS_AT_ONCE]}
        found, has_new = _texts_and_rows(library, batch, rules)
        if is_slow := is_slow or has_new:
            progress("Reading reports", start + len(batch), len(cases))
        corrections = library.reports.corrections(batch)
        for case_id, case in batch.items():
            if case_id in found:  # unless the case was removed meanwhile
                reports.append(
                    AnalysedReport(case, *_parsed(found[case_id][1], corrections[case_id]))
                )
    return reports


def analysed_texts(
    library: Library, case_ids: Iterable[str], rules: Rules
) -> dict[str, tuple[str, Analysis]]:
    """Give a few cases' reports with their analyses, which lack readers' corrections."""
    found, _ = _texts_and_rows(library, case_ids, rules)
    return {case_id: (text, _parsed(row, {})[0]) for case_id, (text, row) in found.items()}


def _texts_and_rows(
    library: Library, case_ids: Iterable[str], rules: Rules
) -> tuple[dict[str, tuple[str, CacheRow]], bool]:
    """Load reports with their rows in the cache. Also say whether any row had to be made."""
    file = library.cache_folder / f"reports-{rules.digest}-v{TERMS_VERSION}.sqlite"
    if not (texts := library.reports.texts(case_ids)):
        return {}, False
    table, keys = CacheTable(file, "reports"), {x: text_digest(text) for x, text in texts.items()}
    cached = table.find(keys.values())
    found = {x: (texts[x], cached[key]) for x, key in keys.items() if key in cached}
    if new := [case_id for case_id in texts if case_id not in found]:
        # Only a write has to wait for an erasure. It must not bring back what that removed.
        with postponing_erasure(library):
            texts = library.reports.texts(new)
            if rows := {text: _to_row(text, rules) for text in set(texts.values())}:
                table.save(list(rows.values()))
        found |= {case_id: (text, rows[text]) for case_id, text in texts.items()}
    return found, bool(new)


def _to_row(text: str, rules: Rules) -> CacheRow:
    found = analyse(text, rules)
    rest = [found.categories, found.category_starts, found.is_whole_report, found.diagnosis_words]
    rest += [found.organ, content_digest(text)]
    by_term: list[NDArray[Any]] = [found.weights, found.emphasis, found.kinds, found.starts]
    packed = np.rec.fromarrays(by_term, _BY_TERM).tobytes()
    return text_digest(text), found.terms.tobytes(), packed, json.dumps(rest)


def _parsed(row: CacheRow, corrected: Mapping[str, Any]) -> tuple[Analysis, str]:
    """Return a row's analysis, and the digest of its content."""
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
    return analysis, content
