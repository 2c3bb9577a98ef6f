"""Decides what the training window and its nudge show. It knows no Qt, and never waits."""

from dataclasses import dataclass
from functools import partial

from psygnal import Signal

from napari_shir.api.training import TrainReport
from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.cases.label_counts import (
    ENOUGH_PATIENTS,
    FEWEST_TO_CHECK,
    LabelCount,
    LabelCounts,
    count_labels,
)
from napari_shir.library.models.store import EncoderUse, StoredModel, delete_model, stored_models
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.job import Job
from napari_shir.wording import counted

_FEWEST_NEW = 10  # readings or cases, before training again is worth a word
_NEW_SHARE = 0.1  # of the cases that the library had


@dataclass(frozen=True)
class Stock:
    """What a library has to learn from, and what it has learned."""

    census: LabelCounts
    models: list[StoredModel]

    @classmethod
    def of(cls, library: Library) -> "Stock":
        return cls(count_labels(library), stored_models(library))

    @property
    def encoder_in_use(self) -> EncoderUse | None:
        summaries = (model.summary for model in self.models if model.in_use and model.summary)
        return next((summary.encoder for summary in summaries if summary.encoder), None)


def shortage(count: LabelCount) -> str:
    if count.patients < FEWEST_TO_CHECK:
        return "too few"
    return "few" if count.patients < ENOUGH_PATIENTS else ""


def readiness(census: LabelCounts) -> str:
    if not census.can_train:
        return "Training needs cases with at least two different diagnoses."
    total = f"{counted(census.cases, 'case')}, {counted(census.readings, 'reading')}."
    if not any(map(shortage, census.labels)):
        return total
    return (
        f"{total} A label with fewer than {ENOUGH_PATIENTS} patients is learned poorly, and one "
        f"with fewer than {FEWEST_TO_CHECK} cannot be checked."
    )


def nudge(stock: Stock, dismissed: LabelCounts | None = None) -> str | None:
    """Counted from the last run, so that a model that was held back is not asked for again."""
    census = stock.census
    runs = [model.summary for model in stock.models if model.summary]
    if dismissed and not _has_grown(census, dismissed.cases, dismissed.readings):
        return None
    if all(model.is_untrained for model in stock.models):
        return "Enough cases to train now." if census.can_validate else None
    last = max(runs, key=lambda summary: summary.created, default=None)
    if last is None or not _has_grown(census, last.library_cases, last.library_readings):
        return None
    readings, cases = census.readings - last.library_readings, census.cases - last.library_cases
    news = counted(readings, "new reading") if readings >= cases else counted(cases, "new case")
    return f"{news} to learn."


def _has_grown(census: LabelCounts, cases: int, readings: int) -> bool:
    new = max(census.cases - cases, census.readings - readings)
    return new >= max(_FEWEST_NEW, _NEW_SHARE * cases)


class Coach:
    changed = Signal()  # the stock, the result or the problem

    def __init__(self, controller: Controller) -> None:
        self.stock: Stock | None = None
        self.run: Job | None = None  # the last training, also after it has ended
        self.report: TrainReport | None = None
        self.problem: str | None = None  # of the last deletion
        self.is_watched = False  # whether the window is there to show how a run ends
        self._controller = controller
        self._switch: Job | None = None
        self._dismissed: LabelCounts | None = None
        self._nudge: str | None = None
        self._counts = controller.lanes.open("census")
        self._deletions = controller.lanes.open("models", saves=True)
        controller.library_changed.connect(self._follow_library)
        controller.archive_changed.connect(self.take_stock)
        self._follow_library()

    @property
    def job(self) -> Job | None:
        """The training or the switch that is under way."""
        workspace = self._controller.workspace
        return (workspace.chores.training or workspace.chores.switching) if workspace else None

    @property
    def nudge(self) -> str | None:
        return None if self.job or self._controller.memory.last.blinded else self._nudge

    @property
    def models_problem(self) -> str | None:
        return self.problem or (self._switch.failure if self._switch else None)

    def dismiss_nudge(self) -> None:
        """Until as much again has come in."""
        self._dismissed, self._nudge = self.stock.census if self.stock else None, None

    def take_stock(self) -> None:
        if workspace := self._controller.workspace:
            self._counts.submit(
                lambda: Stock.of(workspace.library), self._take, only_if_newest=True
            )

    def train(self, recipe: str, encoder: str = "", scale: float | None = None) -> None:
        """With no encoder or scale, those of the model in use are kept."""
        if (workspace := self._controller.workspace) and self.job is None:
            chosen = {"recipe": recipe, "encoder": encoder.strip(), "scale": scale}
            workspace.chores.train(*(f"--{key}={value}" for key, value in chosen.items() if value))
            self.run, self.report = workspace.chores.training, None
            self.changed.emit()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def use(self, model: StoredModel) -> None:
        if (workspace := self._controller.workspace) and self.job is None:
            workspace.chores.use_model(model.name)
            self._switch, self.problem = workspace.chores.switching, None

    def delete(self, model: StoredModel) -> None:
        def refuse(error: ShirError) -> None:
            self.problem = str(error)
            self.take_stock()

        if (workspace := self._controller.workspace) and self.job is None:
            self._switch = self.problem = None
            work = partial(delete_model, workspace.library, model.name)
            self._deletions.submit(work, lambda _: self.take_stock(), refuse)

    def _follow_library(self) -> None:
        self.stock = self.run = self.report = self.problem = None
        self._switch = self._dismissed = self._nudge = None
        if workspace := self._controller.workspace:
            self.run = workspace.chores.training  # left running when this library was last open
            workspace.chores.trained.connect(self._take_report)
            workspace.chores.ended.connect(self.take_stock)  # a model held back changes no state
        self.take_stock()
        self.changed.emit()

    def _take(self, stock: Stock) -> None:
        self._nudge = nudge(stock, self._dismissed)
        if stock != self.stock:
            self.stock = stock
            self.changed.emit()

    def _take_report(self, report: TrainReport) -> None:
        self.report, self._nudge = report, None
        if not self.is_watched:
            self._controller.tell(f"{report.summary()} Train… has the details.")
        self.changed.emit()
