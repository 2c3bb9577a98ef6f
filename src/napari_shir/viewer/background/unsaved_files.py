"""Work that a library could not take, kept in the user's own folder until it can.

The files hold patients' data, so only that user may read them.
"""

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from pydantic import ValidationError

from napari_shir.atomic import is_locked, staged
from napari_shir.errors import ShirError
from napari_shir.library import Library, is_outage
from napari_shir.viewer.background.changes import UNSAVED_WORK, LibraryIdentity, UnsavedWork


def user_folder(name: str) -> Path:
    """Return one of the plugin's folders for this user. It may not exist yet."""
    return platformdirs.user_data_path("napari-shir", appauthor=False) / name


def write_privately(file: Path, content: bytes) -> None:
    """Write a file that only this user can read, whole or not at all, also in a power cut."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with staged(file, survives_power_cut=True) as path:
        path.touch(0o600)
        path.write_bytes(content)


class UnsavedFile:
    """One file of unsaved work. The viewer that writes it or saves it holds its lock."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, FileLock(path.with_suffix(".lock"), thread_local=False)

    @classmethod
    def create(cls, folder: Path) -> "UnsavedFile":
        """Name and lock a new file. Names sort by age."""
        folder.mkdir(0o700, parents=True, exist_ok=True)
        file = cls(folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json")
        file.lock.acquire()
        return file

    def read(self) -> UnsavedWork | None:
        """Return its work, or None if it has gone or is a later version's."""
        with suppress(OSError, ValidationError):
            return UNSAVED_WORK.validate_json(self.path.read_bytes())
        return None

    def remove(self) -> None:
        """Delete it with its lock, which the caller holds."""
        self.path.unlink(missing_ok=True)
        self.lock.release()
        with suppress(OSError):  # on Windows, another viewer may have it open
            Path(self.lock.lock_file).unlink(missing_ok=True)


class UnsavedFolder:
    """Saves the files that earlier viewers left. Any thread may call it.

    `on_saved` gets the library's folder and the library's refusals, once for each file.
    """

    def __init__(self, on_saved: Callable[[Path, list[ShirError]], object]) -> None:
        self.path = user_folder("unsaved")
        self._on_saved = on_saved
        # Testing a file's lock takes it for a moment, which must not pass for another viewer.
        self._probing = threading.Lock()
        self._turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)

    def save_all(self) -> tuple[Path, ...] | None:
        """Save into each library that is back. Return the others, or None if no file is left."""
        for root in self._waiting_libraries():
            with suppress(ShirError, OSError):
                self.save_into(Library(root, create=False))
        return self._waiting_libraries() if self._files() else None

    def save_into(self, library: Library) -> None:
        """Save all that is this library's, oldest first. An outage raises, and the rest stays."""
        if library.is_read_only or not self._files():
            return
        identity = LibraryIdentity.of(library)
        with self._turns[library.root]:
            for file in self._files():
                if (work := file.read()) and work.library.is_of(identity):
                    with suppress(Timeout):  # its viewer is open, and saves it itself
                        self._save(file, library)

    def _save(self, file: UnsavedFile, library: Library) -> None:
        with self._probing:
            held = file.lock.acquire(blocking=False)
        with held:
            work, refusals = file.read(), []  # again: another viewer may have been quicker
            for change in work.changes if work else ():
                try:
                    change.save(library)
                except ShirError as error:
                    if is_outage(error):
                        raise
                    refusals.append(error)
            if work:
                with self._probing:  # or a test of its lock could make the lock's file again
                    file.remove()
                self._on_saved(library.root, refusals)

    def _waiting_libraries(self) -> tuple[Path, ...]:
        with self._probing:
            left = [x.read() for x in self._files() if not is_locked(Path(x.lock.lock_file))]
        return tuple(dict.fromkeys(work.library.root for work in left if work))

    def _files(self) -> list[UnsavedFile]:
        return [UnsavedFile(path) for path in sorted(self.path.glob("*.json"))]
