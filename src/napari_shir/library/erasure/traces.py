"""Erase what was removed from the features, the tissue index, the caches and the evaluations."""

import html
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from filelock import FileLock, Timeout

from napari_shir.atomic import staged
from napari_shir.errors import LibraryError
from napari_shir.library.cache import cache_transaction, is_damage
from napari_shir.library.catalogue.database import Catalogue
from napari_shir.library.embeddings.pack_files import INCOMING, blank_rows
from napari_shir.library.embeddings.tissue_packs import PackSet
from napari_shir.library.embeddings.tissue_store import STORE_PREFIX, STORE_SUFFIX, tissue_stores
from napari_shir.library.table_cache import TABLES_FOLDER
from napari_shir.reports.analysis import text_digest
from napari_shir.system.busy_files import retry_while_busy

if TYPE_CHECKING:
    from napari_shir.library.library import Library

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
_REPORTS_AT_ONCE = 2_000  # a long read would hold up the catalogue's writers
_CASE_LIST = "cases.txt"  # kept, because TREC files grow with the square of the number of cases
_EXAMPLE = re.compile(r'<p><b>[^<]*</b> is [^<]*</p>\n<div class="strip">.*?\n</div>\n', re.DOTALL)
_NAME = re.compile(r'<b>([^<]*)</b>|<span class="quiet">([^<]*)</span>')


def erase_features(catalogue: Catalogue, folder: Path, reduced_cases: Collection[str]) -> None:
    """Erase the stored features of slides that the library no longer lists.

    Rows are unlisted before they are overwritten, so no reader is ever given a blank one.
    `reduced_cases` are the cases that remain but have lost a slide or a path.
    """
    for table, key in _KEY_COLUMNS.items():
        _unlist_removed_slides(catalogue, table, key)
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


def _unlist_removed_slides(catalogue: Catalogue, table: str, key: str) -> None:
    """Delete their rows from one table, and note in `unlisted_tiles` which tiles to blank."""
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


def _specs(db: sqlite3.Connection, table: str) -> Iterator[str]:
    """Yield each feature spec that a table has, with one index lookup each."""
    spec = ""
    while spec := db.execute(f"SELECT min(spec) FROM {table} WHERE spec > ?", [spec]).fetchone()[0]:
        yield spec


def _forget_removed_views(db: sqlite3.Connection, case_ids: Collection[str]) -> None:
    """Delete regions that are no longer views, since their keys tell where a reader looked.

    Their tiles belong to the slide, and stay.
    """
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


def erase_tissue(library: "Library") -> None:
    """Erase removed slides from the tissue index. An index of an unknown format is deleted."""
    for folder in library.features_folder.glob(f"{STORE_PREFIX}*/"):
        if not (folder.name.endswith(STORE_SUFFIX) or folder.is_symlink()):
            shutil.rmtree(folder)
    listed = set(library.catalogue.column("SELECT fingerprint FROM slides"))

    def is_listed(slide_key: str) -> bool:
        return slide_key.partition("@")[0] in listed

    for store in tissue_stores(library):
        for folder in store.pack_folders():
            packs = PackSet([folder])
            packs.drop(lambda slide: not is_listed(slide.slide_key), library.features_folder)
            if not packs.slides:  # its projection was fitted only on removed slides
                shutil.rmtree(folder)
        store.announce()
        store.note_left_out({k: why for k, why in store.read_left_out().items() if is_listed(k)})


def cache_databases(folder: Path) -> list[Path]:
    """List a cache's databases, skipping links, which could lead outside the library."""
    return [file for file in sorted(folder.glob("[!.]*.sqlite")) if not file.is_symlink()]


def erase_caches(catalogue: Catalogue, folder: Path) -> None:
    """Erase removed reports and slides from the cache's databases, and delete its tables.

    A database that is damaged or of an unknown layout is deleted, since it can be rebuilt. Each
    cache is read before the catalogue, so a case that arrives meanwhile is kept.
    """
    if (kept := folder / TABLES_FOLDER).is_dir() and not kept.is_symlink():
        retry_while_busy(shutil.rmtree, kept)
    for file in cache_databases(folder):
        try:
            with cache_transaction(file) as db:
                listed = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                tables = frozenset(name for (name,) in listed)
                if erase := _ERASERS.get(tables):
                    erase(db, catalogue)
        except LibraryError as error:
            if not is_damage(error.__cause__):
                raise
            file.unlink()
        else:
            if tables and not erase:
                file.unlink()


def _erase_reports(db: sqlite3.Connection, catalogue: Catalogue) -> None:
    """Delete each cached report whose text no remaining case has."""
    unused, after = {key for (key,) in db.execute("SELECT key FROM reports")}, 0
    query = "SELECT rowid, report FROM cases WHERE rowid > ? AND report IS NOT NULL ORDER BY rowid"
    while unused:
        if not (rows := catalogue.rows(f"{query} LIMIT {_REPORTS_AT_ONCE}", after)):
            break
        unused.difference_update(text_digest(text) for _, text in rows)
        after = rows[-1][0]
    db.executemany("DELETE FROM reports WHERE key = ?", ((key,) for key in unused))


def _erase_patches(db: sqlite3.Connection, catalogue: Catalogue) -> None:
    keys = [key for (key,) in db.execute("SELECT key FROM slides")]
    kept = set(catalogue.column("SELECT fingerprint FROM slides"))
    unused = ((key,) for key in keys if key.partition("@")[0] not in kept)
    db.executemany("DELETE FROM slides WHERE key = ?", unused)


_ERASERS = {frozenset({"reports"}): _erase_reports, frozenset({"slides"}): _erase_patches}


def erase_evaluations(catalogue: Catalogue, folder: Path, reduced_cases: Collection[str]) -> None:
    """Drop removed cases from evaluations' TREC files and examples. The figures stay."""
    results = [file.parent for file in folder.glob("[!.]*/results.json")]
    if not (results := [own for own in results if not own.is_symlink()]):
        return
    listed = set(catalogue.column("SELECT id FROM cases"))
    # A picture of a case that has lost a slide or a path may show what was removed.
    intact_cases = listed.difference(reduced_cases)
    for own in results:
        _erase_rankings(own, listed)
        _erase_examples(own / "report.html", intact_cases)


def _erase_rankings(folder: Path, listed: set[str]) -> None:
    files, case_list = [*folder.rglob("qrels.txt"), *folder.rglob("*.run")], folder / _CASE_LIST
    named = set(case_list.read_bytes().split()) if case_list.exists() else _named_in(files)
    removed = {token for token in named if unquote(token) not in listed}
    for file in files if removed else ():
        # Staged beside the evaluations, where a leftover is looked for.
        with (
            staged(file, staging_in=folder.parent) as copy,
            file.open("rb") as lines,
            copy.open("wb") as kept,
        ):
            kept.writelines(line for line in lines if removed.isdisjoint(_cases_of(line)))
    if removed or not case_list.exists():
        with staged(case_list, staging_in=folder.parent) as copy:
            copy.write_bytes(b"".join(token + b"\n" for token in sorted(named - removed)))


def _named_in(files: list[Path]) -> set[bytes]:
    named: set[bytes] = set()
    for file in files:
        with file.open("rb") as lines:
            named.update(token for line in lines for token in _cases_of(line))
    return named


def _cases_of(line: bytes) -> list[bytes]:
    """Return a TREC line's query and candidate, which are its first and third fields."""
    return line.split()[:3:2]


def _erase_examples(file: Path, intact_cases: set[str]) -> None:
    def unless_removed(example: re.Match[str]) -> str:
        names = {html.unescape(query or match) for query, match in _NAME.findall(example[0])}
        return example[0] if names <= intact_cases else ""

    page = file.read_text("utf-8", "replace") if file.exists() else ""
    if (kept := _EXAMPLE.sub(unless_removed, page)) != page:
        with staged(file, staging_in=file.parents[1]) as copy:
            copy.write_text(kept, "utf-8")
