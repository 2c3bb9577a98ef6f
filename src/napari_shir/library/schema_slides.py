"""The part of the catalogue's second migration that concerns slides."""

_RESCAN = """SELECT later.case_id FROM slides AS later
    WHERE later.location = slides.location AND later.id > slides.id AND later.case_id IS NOT NULL"""
_RESCALED = """UPDATE {table} SET magnification = round(magnification * OLD.mpp / NEW.mpp, 6)
    WHERE slide_id = NEW.id AND magnification IS NOT NULL
    AND NOT (SELECT states_magnification FROM paths WHERE id = path_id);"""

STATEMENTS: tuple[str, ...] = (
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
