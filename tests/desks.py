"""The viewer's models with no window, on napari's proxy viewer and a clock that the test turns."""

import os
import threading
import time

PATIENCE_S = int(os.environ.get("SHIR_TEST_PATIENCE_S", 300))  # only a failing test waits this long
CANVAS_PX = (600, 800)  # height, width
SAMPLE_S = 0.04  # the recorder has sampled a move by then


def wait_for(condition, meanwhile=lambda: None, woken=None):
    """Poll until the condition holds, and fail at a deadline."""
    deadline, woken = time.monotonic() + PATIENCE_S, woken or threading.Event()
    meanwhile()
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        woken.wait(0.005)
        woken.clear()
        meanwhile()


class ModelShortcuts:
    """For a desk or a window, each of which has `models` and a `host`."""

    @property
    def reading(self):
        return self.models.reading.reading

    @property
    def views(self):
        return self.reading.views

    @property
    def answer(self):
        return self.models.recommendations.answer

    @property
    def notice(self):
        return self.models.visible.notice

    def get(self, kind):
        """The dock's one panel, window or model of this class."""
        return self.host.get(kind)


class Desk(ModelShortcuts):
    """What a reader does, without a window. Time passes only when a test says so."""

    def __init__(self, library, recommender, preferences=None):
        from napari.components import ViewerModel
        from napari.utils._proxies import PublicOnlyProxy

        from napari_shir.viewer.background.events import EventLoop
        from napari_shir.viewer.models import ViewerModels
        from napari_shir.viewer.panels.host import PanelHost
        from napari_shir.viewer.state.preferences import Preferences

        self.library, self.recommender = library, recommender
        self.now_s, self._woken = 0.0, threading.Event()
        self.viewer = PublicOnlyProxy(ViewerModel())  # as a plugin gets it
        self.viewer.canvas.size = CANVAS_PX
        self.loop = EventLoop(lambda: self.now_s, self._woken.set)
        self.models = ViewerModels(self.viewer, self.loop, preferences or Preferences())
        self.host = PanelHost(self.models, None)
        if library:
            self.models.library.use(library, recommender)

    def use_dock(self, dock):
        """Give the panels and windows that `get` builds a parent."""
        self.host.dock = dock
        return self

    def open(self, slide):
        self.models.slide.open(slide)
        self.settle()

    def look_at(self, x, y, zoom=2.0):
        """Centre the camera on a place in µm. A zoom of 1 is 10×."""
        camera = self.viewer.scene.camera
        camera.center, camera.zoom = (y - 0.5, x - 0.5), zoom
        self.rest(SAMPLE_S)

    def rest(self, seconds=1.0):
        """Let this much time pass in one step, with what was due before it and after."""
        self.loop.run()
        self.now_s += seconds
        self.loop.run()

    def be(self, **presence):
        """Hold a button down or be away, or with nothing given, neither."""
        from napari_shir.viewer.recording.recorder import Presence

        self.models.recorder.presence = lambda: Presence(**presence)
        self.models.recorder.wake()
        self.rest(SAMPLE_S)

    def rest_on(self, x, y, zoom=2.0):
        self.look_at(x, y, zoom)
        self.rest()
        self.settle()

    def finish(self, conclusion):
        """Returns the refusal, if there is one."""
        outcomes = []
        self.models.reading.finish(conclusion, outcomes.append)
        self.settle()
        (error,) = outcomes
        return error

    def settle(self):
        self.wait_until(lambda: not self.loop.is_busy)

    def wait_until(self, condition, step_s=0.0):
        wait_for(condition, lambda: self.rest(step_s), self._woken)

    def close(self):
        if self.host:
            self.host.close()
            self.host = None
        self.models.close()
