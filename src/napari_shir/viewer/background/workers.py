"""Queues of short work for the worker pool, whose replies come back on the Qt thread."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from napari_shir.errors import ShirError
from napari_shir.viewer.background.events import Callback, Evented, EventLoop

Result = TypeVar("Result")
ErrorHandler = Callable[[ShirError], object]


def ignore(_value: object = None) -> None:
    """Do nothing with a result or an error."""


class WorkQueue(Evented):
    """Does pieces of work one at a time, in order, off the Qt thread.

    Args:
        loop: Gets the replies, and any error that has no handler.
        on_error: Handles the errors of work that brings no handler of its own.
        is_routine: Nobody waits for this work, so it does not make the loop busy.
        behind: A queue whose turns this one shares, so that it sees what that one has written.
    """

    def __init__(
        self,
        loop: EventLoop,
        on_error: ErrorHandler | None = None,
        is_routine: bool = False,
        behind: "WorkQueue | None" = None,
    ) -> None:
        self.is_busy = False
        self._loop, self._on_error = loop, on_error or loop.failed.emit
        self._is_routine = is_routine
        self._turns: deque[Callback] = behind._turns if behind else deque()
        self._lock: threading.Lock = behind._lock if behind else threading.Lock()
        self._unanswered = self._latest = 0

    def submit(
        self,
        work: Callable[[], Result],
        on_done: Callable[[Result], Any] = ignore,
        on_error: ErrorHandler | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        """Queue `work`. It is skipped, or its reply is dropped, once `is_wanted` turns false."""
        turns = self._turns

        def counts() -> bool:
            return turns is self._turns and is_wanted()

        def answer(reply: Callback) -> None:
            self._loop.unanswered -= not self._is_routine
            if turns is self._turns:
                self._count(-1)
            if counts():
                reply()

        def turn() -> None:
            try:
                reply = partial(on_done, work()) if counts() else ignore
            except Exception as error:
                reply = partial(_report, on_error or self._on_error, error)
            self._loop.post(partial(answer, reply))

        self._loop.unanswered += not self._is_routine
        self._count(1)
        with self._lock:
            turns.append(turn)
            if len(turns) == 1:
                self._loop.pool.run(partial(self._take_turns, turns))

    def submit_latest(
        self,
        work: Callable[[], Result],
        on_done: Callable[[Result], Any] = ignore,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Queue `work` in place of whatever this method was given before."""
        self.drop_latest()
        number, loop = self._latest, self._loop
        self.submit(work, on_done, on_error, lambda: number == self._latest and not loop.is_closed)

    def drop_latest(self) -> None:
        """Skip the work that `submit_latest` was last given, or drop its reply."""
        self._latest += 1

    def restart(self) -> None:
        """Drop all work and replies. Work that has begun no longer holds up what comes next."""
        self._turns = deque()
        self._count(-self._unanswered)

    def wait(self, timeout_s: float) -> None:
        """Block until the work so far has run, or the time is up. Only closing may do this."""
        self.submit((has_run := threading.Event()).set)
        has_run.wait(timeout_s)

    def _count(self, change: int) -> None:
        self._unanswered += change
        self.is_busy = self._unanswered > 0

    def _take_turns(self, turns: deque[Callback]) -> None:
        while True:
            turns[0]()
            with self._lock:
                turns.popleft()
                if not turns:
                    return


def _report(on_error: ErrorHandler, error: Exception) -> None:
    on_error(error if isinstance(error, ShirError) else ShirError(str(error) or repr(error)))
    if not isinstance(error, ShirError | OSError):
        raise error  # a bug: napari shows its traceback
