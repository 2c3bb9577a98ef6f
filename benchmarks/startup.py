"""How soon the command line and the dock answer, from nothing.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/startup.py [text image served dock]

It needs SHIR_TEST_DATA. The archives are those of first_answer.py, and the real reports. A search
without a server takes turns with `python -c "import torch"`, and is measured against that.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import truediv
from pathlib import Path

from figures import Figures

# napari is timed in processes that run this file, which must not have imported the plugin yet.
ROUNDS, VIEWER_ROUNDS = 5, 3
QUERY = "seminoma, margins negative"
VIEW_PX = (896, 672)  # of a biopsy, at about 1 µm/px: a screenful at 10×
DOCK = ("napari-shir", "Similar cases")
_REMEMBER_LIBRARY = """
import pathlib, sys
from napari_shir.viewer.state.preferences import Preferences, preferences_file
Preferences(preferences_file()).update(library=pathlib.Path(sys.argv[1]))
"""


def archives() -> dict[str, Path]:
    import first_answer

    subprocess.run([sys.executable, first_answer.__file__, "build"], check=True)
    return {name: first_answer.archive(name) for name in first_answer.ARCHIVES}


def report_libraries() -> dict[str, Path]:
    from first_answer import DATA
    from large_slide import bench_folder
    from shir_processes import shir_s

    from napari_shir.atomic import staged

    roots = {name: bench_folder() / "reports" / name for name in ("untrained", "trained")}
    if not roots["untrained"].exists():
        with staged(roots["untrained"]) as root:
            shir_s("import", root, DATA / "reports" / "cases.csv")
    if not roots["trained"].exists():
        with staged(roots["trained"]) as root:
            shir_s("train", shutil.copytree(roots["untrained"], root), "--activate")
    return roots


def views_of_biopsies(count: int) -> list[tuple[Path, str]]:
    """The most stained screenful of each of several slides, as `--view` takes it."""
    from first_answer import biopsies

    from napari_shir.paths.proposal import covering_views
    from napari_shir.slides import describe_slide

    files = [describe_slide(slide) for slide in biopsies()[:count]]
    rects = [covering_views(file, *(px * file.mpp for px in VIEW_PX), 1)[0] for file in files]
    places = [f"{rect.x},{rect.y},{rect.width},{rect.height}" for rect in rects]
    return [(file.path, place) for file, place in zip(files, places, strict=True)]


def beside_torch(figures: Figures, name: str, commands: Sequence[tuple], most: float) -> None:
    from shir_processes import import_torch_s, shir_s

    shir_s(*commands[0])  # fills the system's file cache, and the user's cache of encoders
    own, torch = zip(*[(shir_s(*x), import_torch_s()) for x in commands], strict=True)
    figures.note(name, own, " s")
    figures.note("  Importing torch", torch, " s")
    figures.check("  The ratio", list(map(truediv, own, torch)), "≤", most, "×")


def text(figures: Figures, folder: Path) -> None:
    from napari_shir import Library

    roots = report_libraries()
    library, report = Library(roots["trained"]), folder / "report.txt"
    report.write_text(library.reports.text(library.cases()[0].case_id), "utf-8")
    words = ("recommend", roots["untrained"], "--text", QUERY)
    beside_torch(figures, "A few words, untrained", [words] * ROUNDS, 1)
    whole = ("recommend", roots["trained"], "--report", report)
    beside_torch(figures, "A whole report, with a model of reports", [whole] * ROUNDS, 1)


def image(figures: Figures, folder: Path) -> None:
    from shir_processes import shir_s

    views = views_of_biopsies(ROUNDS)
    for name, root in archives().items():
        commands = [("recommend", root, slide, "--view", view) for slide, view in views]
        beside_torch(figures, f"A view, {name}", commands, 2)
    os.environ["SHIR_CACHE_FOLDER"], before = str(folder), os.environ.get("SHIR_CACHE_FOLDER", "")
    figures.note("The same, if this user has never run the model", [shir_s(*commands[0])], " s")
    os.environ["SHIR_CACHE_FOLDER"] = before


def served(figures: Figures, folder: Path) -> None:
    from shir_processes import running_server, shir_s

    from napari_shir import Library

    def check(name: str, commands: Sequence[tuple]) -> None:
        figures.check(name, [shir_s(*command) for command in commands], "≤", 0.5, " s")

    with running_server(root := report_libraries()["trained"]):
        check("A few words", [("recommend", root, "--text", QUERY)] * ROUNDS)
    root, views = shutil.copytree(archives()["trained"], folder / "a"), views_of_biopsies(8)
    for slide, _ in views:
        Library(root).add_slide(slide)
    with running_server(root):
        commands = [("recommend", root, slide, "--view", view) for slide, view in views[:ROUNDS]]
        check("A view of a slide that the server has never opened", commands)
        check("The same view again", commands)
        check(
            "Regions, on another such slide",
            [("regions", root, s, "--view", v) for s, v in views[ROUNDS:]],
        )


def dock(figures: Figures, folder: Path) -> None:
    from shir_processes import shir_s

    def in_napari(step: Callable[..., None], name: str, *arguments: Path) -> dict[str, float]:
        home = {f"XDG_{kind}_HOME": str(folder / name / kind) for kind in ("DATA", "STATE")}
        command = [sys.executable, __file__, step.__name__, *arguments]
        return json.loads(subprocess.check_output(command, env=os.environ | home).splitlines()[-1])

    slides, opening = [slide for slide, _ in views_of_biopsies(VIEWER_ROUNDS)], []
    for name, original in archives().items():
        root = shutil.copytree(original, folder / name / "library")
        shir_s("recommend", root, slides[0])  # fills the user's cache of encoders, as indexing does
        times = [in_napari(_first_answer, f"{name}-{x.stem}", root, x) for x in slides]
        opening += [own["dock"] for own in times]
        answers = [own["answer"] for own in times]
        figures.check(f"From opening the dock to its first matches, {name}", answers, "≤", 5, " s")
    figures.check("The dock appears in an open napari", opening, "≤", 1, " s")
    times = [in_napari(_open_sample, f"sample-{number}") for number in range(VIEWER_ROUNDS)]
    figures.check(
        "The first Open Sample, which also opens the dock, holds napari for",
        [own["held"] for own in times],
        "≤",
        1.5,
        " s",
    )
    figures.note("  Its slide is on the screen after", [own["slide"] for own in times], " s")


def _first_answer(root: str, slide: str) -> None:
    """Open the dock on a slide, with the library of last time and no server running."""
    subprocess.run([sys.executable, "-c", _REMEMBER_LIBRARY, root], check=True)
    viewer = _idle_napari(slide)
    start = time.perf_counter()
    dock = viewer.window.add_plugin_dock_widget(*DOCK)[1]
    dock.repaint()
    times = {"dock": time.perf_counter() - start}

    from napari_shir.viewer.panels.matches.page import MatchesPage
    from napari_shir.viewer.tour import wait

    cards = dock.host.get(MatchesPage).results.list
    wait(dock, lambda: cards.cards and cards.cards[0].picture.pixels is not None)
    print(json.dumps(times | {"answer": time.perf_counter() - start}))
    dock.shut_down()
    viewer.close()


def _open_sample() -> None:
    """Find the longest time for which the Qt thread is held, until the sample's slide shows."""
    from qtpy.QtWidgets import QApplication

    viewer = _idle_napari()
    turns = [time.perf_counter()]
    viewer.open_sample(DOCK[0], "synthetic-colon")
    while not any("shir_slide" in layer.metadata for layer in viewer.layers) or len(turns) < 3:
        turns.append(time.perf_counter())
        QApplication.processEvents()
        time.sleep(0.01)
    turns.append(time.perf_counter())
    held = max(after - before for before, after in pairwise(turns))
    print(json.dumps({"held": held, "slide": turns[-1] - turns[0]}))
    viewer.window.add_plugin_dock_widget(*DOCK)[1].shut_down()
    viewer.close()


def _idle_napari(slide: str | None = None):
    import napari
    from qtpy.QtTest import QTest

    viewer = napari.Viewer()
    if slide:
        viewer.open(slide, plugin=DOCK[0])
    QTest.qWait(1000)
    return viewer


PARTS = {
    "text": (text, "`shir recommend` with a text and no server"),
    "image": (image, "`shir recommend` with a slide and no server"),
    "served": (served, "The command line, while the library's server is running"),
    "dock": (dock, "The dock, from a cold start"),
}


def main(arguments: list[str]) -> int:
    if "SHIR_TEST_DATA" not in os.environ:
        print("This benchmark needs the real slides: set SHIR_TEST_DATA.", file=sys.stderr)
        return 1
    for step in (_first_answer, _open_sample):
        if step.__name__ in arguments:
            step(*arguments[1:])
            return 0
    missed = 0
    for measure, title in map(PARTS.get, arguments or PARTS):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            measure(figures := Figures(title), Path(folder))
        missed += figures.missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
