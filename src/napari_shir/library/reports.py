"""The reports of a library, and readers' corrections to their categories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.library.cases.edits import edit_case
from napari_shir.library.catalogue.case_rows import require_case
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.reports import checked_report
from napari_shir.reports.categories import Category, CategoryMatch, Rules

NOT_STATED = "not stated"

Corrections = dict[str, str | None]  # by category key; None is "not stated"


@dataclass(frozen=True)
class CaseCategory:
    category: Category
    value: str | None  # None when not stated
    finding: CategoryMatch | None  # what the rules read, and where
    is_corrected: bool


class ReportStore:
    def __init__(self, catalogue: Catalogue, rules_folder: Path) -> None:
        self._catalogue, self._rules_folder = catalogue, rules_folder

    def rules(self) -> Rules:
        """The built-in rules, and the library's own."""
        return Rules.load(self._rules_folder)

    def text(self, case_id: str) -> str | None:
        return self.texts([case_id]).get(case_id)

    def texts(self, case_ids: Iterable[str]) -> dict[str, str]:
        """Of those that have a report."""
        query = "SELECT id, report FROM cases WHERE id = ? AND report IS NOT NULL"
        with self._catalogue.read() as db:
            return {row[0]: row[1] for key in case_ids for row in db.execute(query, (key,))}

    def set_text(self, case_id: str, text: str) -> None:
        """A later import keeps this text, and the history keeps the one before."""
        if not (text := checked_report(text)):
            raise ShirError("The report is empty.")
        with self._catalogue.write() as db:
            require_case(db, case_id)
            edit_case(db, case_id, report=text)
            mark_archive_changed(db)

    def categories(self, case_id: str) -> list[CaseCategory]:
        with self._catalogue.read() as db:
            require_case(db, case_id)
        rules, corrected = self.rules(), self.corrections()[case_id]
        found = rules.extract(self.text(case_id) or "")
        values = {key: finding.value for key, finding in found.items()} | corrected
        return [
            CaseCategory(category, values.get(key), found.get(key), key in corrected)
            for key, category in rules.categories.items()
        ]

    def correct(self, case_id: str, values: Mapping[str, str | None]) -> None:
        """By category. A value may be "not stated"; None withdraws a correction."""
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

    def corrections(self) -> defaultdict[str, Corrections]:
        found: defaultdict[str, Corrections] = defaultdict(dict)
        for case_id, category, value in self._catalogue.rows("SELECT * FROM corrections"):
            found[case_id][category] = value
        return found


def parse_category(rules: Rules, category: Category, text: str) -> str | None:
    is_unstated = text.casefold().split() == NOT_STATED.split()
    return None if is_unstated else rules.parse_value(category, text)
