"""Encodes the views that each client's reader may rest on next."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from dask.system import CPU_COUNT

from napari_shir.api.types import MAX_PREFETCHING_CLIENTS
from napari_shir.engine.encoding.query_encoder import QueryEncoder
from napari_shir.errors import ShirError
from napari_shir.slides import Region

PrefetchJob = Callable[[], tuple[QueryEncoder, Sequence[Region]]]

_NICENESS = 10  # not the lowest: a request may have to wait for this thread's tile
_WINDOWS_BELOW_NORMAL, _MACOS_UTILITY = -1, 0x11


class Prefetcher:
    """Runs one prefetch job for each client on background threads, which the jobs take in turns.

    A job's first view is about to be asked for, so it is encoded at once. The others are encoded at
    a low priority, while no request runs. A view that cannot be encoded is skipped: a request for
    it will say why.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: dict[str, PrefetchJob] = {}  # the unfinished ones by client, the oldest first
        self._planning: dict[str, Future[None]] = {}  # by client
        self._requests = 0
        self._planners = ThreadPoolExecutor(MAX_PREFETCHING_CLIENTS, "shir-prefetch")
        self._eager = ThreadPoolExecutor(CPU_COUNT, "shir-eager")
        self._gentle = ThreadPoolExecutor(CPU_COUNT, "shir-gentle", _lower_priority)

    def replace(self, client: str, job: PrefetchJob) -> Future[None]:
        """Drop this client's last job and start this one. The future ends when it has none left.

        `job` is called in another thread, and gives the encoder and the views, the most urgent
        first. With too many clients, the oldest job is dropped.
        """
        with self._changed:
            self._jobs.pop(client, None)
            self._jobs[client] = job
            if len(self._jobs) > MAX_PREFETCHING_CLIENTS:
                del self._jobs[next(iter(self._jobs))]
            if client not in self._planning:
                self._planning[client] = self._planners.submit(self._serve, client)
            self._changed.notify_all()
            return self._planning[client]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the low-priority threads from beginning another batch while the block runs."""
        with self._changed:
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def _serve(self, client: str) -> None:
        """Run the client's newest job, until it has no newer one."""
        job, bug = None, None
        while job := self._next_job(client, job):
            try:
                self._run(job, partial(self._is_wanted, client, job))
            except ShirError:
                continue
            except Exception as error:  # the client's later jobs must still run
                bug = error
        if bug:
            raise bug

    def _next_job(self, client: str, ended: PrefetchJob | None) -> PrefetchJob | None:
        with self._changed:
            if self._jobs.get(client, ended) is ended:
                self._jobs.pop(client, None)
                del self._planning[client]
            return self._jobs.get(client)

    def _is_wanted(self, client: str, job: PrefetchJob) -> bool:
        return self._jobs.get(client) is job and threading.main_thread().is_alive()

    def _run(self, job: PrefetchJob, is_wanted: Callable[[], bool]) -> None:
        encoder, regions = job()
        threads = encoder.encoders.frozen().threads
        with suppress(ShirError):
            for first in regions[:1] if is_wanted() else ():
                self._encode(encoder.first_work(first), self._eager, threads, is_wanted)
                if is_wanted():
                    encoder.prepare(first)
        for region in regions:
            with suppress(ShirError):
                work = encoder.pending_work(region) if self._wait_for_turn(is_wanted) else ()
                self._encode(work, self._gentle, max(1, threads // 2), is_wanted)

    def _encode(
        self,
        batches: Iterable[Callable[[], object]],
        pool: ThreadPoolExecutor,
        at_once: int,
        is_wanted: Callable[[], bool],
    ) -> None:
        """Queue only a few batches at once, so that other clients' batches come in between."""
        running: set[Future[None]] = set()

        def encode(batch: Callable[[], object]) -> None:
            if is_wanted() if pool is self._eager else self._wait_for_turn(is_wanted):
                batch()

        def end(future: Future[None]) -> None:
            with self._changed:
                running.remove(future)
                self._changed.notify_all()

        with self._changed:
            for batch in batches:
                self._changed.wait_for(lambda: len(running) < at_once or not is_wanted())
                if not is_wanted():
                    return
                running.add(future := pool.submit(encode, batch))
                future.add_done_callback(end)
            self._changed.wait_for(lambda: not (running and is_wanted()))

    def _wait_for_turn(self, is_wanted: Callable[[], bool]) -> bool:
        """Wait until no request runs. False if the job is replaced or the program is ending."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._requests and is_wanted()))
            return is_wanted()


def _lower_priority() -> None:
    """Lower the priority of this thread alone, for which there is no portable call."""
    if sys.platform == "win32":
        this_thread = ctypes.c_void_p(ctypes.windll.kernel32.GetCurrentThread())
        ctypes.windll.kernel32.SetThreadPriority(this_thread, _WINDOWS_BELOW_NORMAL)
    elif sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(_MACOS_UTILITY, 0)
    elif sys.platform == "linux":
        os.nice(_NICENESS)
