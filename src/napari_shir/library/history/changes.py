"""One changed value, as an import's report and the library's history give it."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest
from typing import Any

_SHOWN_CHARACTERS = 100
_CONTEXT_CHARACTERS = 30


class ChangedField(StrEnum):
    """What can change. `CASE`, `SLIDE`, `PATH` and `OUTLINE` stand for adding one."""

    CASE = "case"
    PATIENT = "patient"
    LABEL = "label"
    REPORT = "report"
    FOLD = "fold"
    COLUMN = "column"
    SLIDE = "slide"
    RESCAN = "rescan"
    SCALE = "scale"
    STAIN = "stain"
    PATH = "path"
    DIAGNOSIS = "diagnosis"
    VIEW_LABEL = "view label"
    OUTLINE = "outline"
    OUTLINE_LABEL = "outline label"


ADDITIONS = (ChangedField.CASE, ChangedField.SLIDE, ChangedField.PATH, ChangedField.OUTLINE)


@dataclass(frozen=True, slots=True)
class Change:
    """A value before and after. Labels are lists of names, and None is no value."""

    case_id: str | None  # None on a slide that belongs to no case
    field: ChangedField
    old: Any = None
    new: Any = None
    item: str = ""  # the column, slide, path or view, where a case has several

    @property
    def is_overwrite(self) -> bool:
        return bool(self.old)

    @property
    def subject(self) -> str:
        """What changed, such as "scale of a.svs"."""
        if self.field is ChangedField.COLUMN or not self.item:
            return self.item or self.field
        return f"{self.field} {'' if self.field in ADDITIONS else 'of '}{self.item}"

    @property
    def texts(self) -> tuple[str, str]:
        """The old and the new value in a line each. Long ones begin near their first difference."""
        if self.field in ADDITIONS:
            return "", "added"
        old, new = map(_text, (self.old, self.new))
        is_long = max(len(old), len(new)) > _SHOWN_CHARACTERS
        differences = (n for n, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1])
        start = max(0, next(differences, 0) - _CONTEXT_CHARACTERS) if is_long else 0
        return _excerpt(old, start), _excerpt(new, start)

    @property
    def title(self) -> str:
        """The case and what changed in it, without the values."""
        parts = [f"case {self.case_id}"] * bool(self.case_id)
        return ", ".join(parts + [self.subject] * (self.field is not ChangedField.CASE))

    def __str__(self) -> str:
        values = " added" if self.field in ADDITIONS else ": {} → {}".format(*self.texts)
        return self.title + values


def _text(value: Any) -> str:
    text = "; ".join(value) if isinstance(value, list) else str(value or "")
    return " ".join(text.split()) or "(none)"


def _excerpt(text: str, start: int) -> str:
    end = start + _SHOWN_CHARACTERS
    return f"{'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}"
