"""Indexing tasks on a `dask.distributed` cluster whose workers share the library's storage."""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from cachetools.func import ttl_cache
from safetensors import SafetensorError

from napari_shir.errors import LibraryError, ModelError, ServerError
from napari_shir.indexing.plan import SlideJob
from napari_shir.indexing.tasks import TaskResult, run_task
from napari_shir.library.features import FEATURE_VERSION, FeatureSpec, FeatureStore
from napari_shir.model.encoder import Encoder
from napari_shir.model.runtimes import Runtime, fastest_runtime

_CONNECT_TIMEOUT_S = 10
_RECOUNT_S = 2
_LOADING = threading.Lock()


class WorkersKilledError(Exception):
    """Every worker that tried a task died."""


class Cluster:
    """The scheduler hands a dead worker's tasks to another."""

    def __init__(self, client: Any, address: str, store: FeatureStore) -> None:
        self._client, self._address, self._store = client, address, store
        self._encoder_file = store.cache_folder / f"encoder-{store.spec.encoder_digest}.safetensors"
        self.threads: Callable[[], int] = ttl_cache(ttl=_RECOUNT_S)(self._count_threads)

    def share(self, encoder: Encoder) -> None:
        try:
            encoder.save(self._encoder_file)
        except (OSError, SafetensorError) as error:
            raise LibraryError(
                f"{self._encoder_file} cannot be written for the workers. Check that its drive is "
                "connected, writable and not full."
            ) from error

    def submit(self, jobs: list[SlideJob]) -> Any:
        # One object, or Dask would search every list in it for other tasks.
        paths = self._store.folder, self._encoder_file
        task = partial(_run_on_worker, jobs, *paths, self._store.spec)
        with self._connected():
            return self._client.submit(task, key=f"shir-index-{uuid.uuid4().hex}")

    def result(self, future: Any, timeout_s: float) -> TaskResult | None:
        from distributed import KilledWorker

        try:
            with self._connected():
                return future.result(timeout_s)
        except TimeoutError:
            return None
        except KilledWorker as error:
            raise WorkersKilledError from error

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
        except TimeoutError:
            raise
        except (CancelledError, OSError) as error:
            raise lost from error


@contextmanager
def connect(address: str, store: FeatureStore) -> Iterator[Cluster]:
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
        yield Cluster(client, address, store)
    finally:
        client.close()


def _run_on_worker(
    jobs: list[SlideJob], folder: Path, encoder_file: Path, spec: FeatureSpec
) -> TaskResult:
    if spec.version != FEATURE_VERSION:
        raise ModelError("A worker has another version of napari-shir. Install the same on all.")
    if not encoder_file.exists():
        raise LibraryError(
            f"A worker cannot see {encoder_file}. Every worker needs the library and the slides "
            "at the same paths as this machine."
        )
    with _LOADING:
        runtime = _worker_runtime(encoder_file)
    return run_task(jobs, folder, spec, runtime)


@lru_cache(1)
def _worker_runtime(encoder_file: Path) -> Runtime:
    return fastest_runtime(Encoder.load(encoder_file), encoder_file.parent)
