"""Checking and backing up the library."""

from pathlib import Path

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_shir.errors import ShirError
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.upkeep.caretaker import Caretaker
from napari_shir.viewer.upkeep.window import UpkeepWindow


class UpkeepSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self.caretaker = Caretaker(controller)
        self.window: UpkeepWindow | None = None
        self._awaits_outcome = False
        controller.library_changed.connect(self._hide)

    def show_state(self) -> None:
        """Called on every tick. A job goes on when its window is closed."""
        controller, caretaker = self._controller, self.caretaker
        if controller.memory.last.blinded:  # it shows file names
            self._hide()
        has_ended = self._awaits_outcome and caretaker.job is None
        self._awaits_outcome = caretaker.job is not None
        if self.window and self.window.isVisible():
            self.window.show_state()
        elif has_ended and caretaker.has_failed:
            controller.warn(ShirError(caretaker.message))
        elif has_ended:
            controller.tell(caretaker.message)

    def close_windows(self) -> None:
        """Called when the dock closes. A job goes on."""
        self._hide()

    def check(self) -> None:
        self.caretaker.check()
        self._present()

    def back_up(self) -> None:
        if not self.caretaker.job:
            if not (folder := self._choose("Where to put the backup, best on another drive")):
                return
            self.caretaker.back_up(folder)
        self._present()

    def _find_slides(self) -> None:
        if folder := self._choose("A folder that holds the slides"):
            self.caretaker.check(folder)
            self._present()

    def _choose(self, title: str) -> Path | None:
        folder = QFileDialog.getExistingDirectory(self._dock, title)
        return Path(folder) if folder else None

    def _present(self) -> None:
        if self.caretaker.job is None:  # no library is open
            return
        if self.window is None:
            self.window = UpkeepWindow(self.caretaker, self._dock)
            self.window.find_slides.clicked.connect(lambda: self._find_slides())
        self._awaits_outcome = True
        self.window.show()
        self.window.raise_()
        self.window.show_state()

    def _hide(self) -> None:
        if self.window:
            self.window.hide()
