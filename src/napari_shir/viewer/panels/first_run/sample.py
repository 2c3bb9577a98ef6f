"""The sample library: drawn once into the user's data folder, then opened and trained."""

from pathlib import Path

import platformdirs

from napari_shir.library import Library
from napari_shir.progress import Progress
from napari_shir.samples.library import LIBRARY_NAME, build_sample_library
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.task import Task


def sample_folder() -> Path:
    return platformdirs.user_data_path("napari-shir", appauthor=False) / "sample"


def sample_root() -> Path:
    return (sample_folder() / LIBRARY_NAME).resolve()


def is_sample_open(controller: Controller) -> bool:
    return controller.workspace is not None and controller.workspace.library.root == sample_root()


def switch_library(controller: Controller, library: Library) -> None:
    """No real slide is carried into the sample library, and no synthetic one out of it."""
    if controller.workspace and controller.workspace.library.root == library.root:
        return
    if is_sample_open(controller) or library.root == sample_root():
        controller.stage.clear()
        controller.stage.follow_layers()
    controller.use_library(library)


class Sample:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.task: Task | None = None
        controller.library_changed.connect(self._give_way)

    def open(self) -> None:
        def build(progress: Progress) -> tuple[Library, Path, bool]:
            library, cohort = build_sample_library(sample_folder(), progress)
            progress("Opening the sample library", 0, 0)  # the last chance to cancel
            return library, cohort.unseen_slide.resolve(), bool(library.state().active_model)

        if self.task is None:
            self.task = Task(
                "Preparing the sample", build, lambda b: self._take(*b), self._controller.warn
            )

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def tick(self) -> None:
        if self.task:
            self.task.collect()
            self.task = self.task if self.task.is_running else None

    def _give_way(self) -> None:
        if not is_sample_open(self._controller):
            self.cancel()

    def _take(self, library: Library, slide: Path, is_trained: bool) -> None:
        controller = self._controller
        switch_library(controller, library)
        if controller.stage.path != slide:
            controller.open_slide(slide)
        if controller.workspace and not is_trained:
            controller.workspace.chores.train("--recipe", "quick")
