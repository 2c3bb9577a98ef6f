"""Lists the organ of every case: its table's, or else its report's as readers corrected it."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_shir.library import Library, postponing_erasure
from napari_shir.library.cache import CacheTable
from napari_shir.library.catalogue.case_rows import CaseRow, changed_cases
from napari_shir.library.reports import NOT_STATED, table_organs
from napari_shir.reports.analysis import text_digest
from napari_shir.reports.categories import ORGAN, Rules

_CASES_AT_ONCE = 500  # a long read would hold up the catalogue's writers


class _Entry(NamedTuple):
    organs: tuple[str, ...]
    is_diagnosed: bool


@dataclass(frozen=True)
class ArchiveOrgans:
    """The organs of a library's cases at one moment."""

    by_case: dict[str, tuple[str, ...]]  # none for a case whose organ is not known
    counts: dict[str, int]  # of the diagnosed cases, by organ in alphabetical order
    unknown: int  # how many diagnosed cases have no known organ


class OrganList:
    """Follows a library's cases, and reads only those that have changed. Not thread-safe."""

    def __init__(self, library: Library) -> None:
        self._library, self._last_change = library, 0
        self._rules: Rules | None = None
        self._entries: dict[str, _Entry] = {}

    def read(self, withheld: Collection[str] = ()) -> ArchiveOrgans:
        """Catch up with the library, and list all of its cases but the `withheld` ones."""
        while self._catch_up():
            pass
        entries = {key: entry for key, entry in self._entries.items() if key not in withheld}
        diagnosed = [entry.organs for entry in entries.values() if entry.is_diagnosed]
        counts = Counter(organ for organs in diagnosed for organ in organs)
        by_case = {key: entry.organs for key, entry in entries.items()}
        return ArchiveOrgans(by_case, dict(sorted(counts.items())), diagnosed.count(()))

    def _catch_up(self) -> bool:
        """Take one batch of changes. Return whether more may follow."""
        with self._library.catalogue.read() as db:
            changes = changed_cases(db, self._last_change, _CASES_AT_ONCE)
        if rows := list(map(CaseRow._make, changes.rows)):
            self._rules = rules = self._rules or self._library.reports.rules()
            organs = {row.case_id: table_organs(json.loads(row.columns), rules) for row in rows}
            unlisted = [row for row in rows if not organs[row.case_id]]
            reported = self._in_reports([x.case_id for x in unlisted if x.has_report], rules)
            corrections = self._library.reports.corrections()
            for case_id in (row.case_id for row in unlisted):
                organ = corrections[case_id].get(ORGAN, reported.get(case_id)) or NOT_STATED
                organs[case_id] = () if organ == NOT_STATED else (rules.organ_name(organ),)
            self._entries |= {x.case_id: _Entry(organs[x.case_id], bool(x.labels)) for x in rows}
        if (remaining := changes.remaining_ids) is not None:
            self._entries = {key: x for key, x in self._entries.items() if key in remaining}
        self._last_change = changes.last_change
        return changes.count == _CASES_AT_ONCE

    def _in_reports(self, case_ids: Sequence[str], rules: Rules) -> dict[str, str]:
        """Find these reports' organs. The cache spares a large archive that at every start."""
        if not case_ids:
            return {}
        library = self._library
        with postponing_erasure(library):
            table = CacheTable(library.cache_folder / f"organs-{rules.digest}.sqlite", "reports")
            texts = library.reports.texts(case_ids)
            keys = {case_id: text_digest(text) for case_id, text in texts.items()}
            organs = {key: row[-1] for key, row in table.find(keys.values()).items()}
            if new := {key: texts[case_id] for case_id, key in keys.items() if key not in organs}:
                for key, text in new.items():
                    organs[key] = found.value if (found := rules.organ(text)) else ""
                table.save([(key, b"", b"", organs[key]) for key in new])
        return {case_id: organs[key] for case_id, key in keys.items()}
