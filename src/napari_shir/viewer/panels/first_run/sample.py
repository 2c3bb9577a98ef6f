"""The sample library: drawn once into the user's data folder, then opened and trained."""

from pathlib import Path

import napari
import platformdirs

from napari_shir.library import Library
from napari_shir.progress import Progress
from napari_shir.samples.cohort import (
    LIBRARY_NAME,
    SLIDES_NAME,
    build_sample_library,
    write_unseen_slide,
)
from napari_shir.slides import open_slide
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented
from napari_shir.viewer.background.tasks import Task
from napari_shir.viewer.napari_reader import LayerData, show_scale_bar, slide_layer


def sample_folder() -> Path:
    """Return the folder that holds the sample's slides and its library."""
    return platformdirs.user_data_path("napari-shir", appauthor=False) / "sample"


def sample_root() -> Path:
    """Return the sample library's own folder."""
    return (sample_folder() / LIBRARY_NAME).resolve()


def open_sample() -> list[LayerData]:
    """Answer napari's File > Open Sample.

    napari waits for a layer, so one slide is drawn now, and the dock draws the others.
    """
    slide = open_slide(write_unseen_slide(sample_folder() / SLIDES_NAME))
    if viewer := napari.current_viewer():
        frame, dock = viewer.window.add_plugin_dock_widget("napari-shir", "Similar cases")
        frame.show()
        sample = dock.host.get(SampleLibrary)
        sample.switch_library(Library(sample_root()))
        dock.models.slide.close()
        # Only once the layer is there: the drawing would slow napari while it waits for that.
        dock.models.loop.call_soon(sample.open)
        show_scale_bar(viewer)
    return [slide_layer(slide)]


class SampleLibrary(Evented):
    """Opens the sample library, and keeps its slides apart from those of real libraries."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        loop: models.EventLoop,
        tasks: models.Tasks,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        jobs: models.LibraryJobs,
    ) -> None:
        self._loop, self._tasks = loop, tasks
        self._task: Task | None = None
        self._library, self._slide, self._jobs = library, slide, jobs
        library.opened.connect(self._give_way)

    @property
    def task(self) -> Task | None:
        """The drawing of the slides, while it is under way."""
        return self._task if self._task and self._task.is_running else None

    @property
    def is_open(self) -> bool:
        """Whether the open library is the sample."""
        return self._library.library is not None and self._library.library.root == sample_root()

    def open(self) -> None:
        """Draw any slides that are missing, then open the library and train it if need be."""

        def build(progress: Progress) -> tuple[Library, Path, bool]:
            library, cohort = build_sample_library(sample_folder(), progress)
            progress("Opening the sample library", 0, 0)  # the last chance to cancel
            return library, cohort.unseen_slide.resolve(), bool(library.state().active_model)

        if self.task is None:
            self._task = self._tasks.start(
                "Preparing the sample", build, lambda x: self._take(*x), self._loop.failed.emit
            )
            self._loop.watch(self.notify, self._task)

    def cancel(self) -> None:
        """Stop drawing the slides."""
        if self.task:
            self.task.cancel()

    def switch_library(self, library: Library) -> None:
        """Use a library. No real slide is carried into the sample, and no synthetic one out."""
        if self._library.library and self._library.library.root == library.root:
            return
        if self.is_open or library.root == sample_root():
            self._slide.close()
        self._library.use(library)

    def _give_way(self) -> None:
        if not self.is_open:  # the user has opened another library meanwhile
            self.cancel()

    def _take(self, library: Library, slide: Path, is_trained: bool) -> None:
        self.switch_library(library)
        if self._slide.path != slide:
            self._slide.open(slide)
        if not is_trained:
            self._jobs.train("--recipe", "quick")
