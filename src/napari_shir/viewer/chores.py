"""A library's long work: indexing, which starts by itself, training, and switching models."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from psygnal import Signal

from napari_shir.api import Status
from napari_shir.api.training import TrainReport
from napari_shir.errors import ShirError, SlideError
from napari_shir.library.library import LibraryState
from napari_shir.viewer.job import Job
from napari_shir.viewer.lanes import Lane
from napari_shir.wording import counted


class Chores:
    trained = Signal(TrainReport)
    ended = Signal()  # any job, however it went
    told = Signal(str)
    failed = Signal(ShirError)

    def __init__(self, root: Path) -> None:
        self.training: Job | None = None
        self.switching: Job | None = None
        self.indexing: Job | None = None
        self._root = root
        self._was_asked = False  # for the indexing
        self._state: LibraryState | None = None
        self._indexed: LibraryState | None = None  # for which indexing last started by itself
        self._training_lane = Lane("training", self.failed.emit)
        self._indexing_lane = Lane("indexing", self.failed.emit)

    @classmethod
    def of(cls, root: Path) -> "Chores":
        """With any job that was left running when this library was last open."""
        return _left_running.pop(root, None) or cls(root)

    @property
    def users_job(self) -> Job | None:
        """One that did not start by itself, and so must not end by itself."""
        return self.training or self.switching or (self.indexing if self._was_asked else None)

    @property
    def job(self) -> Job | None:
        return self.training or self.switching or self.indexing

    def train(self, *options: str) -> None:
        """`options` are those of `shir train`, which indexes whatever it needs itself."""
        if not (self.training or self.switching):
            self.cancel()
            self.training = Job("Training", "train", self._root, *options)
            self._follow(self.training, self._training_lane, self._take_model)

    def use_model(self, name: str) -> None:
        """The model in use serves until this one's index is complete."""
        if not (self.training or self.switching):
            self.cancel()
            self.switching = Job("Switching models", "models", self._root, f"--use={name}")
            self._follow(self.switching, self._training_lane, self._take_switch)

    def index(self, was_asked: bool = True) -> None:
        if self.job is None:
            self._was_asked = was_asked
            self.indexing = Job("Indexing", "index", self._root)
            self._follow(self.indexing, self._indexing_lane, self._take_index)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def tick(self, status: Status | None, state: LibraryState | None) -> None:
        self._state = state
        self._training_lane.collect()
        self._indexing_lane.collect()
        # Once for each state: a run that was cancelled, or met a bad slide, must not start again.
        if status and status.pending_cases and self.job is None and state != self._indexed:
            self._indexed = state
            self.index(was_asked=False)

    def close(self) -> None:
        """A job that the user started goes on."""
        if self.indexing and not self._was_asked:
            self.indexing.cancel()
        if self.users_job and self._root not in _left_running:
            for signal in (self.trained, self.ended, self.told, self.failed):
                signal.disconnect()
            _left_running[self._root] = self
            return
        self._training_lane.close()
        self._indexing_lane.close()

    def _follow(self, job: Job, lane: Lane, take: Callable[[bytes], None]) -> None:
        def end(outcome: bytes | ShirError | None) -> None:
            self.training = None if job is self.training else self.training
            self.switching = None if job is self.switching else self.switching
            self.indexing = None if job is self.indexing else self.indexing
            if isinstance(outcome, ShirError):
                self.failed.emit(outcome)
            elif outcome is not None:
                take(outcome)
            elif self.job is None:
                self._indexed = self._state  # it may have changed since the job began
                self.told.emit(f"{job.title} was cancelled.")
            self.ended.emit()

        lane.submit(job.wait, end, end)

    def _take_model(self, result: bytes) -> None:
        self.trained.emit(TrainReport.model_validate_json(result))

    def _take_switch(self, _result: bytes) -> None:
        self.told.emit("The chosen model is now in use.")

    def _take_index(self, result: bytes) -> None:
        if problems := json.loads(result)["problems"]:
            left_out = counted(len(problems), "slide")
            self.failed.emit(SlideError(f"Indexing left out {left_out}. {problems[0]}"))


_left_running: dict[Path, Chores] = {}  # by library; they outlast the dock


def left_jobs() -> list[Job]:
    """Those that go on in libraries that have been closed."""
    return [job for chores in _left_running.values() if (job := chores.users_job)]


def collect_left_chores() -> Iterator[str]:
    """A sentence for each of those that has ended since the last call."""
    for root, chores in list(_left_running.items()):
        job = chores.users_job
        chores.tick(None, None)
        if job and chores.users_job is None:
            _left_running.pop(root).close()
            outcome = "has finished." if job.succeeded else f"has stopped. {job.failure or ''}"
            yield f"{job.title} in {root.name} {outcome}".strip()
