"""The library with its menu, the model's state, and the work that is under way."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QAction, QFileDialog, QMenu

from napari_shir.slides import SLIDE_SUFFIXES
from napari_shir.viewer.blinding import Reveals, VisibleState
from napari_shir.viewer.panels import layout
from napari_shir.viewer.panels.host import Panel, PanelHost, resolve
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.state.jobs import LibraryJobs
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.notices import Notices
from napari_shir.viewer.state.slide import CurrentSlide
from napari_shir.viewer.widgets import basics as ui
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.wording import counted, rough_time

_TRAINING = "training.window:TrainingWindow"
_TRAIN_TIP = "Learn from the archive's diagnoses, or choose a model."
_CANCEL_TIP = "Stop. What is done is kept; the model in use stays."


class LibraryBar(Panel):
    """The top of the dock. Its menu is made from `layout.MENU`."""

    reveals = Reveals.NOTHING

    def __init__(
        self,
        host: PanelHost,
        notices: Notices,
        library: CurrentLibrary,
        slide: CurrentSlide,
        jobs: LibraryJobs,
        recommendations: Recommendations,
        visible: VisibleState,
    ) -> None:
        super().__init__()
        self._host, self._library, self._slide = host, library, slide
        self._jobs, self._recommendations, self._visible = jobs, recommendations, visible
        self.name, self.state, self.menu = ui.Line("strong"), ui.Line("quiet"), QMenu(self)
        self.opener = ui.button("Library ▾", on_click=lambda: ui.pop_up(self.menu, self.opener))
        self.train = ui.button("Train…", _TRAIN_TIP, partial(host.open, resolve(_TRAINING)))
        self.cancel = ui.small_button("Cancel", _CANCEL_TIP, jobs.cancel)
        self.index = ui.small_button(
            "Index", "Encode the tissue that cannot be searched yet.", jobs.index
        )
        self.index.clicked.connect(notices.dismiss)  # that it was cancelled
        self.progress = ThinBar()
        self._openers: dict[QAction, type] = {self.train: resolve(_TRAINING)}
        self._fill_menu()
        ui.keep_room_when_hidden(self.progress)
        self.state.setMinimumHeight(20)  # as tall with its buttons as without
        top, below = (
            ui.row(self.name, self.opener, self.train),
            ui.row(self.state, self.cancel, self.index),
        )
        self.setLayout(ui.column(top, below, self.progress, spacing=1))

    def draw(self) -> None:
        library, job, status = (
            self._library.library,
            self._jobs.current,
            self._recommendations.status,
        )
        activity = job.activity if job else status.activity if status else None
        self.name.set(library.root.name if library else "No library")
        ui.set_plain_tip(self.name, str(library.root) if library else "")
        for opener, kind in self._openers.items():
            has_subject = library is not None or not getattr(kind, "needs_library", False)
            opener.setEnabled(has_subject and self._host.allows(kind))
        self.cancel.setVisible(job is not None)
        self.index.setVisible(job is None and bool(status and status.pending_cases))
        self.state.setVisible(library is not None)
        self.progress.setVisible(activity is not None)
        ui.set_plain_tip(self.state, self._visible.model_details)
        if activity:
            self.progress.set(activity.done, max(1, activity.total))  # 0 would animate it
            done = f": {activity.done / activity.total:.0%}" if activity.total else "…"
            left = f" · {rough_time(job.seconds_left)} left" if job and job.seconds_left else ""
            self.state.set(f"{activity.stage}{done}{left}")
        else:
            self.state.set(self._model_state())

    def _model_state(self) -> str:
        status, problem = self._recommendations.status, self._recommendations.problem
        if status is None:
            return "The model is not answering" if problem else "Starting the model…"
        where = f"{'Server' if self._library.uses_server else 'In process'} on {status.device}"
        if not status.ready:
            return f"{where} · {'not ready' if problem else 'loading…'}"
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

    def _fill_menu(self) -> None:
        ui.action(self.menu, "Open slide…", self._choose_slide)
        ui.action(self.menu, "Open DICOM or Zarr folder…", self._choose_slide_folder)
        ui.action(self.menu, "Open library…", partial(self._choose_library, create=False))
        ui.action(self.menu, "New library…", partial(self._choose_library, create=True))
        for position, group in enumerate(layout.MENU):
            if position:
                self.menu.addSeparator()
            for title, entry in group.items():
                module, _, name = entry.partition(":")
                name, _, method = name.partition(".")
                kind = resolve(f"{module}:{name}")
                open_it = partial(self._host.open, kind, method=method or "present")
                self._openers[ui.action(self.menu, title, open_it)] = kind

    def _choose_slide(self) -> None:
        kinds = f"Slides ({' '.join(f'*{suffix}' for suffix in SLIDE_SUFFIXES)});;All (*)"
        if path := QFileDialog.getOpenFileName(self, "Open slide", "", kinds)[0]:
            self._slide.open(Path(path))

    def _choose_slide_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a slide's folder"):
            self._slide.open(Path(folder))

    def _choose_library(self, create: bool) -> None:
        title = "Choose a folder for the new library" if create else "Open library"
        if folder := QFileDialog.getExistingDirectory(self, title):
            self._library.open(Path(folder), create)
