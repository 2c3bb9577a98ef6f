"""Encoding the views that a reader may rest on next, in the time that no request needs."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from dask.system import CPU_COUNT

from napari_shir.engine.encoding.query_coder import QueryCoder
from napari_shir.errors import ShirError
from napari_shir.slides import Region

Wish = Callable[[], tuple[QueryCoder, Sequence[Region]]]

_NICENESS = 10  # not the lowest: a request may have to wait for this thread's tile
_WINDOWS_BELOW_NORMAL, _MACOS_UTILITY = -1, 0x11


class Prefetcher:
    """A view that cannot be encoded is passed over; a request for it will say why."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wish: Wish | None = None
        self._requests = 0
        self._work: list[Future[None]] = []
        self._planner = ThreadPoolExecutor(1, "shir-prefetch")
        self._eager = ThreadPoolExecutor(CPU_COUNT, "shir-eager")
        self._gentle = ThreadPoolExecutor(CPU_COUNT, "shir-gentle", _lower_priority)

    def replace(self, wish: Wish) -> None:
        """`wish` gives the views in order of priority. It is called in another thread."""
        with self._changed:
            self._wish = wish
            self._work = [self._planner.submit(self._plan, wish)]
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until the last wish is met."""
        for work in self._work:  # the first adds the others
            work.result()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No further tile is begun meanwhile."""
        with self._changed:
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def _plan(self, wish: Wish) -> None:
        with suppress(ShirError):
            if not self._awaits_turn(wish):
                return
            coder, regions = wish()
            threads = coder.threads
            with suppress(ShirError):
                for first in regions[:1]:
                    coder.sample(first)
                    coder.batches(first)  # its tiles are chosen once, not by every thread
                    job = (self._encode, wish, coder, [first])
                    wait([self._eager.submit(*job) for _ in range(threads)])
                    if self._awaits_turn(wish):
                        coder.prepare(first)
            with self._changed:
                for _ in range(max(1, threads // 2) if wish is self._wish else 0):
                    self._work.append(self._gentle.submit(self._encode, wish, coder, regions[1:]))

    def _encode(self, wish: Wish, coder: QueryCoder, regions: Sequence[Region]) -> None:
        """Several threads run this side by side: each passes over what another has begun."""
        for region in regions:
            with suppress(ShirError):
                for encode in coder.batches(region) if self._awaits_turn(wish) else ():
                    if not self._awaits_turn(wish):
                        return
                    encode()

    def _awaits_turn(self, wish: Wish) -> bool:
        """False once the wish has been replaced, or the program is ending."""
        with self._changed:
            self._changed.wait_for(lambda: wish is not self._wish or not self._requests)
            return wish is self._wish and threading.main_thread().is_alive()


def _lower_priority() -> None:
    """Of this thread alone, for which there is no portable call."""
    if sys.platform == "win32":
        this_thread = ctypes.c_void_p(ctypes.windll.kernel32.GetCurrentThread())
        ctypes.windll.kernel32.SetThreadPriority(this_thread, _WINDOWS_BELOW_NORMAL)
    elif sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(_MACOS_UTILITY, 0)
    elif sys.platform == "linux":
        os.nice(_NICENESS)
