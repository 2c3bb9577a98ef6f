"""Indexing's graph on a `dask.distributed` cluster whose workers share the library's storage."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import dask.config
from cachetools.func import ttl_cache
from safetensors import SafetensorError

from napari_shir.errors import LibraryError, ModelError, ServerError
from napari_shir.indexing.worker import Graph, NextResult, TaskResult, Work, Worker
from napari_shir.library.embeddings.features import FEATURE_VERSION
from napari_shir.library.embeddings.tissue_packs import FORMAT_VERSION
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime.interface import Runtime, fastest_runtime, is_in_8_bits

_CONNECT_TIMEOUT_S = 10
_RECOUNT_S = 2
_VERSIONS = (FEATURE_VERSION, FORMAT_VERSION)
_LOADING = threading.Lock()


class Cluster:
    """Computes graphs on other machines. The scheduler hands a dead worker's tasks to another."""

    def __init__(self, client: Any, address: str, cache_folder: Path) -> None:
        self._client, self._address, self._cache_folder = client, address, cache_folder
        self._shared: Path | None = None
        self.threads: Callable[[], int] = ttl_cache(ttl=_RECOUNT_S)(self._count_threads)

    @contextmanager
    def computing(self, graph: Graph, runtime: Runtime) -> Iterator[NextResult]:
        """Submit a graph, and give a function that waits for the next task's key and result.

        That function takes a timeout in seconds, and raises `queue.Empty` after it. A task has no
        result if it, or one that it needs, killed every worker that tried it.
        """
        from distributed import KilledWorker

        self._shared = self._shared or self._share(runtime.encoder)
        # Each task is wrapped in one object, or Dask would search every list in it for other tasks.
        settings = self._shared, is_in_8_bits(runtime), _VERSIONS
        nodes = {
            key: (partial(_run_on_worker, work, *settings), *after)
            for key, (work, after) in graph.items()
        }
        ended: SimpleQueue[Any] = SimpleQueue()
        # A large archive's graph is large, though it only names slides.
        unwarned = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        with self._connected(), unwarned:
            futures = {each.key: each for each in self._client.get(nodes, list(nodes), sync=False)}
        for future in futures.values():
            future.add_done_callback(ended.put)

        def next_result(timeout_s: float) -> tuple[str, TaskResult | None]:
            with self._connected():
                future = futures.pop(ended.get(timeout=timeout_s).key)
                try:
                    return future.key, future.result()
                except KilledWorker:
                    return future.key, None
                finally:
                    future.release()

        yield next_result

    def _share(self, encoder: Encoder) -> Path:
        file = self._cache_folder / f"encoder-{encoder.digest}.safetensors"
        try:
            encoder.save(file)
        except (OSError, SafetensorError) as error:
            raise LibraryError(
                f"{file} cannot be written for the workers. Check that its drive is connected, "
                "writable and not full."
            ) from error
        return file

    def _count_threads(self) -> int:
        with self._connected():
            return sum(self._client.nthreads().values())

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = ServerError(
            f"The Dask scheduler at {self._address} has stopped answering. Start it again, and "
            "indexing goes on where it was."
        )
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (CancelledError, OSError) as error:
            raise lost from error


@contextmanager
def connect(address: str, cache_folder: Path) -> Iterator[Cluster]:
    """Join the scheduler at an address. Its workers load the encoder from `cache_folder`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ServerError(
            "A cluster needs dask.distributed: pip install 'napari-shir[cluster]'."
        ) from error
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = Client(address.strip(), timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except Exception as error:  # each transport has its own error types
        raise ServerError(
            f"No Dask scheduler answers at '{address}'. Give the address that `dask scheduler` "
            "prints, in the form tcp://HOST:8786."
        ) from error
    try:
        yield Cluster(client, address, cache_folder)
    finally:
        client.close()


def _run_on_worker(
    work: Work,
    encoder_file: Path,
    allows_8_bits: bool,
    versions: tuple[int, ...],
    *after: TaskResult,
) -> TaskResult:
    if versions != _VERSIONS:
        raise ModelError("A worker has another version of napari-shir. Install the same on all.")
    if not encoder_file.exists():
        raise LibraryError(
            f"A worker cannot see {encoder_file}. Every worker needs the library and the slides "
            "at the same paths as this machine."
        )
    with _LOADING:
        runtime = _worker_runtime(encoder_file, allows_8_bits)
    return work(Worker(runtime), *after)


@lru_cache(1)
def _worker_runtime(file: Path, allows_8_bits: bool) -> Runtime:
    return fastest_runtime(Encoder.load(file), file.parent, allows_8_bits=allows_8_bits)
