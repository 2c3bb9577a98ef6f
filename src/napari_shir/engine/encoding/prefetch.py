"""Encodes the views that a reader may rest on next, while no request is running."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from dask.system import CPU_COUNT

from napari_shir.engine.encoding.query_encoder import QueryEncoder
from napari_shir.errors import ShirError
from napari_shir.slides import Region

PrefetchJob = Callable[[], tuple[QueryEncoder, Sequence[Region]]]

_NICENESS = 10  # not the lowest: a request may have to wait for this thread's tile
_WINDOWS_BELOW_NORMAL, _MACOS_UTILITY = -1, 0x11


class Prefetcher:
    """Runs one prefetch job at a time on background threads.

    A view that cannot be encoded is skipped. A request for it will say why.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._job: PrefetchJob | None = None
        self._requests = 0
        self._futures: list[Future[None]] = []
        self._planner = ThreadPoolExecutor(1, "shir-prefetch")
        self._eager = ThreadPoolExecutor(CPU_COUNT, "shir-eager")
        self._gentle = ThreadPoolExecutor(CPU_COUNT, "shir-gentle", _lower_priority)

    def replace(self, job: PrefetchJob) -> None:
        """Drop the last job and start this one.

        `job` is called in another thread, and gives the encoder and the views, the most urgent
        first.
        """
        with self._changed:
            self._job = job
            self._futures = [self._planner.submit(self._plan, job)]
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until the last job is done."""
        for work in self._futures:  # the first of them appends the others
            work.result()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the prefetch threads from beginning another batch while the block runs."""
        with self._changed:
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def _plan(self, job: PrefetchJob) -> None:
        """Encode the first view on all threads, and then hand the rest to low-priority ones."""
        with suppress(ShirError):
            if not self._wait_for_turn(job):
                return
            encoder, regions = job()
            threads = encoder.encoders.frozen().threads
            with suppress(ShirError):
                for first in regions[:1]:
                    encoder.choose_first_fields(first)
                    encoder.pending_work(first)  # lists its tiles once, for all the threads
                    task = (self._encode, job, encoder, [first])
                    wait([self._eager.submit(*task) for _ in range(threads)])
                    if self._wait_for_turn(job):
                        encoder.prepare(first)
            with self._changed:
                rest = (self._encode, job, encoder, regions[1:])
                count = max(1, threads // 2) if job is self._job else 0
                self._futures.extend(self._gentle.submit(*rest) for _ in range(count))

    def _encode(self, job: PrefetchJob, encoder: QueryEncoder, regions: Sequence[Region]) -> None:
        """Encode views. Several threads run this, and each skips what another has begun."""
        for region in regions:
            with suppress(ShirError):
                for encode in encoder.pending_work(region) if self._wait_for_turn(job) else ():
                    if not self._wait_for_turn(job):
                        return
                    encode()

    def _wait_for_turn(self, job: PrefetchJob) -> bool:
        """Wait until no request runs. False if the job is replaced or the program is ending."""
        with self._changed:
            self._changed.wait_for(lambda: job is not self._job or not self._requests)
            return job is self._job and threading.main_thread().is_alive()


def _lower_priority() -> None:
    """Lower the priority of this thread alone, for which there is no portable call."""
    if sys.platform == "win32":
        this_thread = ctypes.c_void_p(ctypes.windll.kernel32.GetCurrentThread())
        ctypes.windll.kernel32.SetThreadPriority(this_thread, _WINDOWS_BELOW_NORMAL)
    elif sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(_MACOS_UTILITY, 0)
    elif sys.platform == "linux":
        os.nice(_NICENESS)
