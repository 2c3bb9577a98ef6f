"""Saves are tried until they succeed, and meanwhile kept in the user's own folder."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.viewer.backlog import Backlog, Save
from napari_shir.viewer.changes import LibraryMark
from napari_shir.viewer.delivery import Delivery
from napari_shir.viewer.lanes import Lane, Lanes
from napari_shir.viewer.user_files import user_folder

_RETRY_S = 2.0
_COPY_AFTER_S = 0.5  # a busy catalogue takes half a minute to refuse
_TELL_AFTER_S, _GO_ON_AFTER_S = 3.0, 5.0
_CLOSING_S, _CLOSING_IN_OUTAGE_S = 4.0, 1.0
_KEPT = "kept on this computer, and goes into the library when that is back."


class Saver:
    """Gets a reader's work into its library, and says when it cannot yet."""

    def __init__(
        self,
        lanes: Lanes,
        warn: Callable[[ShirError], None],
        tell: Callable[[str], None],
        on_delivered: Callable[[], None],
    ) -> None:
        self.lane = lanes.open("library")
        self.backlogs: list[Backlog] = []  # with work left, also of closed slides and libraries
        self.news: str | None = None  # of an earlier viewer's work, until it is dismissed
        self._folder = user_folder("unsaved")
        self._delivery = Delivery(self._folder)
        self._copies = lanes.open("copies")
        self._deliveries = Lane("delivery", warn)  # it waits for libraries that nobody has open
        self.warn, self._tell, self._on_delivered = warn, tell, on_delivered
        self._marks: dict[Path, LibraryMark] = {}
        self._queued: set[tuple[Backlog, Lane]] = set()
        self._told: dict[Backlog, bool] = {}  # whether it then had a copy
        self._next_try_s = 0.0

    @property
    def status(self) -> str | None:
        """For as long as any work is not in its library."""
        held_up = [backlog for backlog in self.backlogs if _is_held_up(backlog, _TELL_AFTER_S)]
        if problem := next(filter(None, (backlog.copy_problem for backlog in held_up)), None):
            return f"Some work is saved nowhere yet, so keep napari open. {problem}"
        roots = {*self._delivery.waiting, *(backlog.library.root for backlog in held_up)}
        names = " and ".join(sorted(root.name for root in roots))
        return f"Unsaved work for {names} is {_KEPT}" if roots else None

    def dismiss_news(self) -> None:
        self.news = None

    def take_up(self, library: Library) -> None:
        """Note which library it is while it can be read, and give it what was kept for it."""

        def work() -> None:
            with suppress(ShirError, OSError):  # whatever is tried next will say why
                self._marks[library.root] = LibraryMark.of(library)
                self.deliver(library)

        self.lane.submit(work)

    def deliver(self, library: Library) -> None:
        """On the lane, before a path is taken up that the kept work may add to."""
        self._delivery.deliver(library)

    def save(
        self, backlog: Backlog, save: Save, lane: Lane | None = None, replaces: bool = False
    ) -> None:
        """Later jobs of the `lane` find it saved, unless the library is out of reach."""
        backlog.add(save, replaces)
        if backlog not in self.backlogs:
            self.backlogs.append(backlog)
        if _is_held_up(backlog, _COPY_AFTER_S):
            self._copies.submit(partial(self._copy, backlog))
        self._write(backlog, lane or self.lane)

    def tick(self, now_s: float) -> None:
        self._deliveries.collect()
        self._tell_of_deliveries()
        is_due = now_s >= self._next_try_s
        for backlog in tuple(self.backlogs):
            if is_due and backlog.outage and not self.lane.busy:
                self._write(backlog, self.lane)
            if is_due and _is_held_up(backlog, _GO_ON_AFTER_S) and backlog.is_copied:
                for save in backlog.saves:
                    save.on_delayed()
            is_uncopied = _is_held_up(backlog, _COPY_AFTER_S) and not backlog.is_copied
            if is_uncopied and not self._copies.busy and (is_due or not backlog.copy_problem):
                self._copies.submit(partial(self._copy, backlog))
        if is_due:
            self._next_try_s = now_s + _RETRY_S
            if self._delivery.has_files and not self._deliveries.busy:
                self._deliveries.submit(self._delivery.deliver_all)

    def secure(self) -> str | None:
        """Save what is left, or else copy it. If neither can be done, it says why."""
        has_tried = threading.Event()
        is_out = any(_is_held_up(backlog, _TELL_AFTER_S) for backlog in self.backlogs)
        for backlog in self.backlogs:
            self._write(backlog, self.lane)
        self.lane.submit(has_tried.set)
        if any(backlog.saves for backlog in self.backlogs):
            has_tried.wait(_CLOSING_IN_OUTAGE_S if is_out else _CLOSING_S)
        for backlog in self.backlogs:
            self._copy(backlog)
        return next((b.copy_problem for b in self.backlogs if b.saves and not b.is_copied), None)

    def close(self) -> None:
        self.secure()
        for backlog in self.backlogs:
            backlog.release(wait=False)
            self.lane.submit(partial(backlog.release, wait=True))
        self.backlogs = []
        self._deliveries.close()

    def _write(self, backlog: Backlog, lane: Lane) -> None:
        def work() -> None:
            self._queued.discard((backlog, lane))
            try:
                backlog.write()
            finally:
                self._copy(backlog, is_needed=backlog.outage is not None)

        if (backlog, lane) not in self._queued:  # each try may wait for half a minute
            self._queued.add((backlog, lane))
            lane.submit(work, lambda _: self._report(backlog), self.warn)

    def _copy(self, backlog: Backlog, is_needed: bool = True) -> None:
        root = backlog.library.root
        backlog.copy(self._folder, self._marks.get(root, LibraryMark(root)), is_needed)

    def _report(self, backlog: Backlog) -> None:
        """The reader is told once of each outage, and of its end."""
        has_copy = backlog.copy_problem is None
        if backlog.outage and self._told.get(backlog) != has_copy:
            self._told[backlog] = has_copy
            fate = (
                f"It is {_KEPT}"
                if has_copy
                else f"Nor can it be kept: {backlog.copy_problem} Keep napari open: it tries again."
            )
            self.warn(ShirError(f"{backlog.subject} is not being saved. {backlog.outage} {fate}"))
        elif not backlog.saves and backlog in self.backlogs:
            self.backlogs.remove(backlog)
            if self._told.pop(backlog, None) is not None and not self._told:
                self._tell("Saving works again, and nothing was lost.")
        while backlog.replies:  # last, so that a refusal is what stays on the screen
            backlog.replies.popleft()()

    def _tell_of_deliveries(self) -> None:
        while not self._delivery.delivered.empty():
            root, refusals = self._delivery.delivered.get()
            if refusals:
                self.warn(ShirError(f"Some kept work could not go into {root.name}. {refusals[0]}"))
            else:
                self.news = f"The work that was kept on this computer is now saved in {root.name}."
            self._on_delivered()


def _is_held_up(backlog: Backlog, after_s: float) -> bool:
    is_slow = time.monotonic() > backlog.since_s + after_s
    return bool(backlog.saves) and (backlog.outage is not None or is_slow)
