"""A real scheduler and real worker processes, on loopback."""

import socket
import subprocess
import sys

import pytest
from distributed import LocalCluster, get_worker

from indexed import contents, new_store, overlapping_views, patchwork, tissue_contents, whole
from napari_shir import Library
from napari_shir.errors import ServerError
from napari_shir.indexing import cluster as cluster_module
from napari_shir.indexing import tissue
from napari_shir.indexing.features import index_regions
from napari_shir.indexing.tissue import index_tissue
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.encoders import pretrained
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.slides import SlideFile

LOOPBACK = "127.0.0.1"
PATIENCE_S = 120


def local_cluster(**workers):
    settings = {"dashboard_address": f"{LOOPBACK}:0", "scheduler_kwargs": {"dashboard": False}}
    return LocalCluster(host=LOOPBACK, protocol="tcp://", **settings, **workers)


@pytest.fixture
def cluster():
    """A scheduler with no workers."""
    with local_cluster(n_workers=0) as cluster:
        yield cluster


@pytest.fixture
def workers(cluster, tmp_path):
    """Two processes, by name. Nothing restarts one that dies."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--no-dashboard"]
    command += ["--no-nanny", "--nthreads", "1", "--local-directory", str(tmp_path)]
    processes = {name: subprocess.Popen([*command, "--name", name]) for name in ("a", "b")}
    try:
        cluster.wait_for_workers(len(processes), timeout=PATIENCE_S)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait(PATIENCE_S)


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


def test_a_slide_that_kills_every_worker_is_named_and_the_others_are_indexed(
    runtime, tmp_path, monkeypatch
):
    slides = [patchwork(tmp_path / f"{seed}.png", 2, seed) for seed in range(3)]
    store, open_slide = TissueStore(Library(tmp_path / "library"), "any"), SlideFile.open

    def open_or_die(file):
        if file == slides[1]:  # to the scheduler, this is a worker that has gone
            cluster.sync(cluster.scheduler.remove_worker, get_worker().address, stimulus_id="test")
            raise MemoryError
        return open_slide(file)

    monkeypatch.setattr(SlideFile, "open", open_or_die)
    monkeypatch.setattr(cluster_module, "_worker_runtime", lambda *_: runtime)
    with local_cluster(n_workers=3, threads_per_worker=1, processes=False) as cluster:
        cluster.scheduler.allowed_failures = 0
        report = index_tissue(store, lambda: runtime, slides, scheduler=cluster.scheduler_address)
    (problem,) = report.problems
    assert problem.startswith(f"Every worker that read {slides[1].path} died")
    assert store.current().slides.keys() == {slides[0].content_key, slides[2].content_key}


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
