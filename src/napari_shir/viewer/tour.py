"""The demo's scripted reading: it moves the camera as a reader would; the dock does the rest."""

import time
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QEventLoop, QTimer

from napari_shir.api import Recommendation
from napari_shir.errors import ShirError
from napari_shir.paths.proposal import VIEW_WIDTH_UM, covering_views
from napari_shir.viewer.dock import ShirDock

_STOPS = 4
_VIEWS_ACROSS = 4
_MIN_VIEW_WIDTH_UM = 270  # a narrower view holds too few tiles to show architecture
_TIMEOUT_S = 600
_POLL_S = 0.05
_SPARE_S = 0.4


def pause(seconds: float) -> None:
    """Let this much time pass, while the window goes on working."""
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def wait(dock: ShirDock, condition: Callable[[], object], poll_s: float = _POLL_S) -> None:
    """Let the window work until a condition holds. Raises any fault that the dock shows."""
    models, deadline = dock.models, time.monotonic() + _TIMEOUT_S
    while not condition():
        notice = models.notices.current
        problem = notice.text if notice and notice.error else models.recommendations.problem
        if problem or time.monotonic() > deadline:
            raise ShirError(problem or "The viewer did not answer in time.")
        pause(poll_s)


def tour(dock: ShirDock, screenshot: Path) -> Recommendation:
    """Rest on the most stained tissue, step back, save the window's picture and close it."""
    models, clock = dock.models, dock.models.loop.clock

    def rest() -> None:
        """By the dock's clock, so that a slow machine records the same views."""
        end_s = clock() + models.recorder.rule.dwell_s + _SPARE_S
        wait(dock, lambda: clock() > end_s)

    try:
        wait(dock, lambda: models.reading.reading)
        assert models.reading.reading
        slide = models.reading.reading.slide
        height_px, width_px = dock.viewer.canvas.size
        width_um = max(slide.width, slide.height) * slide.mpp / _VIEWS_ACROSS
        width_um = min(VIEW_WIDTH_UM, max(_MIN_VIEW_WIDTH_UM, width_um))
        views = covering_views(slide, width_um, width_um * height_px / width_px, 2 * _STOPS)
        for rect in views[:_STOPS]:
            models.camera.go_to(rect)
            rest()
        models.camera.show_whole_slide()
        models.camera.mark_passive()
        wait(dock, lambda: models.recommendations.answer and not models.loop.is_busy)
        rest()
        assert models.recommendations.answer
        screenshot.parent.mkdir(parents=True, exist_ok=True)
        dock.viewer.screenshot(str(screenshot), canvas_only=False, flash=False)
        return models.recommendations.answer.result
    finally:
        dock.shut_down()
        dock.viewer.close()
