"""Changes on their way into a library, with a copy in the user's folder while they are held up."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.catalogue.database import is_outage
from napari_shir.viewer.changes import UNSAVED_WORK, Change, LibraryMark, UnsavedWork
from napari_shir.viewer.user_files import make_private, write_privately


@dataclass(frozen=True, eq=False)
class Save:
    """One change. `write` runs off the Qt thread, and the others on it."""

    change: Change
    write: Callable[[], Any]
    on_done: Callable[[Any], object] = lambda result: None
    on_refused: Callable[[ShirError], object] | None = None  # None: any error is an outage
    on_delayed: Callable[[], object] = lambda: None  # now and then, while it is held up


class Backlog:
    """One writer's changes to one library, in order. Any thread may call it."""

    def __init__(self, library: Library, subject: str, owner: object = None) -> None:
        """`subject` begins a sentence, such as "This reading"."""
        self.library, self.subject, self.owner = library, subject, owner
        self.saves: tuple[Save, ...] = ()
        self.since_s = 0.0  # when it was last empty, by `time.monotonic`
        self.outage: str | None = None  # why the last try failed
        self.copy_problem: str | None = None  # why the user's folder cannot hold it either
        self.replies: deque[Callable[[], object]] = deque()  # for the Qt thread to call
        self._copied: tuple[Save, ...] = ()
        self._file: tuple[Path, FileLock] | None = None
        self._is_released = False
        self._editing, self._writing, self._copying = (threading.Lock() for _ in range(3))

    @property
    def is_copied(self) -> bool:
        return self._copied == self.saves

    def add(self, save: Save, replaces: bool) -> None:
        with self._editing:
            self.since_s = self.since_s if self.saves else time.monotonic()
            self.saves = (save,) if replaces else (*self.saves, save)

    def write(self) -> None:
        """Save as much as the library takes."""
        with self._writing:
            while (saves := self.saves) and not self._is_released:
                save = saves[0]
                try:
                    self.replies.append(partial(save.on_done, save.write()))
                except Exception as error:
                    if not (save.on_refused and isinstance(error, ShirError)) or is_outage(error):
                        self.outage = str(error)
                        self.replies.extend(waiting.on_delayed for waiting in self.saves)
                        if isinstance(error, ShirError | OSError):
                            return
                        raise  # a bug, which must not cost the reader their work either
                    self.replies.append(partial(save.on_refused, error))
                with self._editing:
                    self.saves = tuple(other for other in self.saves if other is not save)
            self.outage = None

    def copy(self, folder: Path, mark: LibraryMark, is_needed: bool) -> None:
        """Make any copy hold what is left, and remove it once nothing is."""
        with self._copying:
            saves = self.saves
            is_wanted = (is_needed or self._file) and not self._is_released
            if not is_wanted or (saves and saves == self._copied):
                return
            try:
                if saves:
                    work = UnsavedWork(1, mark, tuple(save.change for save in saves))
                    write_privately(self._own_file(folder), UNSAVED_WORK.dump_json(work))
                elif self._file:
                    remove_copy(*self._file)
                    self._file = None
                self._copied, self.copy_problem = saves, None
            except OSError as error:
                self.copy_problem = f"{folder} cannot be written ({error.strerror})."

    def release(self, wait: bool) -> None:
        """Leave the copy to the next viewer, though not while a write may yet succeed."""
        if self._writing.acquire(blocking=wait):
            with self._copying:
                self._is_released = True
                if self._file:
                    self._file[1].release()
            self._writing.release()

    def _own_file(self, folder: Path) -> Path:
        if self._file is None:
            make_private(folder)
            file = folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json"  # they sort by age
            (lock := lock_of(file)).acquire()
            self._file = (file, lock)
        return self._file[0]


def lock_of(file: Path) -> FileLock:
    """Held by the viewer that writes the copy, or that is saving it. It ends with its process."""
    return FileLock(file.with_suffix(".lock"), thread_local=False)


def remove_copy(file: Path, lock: FileLock) -> None:
    """With its lock, which the caller holds."""
    file.unlink(missing_ok=True)
    lock.release()
    with suppress(OSError):  # on Windows, another viewer may have it open
        Path(lock.lock_file).unlink(missing_ok=True)
