"""What the case's window and the labels' window share: they show the library, and change it."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QDialog, QWidget

from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import Banner, place_beside
from napari_shir.viewer.widgets.forms import drop_default_buttons


class LibraryWindow(QDialog):
    """It follows the library while it is open, and closes when blinding begins."""

    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self.message = Banner()
        self._controller, self._dock = controller, dock
        self._lane = controller.lanes.open("edits", saves=True)
        self._is_wanted, self._task = False, ""
        controller.archive_changed.connect(self._reload)
        controller.library_changed.connect(self.dismiss)
        controller.reading_changed.connect(self._follow_blinding)

    def present(self, task: str = "") -> None:
        """It appears once it has something to show. A `task` stays on show until it closes."""
        if self._controller.memory.last.blinded:
            self._controller.tell("Cases and labels are not shown in blinded mode.")
        elif self._controller.workspace:
            self._is_wanted, self._task = True, task
            self.message.say(task)
            self._reload()
            self.raise_()

    def dismiss(self) -> None:
        self._is_wanted = False
        self._lane.drop_newest()
        for question in self.findChildren(QDialog):
            question.reject()
        self.hide()

    def reject(self) -> None:
        super().reject()
        self.dismiss()

    def _reader(self) -> Callable[[Library], Any]:
        """Reads what `_draw` needs, off the Qt thread. With None, the window closes."""
        raise NotImplementedError

    def _draw(self, facts: Any) -> None:
        raise NotImplementedError

    def _change(
        self, act: Callable[[Library], object], then: Callable[[], object] = lambda: None
    ) -> None:
        def done(_result: object) -> None:
            self.message.say(self._task)
            then()
            self._controller.refresh()

        def refuse(error: ShirError) -> None:
            if self.isVisible():
                self.message.say(str(error), is_error=True)
            else:
                self._controller.warn(error)

        if workspace := self._controller.workspace:
            self._lane.submit(lambda: act(workspace.library), done, refuse)

    def _reload(self) -> None:
        if self._is_wanted and (workspace := self._controller.workspace):
            read = self._reader()
            self._lane.submit(lambda: read(workspace.library), self._take, only_if_newest=True)

    def _take(self, facts: Any) -> None:
        if facts is None:
            self.dismiss()
            return
        self._draw(facts)
        if not self.isVisible():
            drop_default_buttons(self)
            place_beside(self, self._dock)
            self.show()

    def _follow_blinding(self) -> None:
        if self._controller.memory.last.blinded:
            self.dismiss()
