"""Runs `shir check` and `shir backup` for the dock, and says how they went. It knows no Qt."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from napari_shir.api.check_report import CheckReport
from napari_shir.errors import ShirError
from napari_shir.library.backup import Backup
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.job import Job

_IN_WINDOW_WORDS = {
    r"with `shir models[^`]*`": "under Models in the training window",
    r"check again and give the folder where it is now": "click “Find slides…”",
    r"run `shir check`": "check the library",
}


class Caretaker:
    """One job at a time, in a process of its own: a check loads the models."""

    def __init__(self, controller: Controller) -> None:
        self.job: Job | None = None
        self.message, self.details, self.has_failed = "", "", False
        self.lacks_slides = False
        self._controller, self._lane = controller, controller.lanes.open("upkeep")

    def check(self, slide_folder: Path | None = None) -> None:
        options = [f"--slides={slide_folder}"] if slide_folder else []
        self._start("Checking", "check", options, self._take_report)

    def back_up(self, parent: Path) -> None:
        """Into a new folder there, named for the library and the time."""
        if workspace := self._controller.workspace:
            name = f"{workspace.library.root.name}-backup-{datetime.now():%Y-%m-%d-%H%M%S}"
            self._start("Backing up", "backup", [str(parent / name)], self._take_backup)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def _start(
        self, title: str, command: str, options: list[str], take: Callable[[bytes], None]
    ) -> None:
        def end(outcome: bytes | ShirError | None) -> None:
            self.job = None
            if isinstance(outcome, ShirError):
                self.message, self.has_failed = _in_window_words(str(outcome)), True
            elif outcome is None:
                self.message = f"{title} was cancelled."
            else:
                take(outcome)

        if self.job is None and (workspace := self._controller.workspace):
            self.message, self.details, self.has_failed, self.lacks_slides = "", "", False, False
            self.job = Job(title, command, workspace.library.root, *options)
            self._lane.submit(self.job.wait, end, end)

    def _take_report(self, result: bytes) -> None:
        report = CheckReport.model_validate_json(result)
        self.message, self.has_failed = report.verdict, not report.sound
        self.details = _in_window_words("\n\n".join(report.lines()))
        self.lacks_slides = any(f.part == "slides" and not f.repaired for f in report.findings)

    def _take_backup(self, result: bytes) -> None:
        self.message = str(Backup(**json.loads(result)))


def _in_window_words(text: str) -> str:
    for pattern, words in _IN_WINDOW_WORDS.items():
        text = re.sub(pattern, words, text)
    return text
