"""Making an imported slide part of its case."""

import sqlite3

from napari_shir.library.intake import IncomingSlide
from napari_shir.library.path_rows import insert_path, insert_views
from napari_shir.library.records import SlideRecord
from napari_shir.library.slide_rows import save_slide, slides_at
from napari_shir.paths import Origin, View


def replaced_by(db: sqlite3.Connection, case_id: str, slide: IncomingSlide) -> list[SlideRecord]:
    """The case's slides whose file this one has overwritten."""
    file, others = slide.file, "case_id = ? AND NOT replaced AND fingerprint != ?"
    return slides_at(db, file.path, others, case_id, file.fingerprint)


def attach_slide(db: sqlite3.Connection, case_id: str, slide: IncomingSlide) -> list[SlideRecord]:
    """Returns the slides that it replaces. They stay in the case, with their readings."""
    replaced = replaced_by(db, case_id, slide)
    record = save_slide(db, slide.file)
    db.executemany(
        "DELETE FROM views WHERE slide_id = ? AND "
        "(SELECT origin FROM paths WHERE id = path_id) = ?",
        ((each.id, Origin.PROPOSED) for each in (record, *replaced)),
    )
    db.executemany("UPDATE slides SET replaced = 1 WHERE id = ?", ((old.id,) for old in replaced))
    db.execute(
        "UPDATE slides SET case_id = ?, stain = ?, replaced = 0 WHERE id = ?",
        (case_id, slide.stain, record.id),
    )
    if slide.proposed:
        existing = db.execute(
            """SELECT path_id FROM slides JOIN views ON slide_id = slides.id
            JOIN paths ON paths.id = path_id WHERE case_id = ? AND origin = ? LIMIT 1""",
            (case_id, Origin.PROPOSED),
        ).fetchone()
        path_id = existing[0] if existing else insert_path(db, Origin.PROPOSED)
        insert_views(db, path_id, (View.of(record.id, rect) for rect in slide.proposed))
    return replaced
