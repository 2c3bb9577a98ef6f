"""A controller with no window and a clock that the test turns, and a scripted recommender."""

import os
import sys
import threading
import time

import numpy as np
import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir.api import Diagnosis, EvidenceMap, Match, Recommendation, SimilarRegions, Status
from napari_shir.paths import View
from napari_shir.viewer.chores import collect_left_chores, left_jobs
from napari_shir.viewer.memory import memory_file

PATIENCE_S = 300  # only a failing test waits this long
CANVAS_PX = (600, 800)  # height, width
MAP_STEPS = 4


class ScriptedRecommender:
    """Attends most to the last view, and recommends the first cases that a library has."""

    def __init__(self, library):
        self.trained = True
        self.error = None
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.model = "scripted"
        self.unfamiliar = False
        self.searched = None
        self.map_error = None
        self.may_map = threading.Semaphore(1_000)  # each request takes one
        self.asked, self.maps_asked, self.regions_asked = [], [], []
        self.prefetched = []
        self.levels = np.full((56, 64), 20, np.uint8)  # cells of 14 × 16 px on the unseen slide
        self.levels[40:44, 44:48] = 250  # around x 644, y 672
        self.levels[10:14, 14:18] = 200  # around x 224, y 192
        self.matches = [
            Match(
                case_id=case.case_id,
                score=0.9 - position / 10,
                labels=case.labels,
                view=View(case.slide_ids[0], 100, 150, 200, 150),
                resemblance=0.8 - position / 4,
            )
            for position, case in enumerate(library.cases()[4:8])
        ]

    def recommend(self, views=(), top=10, text="", options=None):
        self.asked.append((len(views), text, options))
        assert self.may_answer.wait(PATIENCE_S)
        if self.error:
            raise self.error
        weights = range(1, len(views) + 1)
        differential = [self._diagnosis(CARCINOMA, 0.8), self._diagnosis(NORMAL, 0.2)]
        levels = [bytes([255 * weight // len(views)] * 4 * self.trained) for weight in weights]
        return Recommendation(
            matches=self.matches,
            differential=[] if self.unfamiliar else differential,
            attention=[weight / sum(weights) for weight in weights],
            tiles=[[view.rect] for view in views],
            cell_attention=levels,
            neighbours=len(self.matches),
            trained=self.trained,
            unfamiliar=self.unfamiliar,
            notes=[],
        )

    def prefetch(self, views):
        self.prefetched.append(list(views))

    def similar_regions(self, view, polygon=(), top=10, blinding=None):
        assert self.may_answer.wait(PATIENCE_S)
        if self.error:
            raise self.error
        self.regions_asked.append((view, list(polygon)))
        return SimilarRegions(matches=self.matches[::-1], searched=self.searched or view)

    def evidence(self, slide_id, label, views=None, most_tiles=None):
        """A whole slide takes `MAP_STEPS` requests, from the top down."""
        self.maps_asked.append((label, views))
        assert self.may_map.acquire(timeout=PATIENCE_S)
        if self.map_error:
            raise self.map_error
        done = MAP_STEPS if views else min(MAP_STEPS, self.maps_asked.count((label, None)))
        levels = self.levels.copy() if label == CARCINOMA else 255 - self.levels
        rows, columns = levels.shape
        levels[rows * done // MAP_STEPS :] = 0
        return EvidenceMap(
            label=label,
            rows=rows,
            columns=columns,
            levels=levels.tobytes(),
            done=done,
            total=MAP_STEPS,
        )

    def status(self):
        return Status(
            device="CPU",
            model=self.model if self.trained else None,
            labels=(CARCINOMA, NORMAL) if self.trained else (),
            ready=True,
            searchable_cases=12,
            activity=None,
            problems=[],
        )

    prepare = status

    def _diagnosis(self, label, share):
        matches = tuple(match for match in self.matches if label in match.labels)
        share = share if self.trained else None
        return Diagnosis(label=label, share=share, count=len(matches), matches=matches)


class Desk:
    """What a reader does, without a window. Time passes only when a test says so."""

    def __init__(self, library, recommender, memory=None):
        from napari.components import ViewerModel

        from napari_shir.viewer.controller import Controller

        self.library, self.recommender = library, recommender
        self.viewer = ViewerModel()
        self.viewer.canvas.size = CANVAS_PX
        self.controller = Controller(self.viewer, memory)
        self.controller.use_library(library, recommender)
        self.now_s = 0.0

    @property
    def views(self):
        return self.controller.reading.views

    def open(self, slide):
        self.controller.open_slide(slide)
        self.settle()

    def look_at(self, x, y, zoom=2.0):
        """Centre the camera on a place in µm. A zoom of 1 is 10×."""
        camera = self.viewer.scene.camera
        camera.center, camera.zoom = (y - 0.5, x - 0.5), zoom
        self.controller.tick(self.now_s)

    def rest(self, seconds=1.0, button_down=False, away=False):
        from napari_shir.viewer.recorder import Presence

        self.now_s += seconds
        self.controller.tick(self.now_s, Presence(button_down, away))

    def rest_on(self, x, y, zoom=2.0):
        self.look_at(x, y, zoom)
        self.rest()
        self.settle()

    def settle(self):
        self.wait_until(lambda: not self.controller.busy)

    def wait_until(self, condition, step_s=0.0):
        deadline = time.monotonic() + PATIENCE_S
        self.rest(step_s)
        while not condition():
            assert time.monotonic() < deadline, self.controller.notice
            time.sleep(0.005)
            self.rest(step_s)


@pytest.fixture(autouse=True)
def new_user():
    """No test's dock remembers another's library, or meets its jobs."""
    memory_file().unlink(missing_ok=True)
    yield
    while jobs := left_jobs():
        for job in jobs:
            job.cancel()
        list(collect_left_chores())
        time.sleep(0.01)


@pytest.fixture
def open_desk():
    """With no recommender, a desk uses the real server."""
    desks = []

    def open_desk(library, recommender=None, memory=None):
        desks.append(Desk(library, recommender, memory))
        return desks[-1]

    yield open_desk
    for desk in desks:
        desk.controller.close()


@pytest.fixture
def recommender(untrained_library):
    return ScriptedRecommender(untrained_library)


@pytest.fixture
def desk(open_desk, untrained_library, recommender, cohort):
    """On the unseen slide, which is 896 px square at 1 µm/px."""
    desk = open_desk(untrained_library, recommender)
    desk.open(cohort.unseen)
    return desk


@pytest.fixture(scope="session")
def display():
    """Without one, Qt aborts the whole run."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        pytest.skip("needs a display: run `make test`, or pytest under xvfb-run")


@pytest.fixture
def open_window(qtbot, display):
    from windows import Window

    windows = []

    def open_window(*arguments, **options):
        windows.append(Window(qtbot, *arguments, **options))
        return windows[-1]

    yield open_window
    for window in windows:
        window.close()


@pytest.fixture
def window(open_window, trained_library):
    """With the real server."""
    return open_window(trained_library)


@pytest.fixture
def scripted_window(open_window, untrained_library, recommender, cohort):
    """On the unseen slide, with one view."""
    window = open_window(untrained_library, recommender)
    window.drop(cohort.unseen)
    window.wait_for_views(1)
    return window
