"""Keeps a bug in one part of the dock from leaving the others on the last patient."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def isolated() -> Iterator[None]:
    """napari shows an exception's traceback as usual, but what follows the block still runs."""
    try:
        yield
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)


class IsolatedSignal:
    """A signal that reaches every slot. psygnal's stop at the first that raises."""

    def __init__(self) -> None:
        self._slots: list[Callable[[], object]] = []

    def connect(self, slot: Callable[[], object]) -> None:
        self._slots.append(slot)

    def disconnect(self, slot: Callable[[], object]) -> None:
        self._slots = [other for other in self._slots if other != slot]

    def emit(self) -> None:
        for slot in tuple(self._slots):
            with isolated():
                slot()
