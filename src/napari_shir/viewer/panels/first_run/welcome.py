"""What an empty dock offers."""

from functools import partial
from pathlib import Path

from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QLineEdit, QWidget

from napari_shir.errors import LibraryError
from napari_shir.library import Library
from napari_shir.library.importing.run import has_cases
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented, WorkQueue
from napari_shir.viewer.panels.first_run.import_window import CaseImportWindow
from napari_shir.viewer.panels.first_run.sample import SampleLibrary
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.forms import choose_folder
from napari_shir.viewer.widgets.progress_bars import TaskBar

_INTRODUCTION = (
    "As you read a slide, this panel shows the diagnosed cases that look most like it. They come "
    "from a library of cases, and no slide or report leaves this computer."
)
_EMPTY = "This library has no cases yet, so there is nothing to recommend."
_SAMPLE = "Made-up colon slides, drawn by this computer. They are no patient's tissue."
_IMPORT = "From a spreadsheet of slides and diagnoses, or a folder of slides."
_OPEN = "One that you or a colleague made earlier."
_DRAWING = (
    "The sample's slides are made up: this computer draws them, once, and then learns from "
    "them. They show how the plugin works, not how well."
)


class WelcomeState(Evented):
    """Knows whether the dock has anything to show: a library with cases, or a slide in one."""

    def __init__(
        self, loop: models.EventLoop, library: models.CurrentLibrary, slide: models.CurrentSlide
    ) -> None:
        self.has_cases = True  # until it is known, so that the welcome does not flash up
        self._loop, self._library, self._slide, self._checks = loop, library, slide, WorkQueue(loop)
        library.opened.connect(self._look_for_cases)
        library.edited.connect(self._look_for_cases)
        loop.watch(self.notify, library, slide)

    @property
    def has_library(self) -> bool:
        """Whether a library is open."""
        return self._library.library is not None

    @property
    def is_dock_empty(self) -> bool:
        """Whether the dock's tabs would have nothing to show."""
        has_slide = self._slide.layer is not None or self._slide.is_opening
        return not (self.has_library and (self.has_cases or has_slide))

    def open_library(self, folder: Path) -> None:
        """Open a library, or else say what to do with a folder of slides."""
        if Library.exists(folder):
            self._library.open(folder)
        else:
            advice = "If it holds slides, choose “Import my cases…”."
            self._loop.failed.emit(LibraryError(f"{folder} is not a library. {advice}"))

    def _look_for_cases(self) -> None:
        if library := self._library.library:
            take = partial(setattr, self, "has_cases")
            self._checks.submit_latest(partial(has_cases, library), take)


class Welcome(Panel):
    """Offers three ways to a library and asks the reader's name, in place of the dock's tabs."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        host: PanelHost,
        preferences: models.Preferences,
        reading: models.CurrentReading,
        sample: SampleLibrary,
        state: WelcomeState,
    ) -> None:
        super().__init__()
        self._host, self._preferences, self._reading = host, preferences, reading
        self._sample, self._state = sample, state
        self.open_sample = ui.button("Try the sample library")
        self.import_cases = ui.button("Import my cases…")
        choose = partial(choose_folder, self, "Open library", state.open_library)
        self.open_library = ui.button("Open a library…", on_click=choose)
        self.reader, self.progress = QLineEdit(), TaskBar()
        self._introduction = ui.label(wrap=True)
        self.cancel = ui.button("Cancel", on_click=sample.cancel)
        self.reader.editingFinished.connect(self._take_name)
        for offer in (self.open_sample, self.import_cases):  # a click leaves the focus in the name
            offer.clicked.connect(self._take_name)
        self.open_sample.clicked.connect(lambda: sample.open())
        self.import_cases.clicked.connect(lambda: host.open(CaseImportWindow))

        choices: list[ui.Part] = []
        offers = {self.open_sample: _SAMPLE, self.import_cases: _IMPORT, self.open_library: _OPEN}
        for offer, explanation in offers.items():
            offer.setMinimumHeight(30)
            choices += [offer, ui.label(explanation, "quiet", wrap=True), 12]
        waiting = (ui.label(_DRAWING, wrap=True), self.progress, ui.row(QWidget(), self.cancel))
        self._choices = ui.holder(ui.column(*choices, spacing=3))
        self._waiting = ui.holder(ui.column(*waiting, spacing=12))
        name_note = ui.label("It is kept with each slide that you read.", "quiet", wrap=True)
        name = ui.column(ui.row(ui.label("My name"), self.reader, stretch=1), name_note, spacing=3)
        parts = (self._introduction, self._choices, self._waiting, name, ui.SPARE)
        self.setLayout(ui.column(*parts, spacing=16, margins=(4, 12, 4, 0)))

    def draw(self) -> None:
        """Show the offers or the sample's progress, or hide once the dock has more to show."""
        task, reader = self._sample.task, self._preferences.current.reader
        is_empty = self._state.has_library and task is None
        self._introduction.setText(_EMPTY if is_empty else _INTRODUCTION)
        self._choices.setVisible(task is None)
        self._waiting.setVisible(task is not None)
        self.progress.show_task(task)
        self.import_cases.setEnabled(self._host.allows(CaseImportWindow))
        if not self.reader.isModified() and self.reader.text() != reader:
            self.reader.setText(reader)
        self.setVisible(self._state.is_dock_empty or task is not None)

    def hideEvent(self, event: QHideEvent) -> None:
        self._take_name()

    def _take_name(self) -> None:
        if self.reader.isModified():
            self.reader.setModified(False)
            self._reading.set_reader(self.reader.text())
