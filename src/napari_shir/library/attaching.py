"""Making an imported slide part of its case."""

import sqlite3

from napari_shir.library.intake import IncomingSlide
from napari_shir.library.path_rows import insert_path, insert_views
from napari_shir.library.slide_rows import save_slide, select_slides
from napari_shir.paths import Origin, View


def attach_slide(db: sqlite3.Connection, case_id: str, slide: IncomingSlide) -> None:
    record = save_slide(db, slide.file)
    # The slide's earlier proposal goes, as does a slide whose file this one has replaced.
    namesakes = select_slides(db, "case_id = ? AND instr(location, ?)", case_id, record.path.name)
    for slide_id in (other.id for other in namesakes if other.path == record.path):
        db.execute(
            "DELETE FROM views WHERE slide_id = ? AND "
            "(SELECT origin FROM paths WHERE id = path_id) = ?",
            (slide_id, Origin.PROPOSED),
        )
        db.execute("UPDATE slides SET case_id = NULL WHERE id = ?", (slide_id,))
    db.execute(
        "UPDATE slides SET case_id = ?, stain = ? WHERE id = ?", (case_id, slide.stain, record.id)
    )
    if slide.proposed:
        existing = db.execute(
            """SELECT path_id FROM slides JOIN views ON slide_id = slides.id
            JOIN paths ON paths.id = path_id WHERE case_id = ? AND origin = ? LIMIT 1""",
            (case_id, Origin.PROPOSED),
        ).fetchone()
        path_id = existing[0] if existing else insert_path(db, Origin.PROPOSED)
        insert_views(db, path_id, (View.of(record.id, rect) for rect in slide.proposed))
