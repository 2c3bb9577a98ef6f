"""Store the cases' reports, and readers' corrections to the categories found in them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.library.cases.edits import edit_case
from napari_shir.library.catalogue.case_rows import require_case
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.library.labels.names import split_labels
from napari_shir.reports import checked_report
from napari_shir.reports.categories import ORGAN, Category, CategoryMatch, Rules
from napari_shir.reports.diagnosis import DiagnosisLine
from napari_shir.reports.summary import summarise

NOT_STATED = "not stated"

Corrections = dict[str, str | None]  # by category key; None is "not stated"


@dataclass(frozen=True)
class CaseCategory:
    """The value of one report category, such as the grade, for one case."""

    category: Category
    value: str | None  # None when not stated
    finding: CategoryMatch | None  # what the rules read, and where
    is_corrected: bool


@dataclass(frozen=True)
class ReportFindings:
    """What one case's report says, with readers' corrections applied."""

    text: str  # empty when the case has no report
    diagnosis: DiagnosisLine | None
    organs: tuple[str, ...]  # its table's, or else the report's one; none if that is not known
    categories: tuple[CaseCategory, ...]  # those that apply to its organ, the key ones first

    @property
    def summary(self) -> str:
        """The diagnosis line and then the stated findings, on one line."""
        return summarise(
            self.diagnosis, {x.category.key: (x.category, x.value) for x in self.categories}
        )


class ReportStore:
    """Reads and changes the reports of a library's cases. It is `Library.reports`."""

    def __init__(self, catalogue: Catalogue, rules_folder: Path) -> None:
        self._catalogue, self._rules_folder = catalogue, rules_folder

    def rules(self) -> Rules:
        """Load the rules that find categories: the built-in ones and the library's own."""
        return Rules.load(self._rules_folder)

    def text(self, case_id: str) -> str | None:
        """Load a case's report.

        Args:
            case_id: The case's id.

        Returns:
            The text, or None if the case has no report or does not exist.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self.texts([case_id]).get(case_id)

    def texts(self, case_ids: Iterable[str]) -> dict[str, str]:
        """Load the reports of those of these cases that have one, by case id."""
        query = "SELECT id, report FROM cases WHERE id = ? AND report IS NOT NULL"
        with self._catalogue.read() as db:
            return {row[0]: row[1] for key in case_ids for row in db.execute(query, (key,))}

    def set_text(self, case_id: str, text: str) -> None:
        """Set a case's report as a reader's correction, which a later import keeps.

        The history keeps the report that it replaces.

        Args:
            case_id: The case's id.
            text: The whole report.

        Raises:
            ShirError: The text is empty or too long.
            LibraryError: The library has no such case, or cannot be written to.
        """
        if not (text := checked_report(text)):
            raise ShirError("The report is empty.")
        with self._catalogue.write() as db:
            require_case(db, case_id)
            edit_case(db, case_id, report=text)
            mark_archive_changed(db)

    def categories(self, case_id: str) -> list[CaseCategory]:
        """Find what a case's report says of each category, with readers' corrections applied.

        Args:
            case_id: The case's id.

        Returns:
            One entry for each category. Its `value` is None if it is not stated.

        Raises:
            LibraryError: The library has no such case.
            ShirError: The library's own rules cannot be read.
        """
        self._catalogue.load(require_case, case_id)
        return self._categories(case_id, self.text(case_id) or "", self.rules())

    def diagnosis(self, case_id: str) -> DiagnosisLine | None:
        """Find the line in which a case's report gives its main diagnosis.

        Args:
            case_id: The case's id.

        Returns:
            Its `words`, and their `start` and `end` in the report. None if there is no such line.

        Raises:
            ShirError: The library's own rules cannot be read.
        """
        return self.rules().diagnosis(self.text(case_id) or "")

    def findings(self, case_id: str) -> ReportFindings:
        """Read a case's report for its diagnosis line, its organ and that organ's categories.

        Args:
            case_id: The case's id.

        Returns:
            The findings, whose `summary` has them on one line.

        Raises:
            LibraryError: The library has no such case.
            ShirError: The library's own rules cannot be read.
        """
        case = self._catalogue.load(require_case, case_id)
        rules, text = self.rules(), self.text(case_id) or ""
        every = {found.category.key: found for found in self._categories(case_id, text, rules)}
        if organs := table_organs(case.columns, rules):
            every.pop(ORGAN, None)
        elif ORGAN in every and (organ := every[ORGAN].value):
            organs = (rules.organ_name(organ),)

        def applies(found: CaseCategory) -> bool:
            is_known = found.is_corrected or (found.value is not None and not organs)
            return is_known or any(map(found.category.applies_to, organs or [None]))

        own = sorted(filter(applies, every.values()), key=lambda x: x.category.table.order)
        return ReportFindings(text, rules.diagnosis(text), organs, tuple(own))

    def correct(self, case_id: str, values: Mapping[str, str | None]) -> None:
        """Correct the categories that were found in a case's report.

        Args:
            case_id: The case's id.
            values: The right value by category name. A value may be "not stated", and None
                withdraws an earlier correction.

        Raises:
            ShirError: A category or a value is unknown.
            LibraryError: The library has no such case, or cannot be written to.
        """
        if not values:
            return
        rules = self.rules()
        with self._catalogue.write() as db:
            require_case(db, case_id)
            for name, value in values.items():
                if (category := rules.find(name)) is None:
                    names = ", ".join(rules.categories)
                    raise ShirError(f"No category is called {name}. Choose: {names}.")
                place = (case_id, category.key)
                db.execute("DELETE FROM corrections WHERE case_id = ? AND category = ?", place)
                if value is not None:
                    stored = parse_category(rules, category, value)
                    db.execute("INSERT INTO corrections VALUES (?, ?, ?)", (*place, stored))
            mark_archive_changed(db)

    def corrections(self, case_ids: Iterable[str] | None = None) -> defaultdict[str, Corrections]:
        """Load the corrections of these cases, or of all, by case id."""
        query, values = "SELECT * FROM corrections", []
        if case_ids is not None:
            query += " WHERE case_id IN (SELECT value FROM json_each(?))"
            values = [json.dumps(list(case_ids))]
        found: defaultdict[str, Corrections] = defaultdict(dict)
        for case_id, category, value in self._catalogue.rows(query, *values):
            found[case_id][category] = value
        return found

    def _categories(self, case_id: str, text: str, rules: Rules) -> list[CaseCategory]:
        corrected, found = self.corrections([case_id])[case_id], rules.extract(text)
        values = {key: finding.value for key, finding in found.items()} | corrected
        return [
            CaseCategory(category, values.get(key), found.get(key), key in corrected)
            for key, category in rules.categories.items()
        ]


def table_organs(columns: Mapping[str, str], rules: Rules) -> tuple[str, ...]:
    """List the organs that a case's table gives it, which count before its report's."""
    cells = (cell for header, cell in columns.items() if header.strip(" _").casefold() == ORGAN)
    names = (rules.organ_name(name) for cell in cells for name in split_labels(cell))
    return tuple(dict.fromkeys(name for name in names if name != NOT_STATED))


def parse_category(rules: Rules, category: Category, text: str) -> str | None:
    """Turn a user's text into a category's value, or into None for "not stated"."""
    is_unstated = text.casefold().split() == NOT_STATED.split()
    return None if is_unstated else rules.parse_value(category, text)
