"""Store the outlines that were drawn on each slide."""

import sqlite3
from collections.abc import Iterable

from napari_shir.library.catalogue.database import Catalogue
from napari_shir.library.catalogue.slide_rows import require_slide
from napari_shir.library.labels.names import Renames, label_id
from napari_shir.paths import Outline


class OutlineStore:
    """Reads and changes the outlines on a library's slides. It is `Library.outlines`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def of(self, slide_id: int) -> list[Outline]:
        """Load a slide's outlines, oldest first."""
        from shapely import from_wkt  # slow to import, and most commands meet no outline

        query = """SELECT polygon, labels.name, outlines.name FROM outlines
            LEFT JOIN labels ON labels.id = label_id WHERE slide_id = ? ORDER BY outlines.id"""
        rows = self._catalogue.rows(query, slide_id)
        return [Outline(from_wkt(polygon), label, name) for polygon, label, name in rows]

    def counts(self, slide_ids: Iterable[int]) -> dict[int, int]:
        """Count the outlines on each of these slides."""
        query = "SELECT count(*) FROM outlines WHERE slide_id = ?"
        with self._catalogue.read() as db:
            return {key: db.execute(query, (key,)).fetchone()[0] for key in slide_ids}

    def change(
        self, slide_id: int, added: Iterable[Outline] = (), removed: Iterable[Outline] = ()
    ) -> None:
        """Add and remove these outlines only, since another reader may be drawing on the slide."""
        with self._catalogue.write() as db:
            require_slide(db, slide_id)
            db.executemany(
                "DELETE FROM outlines WHERE slide_id = ? AND polygon = ?",
                ((slide_id, outline.polygon.wkt) for outline in removed),
            )
            add_outlines(db, slide_id, added, Renames(db))


def add_outlines(
    db: sqlite3.Connection, slide_id: int, outlines: Iterable[Outline], renames: Renames
) -> list[tuple[Outline, str | None]]:
    """Add the outlines whose polygons are new, and return each with the label that it got."""
    added = []
    rows = db.execute("SELECT polygon FROM outlines WHERE slide_id = ?", (slide_id,))
    known = {polygon for (polygon,) in rows}
    for outline in outlines:
        if (polygon := outline.polygon.wkt) not in known:
            known.add(polygon)
            label = outline.label and renames.current_name(outline.label)
            db.execute(
                "INSERT INTO outlines (slide_id, polygon, label_id, name) VALUES (?, ?, ?, ?)",
                (slide_id, polygon, label_id(db, label, listed=True), outline.name),
            )
            added.append((outline, label))
    return added
