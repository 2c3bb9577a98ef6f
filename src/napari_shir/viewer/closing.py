"""Asks before napari or the dock is closed on work that would be lost or left running."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QMainWindow, QMessageBox, QWidget

from napari_shir.viewer.job import Job

_Role = QMessageBox.ButtonRole


@dataclass(frozen=True)
class OpenWork:
    """What closing would affect."""

    losses: Sequence[str]  # a sentence for each
    jobs: Sequence[Job]  # they can go on by themselves


class CloseGuard(QObject):
    """A script that closes the viewer is not asked, and its jobs go on."""

    def __init__(self, dock: QWidget, open_work: Callable[[], OpenWork]) -> None:
        super().__init__(dock)
        self.question: QMessageBox | None = None
        self._dock, self._open_work = dock, open_work
        self._canvas: QWidget | None = None
        self._is_allowed = False

    def watch(self, window: QMainWindow, canvas: QWidget) -> None:
        self._canvas = canvas
        window.installEventFilter(self)
        # The × of a dock sends no event that could be refused: it calls this method of its frame.
        frame = self._dock.parentWidget()
        if remove := getattr(type(frame), "destroyOnClose", None):
            close = partial(remove, frame)
            frame.destroyOnClose = lambda: self._asks("the dock", close) or close()

    def stop(self) -> None:
        """The dock has closed."""
        self._is_allowed = True

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or self._is_allowed:
            return False
        # `Viewer.close` has hidden the canvas by now, and taken the window apart.
        is_whole = self._canvas is not None and self._canvas.isVisibleTo(watched)
        # napari's own `close` would forget that the whole application was to quit.
        if asks := is_whole and self._asks("napari", partial(QWidget.close, watched)):
            event.ignore()
        return asks

    def _asks(self, what: str, close: Callable[[], object]) -> bool:
        if self._is_allowed or self.question:
            return not self._is_allowed
        work = self._open_work()
        if not (work.losses or work.jobs):
            return False

        def go_on(stops_jobs: bool) -> None:
            for job in work.jobs if stops_jobs else ():
                job.cancel()
            self._is_allowed = True
            close()

        running = [f"{job.title} has not finished. It can go on by itself." for job in work.jobs]
        box = self.question = QMessageBox(
            QMessageBox.Icon.Warning, f"Close {what}?", "", parent=self._dock
        )
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText("\n\n".join([*work.losses, *running]))
        choices = {"Close, and let it finish": False, "Stop it and close": True}
        answers = {
            box.addButton(text, _Role.DestructiveRole): stops
            for text, stops in (choices if work.jobs else {"Close anyway": False}).items()
        }
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))

        def answer() -> None:
            self.question = None
            box.deleteLater()
            if (stops_jobs := answers.get(box.clickedButton())) is not None:
                go_on(stops_jobs)

        box.finished.connect(answer)
        box.open()
        return True
