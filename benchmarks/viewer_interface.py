"""The viewer's column of interfaces.py, which runs this file and reads the JSON that it prints.

Each time runs from what a control would call until the dock's model holds the result.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import interfaces
from interfaces import SearchInput, Times

from napari_shir import Library, View
from napari_shir.exchange import export_paths
from napari_shir.viewer.dock import ShirDock
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.panels.first_run.import_window import CaseImportWindow
from napari_shir.viewer.panels.upkeep import UpkeepJobs
from napari_shir.viewer.tour import pause, wait

_POLL_S = 0.002


def until(dock: ShirDock, act: Callable[[], object], is_done: Callable[[], object]) -> float:
    start = time.perf_counter()
    act()
    wait(dock, is_done, _POLL_S)
    return time.perf_counter() - start


def search(dock: ShirDock, root: Path, slide: Path) -> Times:
    given, models = SearchInput(root, slide), dock.models
    answers, query, maps = models.recommendations, models.query, models.evidence

    def is_ready() -> bool:
        return bool(answers.status and answers.status.ready)

    def recommend(view: View | None, text: str) -> float:
        def act() -> None:
            query.write(text)
            models.reading.add_view(view) if view else query.edited.emit()

        def is_answered() -> bool:
            answer = answers.answer
            return (
                answer and answer.text == text and (not view or answer.views[-1].rect == view.rect)
            )

        wait(dock, lambda: not answers.awaits_answer)
        return until(dock, act, is_answered)

    def regions(view: View, _text: str) -> float:
        search = models.regions
        return until(dock, partial(search.search, view), lambda: search.query.result)

    def evidence(view: View, _text: str) -> float:
        maps.choose(None)
        recommend(view, "")
        return map_s(partial(maps.choose, given.label))

    def map_s(act: Callable[[], object]) -> float:
        return until(dock, act, lambda: maps.map and not maps.is_mapping)

    times = {interfaces.START: until(dock, partial(models.library.use, Library(root)), is_ready)}
    wait(dock, lambda: query.page)
    times |= given.time(text=recommend)  # before there is a slide
    query.write("")
    times[interfaces.INFO] = until(dock, partial(models.slide.open, slide), lambda: query.views)
    wait(dock, lambda: answers.answer and answers.answer.views)
    pause(1.5)
    for overview in list(models.reading.reading.views):  # its evidence would span the whole slide
        models.reading.remove_view(overview)
    times |= given.time(image=recommend, fused=recommend, regions=regions)
    models.regions.clear()
    maps.choose(given.label)  # so that each later map has one new view
    map_s(lambda: None)
    times |= given.time(evidence=evidence)
    if given.to_map:
        maps.choose(None)
        models.slide.open(given.to_map.path)
        wait(dock, lambda: query.views and query.views[0].slide_id == given.to_map.id)
        wait(dock, lambda: answers.answer and answers.refined_share is None)
        maps.set_whole_slide(True)
        times[interfaces.HEATMAP] = map_s(partial(maps.choose, given.label))
    return times


def upkeep(dock: ShirDock, root: Path, table: Path) -> Times:
    models, window, checks = (
        dock.models,
        dock.host.open(CaseImportWindow),
        dock.host.get(UpkeepJobs),
    )

    def import_table() -> None:
        for field, path in ((window.library, root), (window.source, table)):
            field.line.setText(str(path))
            field.commit()
        wait(dock, window.start.isEnabled, _POLL_S)
        window.start.click()

    def is_indexed() -> bool:
        status = models.recommendations.status
        return status and status.ready and not (status.pending_cases or models.jobs.current)

    def export() -> None:
        work = partial(export_paths, models.library.library, root.with_suffix(".json"))
        models.tasks.start("Exporting", lambda _: work(), exported.append, models.loop.failed.emit)

    exported: list[object] = []
    train = partial(models.jobs.train, "--recipe", "quick")
    return {
        interfaces.IMPORT: until(dock, import_table, lambda: models.library.library),
        interfaces.INDEX: until(dock, lambda: None, is_indexed),  # the dock starts that itself
        interfaces.TRAIN: until(dock, train, lambda: not models.jobs.current),
        interfaces.EXPORT: until(dock, export, lambda: exported),
        interfaces.CHECK: until(dock, checks.check, lambda: not checks.job),
    }


if __name__ == "__main__":
    opened = open_viewer(remember=False)
    pause(1)
    part = {"search": search, "upkeep": upkeep}[sys.argv[1]]
    print(json.dumps(part(opened, *map(Path, sys.argv[2:]))))
    opened.shut_down()
    opened.viewer.close()
