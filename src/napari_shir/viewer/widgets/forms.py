"""What the dock's forms and windows share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QLabel, QPushButton, QWidget


def connect_all(pairs: Iterable[tuple[Any, Callable[[], object]]]) -> None:
    """Connect each signal to its action, which gets none of the signal's arguments."""
    for signal, action in pairs:
        signal.connect(lambda *_arguments, action=action: action())


def drop_default_buttons(dialog: QWidget) -> None:
    """Keep Enter in a field from pressing a dialog's first button."""
    for control in dialog.findChildren(QPushButton):
        control.setAutoDefault(False)


def align_captions(form: QWidget) -> None:
    """Widen a shown form's captions: magicgui measures them before napari gives them their font."""
    captions = form.findChildren(QLabel)
    width_px = max(caption.sizeHint().width() for caption in captions)
    for caption in captions:
        caption.setMinimumWidth(width_px)


def read_path(typed: str) -> Path | None:
    """Return the path that was typed or pasted, or None if nothing was."""
    text = typed.strip().strip('"')  # Windows copies a path with quotes
    if text.startswith(("~/", "~\\")):
        return Path.home() / text[2:]
    return Path(text) if text else None
