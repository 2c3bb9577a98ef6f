"""What version 2 adds: rescans, the history, the cases that models learned from, and erasure."""

_RESCAN = """SELECT later.case_id FROM slides AS later
    WHERE later.location = slides.location AND later.id > slides.id AND later.case_id IS NOT NULL"""
_RESCALED = """UPDATE {table} SET magnification = round(magnification * OLD.mpp / NEW.mpp, 6)
    WHERE slide_id = NEW.id AND magnification IS NOT NULL
    AND NOT (SELECT states_magnification FROM paths WHERE id = path_id);"""

_SLIDES = (
    # A rescan has overwritten its file. It stays in its case, for its readings and outlines.
    "ALTER TABLE slides ADD COLUMN replaced INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX slides_by_location ON slides (location)",
    # Version 1 took such a slide out of its case.
    f"UPDATE slides SET replaced = 1, case_id = ({_RESCAN}) "
    f"WHERE case_id IS NULL AND EXISTS ({_RESCAN})",
    "DROP INDEX slides_by_location",
    "CREATE INDEX slides_by_sample ON slides (substr(fingerprint, -32))",
    # A magnification is worked out from the slide's scale, unless an imported log stated it.
    "ALTER TABLE paths ADD COLUMN states_magnification INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX verdicts_by_slide ON verdicts (slide_id)",
    "CREATE TRIGGER rescale AFTER UPDATE OF mpp ON slides WHEN NEW.mpp != OLD.mpp BEGIN "
    + "".join(_RESCALED.format(table=name) for name in ("views", "camera_samples", "verdicts"))
    + " END",
    # Version 1's search indexes left out the proposed path of a case that has a reading.
    """INSERT INTO changed SELECT DISTINCT case_id, 1 FROM slides
    JOIN views ON slide_id = slides.id JOIN paths ON paths.id = path_id
    WHERE origin != 'proposed' AND finished_at IS NOT NULL""",
    # The scale at which the library is indexed before any training; NULL until it has been.
    "ALTER TABLE state ADD COLUMN scale REAL",
    # Version 1 took the scale that the coarsest slide supports.
    """UPDATE state SET scale = (
    SELECT CASE WHEN max(mpp) > 1.6 THEN 2 WHEN max(mpp) > 0.8 THEN 1 WHEN count(*) THEN 0.5 END
    FROM slides WHERE case_id IS NOT NULL AND mpp <= 3.2 AND id IN (SELECT slide_id FROM views))""",
)

_LABELS_OF = "SELECT label_id FROM {0}_labels WHERE {0}_id = {1}"
_OF_CASE, _OF_PATH = (
    _LABELS_OF.format("case", "slides.case_id"),
    _LABELS_OF.format("path", "paths.id"),
)

_HISTORY = (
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

_MODELS = (
    # What each model learned from is kept here, so that its folder tells nothing of a case.
    "CREATE TABLE models (name TEXT PRIMARY KEY, lists_all_cases INTEGER NOT NULL)",
    # `labels` is JSON, under the model's own names. The scores are those of the model's trial.
    """CREATE TABLE model_cases (
        model TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
        case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
        labels TEXT NOT NULL,
        is_tuned_on INTEGER NOT NULL,
        scores TEXT NOT NULL,
        PRIMARY KEY (model, case_id)
    ) WITHOUT ROWID""",
    "CREATE INDEX model_cases_by_case ON model_cases (case_id)",
    # A removed case leaves no trace, so it could come back unrecognised.
    """CREATE TRIGGER model_case_removed AFTER DELETE ON model_cases
    BEGIN UPDATE models SET lists_all_cases = 0 WHERE name = OLD.model; END""",
)

_REMOVAL = (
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

STATEMENTS: tuple[str, ...] = (*_SLIDES, *_HISTORY, *_MODELS, *_REMOVAL)
