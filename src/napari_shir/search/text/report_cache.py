"""The analyses of a library's reports, kept so that each report is read by the rules only once."""

import json
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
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
from napari_shir.reports.rule_files import RuleFile

_REPORTS_AT_ONCE = 500
_REPORTS_FOR_WORKERS = 1_000  # fewer are read before worker processes would have paid their way
_MOST_WORKERS, _WORKER_IDLE_S = 8, 5
_rules_in_worker: dict[str, Rules] = {}  # by digest, since their patterns are slow to compile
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
    with postponing_erasure(library):
        table = CacheTable(file, "reports")
        corrections, reports, is_slow = library.reports.corrections(), [], False
        for start in range(0, len(cases), _REPORTS_AT_ONCE):
            batch = cases[start : start + _REPORTS_AT_ONCE]
            texts = library.reports.texts(case.case_id for case in batch)
            keys = {case_id: text_digest(text) for case_id, text in texts.items()}
            rows = table.find(keys.values())
            if new := {key: texts[case_id] for case_id, key in keys.items() if key not in rows}:
                uses_workers = len(cases) >= _REPORTS_FOR_WORKERS
                rows |= {row[0]: row for row in _read(list(new.items()), rules, uses_workers)}
                table.save([rows[key] for key in new])
            if is_slow := is_slow or bool(new):
                progress("Reading reports", start + len(batch), len(cases))
            for case in batch:
                if key := keys.get(case.case_id):  # unless the case was removed meanwhile
                    reports.append(_from_row(case, rows[key], corrections[case.case_id]))
    return reports


def _read(texts: list[tuple[str, str]], rules: Rules, uses_workers: bool) -> list[CacheRow]:
    """Analyse texts, each given after its key. The rules are Python, so threads would not help."""
    if not uses_workers or len(texts) < _REPORTS_AT_ONCE // 2:
        return [_to_row(key, text, rules) for key, text in texts]
    # Unlike the standard library's, its workers do not run the caller's script again.
    from joblib import Parallel, cpu_count, delayed

    count = min(cpu_count(), _MOST_WORKERS)
    workers = Parallel(
        count,
        idle_worker_timeout=_WORKER_IDLE_S,
        initializer=signal.signal,  # Ctrl-C is for this process to answer
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    parts = (texts[n::count] for n in range(count))
    found = workers(delayed(_read_in_worker)(part, rules.digest, rules.files) for part in parts)
    return [row for part in found for row in part]


def _read_in_worker(
    texts: list[tuple[str, str]], digest: str, files: dict[Path, RuleFile]
) -> list[CacheRow]:
    if digest not in _rules_in_worker:
        _rules_in_worker[digest] = Rules(files)
    return _read(texts, _rules_in_worker[digest], uses_workers=False)


def _to_row(key: str, text: str, rules: Rules) -> tuple[str, bytes, bytes, str]:
    found = analyse(text, rules)
    rest = [found.categories, found.category_starts, found.is_whole_report, found.diagnosis_words]
    rest += [found.organ, content_digest(text)]
    by_term: list[NDArray[Any]] = [found.weights, found.emphasis, found.kinds, found.starts]
    packed = np.rec.fromarrays(by_term, _BY_TERM).tobytes()
    return key, found.terms.tobytes(), packed, json.dumps(rest)


def _from_row(case: Case, row: Sequence[Any], corrected: Mapping[str, Any]) -> AnalysedReport:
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
