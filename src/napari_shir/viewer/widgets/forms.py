"""What the dock's forms share: choosing files, reading typed paths, and wording errors."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import (
    QDialogButtonBox,
    QFileDialog,
    QLabel,
    QWidget,
)

PathHandler = Callable[[Path], object]


def choose_file(parent: QWidget, title: str, kinds: str, use: PathHandler) -> None:
    """Ask for a file of these kinds, and use it unless the user cancels."""
    if path := QFileDialog.getOpenFileName(parent, title, "", f"{kinds};;All (*)")[0]:
        use(Path(path))


def choose_folder(parent: QWidget, title: str, use: PathHandler) -> None:
    """Ask for a folder, and use it unless the user cancels."""
    if folder := QFileDialog.getExistingDirectory(parent, title):
        use(Path(folder))


def save_or_cancel(on_save: Callable[[], object], on_cancel: Callable[[], object]) -> QWidget:
    """Make a form's Save and Cancel buttons, in the order that is usual on this system."""
    choices = QDialogButtonBox.StandardButton
    return QDialogButtonBox(choices.Save | choices.Cancel, accepted=on_save, rejected=on_cancel)


def reword(text: str, phrases: Mapping[str, Any]) -> str:
    """Make a command's message name a window's controls. `phrases` are as `re.sub` takes them."""
    for pattern, replacement in phrases.items():
        text = re.sub(pattern, replacement, text)
    return text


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
