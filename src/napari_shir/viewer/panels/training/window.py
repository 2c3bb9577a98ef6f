"""The training window. Reading goes on beside it, and closing it stops nothing."""

from qtpy.QtWidgets import QDialog, QTabWidget, QVBoxLayout, QWidget

from napari_shir.viewer.job import Job
from napari_shir.viewer.training.coach import Coach
from napari_shir.viewer.training.models_page import ModelsPage
from napari_shir.viewer.training.train_page import TrainPage
from napari_shir.viewer.widgets.basics import Line, button, keep_room_when_hidden, row
from napari_shir.viewer.widgets.forms import drop_default_buttons
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.wording import rough_time

_STYLE = "QTabWidget { border: none; } QTabBar::tab { padding: 3px 18px; min-width: 60px; }"


class TrainingWindow(QDialog):
    def __init__(self, coach: Coach, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Training")
        self.setStyleSheet(_STYLE)
        self.resize(940, 600)
        self._coach = coach
        self.train, self.models, self.tabs = TrainPage(coach), ModelsPage(coach), QTabWidget()
        self.tabs.addTab(self.train, "Train")
        self.tabs.addTab(self.models, "Models")
        self.activity, self.progress = Line(), ThinBar()
        keep_room_when_hidden(self.progress)
        self.cancel = button("Cancel", "Stop. What is encoded is kept; the model in use stays.")
        self.dismiss = button("Close", "Whatever is running goes on.")
        layout = QVBoxLayout(self)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.progress)
        layout.addLayout(row(self.activity, self.cancel, self.dismiss))
        drop_default_buttons(self)
        self.cancel.clicked.connect(lambda: coach.cancel())
        self.dismiss.clicked.connect(self.close)
        coach.changed.connect(self.show_changes)
        self.show_changes()

    def show_changes(self) -> None:
        self.train.show_changes()
        self.models.show_changes()
        self.show_state()

    def show_state(self) -> None:
        job = self._coach.job
        self.train.show_state()
        self.models.show_state()
        self.cancel.setVisible(job is not None)
        self.progress.setVisible(job is not None)
        self.activity.set(_activity(job) if job else "")
        if job:
            self.progress.set(job.activity.done, job.activity.total)


def _activity(job: Job) -> str:
    left = f" About {rough_time(job.seconds_left)} left of this stage." if job.seconds_left else ""
    return f"{job.activity.stage}…{left} You can close this window and go on reading."
