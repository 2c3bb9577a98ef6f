"""Give a read-only library a writable cache, by copying it to the user's own folder."""

import hashlib
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from napari_shir.atomic import staged


def copy_cache(original: Path, erasures: int) -> Path:
    """Copy the files of a cache that the user's copy lacks, and return the copy's folder.

    The copy starts afresh whenever the library's count of `erasures` changes. Entries are keyed by
    content, so an old copy is never wrong.
    """
    name = hashlib.sha256(bytes(original)).hexdigest()[:16]
    folder = platformdirs.user_cache_path("napari-shir", appauthor=False) / "read-only" / name
    if not (copied_after := folder / f"erasures-{erasures}").exists():
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    copied_after.touch()
    for file in original.glob("[!.]*"):
        if not (file.name.endswith(("-journal", ".lock")) or (folder / file.name).exists()):
            # Whatever cannot be copied is made again.
            with suppress(OSError, sqlite3.Error), staged(folder / file.name) as copy:
                (_copy_database if file.suffix == ".sqlite" else shutil.copyfile)(file, copy)
    return folder


def _copy_database(file: Path, copy: Path) -> None:
    """Copy through SQLite, since a user who may write to the file could be doing so."""
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
