"""An empty dock: the sample library, and importing cases."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_shir.errors import LibraryError
from napari_shir.library import ImportSummary, Library
from napari_shir.library.importing.run import has_cases
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.first_run.import_form import unused_library_folder
from napari_shir.viewer.first_run.import_window import ImportWindow
from napari_shir.viewer.first_run.import_words import summary_words
from napari_shir.viewer.first_run.sample import Sample, is_sample_open, switch_library
from napari_shir.viewer.first_run.welcome import Welcome
from napari_shir.viewer.widgets.forms import connect_all


class FirstRunSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self.welcome, self.sample = Welcome(), Sample(controller)
        self.import_window: ImportWindow | None = None
        self.wants_room = False  # for the welcome, in place of the dock's pages
        self._is_empty = False
        self._lane = controller.lanes.open("welcome")
        controller.library_changed.connect(self._look_for_cases)
        controller.archive_changed.connect(self._look_for_cases)
        self.welcome.reader.editingFinished.connect(self._take_name)
        actions = {
            self.welcome.open_sample: self.open_sample,
            self.welcome.import_cases: self.import_cases,
            self.welcome.open_library: self._choose_library,
            self.welcome.cancel: self.sample.cancel,
        }
        connect_all((offer.clicked, action) for offer, action in actions.items())

    def show_state(self) -> None:
        """Called on every tick."""
        controller, last = self._controller, self._controller.memory.last
        self.sample.tick()
        if window := self.import_window:
            window.show_state()
            if last.blinded:
                window.close()
        has_library, task = controller.workspace is not None, self.sample.task
        is_bare = self._is_empty and controller.stage.layer is None and not controller.is_opening
        if self.wants_room and has_library and not is_bare:
            self._take_name()  # a click on a button leaves the focus in the name
        self.wants_room = not has_library or is_bare or task is not None
        if self.wants_room:
            self.welcome.show_state(has_library, last.reader, last.blinded, task)

    def close_windows(self) -> None:
        """Called when the dock closes."""
        self.sample.cancel()
        if self.import_window:
            self.import_window.close()

    def import_cases(self) -> ImportWindow:
        """Into the open library, unless that is the sample: real cases do not belong there."""
        self._take_name()
        window, workspace = self.import_window, self._controller.workspace
        if window is None or not (window.isVisible() or window.form.is_importing):
            if window:
                window.deleteLater()
            own = (
                workspace.library.root
                if workspace and not is_sample_open(self._controller)
                else None
            )
            window = self.import_window = ImportWindow(own or unused_library_folder(), self._dock)
            window.form.imported.connect(self._take_import)
        window.show()
        window.raise_()
        window.activateWindow()
        return window

    def open_sample(self) -> None:
        self._take_name()
        self.sample.open()

    def _take_name(self) -> None:
        if (name := self.welcome.reader).isModified():
            name.setModified(False)
            self._controller.set_reader(name.text(), self._controller.memory.last.blinded)

    def _choose_library(self) -> None:
        if not (folder := QFileDialog.getExistingDirectory(self._dock, "Open library")):
            return
        if Library.exists(Path(folder)):
            self._controller.open_library(Path(folder))
        else:
            advice = "If it holds slides, choose “Import my cases…”."
            self._controller.warn(LibraryError(f"{folder} is not a library. {advice}"))

    def _take_import(self, library: Library, summary: ImportSummary) -> None:
        if self.import_window:
            self.import_window.hide()
        switch_library(self._controller, library)
        self._controller.refresh()
        self._controller.tell(summary_words(summary))

    def _look_for_cases(self) -> None:
        def take(found: bool) -> None:
            self._is_empty = not found

        if workspace := self._controller.workspace:
            self._lane.submit(partial(has_cases, workspace.library), take, only_if_newest=True)
