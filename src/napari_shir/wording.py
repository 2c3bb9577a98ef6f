"""Phrases that the command line and the dock share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

DISCLAIMER = "For research, not for diagnosis"
NO_OTHER_PATIENT = "The archive has no diagnosed case of another patient to compare yet."
NO_TISSUE = "These views show no tissue, or too little to compare."
NO_TISSUE_ADVICE = (
    "Such a slide may be blank, very faint, covered by ink or at a wrong scale. Open it, and then "
    "correct its scale, scan it again or remove it"
)
FEATURES_ONLY = "Features only"
NO_PICTURE = "This case has only features, so there is no picture. Import its slide to see it."
UNFAMILIAR = (
    "This tissue is unlike the archive, so no diagnosis is offered. The matches are only the "
    "least distant cases."
)
_LISTED, _LINES = 10, 20


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 case" or "1,200 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def power(magnification: float) -> str:
    """Write a magnification, such as "2.5×" or "40×"."""
    return f"{magnification:.{int(magnification < 9.95)}f}×"


def rough_time(seconds: float) -> str:
    """Write a rounded duration, such as "15 s", "3 min", "1.5 h" or "12 days"."""
    if seconds >= 72 * 3600:
        return f"{seconds / (24 * 3600):,.0f} days"
    if seconds < 55:
        return f"{max(5, round(seconds / 5) * 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def first_lines(lines: Sequence[str]) -> list[str]:
    """Keep the first lines of a long list, and count the rest."""
    return [*lines[:_LINES], *[f"… and {len(lines) - _LINES:,} more"] * (len(lines) > _LINES)]


def table_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    """Write rows in aligned columns. An empty column takes no room."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(filter(None, map(str.ljust, row, widths))).rstrip() for row in cells]


def listing(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(name[:80] for name in names[:_LISTED]) + more


def why_pixels_are_needed(features: Path) -> str:
    """Say why a library that encodes its own slides cannot use a file of features."""
    return (
        f"{features.name} holds features, and the library compares the slides' own pixels. Give "
        "the slide instead, or import the features into a library of their own."
    )
