"""What a reader feels: from a recorded view to an updated dock, in a real window and server.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/felt_step.py [start] [large] [biopsies]

The script reads as pathologists do: mostly at 2× to 5×, and never resting for a second. It begins
once a slide has been open for three seconds. The dock is updated when it has drawn an answer for
which the model has read tissue of the new view. The first answer to a wide view is provisional, so
the script then rests on new views until their answers have settled, and compares the two.

The large slide has the small archive, whose model reads at 0.5 µm/px. The real biopsies need
SHIR_TEST_DATA, and have the archive of `first_answer`, whose model reads at 1 µm/px.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import first_answer
import napari
import numpy as np
from figures import Figures, seconds
from large_slide import large_slide

from napari_shir import Library, View
from napari_shir.api.managed import shir_command
from napari_shir.slides import TileGrid
from napari_shir.viewer.background.events import EventLoop
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.dock import ShirDock
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.tour import pause, wait

OPEN_S, FRAMES, FRAME_S = 3.0, 6, 0.03
POWERS = (2, 4, 5, 3, 10, 5, 4, 2.5, 5, 20, 4, 3)
REST_S, GLANCE_S = (0.85, 0.98), (0.2, 0.6)  # a glance is too short to be a view
GLANCE_SHARE, JUMP_SHARE = 0.2, 0.25
LARGE_MOVES, BIOPSY_MOVES = 30, 10
SETTLED_POWERS = (2, 3.5, 5)
TOP = 5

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


class ScriptedReader:
    """Moves over the open slide's tissue, and notes when each view is recorded and answered."""

    def __init__(self, dock: ShirDock) -> None:
        self.found: dict[str, list[float]] = defaultdict(list)
        self._dock, self._models, self._random = dock, dock.models, np.random.default_rng(0)
        self._page, self._moves = dock.host.get(MatchesPage), 0
        self._times: dict[View, dict[str, float]] = {}
        self._first_matches: dict[View, set[str]] = {}
        self._places_um = np.empty((0, 2))
        add, draw = self._models.reading.add_view, self._page.draw
        self._models.reading.add_view = lambda view: (self._note_view(view), add(view))
        self._page.draw = lambda: (draw(), self._note_answer())
        dock.host.get(NapariWindow).canvas.frameSwapped.connect(self._note_frame)

    def open(self, path: Path) -> None:
        models = self._models
        models.slide.open(path)
        wait(self._dock, lambda: models.slide.record and models.slide.path == path.resolve())
        slide = models.slide.record
        grid = TileGrid(slide, 1.0)
        rects = list(map(grid.rect, grid.fuller(grid.tissue_under(slide.bounds), 0.8)))
        centres = [(rect.y + rect.height / 2, rect.x + rect.width / 2) for rect in rects]
        self._places_um = np.array(centres) * slide.mpp
        pause(OPEN_S)

    def read(self, moves: int) -> None:
        self._times.clear()
        for _ in range(moves):
            self._moves += 1
            self._move(POWERS[self._moves % len(POWERS)])
            is_glance = self._random.random() < GLANCE_SHARE
            pause(self._random.uniform(*(GLANCE_S if is_glance else REST_S)))
        wait(self._dock, lambda: all("frame" in own for own in self._times.values()))
        for view, own in self._times.items():
            self.found["power"].append(view.magnification)
            for name in ("answer", "frame", "pictures"):
                if name in own:  # a later answer may have come before the pictures
                    self.found[name].append(1000 * (own[name] - own["recorded"]))

    def rest_until_settled(self, power: float) -> None:
        """On a path of one new view, since the large slide's overview takes minutes."""
        models = self._models
        self._move(power)
        for view in list(models.reading.reading.views):
            models.reading.reading.remove(view)
        self._times.clear()
        wait(self._dock, lambda: any("settled" in own for own in self._times.values()))
        [(view, own)] = self._times.items()
        self.found["settled"].append(own["settled"] - own["recorded"])
        self.found["kept"].append(100 * len(self._first_matches[view] & self._top()) / TOP)

    def _move(self, power: float) -> None:
        """To the tissue that is nearest to a step of about one screen, or else to any."""
        viewer, random = self._dock.viewer, self._random
        angle, length = random.uniform(0, 2 * np.pi), random.uniform(0.6, 1)
        step = length * np.array([np.sin(angle), np.cos(angle)]) * viewer.canvas.size / (power / 10)
        distances = np.linalg.norm(self._places_um - viewer.scene.camera.center[-2:] - step, axis=1)
        is_jump = random.random() < JUMP_SHARE
        place = random.integers(len(distances)) if is_jump else distances.argmin()
        glide(viewer, self._places_um[place], power / 10)

    def _top(self) -> set[str]:
        return {match.case_id for match in self._models.visible.answer.result.matches[:TOP]}

    def _note_view(self, view: View) -> None:
        self._times[view] = {"recorded": time.perf_counter()}

    def _note_answer(self) -> None:
        now_s, answer, cards = time.perf_counter(), self._models.visible.answer, self._page.results
        for number, seen in enumerate(answer.views if answer else ()):
            result, own = answer.result, self._times.get(view := replace(seen, seen_at=None))
            if own and result.attention[number] and result.tiles[number]:
                own.setdefault("answer", now_s)
                self._first_matches.setdefault(view, self._top())
                if all(card.picture.pixels is not None for card in cards.list.cards[:TOP]):
                    own.setdefault("pictures", now_s)
                if result.done == result.total:
                    own.setdefault("settled", now_s)
        if any("answer" in own and "frame" not in own for own in self._times.values()):
            self._page.results.matches_heading.update()  # an answer may change nothing in sight

    def _note_frame(self) -> None:
        for own in self._times.values():
            if "answer" in own:
                own.setdefault("frame", time.perf_counter())


def read(library: Library, slides: list[Path], moves: int, figures: Figures) -> None:
    runs_ms: list[float] = []

    def timed(loop: EventLoop) -> None:
        runs_ms.append(1000 * seconds(lambda: run(loop)))

    # Every reply, and all that it draws, is handled in a run of the loop.
    run, EventLoop.run = EventLoop.run, timed
    dock = open_viewer(library, remember=False)
    wait(dock, lambda: (status := dock.models.recommendations.status) and status.ready)
    reader, reading_ms = ScriptedReader(dock), []
    for number, slide in enumerate(slides):
        reader.open(slide)
        runs_ms.clear()
        reader.read(moves)
        reading_ms += runs_ms
        for power in SETTLED_POWERS[number % len(SETTLED_POWERS) :: len(slides)]:
            reader.rest_until_settled(power)
    found = reader.found
    figures.note("The views' magnification", found["power"], "×")
    figures.check("From view recorded to dock updated", found["answer"], "≤", 25, " ms")
    figures.check("Its 95th percentile", [np.percentile(found["answer"], 95)], "≤", 50, " ms")
    figures.note(f"  until the first {TOP} cards have their pictures", found["pictures"], " ms")
    figures.note("  until the window has been painted", found["frame"], " ms")
    figures.note("From a new wide view to its settled answer", found["settled"], " s")
    figures.note(f"  its first {TOP} matches that the first answer had", found["kept"], "%")
    figures.check("The longest handler while reading", [max(reading_ms)], "≤", 30, " ms")
    dock.shut_down()
    dock.viewer.close()


def start() -> int:
    figures = Figures("Starting")
    help_s = [seconds(lambda: subprocess.check_output(shir_command("--help"))) for _ in range(5)]
    figures.check("shir --help", help_s, "≤", 0.5, " s")
    opening = [sys.executable, "-c", _OPEN_THE_DOCK]
    dock_s = [float(subprocess.check_output(opening).split()[-1]) for _ in range(3)]
    figures.check("The dock appears in an open napari", dock_s, "≤", 1, " s")
    return figures.missed


def built(module: str, expression: str) -> str:
    """Build an archive in another process, because a viewer's does not load torch."""
    search_path = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    code = f"{search_path}; from {module} import *; print({expression})"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def run(part: str) -> int:
    if part == "start":
        return start()
    if part == "large":
        archive = built("small_archive", "small_archive().root")
        figures, slides, moves = Figures("Reading the large slide"), [large_slide()], LARGE_MOVES
    else:
        archive = built("first_answer", "build() or archive('trained')")
        figures, moves = Figures("Reading real biopsies"), BIOPSY_MOVES
        slides = first_answer.biopsies()[::2]
    with tempfile.TemporaryDirectory() as folder:
        read(Library(shutil.copytree(archive, Path(folder) / "library")), slides, moves, figures)
    return figures.missed


def main(parts: list[str]) -> int:
    if len(parts) == 1:
        return min(1, run(parts[0]))
    real = ["biopsies"] if "SHIR_TEST_DATA" in os.environ else []
    parts = parts or ["start", "large", *real]
    return max([subprocess.call([sys.executable, __file__, part]) for part in parts])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
