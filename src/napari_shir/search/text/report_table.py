"""Some reports' analyses as arrays, which are quick to search, to save and to load."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_shir.library.table_cache import Columns, packed, unpacked
from napari_shir.reports.analysis import Analysis
from napari_shir.reports.categories import Rules
from napari_shir.search.ranking import Mask
from napari_shir.search.text.term_matrix import TermMatrix, Terms


@dataclass(frozen=True, eq=False)
class NumberedTexts:
    """A list of texts that repeat, held as numbers, since texts are slow to compare."""

    distinct: list[str]
    numbers: NDArray[np.int32]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "NumberedTexts":
        """Number these texts."""
        known: dict[str, int] = {}
        numbers = np.fromiter((known.setdefault(text, len(known)) for text in texts), np.int32)
        return cls(list(known), numbers)

    def mapped(self, convert: Callable[[str], object], dtype: DTypeLike) -> NDArray[Any]:
        """Convert every text, with one call for each distinct one."""
        return np.array(list(map(convert, self.distinct)), dtype).take(self.numbers)

    def among(self, texts: Collection[str]) -> Mask:
        """Find the places that hold one of these texts."""
        return self.mapped(texts.__contains__, bool)

    def columns(self, title: str) -> Columns:
        """Describe the list, for `restored`."""
        return {title: self.numbers, f"{title}_distinct": packed(self.distinct)}

    @classmethod
    def restored(cls, title: str, columns: Columns) -> "NumberedTexts":
        """Undo `columns`."""
        return cls(unpacked(columns[f"{title}_distinct"]), columns[title])


@dataclass(frozen=True, eq=False)
class ReportTable:
    """All that a search compares of some reports. A value that is not stated is empty."""

    terms: TermMatrix
    values: dict[str, NumberedTexts]  # by category key
    organs: NumberedTexts
    words: NumberedTexts  # of each report's diagnosis line in turn
    word_counts: NDArray[np.int32]

    @classmethod
    def of(
        cls, reports: Sequence[Analysis], rules: Rules, common: Terms | None = None
    ) -> "ReportTable":
        """Lay out these reports. `TermMatrix.of` explains `common`."""
        return cls(
            TermMatrix.of(reports, common),
            {
                key: NumberedTexts.of(report.categories.get(key, "") for report in reports)
                for key in rules.categories
            },
            NumberedTexts.of(report.organ or "" for report in reports),
            NumberedTexts.of(word for report in reports for word in report.diagnosis_words),
            np.array([len(report.diagnosis_words) for report in reports], np.int32),
        )

    def diagnosis_words(self, among: Mask) -> set[str]:
        """Collect the words of these reports' diagnosis lines."""
        counts = np.bincount(self.words.numbers[among.repeat(self.word_counts)])
        return set(compress(self.words.distinct, counts))

    def columns(self) -> Columns:
        """Describe the table, for `restored`."""
        found = {field.name: getattr(self.terms, field.name) for field in fields(TermMatrix)}
        for number, values in enumerate(self.values.values()):
            found |= values.columns(f"category_{number}")
        found |= {**self.organs.columns("organs"), **self.words.columns("words")}
        return found | {"categories": packed(self.values), "word_counts": self.word_counts}

    @classmethod
    def restored(cls, columns: Columns) -> "ReportTable":
        """Undo `columns`. Raises LookupError or ValueError if they are not a table's."""
        terms = TermMatrix(*(columns[field.name] for field in fields(TermMatrix)))
        terms.check()
        return cls(
            terms,
            {
                key: NumberedTexts.restored(f"category_{number}", columns)
                for number, key in enumerate(unpacked(columns["categories"]))
            },
            NumberedTexts.restored("organs", columns),
            NumberedTexts.restored("words", columns),
            columns["word_counts"],
        )
