"""Asks before napari or the dock is closed on work that would be lost or left running."""

from functools import partial

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_shir.viewer import models
from napari_shir.viewer.background import Callback
from napari_shir.viewer.background.tasks import Job
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.widgets.event_filter import EventFilter


class CloseGuard:
    """Asks the user. A script that closes the viewer is not asked, and its jobs go on."""

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        jobs: models.LibraryJobs,
        napari: NapariWindow,
        tasks: models.Tasks,
        saves: models.SaveQueue,
        notebook: models.Notebook,
        reading: models.CurrentReading,
    ) -> None:
        self.question: QMessageBox | None = None
        self._dock, self._napari, self._tasks = host.dock, napari, tasks
        self._saves, self._notebook, self._reading = saves, notebook, reading
        self._loop, self._jobs, self._may_close = loop, jobs, False
        napari.attached.connect(self._listen)
        host.closing.connect(partial(setattr, self, "_may_close", True))

    def _listen(self) -> None:
        EventFilter(self._dock, self._hold_window, self._napari.window)
        self._napari.intercept_dock_close(partial(self._asks, "this panel"))

    def _hold_window(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or self._may_close:
            return False
        # `Viewer.close` has hidden the canvas by now, and taken the window apart.
        is_whole = self._napari.canvas.isVisibleTo(window := self._napari.window)
        # napari's own `close` would forget that the whole application was to quit.
        if asks := is_whole and self._asks("napari", partial(QWidget.close, window)):
            event.ignore()
        return bool(asks)

    def _losses(self) -> list[str]:
        losses = [
            f"{x.title} has not finished, and closing cancels it." for x in self._tasks.writing
        ]
        self._reading.save_journal()
        if problem := next(filter(None, [self._saves.secure(), self._notebook.secure()]), None):
            losses.append(f"Some of your work is saved nowhere, and closing loses it. {problem}")
        return losses

    def _asks(self, what: str, close: Callback) -> bool:
        if self._may_close or self.question:
            return not self._may_close
        losses = self._losses()
        ours = (job for job in Job.running if job.loop is self._loop or job in self._jobs.all)
        jobs = [job for job in ours if job.was_asked and not job.is_cancelled]
        if not (losses or jobs):
            return False
        running = [f"{job.title} has not finished. It can go on by itself." for job in jobs]
        box = QMessageBox(QMessageBox.Icon.Warning, f"Close {what}?", "", parent=self._dock)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText("\n\n".join([*losses, *running]))
        choices = {"Close, and let it finish": False, "Stop it and close": True}
        answers = {
            box.addButton(text, QMessageBox.ButtonRole.DestructiveRole): stops
            for text, stops in (choices if jobs else {"Close anyway": False}).items()
        }
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))

        def answer() -> None:
            self.question = None
            box.deleteLater()
            if (stops_jobs := answers.get(box.clickedButton())) is not None:
                for job in jobs if stops_jobs else ():
                    job.cancel()
                self._may_close = True
                close()

        self.question = box
        box.finished.connect(answer)
        box.open()
        return True
