"""A real scheduler and real worker processes, on loopback."""

import socket
import subprocess
import sys
import time

import pytest
from distributed import LocalCluster

from indexed import contents, new_store, overlapping_views, patchwork, tissue_contents, whole
from napari_shir import Library
from napari_shir.errors import ServerError
from napari_shir.indexing import cluster as cluster_module
from napari_shir.indexing import tissue
from napari_shir.indexing.features import index_regions
from napari_shir.indexing.tissue import index_tissue
from napari_shir.library.tissue_store import TissueStore
from napari_shir.model import pretrained
from napari_shir.model.runtimes import fastest_runtime

LOOPBACK = "127.0.0.1"


@pytest.fixture
def cluster():
    """A scheduler with no workers."""
    settings = {"dashboard_address": f"{LOOPBACK}:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, host=LOOPBACK, **settings) as cluster:
        yield cluster


@pytest.fixture
def workers(cluster, tmp_path):
    """Two processes, by name. Nothing restarts one that dies."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    command += ["--no-nanny", "--nthreads", "1", "--local-directory", str(tmp_path)]
    processes = {name: subprocess.Popen([*command, "--name", name]) for name in ("a", "b")}
    try:
        while len(cluster.scheduler.workers) < len(processes):
            assert all(process.poll() is None for process in processes.values())
            time.sleep(0.1)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    encoder = pretrained.fetch_encoder(pretrained.DEFAULT_ENCODER)
    return fastest_runtime(encoder, tmp_path_factory.mktemp("cache"))


@pytest.fixture
def store(runtime, tmp_path):
    return new_store(tmp_path / "library", runtime.encoder.digest)


def test_a_cluster_that_loses_a_worker_gives_the_same_features_and_index(
    cluster, workers, runtime, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(tissue, "FIT_TILES", 32)  # so that the large slide is split and joined
    views = overlapping_views(patchwork(tmp_path / "large.png", 8))
    views += [whole(patchwork(tmp_path / f"{seed}.png", 2, seed)) for seed in range(1, 5)]
    broken = whole(patchwork(tmp_path / "broken.png", 2, 99))
    broken.slide.path.write_bytes(b"not a slide")
    slides, killed = [view.slide for view in (*views, broken)], []

    def kill_a_busy_worker(_stage, done, _total):
        busy = [worker.name for worker in cluster.scheduler.workers.values() if worker.processing]
        if done and busy and not killed:
            workers[busy[0]].kill()
            killed.append(busy[0])

    def results(features, *arguments):
        index = TissueStore(Library(features.cache_folder.parent), runtime.encoder.digest)
        return (
            index_regions(features, lambda: runtime, [*views, broken], *arguments).problems,
            index_tissue(index, lambda: runtime, slides, *arguments).problems,
            contents(features, views),
            tissue_contents(index.current()),
        )

    found = results(store, kill_a_busy_worker, cluster.scheduler_address)
    assert killed
    assert len(found[0]) == len(found[1]) == 1
    assert found == results(new_store(tmp_path / "local", runtime.encoder.digest))


def test_with_no_workers_it_says_so_and_then_notices_that_the_scheduler_has_gone(
    cluster, runtime, store, tmp_path
):
    views = [whole(patchwork(tmp_path / "a.png", 2))]

    def close_when_waiting(stage, _done, _total):
        if stage.startswith("Waiting"):
            cluster.close()

    with pytest.raises(ServerError, match="stopped answering"):
        index_regions(store, lambda: runtime, views, close_when_waiting, cluster.scheduler_address)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", " "])
def test_a_bad_address_is_explained(store, form, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ServerError, match="No Dask scheduler answers"):
            index_regions(store, None, [], scheduler=form.format(unused.getsockname()[1]))
