"""Checking and backing up the library from the dock, by `shir check` and `shir backup`."""

import json
from datetime import datetime
from pathlib import Path

from napari_shir.api.check_report import CheckReport
from napari_shir.errors import ShirError
from napari_shir.library.backup import Backup
from napari_shir.viewer.background import Event, Evented
from napari_shir.viewer.background.tasks import Job
from napari_shir.viewer.models import CurrentLibrary, EventLoop, Notices
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.panels.stages import plain_stage
from napari_shir.viewer.widgets.forms import choose_folder, reword
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.viewer.widgets.text_box import TextBox
from napari_shir.viewer.widgets.ui import Banner, Line, button, row

_WIDTH_PX, _DETAILS_PX = 580, 260
_FIND_TIP = "Look under a folder for slides that moved."
_PHRASES = {
    r"with `shir models[^`]*`": "under Models in the training window",
    r"check again and give the folder where it is now": "click “Find slides…”",
    r"run `shir check`": "check the library",
    r"Then run `shir index`": "Then open the library again",
    r" that `shir index` names": "",
    r"Indexing or training is under way, so the features that it writes were": (
        "Training or the preparing of slides is under way, so its files were"
    ),
    r"(damaged )?pack(s?) of features": r"\1file\2 of prepared tissue",
    r"damaged pack": "damaged file",
    r"The (projection of the )?tissue index in": "The tissue prepared for search in",
    r"That index was removed, to be built again": "It was removed, to be prepared again",
    r"Their tiles are encoded again as they are needed": "It is prepared again when it is needed",
    r"are indexed again": "are prepared for search again",
    r"The (exported )?encoder ": "The image network ",
}


class UpkeepJobs(Evented):
    """Runs one check or backup at a time, in a process of its own, as a check loads the models."""

    def __init__(self, loop: EventLoop, library: CurrentLibrary) -> None:
        self.job: Job | None = None  # while it runs
        self.message, self.details, self.has_failed, self.lacks_slides = "", "", False, False
        self.ended = Event()
        self._loop, self._library = loop, library

    def check(self, slide_folder: Path | None = None) -> None:
        """Check and repair the library. Slides that have moved are sought under the folder."""
        self._start("Checking", "check", [f"--slides={slide_folder}"] if slide_folder else [])

    def back_up(self, parent: Path) -> None:
        """Copy the library into a new folder under `parent`, named for it and for the time."""
        if library := self._library.library:
            name = f"{library.root.name}-backup-{datetime.now():%Y-%m-%d-%H%M%S}"
            self._start("Backing up", "backup", [str(parent / name)])

    def cancel(self) -> None:
        """Stop the check or the backup."""
        if self.job:
            self.job.cancel()

    def _start(self, title: str, command: str, options: list[str]) -> None:
        if self.job is None and (library := self._library.library):
            self.message, self.details, self.has_failed, self.lacks_slides = "", "", False, False
            self.job = Job(self._loop, title, command, library.root, *options)
            self._loop.watch(self._follow_job, self.job)

    def _follow_job(self) -> None:
        self.notify()
        if (job := self.job) is None or job.is_running:
            return
        self.job = None
        if job.failure:
            self.message, self.has_failed = reword(str(job.failure), _PHRASES), True
        elif job.result is None:
            self.message = f"{job.title} was cancelled."
        elif job.command == "backup":
            self.message = str(Backup(**json.loads(job.result)))
        else:
            report = CheckReport.model_validate_json(job.result)
            self.message, self.has_failed = report.verdict, not report.sound
            self.details = reword("\n\n".join(report.lines()), _PHRASES)
            self.lacks_slides = any(f.part == "slides" and not f.repaired for f in report.findings)
        self.ended.emit()


class UpkeepWindow(Window):
    """The progress and outcome of a check or a backup, which goes on when this is closed."""

    def __init__(self, notices: Notices, library: CurrentLibrary, upkeep: UpkeepJobs) -> None:
        super().__init__(minimumWidth=_WIDTH_PX)
        self.resize(self.minimumSize())  # `draw` then makes it as tall as its text needs
        self._notices, self._upkeep = notices, upkeep
        self._drawn: object = None
        self.message, self.details = Banner(), TextBox(readOnly=True, minimumHeight=_DETAILS_PX)
        self.find_slides = button("Find slides…", _FIND_TIP, self._find_slides)
        self.cancel = button("Cancel", on_click=upkeep.cancel)
        self.close_button = button("Close", on_click=self.reject)
        self._stage, self._bar = Line("quiet"), ThinBar()
        foot = row(self._stage, self.find_slides, self.cancel, self.close_button)
        self.stack(self.message, self.details, self._bar, foot, fill=[self.details])
        library.opened.connect(self.hide)
        upkeep.ended.connect(self._tell_if_closed)

    def check(self) -> None:
        """Start a check, or else show the job that is under way."""
        self._upkeep.check()
        self.present()

    def back_up(self) -> None:
        """Ask where a backup should go and start it, or else show the job that is under way."""
        title = "Where to put the backup, best on another drive"
        if self._upkeep.job is None:
            choose_folder(self.parentWidget(), title, self._upkeep.back_up)
        self.present()

    def present(self) -> None:
        """Open it, but only if a check or a backup is under way."""
        if self._upkeep.job:
            super().present()

    def draw(self) -> None:
        """Show the job's progress or its outcome, and fit the window's height to that."""
        upkeep, job = self._upkeep, self._upkeep.job
        self._stage.set(f"{plain_stage(job.activity.stage)}…" if job else "")
        if job:
            self.setWindowTitle(f"{job.title} the library")
            self._bar.set(job.activity.done, job.activity.total if job.activity.total > 1 else 0)
        # Only when there is news, or a size that the user has chosen would not last.
        if (state := (job, upkeep.message, upkeep.details)) != self._drawn:
            self._drawn = state
            self.message.say(upkeep.message, upkeep.has_failed)
            self.details.setPlainText(upkeep.details)
            self.details.setVisible(bool(upkeep.details))
            self.find_slides.setVisible(upkeep.lacks_slides)
            for part in (self._bar, self.cancel):
                part.setVisible(job is not None)
            self.layout().activate()
            height_px = self.layout().totalHeightForWidth(self.width())
            self.resize(self.width(), max(height_px, self.minimumHeight()))

    def _find_slides(self) -> None:
        choose_folder(self.parentWidget(), "A folder that holds the slides", self._upkeep.check)

    def _tell_if_closed(self) -> None:
        if self.isVisible():
            return
        if self._upkeep.has_failed:
            self._notices.warn(ShirError(self._upkeep.message))
        else:
            self._notices.tell(self._upkeep.message)
