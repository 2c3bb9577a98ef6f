"""How sure a reader is: one click, or one key."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QRadioButton, QShortcut, QWidget

from napari_shir.paths import Confidence
from napari_shir.viewer.widgets import ui


class ConfidencePicker(QWidget):
    """A row of the levels. Ctrl with a digit chooses one anywhere in its window."""

    def __init__(self, chosen: Confidence | None, is_optional: bool) -> None:
        super().__init__()
        self.buttons: dict[Confidence | None, QRadioButton] = {}
        self._by_digit: dict[str, QRadioButton] = {}
        for digit, level in enumerate((*Confidence, *[None] * is_optional), 1):
            button = QRadioButton((level or "not said").capitalize(), checked=level is chosen)
            self.buttons[level] = self._by_digit[str(digit)] = button
            QShortcut(QKeySequence(f"Ctrl+{digit}"), self).activated.connect(button.click)
        ctrl_1 = QKeySequence("Ctrl+1").toString(QKeySequence.SequenceFormat.NativeText)
        hint = ui.label(f"Press {ctrl_1} to {len(Confidence)}.", "quiet")
        levels = ui.row(*self.buttons.values(), ui.SPARE, stretch=-1, spacing=10)
        self.setLayout(ui.column(levels, hint, spacing=0))

    @property
    def confidence(self) -> Confidence | None:
        """The chosen level."""
        return next((level for level, button in self.buttons.items() if button.isChecked()), None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if button := self._by_digit.get(event.text()):  # with the focus here, the digit is enough
            button.click()
            button.setFocus(Qt.FocusReason.ShortcutFocusReason)
        else:
            super().keyPressEvent(event)
