"""Record, pause, undo and finish; and the question of a missing scale."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from napari_shir.errors import ShirError
from napari_shir.library.records import is_encodable_stain
from napari_shir.slides.scale import parse_mpp
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.hint import hint
from napari_shir.viewer.widgets.basics import Banner, Line, button, label, row

_SCALE_QUESTION = "This slide states no scale. How many µm is a pixel? A 20× scan has about 0.5."


class RecordBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.record = button("Record")
        self.undo = button("Undo", "Remove the last view from the path.")
        self.finish = button("Finish…", "Save this reading with your diagnosis.")
        self.look_next = button("Look next", "Go to the strongest evidence that you have not seen.")
        self.lamp = label()
        self.hint = Line()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addLayout(row(self.record, self.undo, self.finish, self.look_next, stretch=-1))
        layout.addLayout(row(self.lamp, self.hint, stretch=1))
        self.lamp.setText("●")
        self.lamp.setStyleSheet("color: rgb(230, 70, 70)")
        self.lamp.setToolTip("Recording")

    def show_state(self, controller: Controller) -> None:
        reading, recorder = controller.reading, controller.recorder
        is_open = reading is not None and not reading.is_finished
        is_on = is_open and not recorder.is_paused
        self.record.setEnabled(reading is not None)
        self.record.setText("Pause" if is_on else "Record" if is_open or not reading else "Reread")
        is_he = reading is not None and is_encodable_stain(reading.slide.stain)
        self.lamp.setVisible(is_on and is_he and not (controller.tools.drawing or recorder.is_away))
        for control in (self.undo, self.finish):
            control.setEnabled(bool(is_open and reading and reading.views))
        self.look_next.setEnabled(controller.is_on_slide and not controller.is_blind)
        self.hint.set(hint(controller))


class ScalePrompt(Banner):
    answered = Signal(float)

    def __init__(self) -> None:
        field, accept = QLineEdit(), button("Set")
        super().__init__(field, accept)
        self.field = field
        field.setPlaceholderText("µm/px")
        field.setFixedWidth(64)
        field.returnPressed.connect(self._answer)
        accept.clicked.connect(self._answer)

    def ask(self, is_needed: bool) -> None:
        if is_needed == self.isHidden():
            self.field.clear()  # the last slide's answer is no guess for this one
            self.say(_SCALE_QUESTION if is_needed else None)

    def _answer(self) -> None:
        try:
            self.answered.emit(parse_mpp(self.field.text()))
        except ShirError as error:
            self.say(str(error), is_error=True)
