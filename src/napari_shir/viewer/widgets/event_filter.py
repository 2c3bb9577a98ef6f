"""Handling another widget's events with a plain function."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget


class EventFilter(QObject):
    """Shows `handle` the events of some widgets, for as long as `owner` lives.

    If it returns True, the widget does not get that event.
    """

    def __init__(
        self, owner: QObject, handle: Callable[[QEvent], object], *widgets: QWidget
    ) -> None:
        super().__init__(owner)
        self._handle = handle
        for widget in widgets:
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        return self._handle(event) is True


def pass_on_keys(*widgets: QWidget) -> None:
    """Leave the paging keys, letters and digits to napari. A clicked list would keep them."""
    EventFilter(widgets[0], _pass_on_key, *widgets)


def _pass_on_key(event: QEvent) -> bool:
    if event.type() != QEvent.Type.KeyPress:
        return False
    is_paging = event.key() in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
    if is_passed := bool(is_paging or event.text().isalnum()):
        event.ignore()  # so Qt offers it to the parent
    return is_passed
