"""An export or import that runs off the Qt thread, and what the dock says of it."""

import re
from collections.abc import Callable

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.exchange import ExchangeResult
from napari_shir.progress import Progress
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.task import CANCELLED, Task

# The command's options, as the windows call them.
CONTROLS = {
    "--crop-size": "Longest side (px)",
    "--diagnosis": "Diagnosis",
    "--dwell": "Least rest",
    "--image": "Image in the log",
    "--keep-text": "Keep notes and table columns",
    "--min-magnification": "Least magnification",
    "--overwrite": "Replace any file of that name",
    "--per-slide": "Also a file for each slide",
    "--proposed": "Include proposed paths",
    "--purpose": "Purpose",
    "--reader": "Reader",
    "--screen-width": "Viewer's width (px)",
    "--slide": "Slide",
    "--slides": "Slides folder",
    "--time-unit": "Time unit",
}
_PHRASES = (
    (r"with --mpp or an mpp column", "when the dock asks: open the slide first"),
    (r"with --column (\w+)=HEADER", r"under “Column for \1”"),
    (r"Choose one with --slide", "Choose “This slide” under “Paths of”"),
    (r"--purpose diagnostic", "--purpose set to Diagnostic"),
    (r"\b([Aa])dd (?=--)", lambda found: "Tick " if found[1] == "A" else "tick "),
    (r"(?<!\S)--[a-z-]+", lambda flag: f"“{name}”" if (name := CONTROLS.get(flag[0])) else flag[0]),
)


def in_window_words(text: str) -> str:
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern, replacement, text)
    return text


class Transfer:
    """One at a time."""

    succeeded = Signal()

    def __init__(self, lane: Lane) -> None:
        self.task: Task | None = None  # while it runs
        self.outcome: ExchangeResult | None = None
        self.message, self.has_failed = "", False
        self._lane = lane

    @property
    def is_running(self) -> bool:
        return self.task is not None

    def start(self, work: Callable[[Progress], ExchangeResult]) -> None:
        if not self.is_running:
            self.clear()
            self.task = Task("Starting", work, self._succeed, self._fail, self._stop, self._lane)

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def clear(self) -> None:
        self.outcome, self.message, self.has_failed = None, "", False

    def refuse(self, reason: str) -> None:
        self.outcome, self.message, self.has_failed = None, in_window_words(reason), True

    def _succeed(self, outcome: ExchangeResult) -> None:
        self.task, self.outcome = None, outcome
        self.message = in_window_words("\n".join((outcome.summary, *outcome.notes)))
        self.succeeded.emit()

    def _fail(self, error: ShirError) -> None:
        self.task = None
        self.refuse(str(error))

    def _stop(self) -> None:
        self.task, self.message = None, CANCELLED
