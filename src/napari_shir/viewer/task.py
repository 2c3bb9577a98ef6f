"""Long work in a thread of the viewer, with progress, a time estimate and cancel."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

from napari_shir.errors import ShirError
from napari_shir.progress import Progress
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.pace import Pace
from napari_shir.wording import rough_time

Result = TypeVar("Result")

CANCELLED = "Cancelled. Nothing was changed."


class Task:
    def __init__(
        self,
        stage: str,
        work: Callable[[Progress], Result],
        on_done: Callable[[Result], None],
        on_error: Callable[[ShirError], None],
        on_cancel: Callable[[], None] = lambda: None,
        lane: Lane | None = None,
    ) -> None:
        """With no `lane` it has its own, so that one stuck on a slow drive holds up no other."""
        self.stage, self.done, self.total = stage, 0, 0
        self.is_cancelled = False
        self._pace = Pace()

        def run() -> Callable[[], None]:
            try:
                result = work(self._report)
            except CancelledError:
                return on_cancel
            return lambda: on_done(result)

        self._lane = lane or Lane("task", on_error)
        self._lane.submit(run, lambda reply: reply(), on_error)
        if lane is None:
            self._lane.close()

    @property
    def is_running(self) -> bool:
        return self._lane.busy

    @property
    def words(self) -> str:
        if self.is_cancelled:
            return "Cancelling…"
        count = f": {self.done:,} of {self.total:,}" if self.total > 1 else "…"
        seconds = self._pace.seconds_left
        left = f" · {rough_time(seconds)} left" if seconds else ""
        return f"{self.stage}{count}{left}"

    def collect(self) -> None:
        self._lane.collect()

    def cancel(self) -> None:
        """It stops at its next report. Work that has none left ends as usual."""
        self.is_cancelled = True

    def _report(self, stage: str, done: int, total: int) -> None:
        if self.is_cancelled:
            raise CancelledError
        self._pace.note(stage, done, total, time.monotonic())
        self.stage, self.done, self.total = stage, done, total
