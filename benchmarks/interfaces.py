"""Times every feature through every interface, on a small and a large input, as one table.

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/interfaces.py [PART] [SIZE]

PART is `search` or `upkeep`, and SIZE is `small` or `large`. By default it times them all.

It needs SHIR_TEST_DATA. A search is the median of three views that were not asked about before.
Other work, and a command with no server, runs once.
Python and HTTP have loaded the library; a command starts from nothing.

- Searches: a biopsy among 87 patients of TCGA, or the large slide among 100,000 synthetic cases.
- Upkeep: 48 fields of 448 px, or the 1,653 fields of `colon`.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from figures import seconds
from first_answer import DATA, biopsies
from large_slide import large_slide
from shir_processes import running_server, shir_s
from startup import VIEW_PX, archives

from napari_shir import Library, View, open_slide
from napari_shir.exchange import export_paths
from napari_shir.library import CaseSource, import_cases
from napari_shir.paths.proposal import covering_views

INTERFACES = ("Viewer", "Command", "Command, with a server", "Python", "HTTP")
SIZES, ROUNDS, LARGE_CASES = ("small", "large"), 3, 100_000
TEXTS = ("adenocarcinoma, margins negative", "carcinoma with invasion", "benign tissue")
REGION_PX = 300
INFO, START = "Open a slide, or describe it", "Load the library"
IMAGE, TEXT, FUSED = "Recommend by a view", "Recommend by text", "Recommend by both"
REGIONS, EVIDENCE, HEATMAP = "Similar regions", "Evidence under a view", "Evidence of a whole slide"
IMPORT, INDEX, TRAIN = "Import", "Index", "Train, with the quick recipe"
EXPORT, CHECK = "Export paths", "Check"
FEATURES = (INFO, START, IMAGE, TEXT, FUSED, REGIONS, EVIDENCE, HEATMAP)
FEATURES += (IMPORT, INDEX, TRAIN, EXPORT, CHECK)

Times = dict[str, float]  # seconds, by feature


class SearchInput:
    """A library, the slide to search with, and views of it that do not overlap."""

    def __init__(self, root: Path, slide: Path) -> None:
        self.root, self.library = root, Library(root)
        self.slide = self.library.add_slide(slide)
        self.label = self.library.labels()[0]
        # Another slide, none of which has been encoded. All of the large one would take too long.
        self.to_map = None if slide == large_slide() else self.library.add_slide(biopsies()[0])
        sides_um = [px * self.slide.mpp for px in VIEW_PX]
        self._rects = covering_views(self.slide, *sides_um, 4 * ROUNDS)

    def views(self, feature: str) -> list[View]:
        first = (IMAGE, FUSED, REGIONS, EVIDENCE).index(feature) * ROUNDS
        size = (REGION_PX, REGION_PX) if feature == REGIONS else VIEW_PX
        return [View(self.slide.id, r.x, r.y, *size) for r in self._rects[first : first + ROUNDS]]

    def time(self, rounds: int = ROUNDS, **ask: Callable[..., float]) -> Times:
        """Time each search, given a function of its view and its text that times one."""
        features = {"image": IMAGE, "text": TEXT, "fused": FUSED, "regions": REGIONS}
        times = {}
        for name, one in ask.items():
            feature = features.get(name, EVIDENCE)
            views = [None] * ROUNDS if feature == TEXT else self.views(feature)
            texts = TEXTS if feature in (TEXT, FUSED) else [""] * ROUNDS
            times[feature] = statistics.median(map(one, views[:rounds], texts))
        return times


def search_input(size: str, folder: Path) -> SearchInput:
    if size == "small":
        original, slide = archives()["trained"], biopsies()[1]
    else:
        from fused_query import library_with_reports

        original, slide = library_with_reports(LARGE_CASES).root, large_slide()
    return SearchInput(shutil.copytree(original, folder / "library"), slide)


def search_by_commands(given: SearchInput, folder: Path, rounds: int = ROUNDS) -> Times:
    def command(name: str, view: View | None, text: str) -> float:
        place = view and f"--view={view.x},{view.y},{view.width},{view.height}"
        parts = (view and given.slide.path, place, text and f"--text={text}")
        return shir_s(name, given.root, *filter(None, parts))

    recommend = partial(command, "recommend")
    regions = partial(command, "regions")
    times = given.time(rounds, image=recommend, text=recommend, fused=recommend, regions=regions)
    if given.to_map:
        out = Path(tempfile.mkdtemp(dir=folder)) / "map.tif"
        times[HEATMAP] = shir_s(
            "heatmap", given.root, given.to_map.path, out, "--label", given.label
        )
    return times


def search_by_calls(given: SearchInput, recommender) -> Times:
    """Time an `Engine` or a `Client`."""

    def recommend(view: View | None, text: str) -> float:
        return seconds(lambda: recommender.recommend([view] if view else [], text=text))

    evidence = partial(recommender.evidence, given.slide.id, given.label)
    times = given.time(
        image=recommend,
        text=recommend,
        fused=recommend,
        regions=lambda view, _: seconds(partial(recommender.similar_regions, view)),
        evidence=lambda view, _: seconds(partial(evidence, [view])),
    )
    if given.to_map:
        times[HEATMAP] = seconds(partial(recommender.evidence, given.to_map.id, given.label))
    return times


def search(size: str, folder: Path) -> Iterator[tuple[str, Times]]:
    from napari_shir import Engine

    given = search_input(size, folder)
    Engine(given.library).prepare()  # fills the caches on disk, as an earlier use would have
    engine = Engine(given.library)
    times = {START: seconds(engine.prepare)}
    other_mpp = 1.001 * given.slide.mpp  # or its tissue would come from this process's cache
    times[INFO] = seconds(lambda: open_slide(given.slide.path, other_mpp).tissue)
    yield "Python", times | search_by_calls(given, engine)
    del engine
    times = {INFO: shir_s("info", given.slide.path)}
    yield "Command", times | search_by_commands(given, folder, rounds=1)
    with running_server(given.root):
        yield "Command, with a server", search_by_commands(given, folder)
    start = time.perf_counter()
    with running_server(given.root) as client:
        yield "HTTP", {START: time.perf_counter() - start} | search_by_calls(given, client)
    yield "Viewer", in_napari(folder, "search", given.root, given.slide.path)


def upkeep(size: str, folder: Path) -> Iterator[tuple[str, Times]]:
    from small_archive import small_archive

    from napari_shir import Engine
    from napari_shir.engine import TrainOptions
    from napari_shir.upkeep.check import check_library

    is_small = size == "small"
    table = (small_archive().root.parent if is_small else DATA / "colon") / "cases.csv"
    if is_small:  # its table states no scale
        rows = table.read_text("utf-8").splitlines()
        lines = [f"{rows[0]},mpp", *(f"{table.parent}/{row},0.5" for row in rows[1:])]
        (table := folder / "cases.csv").write_text("\n".join(lines), "utf-8")

    root = folder / "command"
    commands = {
        IMPORT: ("import", root, table),
        INDEX: ("index", root),
        TRAIN: ("train", root, "--recipe", "quick"),
        EXPORT: ("paths", "export", root, folder / "command.json"),
        CHECK: ("check", root),
    }
    yield "Command", {feature: shir_s(*command) for feature, command in commands.items()}

    root = folder / "python"
    times = {IMPORT: seconds(partial(import_cases, root, CaseSource(table)))}
    (engine := Engine(library := Library(root))).load_torch()
    calls = {
        INDEX: engine.index,
        TRAIN: partial(engine.train, TrainOptions("quick")),
        EXPORT: partial(export_paths, library, folder / "python.json"),
        CHECK: partial(check_library, root),
    }
    yield "Python", times | {feature: seconds(call) for feature, call in calls.items()}
    yield "Viewer", in_napari(folder, "upkeep", folder / "viewer", table)


def in_napari(folder: Path, *arguments: object) -> Times:
    """A viewer has a process of its own, since it must not load torch."""
    script = Path(__file__).with_name("viewer_interface.py")
    home = {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("DATA", "STATE")}
    command = [sys.executable, script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | home).splitlines()[-1])


def markdown(found: dict[tuple[str, str], Times]) -> str:
    """One row for each feature and size that was timed. An interface that lacks it has a dash."""
    rows = [("Feature", "Input", *INTERFACES), ("---",) * (2 + len(INTERFACES))]
    for feature, size in product(FEATURES, SIZES):
        times = [found[size, interface].get(feature) for interface in INTERFACES]
        if any(times):
            rows.append((feature, size.capitalize(), *map(_cell, times)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(time_s: float | None) -> str:
    if time_s is None:
        return "–"
    return f"{1000 * time_s:.0f} ms" if time_s < 1 else f"{time_s:.1f} s"


def main(arguments: list[str]) -> int:
    if "SHIR_TEST_DATA" not in os.environ:
        print("This benchmark needs the real slides: set SHIR_TEST_DATA.", file=sys.stderr)
        return 1
    parts = [part for part in (search, upkeep) if part.__name__ in arguments] or (search, upkeep)
    found: dict[tuple[str, str], Times] = defaultdict(dict)
    for part, size in product(parts, [size for size in SIZES if size in arguments] or SIZES):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for interface, times in part(size, Path(folder)):
                print(f"Timed {part.__name__}, {size}: {interface}", times, file=sys.stderr)
                found[size, interface] |= times
    print(f"\n{markdown(found)}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
