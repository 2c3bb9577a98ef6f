"""Encoding the tiles under views into the feature store, on this machine or on a Dask cluster."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from napari_shir.indexing.cluster import Cluster, WorkersKilledError, connect
from napari_shir.indexing.plan import Plan, SlideJob
from napari_shir.indexing.tasks import TaskResult, run_task
from napari_shir.library.archive import ArchivePath
from napari_shir.library.features import FeatureStore, SlideTile
from napari_shir.library.scale import coarse_slides
from napari_shir.model.runtimes import Runtime
from napari_shir.progress import Progress, no_progress
from napari_shir.slides import Region, SlideFile

_TASKS_AHEAD_PER_THREAD = 3  # only these exist at any time, however large the archive
_REPORT_EVERY_S = 1  # a report is also the caller's chance to cancel


@dataclass(frozen=True)
class IndexReport:
    encoded_tiles: int = 0
    problems: list[str] = field(default_factory=list)  # one for each slide that was left out


def index_paths(
    store: FeatureStore,
    runtime: Callable[[], Runtime],
    paths: Sequence[ArchivePath],
    progress: Progress = no_progress,
    scheduler: str | None = None,
) -> tuple[list[ArchivePath], IndexReport]:
    """Index these paths, and return them without the views that could not be encoded."""
    regions = [region for path in paths for region in path.regions]
    coarse = coarse_slides_under(paths, store.spec.scale)
    usable = [region for region in regions if region.slide not in coarse]
    report = index_regions(store, runtime, usable, progress, scheduler)
    report = replace(report, problems=sorted({*report.problems, *coarse.values()}))
    failed = {region.key for region in store.missing(regions)} if report.problems else set()
    return [kept for path in paths if (kept := path.without(failed)).views], report


def coarse_slides_under(paths: Sequence[ArchivePath], scale: float) -> dict[SlideFile, str]:
    """The slides of these paths that are too coarse, each with what becomes of its case."""
    slides: defaultdict[str, list[SlideFile]] = defaultdict(list)
    for path in paths:
        slides[path.case.case_id] += [region.slide for region in path.regions]
    cases = (coarse_slides(case_id, own, scale) for case_id, own in slides.items())
    return {slide: problem for own in cases for slide, problem in own.items()}


def index_regions(
    store: FeatureStore,
    runtime: Callable[[], Runtime],
    regions: Sequence[Region],
    progress: Progress = no_progress,
    scheduler: str | None = None,
) -> IndexReport:
    """Encode what the store lacks. Each task is kept as it ends, so a stopped run resumes.

    `scheduler` is the address of a `dask.distributed` cluster that shares the storage.
    """
    with ExitStack() as stack:
        cluster = None if scheduler is None else stack.enter_context(connect(scheduler, store))
        plan = Plan(store, missing := store.missing(regions))
        if not plan.view_count:
            return IndexReport(0, plan.problems)
        progress("Indexing", 0, plan.view_count)
        stack.enter_context(store.writing(missing))
        # Another process may have done some of the work while this one waited for its turn.
        if len(still_missing := store.missing(regions)) != len(missing):
            plan = Plan(store, still_missing)
        if cluster:
            cluster.share(runtime().encoder)
        workers = cluster or stack.enter_context(_Threads(store, plan, runtime()))
        return _Run(store, plan, workers, progress).finish()


class _Threads:
    """This machine's cores, used as a `Cluster` is."""

    def __init__(self, store: FeatureStore, plan: Plan, runtime: Runtime) -> None:
        self._store, self._plan, self._runtime = store, plan, runtime
        self._pool = ThreadPoolExecutor(runtime.threads, "shir-index")
        self._cancelled = threading.Event()

    def __enter__(self) -> "_Threads":
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)

    def threads(self) -> int:
        return self._runtime.threads

    def submit(self, jobs: list[SlideJob]) -> Future[TaskResult]:
        task = partial(run_task, jobs, self._store.folder, self._store.spec, self._runtime)
        return self._pool.submit(task, self._cancelled.is_set, self._plan.opened)

    def result(self, future: Future[TaskResult], timeout_s: float) -> TaskResult | None:
        return future.result() if wait([future], timeout_s).done else None


class _Run:
    """The catalogue's one writer. It takes results in the plan's order, since a view may need the
    tiles of earlier tasks."""

    def __init__(
        self, store: FeatureStore, plan: Plan, workers: Cluster | _Threads, progress: Progress
    ) -> None:
        self._store, self._plan, self._workers, self._progress = store, plan, workers, progress
        self._views_done = self._tiles_done = 0
        self._glass: set[SlideTile] = set()
        self._problems: dict[str, str] = {}

    def finish(self) -> IndexReport:
        while not self._workers.threads():  # a batch queue may not have started any yet
            self._report()
            time.sleep(_REPORT_EVERY_S)
        running: deque[tuple[list[SlideJob], Any]] = deque()
        for jobs in self._plan.tasks(self._threads):
            running.append((jobs, self._workers.submit(jobs)))
            while len(running) >= self._threads() * _TASKS_AHEAD_PER_THREAD:
                self._collect(*running.popleft())
        while running:
            self._collect(*running.popleft())
        self._views_done = self._plan.view_count  # also those that planning found unreadable
        self._report()
        return IndexReport(
            self._tiles_done, sorted({*self._plan.problems, *self._problems.values()})
        )

    def _threads(self) -> int:
        return max(1, self._workers.threads())

    def _collect(self, jobs: list[SlideJob], future: Any, is_retry: bool = False) -> None:
        try:
            while (result := self._workers.result(future, _REPORT_EVERY_S)) is None:
                self._report()
        except WorkersKilledError:
            if not is_retry:  # the fault may lie with another slide on the same workers
                for job in jobs:
                    self._collect([job], self._workers.submit([job]), is_retry=True)
                return
            self._problems[jobs[0].file.content_key] = (
                f"Every worker that read {jobs[0].file.path} died. Check that file, and the "
                "workers' memory limit."
            )
        else:
            self._keep(jobs, result)
        self._views_done += sum(len(job.regions) for job in jobs)
        self._report()

    def _keep(self, jobs: list[SlideJob], result: TaskResult) -> None:
        self._glass |= result.glass
        for slide_key, problem in result.problems.items():
            self._problems.setdefault(slide_key, problem)
        tissue = {
            view.key: [t for t in result.pack.regions[view.key] if (key, t) not in self._glass]
            for job in jobs
            if (key := job.file.content_key) not in self._problems
            for view in job.regions
        }
        self._store.add(replace(result.pack, regions=tissue))
        self._tiles_done += len(result.pack.tiles)
        last = jobs[-1].file.content_key  # only this slide can go on in the next task
        self._glass = {tile for tile in self._glass if tile[0] == last}

    def _report(self) -> None:
        stage = "Indexing" if self._workers.threads() else "Waiting for the cluster's workers"
        self._progress(stage, self._views_done, self._plan.view_count)
