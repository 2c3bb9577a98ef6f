"""What a reader feels: from a recorded view to an updated dock, in a real window and server.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/felt_step.py

It reads the large slide by script, with pans, zooms and jumps and a rest of 2 s after each. The
archive is small: search at scale has a benchmark of its own.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from figures import Figures, seconds
from large_slide import HEIGHT_PX, MPP, WIDTH_PX, large_slide

from napari_shir import Library
from napari_shir.api.managed import shir_command
from napari_shir.viewer.background.events import EventLoop
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.tour import pause, wait

VIEWS, REST_S, FRAMES, FRAME_S = 30, 2.0, 8, 0.04
MOVES = ("pan", "pan", "zoom", "pan", "jump")
POWERS = (10, 20, 40, 20, 5)

_OPEN_THE_DOCK = """
import time, napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
QApplication.processEvents()
start = time.perf_counter()
viewer.window.add_plugin_dock_widget("napari-shir", "Similar cases")[1].repaint()
print(time.perf_counter() - start)
"""


def glide(viewer: napari.Viewer, centre: np.ndarray, zoom: float) -> None:
    """As a hand does: quickly at first."""
    camera = viewer.scene.camera
    start, start_zoom = np.array(camera.center[-2:]), camera.zoom
    for share in 1 - np.linspace(1, 0, FRAMES + 1)[1:] ** 2:
        camera.center = tuple(start + share * (centre - start))
        camera.zoom = start_zoom * (zoom / start_zoom) ** share
        pause(FRAME_S)


def move(viewer: napari.Viewer, number: int, random: np.random.Generator) -> None:
    camera, kind = viewer.scene.camera, MOVES[number % len(MOVES)]
    centre, zoom = np.array(camera.center[-2:]), camera.zoom
    if kind == "jump":
        camera.center = tuple(random.uniform(0.2, 0.8, 2) * (HEIGHT_PX, WIDTH_PX) * MPP)
    elif kind == "zoom":
        glide(viewer, centre, POWERS[(number // len(MOVES) + 1) % len(POWERS)] / 10)
    else:  # right or down, so never back onto an earlier view
        step = np.eye(2)[random.integers(2)] * random.uniform(0.6, 1)
        glide(viewer, centre + step * np.array(viewer.canvas.size) / zoom, zoom)


def read(library: Library, figures: Figures) -> None:
    runs_ms: list[float] = []

    def timed(loop: EventLoop) -> None:
        start = time.perf_counter()
        run(loop)
        runs_ms.append(1000 * (time.perf_counter() - start))

    # Every reply, and all that it draws, is handled in a run of the loop.
    run, EventLoop.run = EventLoop.run, timed
    dock = open_viewer(library, large_slide(), remember=False)
    models, recorded, answered = dock.models, {}, {}

    def note(times: dict[int, float], views: object) -> None:
        times.setdefault(len(views or ()), time.perf_counter())

    wait(dock, lambda: models.reading.reading)
    reading, recommendations = models.reading.reading, models.recommendations
    add = reading.add
    reading.add = lambda view: (note(recorded, [*reading.views, view]), add(view))
    page = dock.host.get(MatchesPage)
    draw = page.draw
    page.draw = lambda: (draw(), note(answered, (shown := models.visible.answer) and shown.views))
    models.camera.zoom_to(POWERS[0])
    wait(dock, lambda: reading.views)
    figures.check(
        "Views recorded before the server is ready",
        [float(not (recommendations.status and recommendations.status.ready))],
        "≥",
        1,
    )
    wait(dock, lambda: models.recommendations.answer and not models.loop.is_busy)
    pause(REST_S)
    opening_ms, runs_ms[:] = max(runs_ms), []

    random = np.random.default_rng(0)
    for number in range(VIEWS):
        move(dock.viewer, number, random)
        pause(REST_S)
        wait(dock, lambda: len(reading.views) in answered and len(reading.views) == number + 2)  # noqa: B023
    felt_ms = [1000 * (answered[n] - recorded[n]) for n in range(2, VIEWS + 2)]
    figures.check("From view recorded to dock updated", felt_ms, "≤", 50, " ms")
    figures.check("Its 95th percentile", [np.percentile(felt_ms, 95)], "≤", 300, " ms")
    figures.check("The longest handler while reading", [max(runs_ms)], "≤", 30, " ms")
    figures.note("All handlers while reading", runs_ms, " ms")
    figures.check(
        "The longest while the slide and its layers are added", [opening_ms], "≤", 30, " ms"
    )
    dock.shut_down()
    dock.viewer.close()


def main() -> int:
    # In another process, because a viewer's does not load torch.
    build = "from small_archive import small_archive; print(small_archive().root)"
    search_path = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    archive = subprocess.check_output([sys.executable, "-c", f"{search_path}; {build}"], text=True)
    figures = Figures("Starting")
    help_s = [seconds(lambda: subprocess.check_output(shir_command("--help"))) for _ in range(5)]
    figures.check("shir --help", help_s, "≤", 0.5, " s")
    opening = [sys.executable, "-c", _OPEN_THE_DOCK]
    dock_s = [float(subprocess.check_output(opening).split()[-1]) for _ in range(3)]
    figures.check("The dock appears in an open napari", dock_s, "≤", 1, " s")
    missed, figures = figures.missed, Figures(f"A scripted reading of {VIEWS} views")
    with tempfile.TemporaryDirectory() as folder:
        read(Library(shutil.copytree(archive.strip(), Path(folder) / "library")), figures)
    return int(bool(missed or figures.missed))


if __name__ == "__main__":
    sys.exit(main())
