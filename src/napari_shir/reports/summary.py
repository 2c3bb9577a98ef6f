"""Puts a report's diagnosis line and its stated findings on one line, for a match's card."""

from collections.abc import Mapping

from napari_shir.reports.categories import Category
from napari_shir.reports.diagnosis import DiagnosisLine

_LINE_CHARS = 60  # so that the first findings are in sight too
_GRADES = ("grade", "gleason_score")
_REASSURING = ("absent", "clear")  # these come last


def summarise(line: DiagnosisLine | None, values: Mapping[str, tuple[Category, str | None]]) -> str:
    """Join the line and the categories' values, which are given by key and in their order."""
    stated = {key: value for key, (_, value) in values.items() if value}
    findings = []
    for key, value in sorted(stated.items(), key=lambda pair: pair[1] in _REASSURING):
        category = values[key][0]
        if (parts := category.table.sum_of) and all(part in stated for part in parts):
            terms = [stated[part] for part in parts]
            if str(sum(map(int, terms))) == value:  # a correction can leave them at odds
                value = f"{'+'.join(terms)}={value}"
        findings.append(_brief(category, value))
    words = ""
    if line:
        words = _shortened(line, line.without_grade if stated.keys() & _GRADES else line.words)
    said = words.casefold().replace("-", " ")
    summary = " · ".join(filter(None, [words, *(x for x in findings if x.casefold() not in said)]))
    return summary if summary.startswith(("pT", "pN")) else summary[:1].upper() + summary[1:]


def _brief(category: Category, value: str) -> str:
    brief = category.table.brief
    if isinstance(brief, str):
        return brief.replace("{}", value)
    return (brief or {}).get(value, f"{category.title}: {value}")


def _shortened(line: DiagnosisLine, words: str) -> str:
    """Cut a long line before a later part, but never before the noun that names the diagnosis."""
    first = words.casefold().rfind(line.noun) + len(line.noun)
    cut = max(words.rfind(mark, first, _LINE_CHARS) for mark in (", ", " with ", " of the "))
    return f"{words[:cut].rstrip(',')}…" if len(words) > _LINE_CHARS and cut > 0 else words
