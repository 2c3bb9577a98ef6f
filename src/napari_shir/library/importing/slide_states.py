"""A slide's place in its case before an import, kept so that undoing can put it back."""

import sqlite3
from typing import NamedTuple

from napari_shir.library.importing.attaching import set_proposed_views
from napari_shir.library.records import SlideRecord
from napari_shir.paths import Origin
from napari_shir.slides import Rect


class SlideState(NamedTuple):
    """The history stores it as a JSON list."""

    slide_id: int
    was_in_case: bool
    replaced: bool
    proposed: list[list[int]]


def slide_state(db: sqlite3.Connection, slide: SlideRecord) -> SlideState:
    proposed = db.execute(
        "SELECT x, y, width, height FROM views JOIN paths ON paths.id = path_id "
        "WHERE slide_id = ? AND origin = ? ORDER BY views.id",
        (slide.id, Origin.PROPOSED),
    )
    return SlideState(slide.id, bool(slide.case_id), slide.replaced, list(map(list, proposed)))


def restore_views(db: sqlite3.Connection, case_id: str, state: SlideState) -> None:
    """Nothing happens to a slide that has been removed."""
    if db.execute("SELECT 1 FROM slides WHERE id = ?", (state.slide_id,)).fetchone():
        set_proposed_views(db, case_id, state.slide_id, [Rect(*rect) for rect in state.proposed])


def restore_slide(db: sqlite3.Connection, case_id: str, state: SlideState) -> None:
    restore_views(db, case_id, state)
    db.execute(
        "UPDATE slides SET case_id = ?, replaced = ? WHERE id = ?",
        (case_id if state.was_in_case else None, state.replaced, state.slide_id),
    )
