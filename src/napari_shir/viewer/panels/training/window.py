"""The training window with its Models tab, and the dock's banner that offers to open it."""

from qtpy.QtWidgets import QTabWidget, QWidget

from napari_shir.library.models.store import HEADINGS, StoredModel
from napari_shir.viewer.background.tasks import Job
from napari_shir.viewer.panels.host import Panel, PanelHost, Window
from napari_shir.viewer.panels.training.state import TrainingState
from napari_shir.viewer.panels.training.train_page import TrainPage
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.viewer.widgets.table import ChoiceTable
from napari_shir.wording import rough_time

_STYLE = "QTabWidget { border: none; } QTabBar::tab { padding: 3px 18px; min-width: 60px; }"
_CANCEL_TIP = "Stop. What is encoded is kept; the model in use stays."
_ABOUT = (
    "The model in use goes on answering until the chosen one has indexed the archive. Each "
    "validation is of its own day, so two of them may be on different cases."
)
_DELETION = "Delete the model of {}? It can only be had again by training."


class TrainingWindow(Window):
    """The Train and Models tabs, over the progress of whichever job they have started.

    Closing it stops nothing.
    """

    def __init__(self, training: TrainingState) -> None:
        super().__init__(windowTitle="Training", styleSheet=_STYLE)
        self.resize(940, 600)
        self._training, self._is_placed = training, False
        self.train, self.models, self.tabs = TrainPage(training), ModelsPage(training), QTabWidget()
        self.tabs.addTab(self.train, "Train")
        self.tabs.addTab(self.models, "Models")
        self.activity, self.progress = ui.Line(), ThinBar()
        ui.keep_room_when_hidden(self.progress)
        self.cancel = ui.button("Cancel", _CANCEL_TIP, training.cancel)
        self.close_button = ui.button("Close", "Whatever is running goes on.", self.close)
        foot = ui.row(self.activity, self.cancel, self.close_button)
        self.stack(self.tabs, self.progress, foot, fill=[self.tabs])
        self.drop_default_buttons()
        self.finished.connect(lambda: setattr(training, "is_window_open", False))

    def present(self) -> None:
        """Read the counts and the models again, and open: beside the dock the first time."""
        if not self._is_placed:  # after that it stays where the user has put it
            self.place_beside_dock()
        self._is_placed = self._training.is_window_open = True
        self._training.reload()  # a command may have deleted a model
        super().present()

    def draw(self) -> None:
        """Draw both tabs, and the progress of any job."""
        job = self._training.job
        self.train.draw()
        self.models.draw()
        self.cancel.setVisible(job is not None)
        self.progress.setVisible(job is not None)
        self.activity.set(_activity(job) if job else "")
        if job:
            self.progress.set(job.activity.done, job.activity.total)


class ModelsPage(QWidget):
    """The training window's Models tab."""

    def __init__(self, training: TrainingState) -> None:
        super().__init__()
        self._training = training
        self._models: dict[tuple[str, str], StoredModel] = {}
        figures = [HEADINGS.index(name) for name in ("µm/px", "Cases")]
        self.table = ChoiceTable(HEADINGS, figures, wide=HEADINGS.index("Encoder"))
        self.details, self.problem = ui.label("", "quiet", wrap=True), ui.Banner()
        self.use = ui.button("Use this model", on_click=self._use)
        self.delete = ui.button("Delete…", on_click=self._ask_to_delete)
        parts = (self.table, self.problem, ui.row(self.details, self.delete, self.use))
        self.setLayout(ui.column(*parts, spacing=8, fill=[self.table], margins=(0, 6, 0, 0)))
        self.table.choice_changed.connect(self._draw_choice)

    def draw(self) -> None:
        """List the models, with the one in use in bold."""
        models = self._training.overview.models if self._training.overview else []
        if models != list(self._models.values()):
            self._models = {(model.kind, model.name): model for model in models}
            in_use = [number for number, model in enumerate(models) if model.in_use]
            self.table.offer({key: model.cells() for key, model in self._models.items()}, in_use)
        self._draw_choice()
        self.problem.say(self._training.models_problem, is_error=True)

    def _draw_choice(self) -> None:
        model = self._models.get(self.table.chosen)
        is_free = model is not None and not model.in_use and self._training.job is None
        self.use.setEnabled(is_free)
        self.delete.setEnabled(bool(is_free and model and not model.is_untrained))
        self.details.setText(_details(model) if model else _ABOUT)

    def _use(self) -> None:
        self._training.use(self._models[self.table.chosen])

    def _ask_to_delete(self) -> None:
        model = self._models[self.table.chosen]
        question = _DELETION.format(model.cells()[0] if model.summary else model.name)
        ui.confirm(self, question, "Delete", lambda: self._training.delete(model))


class TrainingSuggestion(Panel):
    """Offers to train, unless the training window is open or a run is under way."""

    def __init__(self, host: PanelHost, training: TrainingState) -> None:
        super().__init__()
        self._training = training
        self.accept = ui.small_button("Train…", on_click=lambda: host.open(TrainingWindow))
        self.decline = ui.small_button("×", "Not now.", training.dismiss_suggestion)
        self.banner = ui.Banner(self.accept, self.decline)
        self.banner.layout().setContentsMargins(8, 2, 4, 2)
        self.setLayout(ui.column(self.banner))

    def draw(self) -> None:
        """Show why training is worthwhile now, or else hide."""
        training = self._training
        text = None if training.job or training.is_window_open else training.suggestion
        self.banner.say(text)
        self.setVisible(bool(text))


def _details(model: StoredModel) -> str:
    if model.is_untrained:
        return f"Ranks {model.kind} by their likeness alone, and learns nothing from diagnoses."
    if (summary := model.summary) is None:
        return f"{model.name}. Its description is missing or damaged."
    parts = [f"{model.name}."]
    if summary.encoder:
        parts.append(f"Encoder's licence: {summary.encoder.licence}.")
    if summary.held_back:
        parts.append(f"It failed its checks. {summary.held_back}")
    return " ".join(parts)


def _activity(job: Job) -> str:
    left = f" About {rough_time(job.seconds_left)} left of this stage." if job.seconds_left else ""
    return f"{job.activity.stage}…{left} You can close this window and go on reading."
