"""Work off the Qt thread. Results wait until the Qt thread collects them, so none arrives late."""

import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from napari_shir.errors import ShirError

Result = TypeVar("Result")

_CLOSING_S = 5  # a busy catalogue would hold napari open for half a minute


class Lane:
    """One thread that does its jobs in order."""

    def __init__(self, name: str, on_error: Callable[[ShirError], None]) -> None:
        self._on_error = on_error
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._replies: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._newest = 0
        self._unanswered = 0
        # A daemon, so that a request that waits for a server cannot hold napari open.
        self._thread = threading.Thread(target=self._work, name=f"shir-{name}", daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._unanswered > 0

    def submit(
        self,
        work: Callable[[], Result],
        on_done: Callable[[Result], Any] = lambda result: None,
        on_error: Callable[[ShirError], None] | None = None,
        only_if_newest: bool = False,
    ) -> None:
        """With `only_if_newest`, a later job of that kind drops this one, and its reply."""
        self._newest += only_if_newest
        self._unanswered += 1
        number = self._newest

        def is_wanted() -> bool:
            return not only_if_newest or number == self._newest

        def job() -> None:
            reply: Callable[[], Any] | None = None
            try:
                if is_wanted():
                    reply = partial(on_done, work())
            except Exception as error:
                reply = partial(_report, on_error or self._on_error, error)
            self._replies.put(lambda: reply and is_wanted() and reply())

        self._jobs.put(job)

    def drop_newest(self) -> None:
        self._newest += 1

    def collect(self) -> None:
        while not self._replies.empty():
            self._unanswered -= 1
            self._replies.get()()

    def close(self, wait: bool = False) -> None:
        self.drop_newest()
        self._jobs.put(None)
        if wait:
            self.join(_CLOSING_S)

    def join(self, timeout_s: float) -> None:
        """Wait for the jobs of a lane that has been closed."""
        self._thread.join(timeout_s)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()


def _report(on_error: Callable[[ShirError], None], error: Exception) -> None:
    on_error(error if isinstance(error, ShirError) else ShirError(str(error) or repr(error)))
    if not isinstance(error, ShirError | OSError):
        raise error  # a bug: napari shows its traceback


class Lanes:
    """Lanes that are collected and closed together."""

    def __init__(self, on_error: Callable[[ShirError], None]) -> None:
        self._on_error = on_error
        self._lanes: list[tuple[Lane, bool]] = []

    @property
    def busy(self) -> bool:
        return any(lane.busy for lane, _ in self._lanes)

    def open(self, name: str, saves: bool = False) -> Lane:
        """Closing waits a few seconds for the jobs of a lane that `saves`."""
        self._lanes.append((lane := Lane(name, self._on_error), saves))
        return lane

    def collect(self) -> None:
        for lane, _ in self._lanes:
            lane.collect()

    def close(self) -> None:
        deadline_s = time.monotonic() + _CLOSING_S
        for lane, saves in self._lanes:
            lane.close()
            if saves:
                lane.join(max(0, deadline_s - time.monotonic()))
