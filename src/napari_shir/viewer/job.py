"""A `shir` command in a process of its own, which leaves the reader the processor."""

import os
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import psutil
from pydantic import ValidationError

from napari_shir.api.managed import shir_command
from napari_shir.api.types import Activity
from napari_shir.errors import ShirError
from napari_shir.slides.readers.crash_report import slide_crash
from napari_shir.viewer.pace import Pace

_KEPT_LINES = 2_000  # enough for the stacks that a crash prints
_POLL_S = 0.05
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows has classes


class Job:
    def __init__(self, title: str, *arguments: object) -> None:
        self.title = title
        self.activity = Activity(stage=f"{title}: starting", done=0, total=0)
        self.curves: list[Activity] = []  # every report so far that had values
        self._pace = Pace()
        self.succeeded = self._cancelled = False
        self.failure: str | None = None
        # Files, not pipes: a pipe breaks when napari closes, and that would end the run.
        self._result = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.NamedTemporaryFile() as log:
            self._log = open(log.name, "rb", opener=_open_shared)  # noqa: SIM115
            self._process = subprocess.Popen(
                shir_command(*arguments, "--json", "--for-viewer"),
                stdin=subprocess.DEVNULL,
                stdout=self._result,
                stderr=log,
                start_new_session=True,  # it also outlives napari's terminal
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # likewise on Windows
            )
        with suppress(psutil.Error):  # it may have ended already, or be lower as it is
            psutil.Process(self._process.pid).nice(_LOW_PRIORITY)

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None and not self._cancelled

    @property
    def seconds_left(self) -> float | None:
        """Of this stage."""
        return None if self._cancelled else self._pace.seconds_left

    def wait(self) -> bytes | None:
        """Follow the run to its end, and return its JSON; None if it was cancelled."""
        last_words, printed = "", deque[str](maxlen=_KEPT_LINES)
        with self._result, self._log, self._process as process:
            for line in self._lines():
                with suppress(ValidationError):
                    self._take(Activity.model_validate_json(line))
                    continue
                printed.append(line)
                last_words = line.strip().removeprefix("Error: ") or last_words
            if process.wait() == 0:
                self.succeeded = True
                self._result.seek(0)
                return self._result.read()
        if self._cancelled:
            return None
        last_words = str(slide_crash("".join(printed)) or last_words)
        self.failure = last_words or f"{self.title} was stopped, perhaps for lack of memory."
        raise ShirError(self.failure)

    def cancel(self) -> None:
        self._cancelled = True
        self.activity = Activity(stage="Cancelling", done=0, total=0)
        self._process.terminate()

    def _lines(self) -> Iterator[str]:
        """What it prints, until it ends."""
        rest, is_running = b"", True
        while is_running:
            time.sleep(_POLL_S)
            is_running = self._process.poll() is None
            *lines, rest = (rest + self._log.read() + b"\n" * (not is_running)).split(b"\n")
            yield from (line.decode(errors="replace") + "\n" for line in lines)

    def _take(self, activity: Activity) -> None:
        self._pace.note(activity.stage, activity.done, activity.total, time.monotonic())
        if activity.values:
            self.curves.append(activity)
        if not self._cancelled:
            self.activity = activity


def _open_shared(path: str, flags: int) -> int:
    """Windows opens a temporary file a second time only with this flag."""
    return os.open(path, flags | getattr(os, "O_TEMPORARY", 0))
