"""Runs the viewer's event loop inside Qt's."""

import math
import time
from contextlib import suppress

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_shir.viewer.background.events import EventLoop

_MOST_LATE_S = 0.12


class QtDriver(QObject):
    """Runs `loop` whenever it has work. In between, the Qt thread sleeps."""

    _woken = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.loop = EventLoop(self._clock, self._wake)
        self._due_s, self._frozen_s = math.inf, time.monotonic()
        self._timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._run)
        self._woken.connect(self._run, Qt.ConnectionType.QueuedConnection)

    def _clock(self) -> float:
        # While napari decodes a slide the window is frozen. That is not the reader's rest, so the
        # clock stands for as long as the loop is overdue.
        now_s = time.monotonic()
        if (late_s := now_s - self._due_s - _MOST_LATE_S) > 0:
            self._frozen_s += late_s
            self._due_s += late_s
        return now_s - self._frozen_s

    def _wake(self) -> None:
        self._due_s = min(self._due_s, time.monotonic())
        with suppress(RuntimeError):  # the window has been deleted
            self._woken.emit()

    def _run(self) -> None:
        self.loop.run()
        delay_s = self.loop.delay_s()
        self._clock()  # counts any freeze before `_due_s` moves on
        self._due_s = time.monotonic() + delay_s
        if delay_s < math.inf:
            self._timer.start(math.ceil(1000 * delay_s))
