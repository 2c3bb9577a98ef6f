"""The progress and outcome of a check or a backup."""

from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from napari_shir.viewer.upkeep.caretaker import Caretaker
from napari_shir.viewer.widgets.basics import Banner, Line, button, row
from napari_shir.viewer.widgets.progress_bars import ThinBar
from napari_shir.viewer.widgets.text_box import TextBox

_WIDTH_PX, _DETAILS_PX = 580, 260


class UpkeepWindow(QDialog):
    def __init__(self, caretaker: Caretaker, parent: QWidget) -> None:
        super().__init__(parent)
        self.setMinimumWidth(_WIDTH_PX)
        self._caretaker = caretaker
        self.message, self.details = Banner(), TextBox()
        self.details.setReadOnly(True)
        self.details.setMinimumHeight(_DETAILS_PX)
        self.find_slides = button("Find slides…", "Look under a folder for slides that moved.")
        self.cancel, self.dismiss = button("Cancel"), button("Close")
        self._stage, self._bar = Line("quiet"), ThinBar()
        self._shown: object = None
        layout = QVBoxLayout(self)
        layout.addWidget(self.message)
        layout.addWidget(self.details, 1)
        layout.addWidget(self._bar)
        layout.addLayout(row(self._stage, self.find_slides, self.cancel, self.dismiss))
        self.cancel.clicked.connect(lambda: caretaker.cancel())
        self.dismiss.clicked.connect(self.reject)

    def show_state(self) -> None:
        caretaker, job = self._caretaker, self._caretaker.job
        self._stage.set(f"{job.activity.stage}…" if job else "")
        if job:
            self._bar.set(job.activity.done, job.activity.total if job.activity.total > 1 else 0)
        if (state := (job, caretaker.message, caretaker.details)) != self._shown:
            self._shown = state
            if job:
                self.setWindowTitle(f"{job.title} the library")
            self.message.say(caretaker.message, caretaker.has_failed)
            self.details.setPlainText(caretaker.details)
            self.details.setVisible(bool(caretaker.details))
            self.find_slides.setVisible(caretaker.lacks_slides)
            for part in (self._bar, self.cancel):
                part.setVisible(job is not None)
            layout = self.layout()
            layout.activate()
            height_px = max(layout.totalHeightForWidth(self.width()), self.minimumHeight())
            self.resize(self.width(), height_px)
