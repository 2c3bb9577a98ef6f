"""The library with its menu, the model's state, and the work that is under way."""

from qtpy.QtWidgets import QMenu, QWidget

from napari_shir.api import Status
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import (
    Line,
    button,
    column,
    keep_room_when_hidden,
    pop_up,
    row,
    set_plain_tip,
    small_button,
)
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.viewer.workspace import Workspace
from napari_shir.wording import counted, rough_time


class LibraryBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name, self.state = Line("strong"), Line("quiet")
        self.menu = menu = QMenu(self)
        self.open_slide = menu.addAction("Open slide…")
        self.open_slide_folder = menu.addAction("Open DICOM or Zarr folder…")
        self.open_library = menu.addAction("Open library…")
        self.new_library = menu.addAction("New library…")
        self.open_sample = menu.addAction("Open the sample library")
        menu.addSeparator()
        self.import_cases = menu.addAction("Import cases…")
        self.import_paths = menu.addAction("Import paths…")
        self.export_paths = menu.addAction("Export paths…")
        self.edit_labels = menu.addAction("Labels…")
        self.history = menu.addAction("History…")
        menu.addSeparator()
        self.check = menu.addAction("Check the library…")
        self.back_up = menu.addAction("Back up…")
        menu.addSeparator()
        self.edit_reader = menu.addAction("Reader and blinding…")
        self.opener = button("Library ▾")
        self.opener.clicked.connect(lambda: pop_up(menu, self.opener))
        self.train = button("Train…", "Learn from the archive's diagnoses, or choose a model.")
        self.cancel = small_button("Cancel", "Stop. What is done is kept; the model in use stays.")
        self.index = small_button("Index", "Encode the tissue that cannot be searched yet.")
        self.progress = ThinBar()
        keep_room_when_hidden(self.progress)
        self.state.setMinimumHeight(20)  # as tall with its buttons as without

        layout = column(spacing=1)
        layout.addLayout(row(self.name, self.opener, self.train))
        layout.addLayout(row(self.state, self.cancel, self.index))
        layout.addWidget(self.progress)
        self.setLayout(layout)

    def show_state(self, controller: Controller) -> None:
        workspace, is_blinded = controller.workspace, controller.memory.last.blinded
        activity = workspace.activity if workspace else None
        job, status = (
            (workspace.chores.job, workspace.adviser.status) if workspace else (None, None)
        )
        self.name.set(workspace.library.root.name if workspace else "No library")
        set_plain_tip(self.name, str(workspace.library.root) if workspace else "")
        # Each of these would show labels or file names.
        self.import_cases.setEnabled(not is_blinded)
        transfers = (self.import_paths, self.export_paths, self.back_up)
        for control in (self.train, self.edit_labels, self.history, self.check, *transfers):
            control.setEnabled(workspace is not None and not is_blinded)
        self.cancel.setVisible(job is not None)
        self.index.setVisible(job is None and bool(status and status.pending_cases))
        self.state.setVisible(workspace is not None)
        self.progress.setVisible(activity is not None)
        if activity:
            self.progress.set(activity.done, max(1, activity.total))  # 0 would animate it
        if workspace:
            self.state.set(_state(workspace))
            set_plain_tip(self.state, "" if is_blinded else _details(status))


def _details(status: Status | None) -> str:
    if status is None:
        return ""
    encoder = [f"Encoder: {status.encoder}"] if status.encoder else []
    return "\n".join(encoder + status.problems[:10])


def _state(workspace: Workspace) -> str:
    status, activity = workspace.adviser.status, workspace.activity
    if activity:
        done = f": {activity.done / activity.total:.0%}" if activity.total else "…"
        seconds = job.seconds_left if (job := workspace.chores.job) else None
        return f"{activity.stage}{done}" + (f" · {rough_time(seconds)} left" if seconds else "")
    if status is None:
        return "The model is not answering" if workspace.adviser.problem else "Starting the model…"
    where = f"{'Server' if workspace.uses_server else 'In process'} on {status.device}"
    if not status.ready:
        return f"{where} · {'not ready' if workspace.adviser.problem else 'loading…'}"
    on_reports = "trained on reports" if status.text_model else "untrained"
    parts = [where, "trained" if status.model else on_reports]
    parts.append(counted(status.searchable_cases, "case"))
    if status.unindexed_cases:
        parts = [f"{counted(status.unindexed_cases, 'case')} not indexed"]
    elif status.pending_cases:
        parts = [f"{counted(status.pending_cases, 'case')} partly indexed"]
    if status.problems:
        parts.append(f"{counted(len(status.problems), 'slide')} left out")
    return " · ".join(parts)
