"""The catalogue as it was first released."""

_OWNER = """SELECT case_id, 1 FROM slides WHERE id IN (
    {also}, (SELECT slide_id FROM views WHERE path_id = {path} ORDER BY id LIMIT 1))"""
_OWNER_OF_PATH = _OWNER.format(also="NULL", path="OLD.id")
_OWNER_OF_VIEW = (
    _OWNER.format(also="{row}.slide_id", path="{row}.path_id")
    + " AND (SELECT finished_at FROM paths WHERE id = {row}.path_id) IS NOT NULL"
)
# For each event: the cases that it changes, and whether what their paths show may have changed.
_CHANGES = {
    "AFTER INSERT ON cases": "VALUES (NEW.id, 1)",
    "AFTER UPDATE ON cases": "VALUES (NEW.id, 0)",
    "AFTER DELETE ON cases": "VALUES (OLD.id, 1)",
    "AFTER INSERT ON case_labels": "VALUES (NEW.case_id, 0)",
    "AFTER UPDATE ON case_labels": "VALUES (NEW.case_id, 0)",
    "AFTER DELETE ON case_labels": "VALUES (OLD.case_id, 0)",
    "AFTER INSERT ON corrections": "VALUES (NEW.case_id, 0)",
    "AFTER DELETE ON corrections": "VALUES (OLD.case_id, 0)",
    "AFTER INSERT ON slides": "VALUES (NEW.case_id, 1)",
    "AFTER UPDATE ON slides": """VALUES (OLD.case_id, 1), (NEW.case_id, 1)
        UNION SELECT case_id, 1 FROM views JOIN slides ON slides.id = slide_id
        WHERE path_id IN (SELECT path_id FROM views WHERE slide_id = NEW.id)""",
    "AFTER DELETE ON slides": "VALUES (OLD.case_id, 1)",
    "AFTER UPDATE OF origin, purpose, finished_at ON paths": _OWNER_OF_PATH,
    "BEFORE DELETE ON paths WHEN OLD.finished_at IS NOT NULL": _OWNER_OF_PATH,
    "AFTER INSERT ON views": _OWNER_OF_VIEW.format(row="NEW"),
    "AFTER DELETE ON views": _OWNER_OF_VIEW.format(row="OLD"),
}

STATEMENTS: tuple[str, ...] = (
    """CREATE TABLE state (
        archive_revision INTEGER NOT NULL,
        active_model TEXT,
        active_text_model TEXT
    )""",
    "INSERT INTO state VALUES (random(), NULL, NULL)",
    # A revision is random, so a catalogue that was restored or made anew lacks the later ones.
    "CREATE TABLE past_revisions (revision INTEGER PRIMARY KEY)",
    "CREATE TABLE pseudonym_key (id INTEGER PRIMARY KEY, secret BLOB)",
    "INSERT INTO pseudonym_key VALUES (1, randomblob(32))",
    """CREATE TABLE cases (
        id TEXT PRIMARY KEY,
        patient_id TEXT NOT NULL,
        fold TEXT,
        report TEXT,
        columns TEXT NOT NULL DEFAULT '{}'
    )""",
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        key TEXT NOT NULL UNIQUE,
        severity INTEGER
    )""",
    # Models and tables that are older than a renaming are read through it.
    """CREATE TABLE label_renames (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        old_key TEXT NOT NULL,
        new_name TEXT NOT NULL
    )""",
    """CREATE TABLE case_labels (
        case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
        label_id INTEGER NOT NULL REFERENCES labels,
        PRIMARY KEY (case_id, label_id)
    )""",
    "CREATE INDEX case_labels_by_label ON case_labels (label_id)",
    # A reader's word on what a report says. NULL is "not stated".
    """CREATE TABLE corrections (
        case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
        category TEXT NOT NULL,
        value TEXT,
        PRIMARY KEY (case_id, category)
    )""",
    """CREATE TABLE slides (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        fingerprint TEXT NOT NULL UNIQUE,
        location TEXT NOT NULL,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        mpp REAL NOT NULL,
        stain TEXT NOT NULL,
        case_id TEXT REFERENCES cases
    )""",
    "CREATE INDEX slides_by_case ON slides (case_id)",
    """CREATE TABLE paths (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        origin TEXT NOT NULL,
        purpose TEXT NOT NULL,
        reader TEXT NOT NULL,
        blinded INTEGER NOT NULL DEFAULT 0,
        finished_at TEXT
    )""",
    """CREATE TABLE path_labels (
        path_id INTEGER NOT NULL REFERENCES paths ON DELETE CASCADE,
        label_id INTEGER NOT NULL REFERENCES labels,
        PRIMARY KEY (path_id, label_id)
    )""",
    # A path's views are in the order of their ids.
    """CREATE TABLE views (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path_id INTEGER NOT NULL REFERENCES paths ON DELETE CASCADE,
        slide_id INTEGER NOT NULL REFERENCES slides ON DELETE CASCADE,
        x INTEGER NOT NULL,
        y INTEGER NOT NULL,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        magnification REAL,
        seen_at TEXT,
        starred INTEGER NOT NULL DEFAULT 0,
        label_id INTEGER REFERENCES labels,
        note TEXT NOT NULL DEFAULT ''
    )""",
    "CREATE INDEX views_by_path ON views (path_id)",
    "CREATE INDEX views_by_slide ON views (slide_id)",
    # A sample holds until the next. One with no slide has no rectangle.
    """CREATE TABLE camera_samples (
        id INTEGER PRIMARY KEY,
        path_id INTEGER NOT NULL REFERENCES paths ON DELETE CASCADE,
        time_s REAL NOT NULL,
        at TEXT,
        slide_id INTEGER REFERENCES slides ON DELETE SET NULL,
        x INTEGER,
        y INTEGER,
        width INTEGER,
        height INTEGER,
        magnification REAL,
        loaded INTEGER NOT NULL,
        button_down INTEGER NOT NULL,
        away INTEGER NOT NULL,
        passive INTEGER NOT NULL
    )""",
    "CREATE INDEX camera_samples_by_path ON camera_samples (path_id)",
    "CREATE INDEX camera_samples_by_slide ON camera_samples (slide_id)",
    # What the reader saw then, as JSON: it outlives the cases and labels that it names.
    """CREATE TABLE showings (
        id INTEGER PRIMARY KEY,
        path_id INTEGER NOT NULL REFERENCES paths ON DELETE CASCADE,
        at TEXT NOT NULL,
        kind TEXT NOT NULL,
        view_count INTEGER NOT NULL,
        model TEXT,
        matches TEXT NOT NULL,
        differential TEXT NOT NULL
    )""",
    "CREATE INDEX showings_by_path ON showings (path_id)",
    # The case of an imported verdict may be another library's.
    """CREATE TABLE verdicts (
        path_id INTEGER NOT NULL REFERENCES paths ON DELETE CASCADE,
        case_id TEXT NOT NULL,
        pinned INTEGER NOT NULL,
        useful INTEGER,
        score REAL NOT NULL,
        slide_id INTEGER REFERENCES slides ON DELETE SET NULL,
        x INTEGER,
        y INTEGER,
        width INTEGER,
        height INTEGER,
        magnification REAL,
        PRIMARY KEY (path_id, case_id)
    )""",
    # A polygon is well-known text, in the slide's full-resolution pixels.
    """CREATE TABLE outlines (
        id INTEGER PRIMARY KEY,
        slide_id INTEGER NOT NULL REFERENCES slides ON DELETE CASCADE,
        polygon TEXT NOT NULL,
        label_id INTEGER REFERENCES labels,
        name TEXT NOT NULL DEFAULT ''
    )""",
    "CREATE INDEX outlines_by_slide ON outlines (slide_id)",
    # Triggers keep this, so that a search index can follow the archive case by case.
    # A stamp is random: a catalogue restored from a backup never gives one out again.
    """CREATE TABLE case_changes (
        change INTEGER PRIMARY KEY,
        case_id TEXT NOT NULL UNIQUE,
        paths_stamp INTEGER NOT NULL
    )""",
    "CREATE VIEW changed (case_id, in_paths) AS SELECT NULL, NULL WHERE 0",
    """CREATE TRIGGER note_change INSTEAD OF INSERT ON changed WHEN NEW.case_id IS NOT NULL
    BEGIN
        UPDATE case_changes SET change = (SELECT max(change) + 1 FROM case_changes),
            paths_stamp = iif(NEW.in_paths, random(), paths_stamp) WHERE case_id = NEW.case_id;
        INSERT INTO case_changes SELECT NULL, NEW.case_id, random()
            WHERE NOT EXISTS (SELECT 1 FROM case_changes WHERE case_id = NEW.case_id);
    END""",
    *(
        f"CREATE TRIGGER change_{number} {event} BEGIN INSERT INTO changed {cases}; END"
        for number, (event, cases) in enumerate(_CHANGES.items())
    ),
    # The rest describes the feature store, and can be rebuilt.
    """CREATE TABLE stored_tiles (
        spec TEXT NOT NULL,
        slide_key TEXT NOT NULL,
        grid_column INTEGER NOT NULL,
        grid_row INTEGER NOT NULL,
        pack TEXT NOT NULL,
        position INTEGER NOT NULL,
        PRIMARY KEY (spec, slide_key, grid_column, grid_row)
    ) WITHOUT ROWID""",
    """CREATE TABLE stored_regions (
        spec TEXT NOT NULL,
        region_key TEXT NOT NULL,
        tiles TEXT NOT NULL,
        PRIMARY KEY (spec, region_key)
    ) WITHOUT ROWID""",
)
