"""What the export and import windows share: a form, progress, and the outcome."""

from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import Container, FileEdit, FloatSpinBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from napari_shir.exchange import Rule
from napari_shir.viewer.exchange.transfer import CONTROLS, Transfer
from napari_shir.viewer.widgets.basics import Banner, button, label, row
from napari_shir.viewer.widgets.forms import align_captions, read_path
from napari_shir.viewer.widgets.progress_bars import TaskBar

_WIDTH_PX = 580


class TransferWindow(QDialog):
    """A subclass fills `form`, and starts `transfer` when `go` is clicked."""

    def __init__(self, verb: str, transfer: Transfer, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"{verb} paths")
        self.setMinimumWidth(_WIDTH_PX)
        self.transfer = transfer
        self.form: Container[Any] = Container()
        self.form.margins = (0, 0, 0, 0)
        self.hint, self.message = label("", "quiet", wrap=True), Banner()
        self.go, self.cancel, self.dismiss = button(verb), button("Cancel"), button("Close")
        self.go.setDefault(True)
        self._progress = TaskBar()
        self._shown: object = None
        layout = QVBoxLayout(self)
        for part in (self.form.native, self.hint, self.message, self._progress):
            layout.addWidget(part)
        layout.addStretch()
        layout.addLayout(row(label(), self.cancel, self.dismiss, self.go))
        self.cancel.clicked.connect(lambda: transfer.cancel())
        self.dismiss.clicked.connect(self.reject)
        self.rejected.connect(transfer.cancel)

    def present(self) -> None:
        if not (self.isVisible() or self.transfer.is_running):
            self.transfer.clear()
        self.show()
        align_captions(self.form.native)
        self.raise_()
        self.form[0].line_edit.native.setFocus()  # or Enter after a typed path presses Close
        self.show_state()

    def show_state(self) -> None:
        transfer = self.transfer
        self._progress.show_task(transfer.task)
        if (state := (transfer.is_running, transfer.message, self.hint.text())) != self._shown:
            self._shown = state
            for part in (self.form.native, self.go):
                part.setEnabled(not transfer.is_running)
            self.cancel.setVisible(transfer.is_running)
            self.dismiss.setVisible(not transfer.is_running)
            self.message.say(transfer.message, transfer.has_failed)
            self.fit()

    def fit(self) -> None:
        """As tall as its wrapped text needs."""
        self.form.native.layout().activate()
        self.layout().activate()
        self.resize(self.width(), self.layout().totalHeightForWidth(self.width()))


class RuleControls:
    def __init__(self) -> None:
        usual = Rule()
        self.dwell = _number(CONTROLS["--dwell"], usual.dwell_s, 0, 60, " s")
        self.power = _number(CONTROLS["--min-magnification"], usual.min_magnification, 0, 100, "×")
        self.overlap = _number("Overlap of a repeat", usual.repeat_overlap, 0.05, 1, "")
        self.widgets = [self.dwell, self.power, self.overlap]

    @property
    def rule(self) -> Rule:
        return Rule(
            dwell_s=self.dwell.value,
            min_magnification=self.power.value,
            repeat_overlap=self.overlap.value,
        )


def typed_path(edit: FileEdit) -> Path | None:
    """A bare name is in the user's home folder."""
    return Path.home() / path if (path := read_path(edit.line_edit.value)) else None


def file_edit(name: str, mode: str, tip: str, patterns: str | None = None) -> FileEdit:
    edit = FileEdit(mode=FileDialogMode(mode), label=name, tooltip=tip, filter=patterns)
    edit.choose_btn.text = "Choose…"
    edit.choose_btn.native.setAutoDefault(False)  # Enter in a field starts the work
    edit.choose_btn.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return edit


def _number(name: str, value: float, least: float, most: float, unit: str) -> FloatSpinBox:
    box = FloatSpinBox(value=value, min=least, max=most, step=0.05, label=name)
    box.native.setSuffix(unit)
    return box
