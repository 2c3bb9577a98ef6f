"""The part of the catalogue's second migration that concerns removal."""

STATEMENTS: tuple[str, ...] = (
    # Counts of removals: all of them, those whose traces have been erased from the other files,
    # and those since which every database has been compacted. None of this names what was removed.
    """CREATE TABLE erasure (
        requested INTEGER NOT NULL,
        finished INTEGER NOT NULL,
        compacted INTEGER NOT NULL
    )""",
    # Version 1 erased nothing, so any library that has held something is due.
    """INSERT INTO erasure VALUES (
        EXISTS (SELECT 1 FROM case_changes) OR EXISTS (SELECT 1 FROM sqlite_sequence), 0, 0)""",
    # The cases that have lost a slide or a path since the last erasure.
    "CREATE TABLE reduced_cases (case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE)",
    # Rows of feature packs that are no longer listed, and have yet to be overwritten.
    """CREATE TABLE unlisted_tiles (
        spec TEXT NOT NULL,
        pack TEXT NOT NULL,
        position INTEGER NOT NULL
    )""",
    """CREATE TRIGGER erase_case AFTER DELETE ON cases BEGIN
        UPDATE erasure SET requested = requested + 1;
    END""",
    """CREATE TRIGGER erase_slide AFTER DELETE ON slides BEGIN
        UPDATE erasure SET requested = requested + 1;
        INSERT OR IGNORE INTO reduced_cases SELECT id FROM cases WHERE id = OLD.case_id;
    END""",
)
