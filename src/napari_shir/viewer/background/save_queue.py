"""All of the viewer's writes to a library, in order.

A reader's own work is tried until it is saved, and meanwhile kept in the user's folder.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_shir.errors import ShirError
from napari_shir.library import Library, is_outage
from napari_shir.viewer.background.changes import (
    UNSAVED_WORK,
    LibraryIdentity,
    ReaderChange,
    UnsavedWork,
)
from napari_shir.viewer.background.events import Callback, Event, Evented, EventLoop, Timer
from napari_shir.viewer.background.unsaved_files import UnsavedFile, UnsavedFolder, write_privately
from napari_shir.viewer.background.workers import ErrorHandler, WorkQueue, ignore
from napari_shir.viewer.state.notices import Notices

_RETRY_S = 2.0
_COPY_AFTER_S = 0.5  # a busy catalogue takes half a minute to refuse
_TELL_AFTER_S, _GO_ON_AFTER_S = 3.0, 5.0
_CLOSING_S, _CLOSING_IN_OUTAGE_S = 4.0, 1.0
_KEPT = "kept on this computer, and goes into the library when that is back."


@dataclass(frozen=True, eq=False)
class Save:
    """One change to save. `write` runs on a worker, and the callbacks on the Qt thread."""

    change: ReaderChange
    write: Callable[[], Any]
    on_done: Callable[[Any], object] = ignore
    on_refused: ErrorHandler | None = None  # with None, any error counts as an outage
    on_delayed: Callback = ignore  # called now and then while it is held up


class PendingSaves:
    """One writer's unsaved changes to one library, in order. Any thread may call it.

    `subject` begins a sentence about them, such as "This reading".
    """

    def __init__(self, library: Library, subject: str, owner: object = None) -> None:
        self.library, self.subject, self.owner = library, subject, owner
        self.saves: tuple[Save, ...] = ()
        self.outage: str | None = None  # why the last try failed
        self.copy_problem: str | None = None  # why the user's folder cannot hold them either
        self.replies: deque[Callback] = deque()  # for the Qt thread to call
        self._since_s = 0.0  # when it was last empty
        self._copied: tuple[Save, ...] = ()
        self._file: UnsavedFile | None = None
        self._is_released = False
        self._editing, self._writing, self._copying = (threading.Lock() for _ in range(3))

    @property
    def is_copied(self) -> bool:
        """Whether the user's folder has them all."""
        return self._copied == self.saves

    def is_held_up(self, after_s: float) -> bool:
        """Whether a try has failed, or they have waited for this long."""
        is_slow = time.monotonic() > self._since_s + after_s
        return bool(self.saves) and (self.outage is not None or is_slow)

    def add(self, save: Save, replaces: bool) -> None:
        """Put a save after the others, or in their place."""
        with self._editing:
            self._since_s = self._since_s if self.saves else time.monotonic()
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

    def copy(self, folder: Path, library: LibraryIdentity, is_needed: bool) -> None:
        """Make any copy hold what is left, and remove it once nothing is."""
        with self._copying:
            saves = self.saves
            is_wanted = (is_needed or self._file) and not self._is_released
            if not is_wanted or (saves and saves == self._copied):
                return
            try:
                if saves:
                    work = UnsavedWork(1, library, tuple(save.change for save in saves))
                    self._file = self._file or UnsavedFile.create(folder)
                    write_privately(self._file.path, UNSAVED_WORK.dump_json(work))
                elif self._file:
                    self._file.remove()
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
                    self._file.lock.release()
            self._writing.release()


class SaveQueue(Evented):
    """Gets a reader's work into its library, and says when it cannot yet.

    Use `save` for work that must survive an outage, and `new_queue` for a read that must see it.
    Use `new_edit_queue` for a change to the archive that can simply fail. Those have their own
    order, so that a slow one never holds up recording, and an outage never holds up them.
    """

    def __init__(self, loop: EventLoop, notices: Notices) -> None:
        self.status: str | None = None  # for as long as any work is not in its library
        self.news: str | None = None  # of an earlier viewer's work, until it is dismissed
        self.pending: list[PendingSaves] = []  # also of slides and libraries that have been closed
        self._edits = WorkQueue(loop)
        self.recovered = Event()  # an earlier viewer's work has been saved
        self.folder = UnsavedFolder(lambda *saved: loop.post(partial(self._tell_recovery, *saved)))
        self._loop, self._notices = loop, notices
        self._queue, self._copies = WorkQueue(loop), WorkQueue(loop)
        self._recoveries = WorkQueue(loop, is_routine=True)  # it waits for unopened libraries
        self._identities: dict[Path, LibraryIdentity] = {}
        self._unreachable: tuple[Path, ...] = ()  # libraries for which earlier viewers left work
        self._queued: set[PendingSaves] = set()
        self._told: dict[PendingSaves, bool] = {}  # whether they then had a copy
        self._copy_timer, self._retry_timer = Timer(loop, self._copy_slow), Timer(loop, self._retry)
        self._recovery_timer = Timer(loop, self._recover)
        self._recovery_timer.start(0)

    def new_queue(self, on_error: ErrorHandler | None = None) -> WorkQueue:
        """Return a queue whose work takes its turn among the saves."""
        return WorkQueue(self._loop, on_error, behind=self._queue)

    def new_edit_queue(self) -> WorkQueue:
        """Return a queue whose work takes its turn among the edits. Closing waits for it."""
        return WorkQueue(self._loop, behind=self._edits)

    def take_up(self, library: Library) -> None:
        """Note which library it is while it can be read, and give it what was kept for it."""

        def work() -> None:
            with suppress(ShirError, OSError):  # whatever is tried next will say why
                self._identities[library.root] = LibraryIdentity.of(library)
                self.folder.save_into(library)

        self._queue.submit(work)

    def save(self, pending: PendingSaves, save: Save, replaces: bool = False) -> None:
        """Queue a change. Later work finds it saved, unless the library is out of reach."""
        pending.add(save, replaces)
        if pending not in self.pending:
            self.pending.append(pending)
        if pending.is_held_up(_COPY_AFTER_S):
            self._copies.submit(partial(self._copy, pending))
        self._write(pending)
        self._copy_timer.start_within(_COPY_AFTER_S)
        self._retry_timer.start_within(_RETRY_S)

    def dismiss_news(self) -> None:
        """Take away the word that an earlier viewer's work is saved."""
        self.news = None

    def secure(self) -> str | None:
        """Save what is left, or else copy it. If neither can be done, return why."""
        is_out = any(pending.is_held_up(_TELL_AFTER_S) for pending in self.pending)
        for pending in self.pending:
            self._write(pending)
        if any(pending.saves for pending in self.pending):
            self._queue.wait(_CLOSING_IN_OUTAGE_S if is_out else _CLOSING_S)
        for pending in self.pending:
            self._copy(pending)
        return next((x.copy_problem for x in self.pending if x.saves and not x.is_copied), None)

    def close(self) -> None:
        """Secure what is left, and leave any copies to the next viewer."""
        self.secure()
        self._edits.wait(_CLOSING_S)
        for pending in self.pending:
            pending.release(wait=False)
            self._queue.submit(partial(pending.release, wait=True))

    def _write(self, pending: PendingSaves) -> None:
        def work() -> None:
            self._queued.discard(pending)
            try:
                pending.write()
            finally:
                self._copy(pending, is_needed=pending.outage is not None)

        if pending not in self._queued:  # each try may wait for half a minute
            self._queued.add(pending)
            self._queue.submit(work, lambda _: self._report(pending))

    def _copy(self, pending: PendingSaves, is_needed: bool = True) -> None:
        root = pending.library.root
        pending.copy(self.folder.path, self._identities.get(root, LibraryIdentity(root)), is_needed)

    def _copy_slow(self) -> None:
        for pending in self.pending:
            is_uncopied = pending.is_held_up(_COPY_AFTER_S) and not pending.is_copied
            if is_uncopied and not (self._copies.is_busy or pending.copy_problem):
                self._copies.submit(partial(self._copy, pending))
        if self.pending:
            self._copy_timer.start(_COPY_AFTER_S / 2)
        self._update_status()

    def _retry(self) -> None:
        is_free = not self._queue.is_busy
        for pending in tuple(self.pending):
            if pending.outage and is_free:
                self._write(pending)
            if pending.copy_problem and not self._copies.is_busy:
                self._copies.submit(partial(self._copy, pending))
            if pending.is_held_up(_GO_ON_AFTER_S) and pending.is_copied:
                for save in pending.saves:
                    save.on_delayed()
        if self.pending:
            self._retry_timer.start(_RETRY_S)

    def _report(self, pending: PendingSaves) -> None:
        """Tell the reader once of each outage, and of its end."""
        has_copy = pending.copy_problem is None
        if pending.outage and self._told.get(pending) != has_copy:
            self._told[pending] = has_copy
            fate = f"It is {_KEPT}"
            if not has_copy:
                fate = (
                    f"Nor can it be kept: {pending.copy_problem} Keep napari open: it tries again."
                )
            text = f"{pending.subject} is not being saved. {pending.outage} {fate}"
            self._notices.warn(ShirError(text))
        elif not pending.saves and pending in self.pending:
            self.pending.remove(pending)
            if self._told.pop(pending, None) is not None and not self._told:
                self._notices.tell("Saving works again, and nothing was lost.")
        self._update_status()
        while pending.replies:  # last, so that a refusal is what stays on the screen
            pending.replies.popleft()()

    def _update_status(self) -> None:
        held_up = [pending for pending in self.pending if pending.is_held_up(_TELL_AFTER_S)]
        roots = {*self._unreachable, *(pending.library.root for pending in held_up)}
        names = " and ".join(sorted(root.name for root in roots))
        if problem := next(filter(None, (pending.copy_problem for pending in held_up)), None):
            self.status = f"Some work is saved nowhere yet, so keep napari open. {problem}"
        else:
            self.status = f"Unsaved work for {names} is {_KEPT}" if roots else None

    def _recover(self) -> None:
        def take(unreachable: tuple[Path, ...] | None) -> None:
            self._unreachable = unreachable or ()
            self._update_status()
            if unreachable is not None:
                self._recovery_timer.start(_RETRY_S)

        self._recoveries.submit(self.folder.save_all, take)

    def _tell_recovery(self, root: Path, refusals: list[ShirError]) -> None:
        if refusals:
            text = f"Some kept work could not go into {root.name}. {refusals[0]}"
            self._notices.warn(ShirError(text))
        else:
            self.news = f"The work that was kept on this computer is now saved in {root.name}."
        self.recovered.emit()
