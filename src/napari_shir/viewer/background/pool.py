"""The one place where the viewer starts threads for its background work."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class WorkerPool:
    """Runs each piece of work at once, on an idle thread or else on a new one.

    Most of that work waits, for a server that is starting or a drive that has gone. napari's and
    superqt's workers would let it hold up the rest, since they have one thread a core. They and
    `ThreadPoolExecutor` would also keep napari from closing until it ends.
    """

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads = 0

    def run(self, work: Callable[[], object]) -> None:
        """Start `work`, which must handle its own errors."""
        self._work.put(work)
        if not self._idle.acquire(blocking=False):
            self._threads += 1
            threading.Thread(target=self._serve, name="shir-worker", daemon=True).start()

    def close(self) -> None:
        """Let each thread end once it has finished its work."""
        for _ in range(self._threads):
            self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # it may hold a slide open
            self._idle.release()
