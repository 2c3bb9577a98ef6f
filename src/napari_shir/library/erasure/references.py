"""Clear the catalogue's rows that name a removed case or slide without belonging to it."""

import json
import sqlite3
from dataclasses import replace

from napari_shir.library.catalogue.case_rows import case_exists
from napari_shir.library.labels.names import LABELLED_TABLES
from napari_shir.paths import Journal
from napari_shir.paths.journal import ShownMatch

REMOVED_CASE = "(removed)"  # stands in a list of shown matches, so that the others keep their ranks
_ANY_REMOVED = ""  # in `case_changes`, it tells a search index that some case has gone
_NO_PLACE = "x = NULL, y = NULL, width = NULL, height = NULL, magnification = NULL"


def erase_references(db: sqlite3.Connection) -> None:
    """Clear all that was removed from other readings' journals and from the log of changes."""
    for table in ("camera_samples", "verdicts"):
        db.execute(f"UPDATE {table} SET {_NO_PLACE} WHERE slide_id IS NULL AND x IS NOT NULL")
    # A label that only a reader typed is deleted with the last reading that used it.
    unlisted = "SELECT id FROM labels WHERE NOT listed"
    except_used = "".join(f" EXCEPT SELECT label_id FROM {table}" for table in LABELLED_TABLES)
    db.execute(f"DELETE FROM labels WHERE id IN ({unlisted}{except_used})")
    query = "SELECT case_id FROM case_changes EXCEPT SELECT id FROM cases ORDER BY 1"
    if not (removed := {case_id for (case_id,) in db.execute(query)} - {_ANY_REMOVED}):
        return
    db.execute("INSERT INTO changed VALUES (?, 0)", (_ANY_REMOVED,))
    for table in ("case_changes", "verdicts"):
        query = f"DELETE FROM {table} WHERE case_id IN (SELECT value FROM json_each(?))"
        db.execute(query, (json.dumps(list(removed)),))
    # For one case, SQLite can pass over the other showings unparsed.
    sought = json.dumps(min(removed)) if len(removed) == 1 else ""
    rewritten = []
    query = "SELECT id, matches FROM showings WHERE instr(matches, ?)"
    for key, text in db.execute(query, [sought]):
        shown = json.loads(text)
        kept = [[REMOVED_CASE if name in removed else name, *rest] for name, *rest in shown]
        if kept != shown:
            rewritten.append((json.dumps(kept), key))
    db.executemany("UPDATE showings SET matches = ? WHERE id = ?", rewritten)


def without_removed_cases(db: sqlite3.Connection, journal: Journal) -> Journal:
    """Take removed cases out of a journal, which a viewer may save just after a removal."""
    if not db.execute("SELECT 1 FROM case_changes WHERE case_id = ?", (_ANY_REMOVED,)).fetchone():
        return journal

    def masked(match: ShownMatch) -> ShownMatch:
        return match if case_exists(db, match.case_id) else replace(match, case_id=REMOVED_CASE)

    showings = tuple(replace(s, matches=tuple(map(masked, s.matches))) for s in journal.showings)
    verdicts = tuple(verdict for verdict in journal.verdicts if case_exists(db, verdict.case_id))
    return replace(journal, showings=showings, verdicts=verdicts)
