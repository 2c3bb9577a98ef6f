"""The locations by which slides' files are found. This module is quick to import.

A location still finds its slide after the library and the slides have moved together. It is the
library's folder, then `/./`, then the relative path from there: `/lab/archive/./../a.svs`. It has
forward slashes on every system. A slide on another Windows drive has only its own path.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from napari_shir.library.catalogue.database import CATALOGUE_NAME

_ANCHOR = "/./"


def location_of(path: Path, root: Path) -> str:
    """Return the location to store for a slide of the library in `root`."""
    if path.drive != root.drive:
        return path.as_posix()
    return root.as_posix().rstrip("/") + _ANCHOR + Path(os.path.relpath(path, root)).as_posix()


def candidate_paths(location: str, root: Path) -> list[Path]:
    """List where a slide may be: first moved along with the library, then as stored."""
    home, is_anchored, way = location.partition(_ANCHOR)
    original = Path(os.path.normpath(location))
    if not is_anchored or home == root.as_posix():
        return [original]
    beside = Path(os.path.normpath(root / way))
    return [beside, original] if original.is_absolute() and original != beside else [beside]


def slide_ids_at(
    db: sqlite3.Connection, root: Path, path: Path, where: str, *values: object
) -> list[int]:
    """Find the slides listed at this path that meet `where`, whatever the file holds now."""
    # Match the folder's name too, since all of an archive's slides may share one file name.
    # A location that ends in `./NAME` does not spell its folder out.
    query = f"""SELECT id, location FROM slides WHERE {where} AND instr(location, ?)
        AND (instr(location, ?) OR instr(location, ?))"""
    endings = (path.name, f"{path.parent.name}/{path.name}", f"./{path.name}")
    namesakes = db.execute(query, (*values, *endings)).fetchall()
    return [key for key, location in namesakes if path in candidate_paths(location, root)]


def listed_slide_id(root: Path, path: Path) -> int | None:
    """Find the slide listed at this path, without the time that opening a `Library` takes.

    Returns None also if the catalogue cannot be read as it is.
    """
    uri = f"{(root / CATALOGUE_NAME).as_uri()}?mode=ro"
    with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(uri, uri=True)) as db:
        db.execute("PRAGMA trusted_schema = OFF")  # the file may be a stranger's
        return max(slide_ids_at(db, root, path, "TRUE"), default=None)
    return None
