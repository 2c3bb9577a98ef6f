"""A plain-text editor that keeps its keys to itself, and the choice of a report's file."""

from pathlib import Path

from qtpy.QtCore import QEvent, QMimeData, Qt, Signal
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QPlainTextEdit

from napari_shir.viewer.widgets.forms import choose_file


class TextBox(QPlainTextEdit):
    """An editor that keeps every key from napari, where Ctrl+Y, meant as redo, turns on 3D."""

    file_given = Signal(object)

    def __init__(self, **properties: object) -> None:
        super().__init__(tabChangesFocus=True, **properties)

    def choose_file(self) -> None:
        """Ask for a text file or a PDF, and emit `file_given`."""
        kinds = "Reports (*.txt *.pdf)"
        choose_file(self.window(), "Text file or PDF", kinds, self.file_given.emit)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        return bool(super().event(event))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        super().keyPressEvent(event)
        if event.key() != Qt.Key.Key_Escape:  # it closes a dialog
            event.accept()

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        event.accept()

    def insertFromMimeData(self, source: QMimeData) -> None:
        """Paste or drop text. One local file is given to `file_given` instead."""
        urls = source.urls()
        if len(urls) == 1 and urls[0].isLocalFile():
            self.file_given.emit(Path(urls[0].toLocalFile()))
        else:
            super().insertFromMimeData(source)
