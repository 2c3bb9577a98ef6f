"""Indexing and training in napari's own activity panel and notifications."""

from napari.utils import progress
from napari.utils.notifications import show_info

from napari_shir.viewer.background.tasks import Job
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.models import EventLoop, LibraryJobs
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.stages import plain_stage

_SPINNER_PERCENT = 4  # at full speed it takes half a core, with no graphics card


class JobProgress:
    """Shows the open library's job, or else one that goes on in another library."""

    def __init__(
        self, loop: EventLoop, host: PanelHost, napari: NapariWindow, jobs: LibraryJobs
    ) -> None:
        self._napari, self._jobs = napari, jobs
        self._job: Job | None = None
        self._bar: progress | None = None
        loop.watch(self._draw, jobs)
        host.closing.connect(self._close_bar)

    def _draw(self) -> None:
        if (job := self._jobs.current or next(iter(self._jobs.all), None)) is not self._job:
            if self._job and self._job.result:
                show_info(f"{self._job.title} has finished.")
            self._close_bar()
            self._job, self._bar = job, progress(total=0, desc=job.title) if job else None
            self._napari.set_spinner_speed(_SPINNER_PERCENT if job else 100)
        if job and (bar := self._bar) is not None:
            activity = job.activity
            if (bar.n, bar.total) != (activity.done, max(1, activity.total)):
                bar.total = max(1, activity.total)
                bar.set_description(plain_stage(activity.stage))
                bar.update(activity.done - bar.n)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._job = self._bar = None
