"""Run an erasure at once, or else when the last job ends or the library is next opened."""

import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from napari_shir.atomic import TIME_TO_LOCK_S, abandoned_staging, is_locked
from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import BUSY_TIMEOUT_S, CATALOGUE_NAME
from napari_shir.library.erasure.counts import count_removals
from napari_shir.library.erasure.references import erase_references
from napari_shir.library.erasure.traces import (
    cache_databases,
    erase_caches,
    erase_evaluations,
    erase_features,
    erase_tissue,
)

if TYPE_CHECKING:
    from napari_shir.library.library import Library

_STAGED_IN = (".", "models", "cache", "features", "evaluations")
_ERASURE_LOCK = "erasure.lock"
_QUICKLY_COMPACTED_BYTES = 64_000_000


def erase(library: "Library", waits: bool = True, compacts_all: bool = False) -> None:
    """Erase what removals have left. If a job is running, it does so when it ends instead.

    Without `waits`, nothing is done while another process is erasing. Compacting a large database
    holds up its readers, so that is done only with `compacts_all`.
    """
    removals = count_removals(library.catalogue)
    done = removals.compacted if compacts_all else removals.finished
    if library.is_read_only or done == removals.requested:
        return
    try:
        if _has_running_job(library):
            return
        library.cache_folder.mkdir(exist_ok=True)
        with suppress(Timeout), FileLock(library.cache_folder / _ERASURE_LOCK, blocking=waits):
            # Count before looking for jobs: one that starts later never sees what was removed.
            removals = count_removals(library.catalogue)
            if not _has_running_job(library):
                if removals.finished < removals.requested:
                    _erase_traces(library)
                is_compact = _compact_databases(library, compacts_all)
                with library.catalogue.write() as db:
                    db.execute(
                        "UPDATE erasure SET finished = :all, compacted = iif(:is, :all, compacted)",
                        {"all": removals.requested, "is": is_compact},
                    )
    except (OSError, sqlite3.Error, LibraryError) as error:
        raise LibraryError(
            f"What was removed from {library.root} is no longer listed, but its traces could not "
            f"be erased ({error}). Check that the drive is writable and not full, and run "
            "`shir check`."
        ) from error


def erase_if_idle(library: "Library") -> None:
    """Finish an erasure that was stopped or put off. `shir check` reports one that fails."""
    with suppress(LibraryError):
        erase(library, waits=False)


@contextmanager
def postponing_erasure(library: "Library") -> Iterator[None]:
    """Put erasure off during a job that loads cases and then reads or writes their features.

    A case that is removed meanwhile neither stops the job nor is left in what the job wrote.
    """
    file = library.root / "cache" / f"job-{uuid.uuid4().hex}.lock"
    try:
        with ExitStack() as stack:
            # If the lock cannot be made, the job goes on and reports its own failure to write.
            with suppress(OSError):
                if not library.is_read_only:
                    stack.enter_context(FileLock(file))
                    # Wait for a running erasure: it missed this job, and could erase under it.
                    if is_locked(erasing := file.with_name(_ERASURE_LOCK)):
                        with FileLock(erasing):
                            pass
            yield
    finally:
        with suppress(OSError):
            file.unlink()
        erase_if_idle(library)


def staging_leftovers(root: Path) -> Iterator[Path]:
    """Yield the staging folders that killed writers have left anywhere in a library."""
    return (path for name in _STAGED_IN for path in abandoned_staging(root / name))


def _has_running_job(library: "Library") -> bool:
    for file in library.cache_folder.glob("job-*.lock"):
        if is_locked(file):
            return True
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > TIME_TO_LOCK_S:
                file.unlink()
    return False


def _erase_traces(library: "Library") -> None:
    catalogue, root = library.catalogue, library.root
    with catalogue.write() as db:
        erase_references(db)
        reduced = [case_id for (case_id,) in db.execute("SELECT case_id FROM reduced_cases")]
    for leftover in staging_leftovers(root):
        shutil.rmtree(leftover)
    erase_features(catalogue, library.features_folder, reduced)
    erase_tissue(library)
    erase_caches(catalogue, library.cache_folder)
    erase_evaluations(catalogue, root / "evaluations", reduced)
    with catalogue.write() as db:
        db.executemany("DELETE FROM reduced_cases WHERE case_id = ?", zip(reduced))


def _compact_databases(library: "Library", large_too: bool) -> bool:
    """Vacuum the databases, and tell whether all of them were done.

    `secure_delete` alone misses the copies that SQLite left when it moved a row.
    """
    files = [library.root / CATALOGUE_NAME, *cache_databases(library.cache_folder)]
    chosen = [f for f in files if large_too or f.stat().st_size <= _QUICKLY_COMPACTED_BYTES]
    for file in chosen:
        with closing(sqlite3.connect(file, timeout=BUSY_TIMEOUT_S)) as db:
            db.execute("PRAGMA trusted_schema = OFF")  # the file may be a stranger's
            db.execute("VACUUM")
    return chosen == files
