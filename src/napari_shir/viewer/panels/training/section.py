"""Training from the dock, and the choice of model."""

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from napari_shir.viewer.controller import Controller
from napari_shir.viewer.training.coach import Coach
from napari_shir.viewer.training.window import TrainingWindow
from napari_shir.viewer.widgets.basics import Banner, place_beside, small_button


class TrainingSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self.coach = Coach(controller)
        self.window: TrainingWindow | None = None
        self.accept, self.dismiss = small_button("Train…"), small_button("×", "Not now.")
        self.nudge = Banner(self.accept, self.dismiss)
        self.nudge.layout().setContentsMargins(8, 2, 4, 2)
        self.accept.clicked.connect(lambda: self.open())
        self.dismiss.clicked.connect(lambda: self.coach.dismiss_nudge())

    def show_state(self) -> None:
        """Called on every tick."""
        if self._controller.memory.last.blinded:  # the window shows the labels
            self.close_windows()
        self.coach.is_watched = self.window is not None and self.window.isVisible()
        self.nudge.say(None if self.coach.is_watched else self.coach.nudge)
        if self.window and self.coach.is_watched:
            self.window.show_state()

    def close_windows(self) -> None:
        """Called when the dock closes."""
        if self.window and self.window.isVisible():
            self.window.close()

    def open(self) -> TrainingWindow:
        if self.window is None:
            self.window = TrainingWindow(self.coach, self._dock)
            place_beside(self.window, self._dock)
        self.coach.take_stock()  # a command may have deleted a model
        self.window.show_state()
        self.window.show()
        self.window.raise_()
        self.window.activateWindow()
        return self.window
