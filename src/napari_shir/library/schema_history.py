"""The part of the catalogue's second migration that concerns history."""

_LABELS_OF = "SELECT label_id FROM {0}_labels WHERE {0}_id = {1}"
_OF_CASE, _OF_PATH = (
    _LABELS_OF.format("case", "slides.case_id"),
    _LABELS_OF.format("path", "paths.id"),
)

STATEMENTS: tuple[str, ...] = (
    # A label that only readers have typed is not in the library's list.
    "ALTER TABLE labels ADD COLUMN listed INTEGER NOT NULL DEFAULT 1",
    """UPDATE labels SET listed = 0 WHERE severity IS NULL
        AND id IN (SELECT label_id FROM path_labels UNION SELECT label_id FROM views)
        AND id NOT IN (SELECT label_id FROM case_labels)
        AND id NOT IN (SELECT label_id FROM outlines WHERE label_id IS NOT NULL)
        AND name NOT IN (SELECT new_name FROM label_renames)""",
    # The id of the renaming that this one takes back. Only what was named meanwhile follows it.
    "ALTER TABLE label_renames ADD COLUMN undoes INTEGER NOT NULL DEFAULT 0",
    # 'stated' or 'inferred'. With NULL, a patient was stated if it differs from the case's id.
    "ALTER TABLE cases ADD COLUMN patient_origin TEXT",
    # The labels and reports that a reader set, which an import leaves as they are.
    """CREATE TABLE reader_values (
        case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
        field TEXT NOT NULL,
        PRIMARY KEY (case_id, field)
    ) WITHOUT ROWID""",
    # Version 1 did not say who set a case's labels. A reading that has just those may have.
    f"""INSERT INTO reader_values SELECT DISTINCT slides.case_id, 'label' FROM paths
        JOIN slides ON slides.id = (SELECT slide_id FROM views WHERE path_id = paths.id LIMIT 1)
        WHERE origin = 'recorded' AND finished_at IS NOT NULL
        AND (purpose = 'diagnostic' OR NOT blinded) AND EXISTS ({_OF_PATH})
        AND NOT EXISTS ({_OF_PATH} EXCEPT {_OF_CASE})
        AND NOT EXISTS ({_OF_CASE} EXCEPT {_OF_PATH})""",
    # An entry names no case: only its values do, and they go with the case.
    """CREATE TABLE history (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at TEXT NOT NULL,
        kind TEXT NOT NULL,
        source TEXT NOT NULL,
        reader TEXT NOT NULL,
        label_revision INTEGER NOT NULL,
        details TEXT NOT NULL,
        undone_at TEXT
    )""",
    # old, new and restore are JSON. An added case is one row, whatever it holds.
    """CREATE TABLE history_values (
        id INTEGER PRIMARY KEY,
        entry_id INTEGER NOT NULL REFERENCES history,
        case_id TEXT REFERENCES cases ON DELETE CASCADE,
        slide_id INTEGER REFERENCES slides ON DELETE CASCADE,
        path_id INTEGER REFERENCES paths ON DELETE CASCADE,
        field TEXT NOT NULL,
        item TEXT NOT NULL,
        old TEXT,
        new TEXT,
        restore TEXT
    )""",
    "CREATE INDEX history_by_entry ON history_values (entry_id)",
    *(
        f"CREATE INDEX history_by_{owner} ON history_values ({owner}_id) "
        f"WHERE {owner}_id IS NOT NULL"
        for owner in ("case", "slide", "path")
    ),
    # A file may be named after its patient, so its name goes with the last of its cases.
    """CREATE TRIGGER forget_entry AFTER DELETE ON history_values
    WHEN NOT EXISTS (SELECT 1 FROM history_values WHERE entry_id = OLD.entry_id) BEGIN
        DELETE FROM history WHERE id = OLD.entry_id AND undone_at IS NULL AND kind != 'merge';
        UPDATE history SET source = '' WHERE id = OLD.entry_id;
    END""",
)
