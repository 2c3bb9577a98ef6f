"""The stored features of slides that a library no longer lists."""

import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_shir.library.catalogue.database import Catalogue
from napari_shir.library.embeddings.pack_files import INCOMING, blank_rows

_KEY_COLUMNS = {"stored_tiles": "slide_key", "stored_regions": "region_key"}
# A key begins with its slide's fingerprint and "@", and "A" is the next character. Each step
# seeks the next slide, so that the cost does not grow with the number of tiles.
_UNLISTED_SLIDES = """WITH RECURSIVE stored (fingerprint) AS (
        VALUES ('') UNION ALL
        SELECT (
            SELECT substr({key}, 1, instr({key}, '@') - 1) FROM {table}
            WHERE spec = ? AND {key} >= iif(fingerprint = '', '', fingerprint || 'A')
            AND instr({key}, '@') > 1 ORDER BY {key} LIMIT 1
        ) FROM stored WHERE fingerprint IS NOT NULL
    )
    SELECT fingerprint FROM stored WHERE fingerprint NOT IN (SELECT fingerprint FROM slides)"""


def erase_features(catalogue: Catalogue, folder: Path, reduced_cases: Collection[str]) -> None:
    """Rows are unlisted before they are overwritten, so no reader is ever given a blank one."""
    for table, key in _KEY_COLUMNS.items():
        with catalogue.read() as db:
            query = _UNLISTED_SLIDES.format(table=table, key=key)
            gone = [
                (spec, f"{fingerprint}@", f"{fingerprint}A")
                for spec in _specs(db, table)
                for (fingerprint,) in db.execute(query, (spec,))
                if fingerprint
            ]
        chosen = f"FROM {table} WHERE spec = ? AND {key} >= ? AND {key} < ?"
        with catalogue.write() as db:
            if table == "stored_tiles":
                unlist = f"INSERT INTO unlisted_tiles SELECT spec, pack, position {chosen}"
                db.executemany(unlist, gone)
            db.executemany(f"DELETE {chosen}", gone)
    with catalogue.write() as db:
        _forget_removed_views(db, reduced_cases)
        unlisted = defaultdict(list)
        for spec, pack, position in db.execute("SELECT * FROM unlisted_tiles"):
            unlisted[spec, pack].append(position)
    stores = {store.name: store for store in folder.glob("[!.]*/") if not store.is_symlink()}
    for (spec, name), positions in unlisted.items():
        # The catalogue may be a stranger's, and must not name a folder outside the library.
        if spec in stores and name.endswith(".zarr") and Path(name).name == name:
            blank_rows(stores[spec] / name, positions, staging_in=folder)
    for store in stores.values():
        if (store / INCOMING).exists():
            with suppress(Timeout), FileLock(folder / f"{store.name}.lock", blocking=False):
                shutil.rmtree(store / INCOMING, ignore_errors=True)
    with catalogue.write() as db:
        db.execute("DELETE FROM unlisted_tiles")


def _specs(db: sqlite3.Connection, table: str) -> Iterator[str]:
    spec = ""
    while spec := db.execute(f"SELECT min(spec) FROM {table} WHERE spec > ?", [spec]).fetchone()[0]:
        yield spec


def _forget_removed_views(db: sqlite3.Connection, case_ids: Collection[str]) -> None:
    """A region's key tells where a reader looked. Its tiles are the slide's, and stay."""
    db.executemany(
        """DELETE FROM stored_regions WHERE (spec, region_key) IN (
            SELECT spec, region_key FROM slides CROSS JOIN stored_regions
            WHERE case_id = ? AND spec = ?
            AND region_key >= fingerprint || '@' AND region_key < fingerprint || 'A'
            AND substr(region_key, instr(region_key, ':') + 1) NOT IN (
                SELECT printf('%d,%d,%d,%d', x, y, views.width, views.height)
                FROM views WHERE slide_id = slides.id))""",
        [(case_id, spec) for spec in _specs(db, "stored_regions") for case_id in case_ids],
    )
