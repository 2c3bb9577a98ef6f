"""Saves the work that an earlier viewer had to leave in the user's folder."""

import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from filelock import Timeout
from pydantic import ValidationError

from napari_shir.atomic import is_locked
from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.catalogue.database import is_outage
from napari_shir.viewer.backlog import lock_of, remove_copy
from napari_shir.viewer.changes import UNSAVED_WORK, LibraryMark, UnsavedWork


class Delivery:
    """Any thread may call it."""

    def __init__(self, folder: Path) -> None:
        self.waiting: tuple[Path, ...] = ()  # the libraries that `deliver_all` could not reach
        self.has_files = True  # when it last looked
        self.delivered: SimpleQueue[tuple[Path, list[ShirError]]] = SimpleQueue()  # and refusals
        self._folder = folder
        self._turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)

    def deliver_all(self) -> None:
        """To each library that is back at its place."""
        self.has_files = bool(self._files())
        for root in self._roots():
            with suppress(ShirError, OSError):
                self.deliver(Library(root, create=False))
        self.waiting = self._roots()

    def deliver(self, library: Library) -> None:
        """All that is this library's, oldest first. An outage raises, and the rest stays."""
        if library.is_read_only or not self._files():
            return
        mark = LibraryMark.of(library)
        with self._turns[library.root]:
            for file in self._files():
                if (work := _read(file)) and work.library.is_of(mark):
                    with suppress(Timeout):  # its viewer is open, and saves it itself
                        self._deliver_file(file, library)

    def _deliver_file(self, file: Path, library: Library) -> None:
        with (lock := lock_of(file)).acquire(blocking=False):
            work, refusals = _read(file), []  # again: another viewer may have been quicker
            for change in work.changes if work else ():
                try:
                    change.save(library)
                except ShirError as error:
                    if is_outage(error):
                        raise
                    refusals.append(error)
            if work:
                remove_copy(file, lock)
                self.delivered.put((library.root, refusals))

    def _roots(self) -> tuple[Path, ...]:
        left = (file for file in self._files() if not is_locked(Path(lock_of(file).lock_file)))
        return tuple(dict.fromkeys(work.library.root for work in map(_read, left) if work))

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))


def _read(file: Path) -> UnsavedWork | None:
    """None also for a later version's file, which is left for that version."""
    with suppress(OSError, ValidationError):
        return UNSAVED_WORK.validate_json(file.read_bytes())
    return None
