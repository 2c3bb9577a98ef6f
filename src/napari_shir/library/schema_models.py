"""The part of the catalogue's second migration that concerns models."""

STATEMENTS: tuple[str, ...] = (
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
