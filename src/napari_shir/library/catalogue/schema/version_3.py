"""What version 3 adds: a reader's confidence and amendments, and named sets of cases."""

STATEMENTS: tuple[str, ...] = (
    # How sure the reader was of their diagnosis; NULL if they did not say.
    "ALTER TABLE paths ADD COLUMN confidence TEXT",
    "ALTER TABLE paths ADD COLUMN amended_at TEXT",
    # What a blinded reader said later, as JSON, under the labels' names at that revision.
    "ALTER TABLE paths ADD COLUMN amended_diagnosis TEXT",
    "ALTER TABLE paths ADD COLUMN amended_label_revision INTEGER",
    # `folded` is the name without regard to letter case, which SQLite can do only for ASCII.
    """CREATE TABLE case_sets (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        folded TEXT NOT NULL UNIQUE
    )""",
    """CREATE TABLE case_set_members (
        set_id INTEGER NOT NULL REFERENCES case_sets ON DELETE CASCADE,
        case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
        PRIMARY KEY (set_id, case_id)
    ) WITHOUT ROWID""",
    "CREATE INDEX case_set_members_by_case ON case_set_members (case_id)",
)
