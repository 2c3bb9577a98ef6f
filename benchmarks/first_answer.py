"""How soon an unseen whole slide is answered, with no zoom, in a real window and server.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/first_answer.py

It needs SHIR_TEST_DATA. The slides are the real H&E biopsies, none of which the archive has seen.
The archive is the TCGA regions, first untrained and then with a fine-tuned model at 1 µm/px.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from figures import Figures
from large_slide import bench_folder

from napari_shir import Library
from napari_shir.atomic import staged
from napari_shir.library import CaseSource, import_cases

DATA = Path(os.environ.get("SHIR_TEST_DATA", ""))
ARCHIVES = ("untrained", "trained")
SCALE, READING_S = 1.0, 8.0


def archive(name: str) -> Path:
    return bench_folder() / "first-answer" / name


def build() -> None:
    from small_archive import brief_recipe

    from napari_shir import Engine
    from napari_shir.engine import TrainOptions

    if not archive("untrained").exists():
        with staged(archive("untrained")) as root:
            import_cases(root, CaseSource(DATA / "tcga" / "cases.csv"))
            Engine(Library(root)).index()
    if not archive("trained").exists():
        with staged(archive("trained")) as root:
            engine = Engine(Library(shutil.copytree(archive("untrained"), root)))
            engine.train(TrainOptions(brief_recipe(), SCALE, activate=True))
            engine.index()


def biopsies() -> list[Path]:
    with (table := DATA / "biopsies" / "cases.csv").open(newline="", encoding="utf-8") as stream:
        return [table.parent / x["slide"] for x in csv.DictReader(stream) if x["stain"] == "H&E"]


def measure(library: Library, figures: Figures, is_worklist: bool) -> None:
    """Open each biopsy as a file, or step through them as a worklist that is read at leisure."""
    from napari_shir.viewer.canvas.napari_window import NapariWindow
    from napari_shir.viewer.launch import open_viewer
    from napari_shir.viewer.panels.cases.worklist import Worklist
    from napari_shir.viewer.panels.matches.page import MatchesPage
    from napari_shir.viewer.tour import pause, wait

    dock = open_viewer(library, remember=False)
    models, page, worklist = dock.models, dock.host.get(MatchesPage), dock.host.get(Worklist)
    worklist.set_search("biopsy")
    wait(dock, lambda: (status := models.recommendations.status) and status.ready)
    pause(2)
    times: dict[str, float] = {}
    earlier = None

    def note(name: str, has_happened: Callable[[], object]) -> None:
        if models.slide.path != earlier and has_happened():
            times.setdefault(name, time.perf_counter())

    def note_answer() -> None:
        answer, cards = models.visible.answer, page.results.list.cards
        slide = models.slide.record
        if slide and answer and answer.views[0].slide_id == slide.id and answer.result.matches:
            note("first", lambda: cards[0].picture.pixels is not None)
            note("whole", lambda: "first" in times and answer.result.done == answer.result.total)

    draw = page.draw
    page.draw = lambda: (draw(), note_answer())
    canvas = dock.host.get(NapariWindow).canvas
    canvas.frameSwapped.connect(lambda: note("picture", lambda: models.slide.layer is not None))
    canvas.frameSwapped.connect(lambda: note("painted", lambda: {"picture", "first"} <= set(times)))
    found: dict[str, list[float]] = {"picture": [], "first": [], "whole": [], "painted": []}
    for number, slide in enumerate(biopsies()):
        earlier, asked = models.slide.path, time.perf_counter()
        times.clear()
        worklist.step(1) if is_worklist else models.slide.open(slide)
        wait(dock, lambda: len(times) == len(found))
        if number or not is_worklist:  # nothing is prepared before the first
            for name, own in found.items():
                own.append(
                    times[name] - (asked if name in ("picture", "painted") else times["picture"])
                )
        tiles, whole_s = models.visible.answer.result.total, times["whole"] - times["picture"]
        print(f"  {models.slide.path.name}: {tiles:,} tiles, all in {whole_s:.2f} s", flush=True)
        pause(READING_S if is_worklist else 1)
    figures.note("From asking to the picture", found["picture"], " s")
    if is_worklist:
        changes_ms = [1000 * each for each in found["painted"]]
        figures.check("From the key to the picture and the matches", changes_ms, "≤", 300, " ms")
    figures.check("From the picture to the first matches", found["first"], "≤", 1, " s")
    figures.check("The slowest of those", [max(found["first"])], "≤", 1, " s")
    figures.check("From the picture to the whole slide's answer", found["whole"], "≤", 5, " s")
    figures.check("The slowest of those", [max(found["whole"])], "≤", 5, " s")
    dock.shut_down()
    dock.viewer.close()


def run(name: str, is_worklist: bool) -> int:
    how = f"as a worklist, {READING_S:g} s a case" if is_worklist else "opened as files"
    figures = Figures(f"Unseen biopsies, {how}; {name} archive")
    with tempfile.TemporaryDirectory() as folder:
        root = shutil.copytree(archive(name), Path(folder) / "library")
        if is_worklist:  # with no diagnosis, so they are not indexed
            rows = (f"biopsy-{slide.stem},{slide}\n" for slide in biopsies())
            (table := Path(folder) / "cases.csv").write_text("case_id,slide\n" + "".join(rows))
            import_cases(root, CaseSource(table))
        measure(Library(root), figures, is_worklist)
    return figures.missed


def main() -> int:
    if "SHIR_TEST_DATA" not in os.environ:
        print("This benchmark needs the real slides: set SHIR_TEST_DATA.", file=sys.stderr)
        return 1
    if sys.argv[1:] == ["build"]:
        build()
        return 0
    if sys.argv[1:]:
        return int(bool(run(sys.argv[1], "worklist" in sys.argv)))
    # Each in a process of its own: a viewer's does not load torch, and starts cold.
    steps = (["build"], *([name] for name in ARCHIVES), ["trained", "worklist"])
    return max([subprocess.call([sys.executable, __file__, *step]) for step in steps])


if __name__ == "__main__":
    sys.exit(main())
