"""The sample library: drawn once into the user's data folder, then opened and trained."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import napari
import numpy as np
import platformdirs

from napari_shir.library import Library
from napari_shir.progress import Progress
from napari_shir.samples.cohort import (
    HEIGHT_PX,
    LIBRARY_NAME,
    SLIDES_NAME,
    UNSEEN_NAME,
    WIDTH_PX,
    build_sample_library,
    write_unseen_slide,
)
from napari_shir.samples.fields import MPP
from napari_shir.slides import open_slide
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented
from napari_shir.viewer.background.tasks import Task
from napari_shir.viewer.napari_reader import LayerData, show_scale_bar, slide_layer

_BLANK_KEY = "shir_blank"  # in the metadata of the layer that stands in for the slide
_BLANK_STEP_PX = 16

Made = TypeVar("Made")


def sample_folder() -> Path:
    """Return the folder that holds the sample's slides and its library."""
    return platformdirs.user_data_path("napari-shir", appauthor=False) / "sample"


def sample_root() -> Path:
    """Return the sample library's own folder."""
    return (sample_folder() / LIBRARY_NAME).resolve()


def open_sample() -> list[LayerData]:
    """Answer napari's File > Open Sample.

    napari waits for a layer, and drawing a slide takes seconds. So the first time it gets a blank
    one, which the dock replaces.
    """
    slides = sample_folder() / SLIDES_NAME
    if viewer := napari.current_viewer():
        frame, dock = viewer.window.add_plugin_dock_widget("napari-shir", "Similar cases")
        frame.show()
        sample = dock.host.get(SampleLibrary)
        sample.switch_library(Library(sample_root()))
        dock.models.slide.close()
        # Only once the layer is there: the drawing would slow napari while it waits for that.
        dock.models.loop.call_soon(sample.open_slide_first)
        if not (slides / UNSEEN_NAME).exists():
            return [_blank_layer()]
        show_scale_bar(viewer)
    return [slide_layer(open_slide(write_unseen_slide(slides)))]


def _blank_layer() -> LayerData:
    """Bare glass of the slide's size, so that the camera is in place for the slide."""
    glass = np.full((HEIGHT_PX // _BLANK_STEP_PX, WIDTH_PX // _BLANK_STEP_PX, 3), 242, np.uint8)
    settings = {
        "name": "Drawing the sample…",
        "rgb": True,
        "scale": (_BLANK_STEP_PX * MPP,) * 2,
        "units": ("um", "um"),
        "metadata": {_BLANK_KEY: True},
    }
    return glass, settings, "image"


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
        loop.watch(self._remove_blank, self, slide)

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

        self._start(build, lambda built: self._take(*built))

    def open_slide_first(self) -> None:
        """Show the slide to browse as soon as it is drawn, and then do as `open` does."""

        def draw(progress: Progress) -> Path:
            file = write_unseen_slide(sample_folder() / SLIDES_NAME)
            progress("Opening the sample's slide", 0, 0)  # the last chance to cancel
            return file.resolve()

        def show(file: Path) -> None:
            self._show(file)
            self.open()

        self._start(draw, show)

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

    def _start(self, work: Callable[[Progress], Made], take: Callable[[Made], None]) -> None:
        if self.task is None:
            failed = self._loop.failed.emit
            self._task = self._tasks.start("Preparing the sample", work, take, failed)
            self._loop.watch(self.notify, self._task)

    def _show(self, slide: Path) -> None:
        if self._slide.path != slide:
            self._slide.open(slide)

    def _remove_blank(self) -> None:
        is_coming = self.task or self._slide.is_opening
        if self._task and (self._slide.layer is not None or not is_coming):
            layers = self._slide.viewer.layers
            for layer in [layer for layer in layers if _BLANK_KEY in layer.metadata]:
                layers.remove(layer)

    def _give_way(self) -> None:
        if not self.is_open:  # the user has opened another library meanwhile
            self.cancel()

    def _take(self, library: Library, slide: Path, is_trained: bool) -> None:
        self.switch_library(library)
        self._show(slide)
        if not is_trained:
            self._jobs.train("--recipe", "quick")
