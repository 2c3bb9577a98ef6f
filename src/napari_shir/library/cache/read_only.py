"""The cache of a read-only library: a copy in the user's own folder."""

import hashlib
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from napari_shir.atomic import staged


def copy_cache(original: Path, erasures: int) -> Path:
    """Each file is copied once, and again after each of the library's `erasures`.

    What is in it is keyed by content, so an old copy is not wrong.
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
    """Someone who may write to it could be doing so."""
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
