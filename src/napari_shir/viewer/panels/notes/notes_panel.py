"""The box for notes or a draft report, and the slider between image and text."""

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QSlider, QVBoxLayout, QWidget

from napari_shir.viewer.inquiry import Inquiry
from napari_shir.viewer.widgets.basics import Line, button, label, row, set_plain_tip, small_button
from napari_shir.viewer.widgets.text_box import TextBox

_LINES = 3


class NotesPanel(QWidget):
    """Folded, it is hidden; but notes that shape the matches always keep a line."""

    written = Signal(str)
    weighed = Signal(object)  # None for the validated weight

    def __init__(self) -> None:
        super().__init__()
        self.is_open = False
        self.heading, self.box = Line("heading"), TextBox()
        self.load = button("Load…", "Add the text of a text file or a PDF.")
        self.clear, self.fold = button("Clear", "Ctrl+Z in the box brings it back."), button("Hide")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, 100)
        self.slider.setSingleStep(5)
        self.slider.setTracking(False)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setToolTip("How much the text counts against the image.")
        self.share = label()
        self.share.setMinimumWidth(self.fontMetrics().horizontalAdvance("Text 100% "))
        self.auto = small_button("Auto", "Use the library's own weight again.")
        self.balance = QWidget()
        self.balance.setLayout(row(label("Image"), self.slider, self.share, self.auto, stretch=1))

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addLayout(row(self.heading, self.load, self.clear, self.fold))
        layout.addWidget(self.box)
        layout.addWidget(self.balance)
        self.box.textChanged.connect(lambda: self.written.emit(self.box.toPlainText()))
        self.load.clicked.connect(self.box.choose_file)
        self.clear.clicked.connect(self._clear)
        self.fold.clicked.connect(lambda: self.set_open(not self.is_open))
        self.slider.valueChanged.connect(lambda value: self.weighed.emit(value / 100))
        self.auto.clicked.connect(lambda: self.weighed.emit(None))
        self.hide()

    def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open:
            self.box.setFixedHeight(_LINES * self.box.fontMetrics().lineSpacing() + 14)
            self.show()
            self.box.show()
            self.box.setFocus()
        else:
            self.box.clearFocus()

    def show_text(self, text: str) -> None:
        """This also ends the undo history, which could bring another patient's notes back."""
        with QSignalBlocker(self.box):
            self.box.setPlainText(text)

    def show_state(self, inquiry: Inquiry, owner: str | None, used_weight: float | None) -> None:
        is_known = inquiry.page is not None
        self.setVisible(self.is_open or inquiry.has_text)
        title = f"Notes on {owner}" if owner else "Notes"
        is_searching = inquiry.has_text and inquiry.is_searching
        self.heading.set("Searching…" if is_searching else "Notes" if self.is_open else title)
        set_plain_tip(self.heading, title)
        self.box.setVisible(self.is_open)
        self.box.setReadOnly(not is_known)
        self.box.setPlaceholderText(_prompt(owner) if is_known else "The slide is not ready yet.")
        for control in (self.load, self.clear):
            control.setVisible(self.is_open)
        self.load.setEnabled(is_known)
        self.clear.setEnabled(inquiry.has_text)
        self.fold.setText("Hide" if self.is_open else "Edit")
        self.balance.setVisible(inquiry.has_both_sides)
        self.auto.setEnabled(inquiry.text_weight is not None)
        weight = used_weight if inquiry.text_weight is None else inquiry.text_weight
        if weight is not None and not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(100 * weight))
        self.share.setText(f"Text {self.slider.sliderPosition()}%")

    def _clear(self) -> None:
        self.box.selectAll()
        self.box.textCursor().removeSelectedText()
        self.box.setFocus()


def _prompt(owner: str | None) -> str:
    return f"Type or paste clinical notes or a draft report{f' for {owner}' if owner else ''}."
