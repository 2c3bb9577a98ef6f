"""Regenerates the pictures in docs/images by going through the tutorials in a real window.

`make screenshots` runs it on a screen of 1366 × 768. Every slide in them is synthetic.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from napari.settings import get_settings
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QWidget

from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.cases.page import CasesPage
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.paths import Mark
from napari_shir.paths.proposal import covering_views
from napari_shir.samples import write_cohort
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.tour import pause, wait

_QUALITY = 80
_CASE = "SYN-003"


class Camera:
    def __init__(self, folder: Path, theme: str) -> None:
        self.folder, self.dock = folder, open_viewer(remember=False)
        self.models = self.dock.models
        self.dock.viewer.theme = theme

    def wait(self, condition: Any) -> None:
        wait(self.dock, condition)

    def take(self, name: str, window: QWidget | None = None) -> None:
        self.wait(lambda: not self.models.loop.is_busy)
        self.models.notices.dismiss()
        pause(0.6)
        (window or self.dock.window()).grab().save(str(self.folder / f"{name}.jpg"), None, _QUALITY)
        print(name, flush=True)

    def read(self, width_um: float, stops: slice) -> None:
        self.wait(lambda: self.models.reading.reading)
        reading = self.models.reading.reading
        for rect in covering_views(reading.slide, width_um, width_um * 0.7, 12)[stops]:
            count = len(reading.views)
            self.models.camera.go_to(rect)
            self.wait(lambda count=count: len(reading.views) > count)
            self.wait(lambda: not self.models.loop.is_busy)

    def finish(self, diagnosis: str) -> None:
        dialog = camera.dock.host.host.open(FinishDialog)
        dialog.diagnosis.typed.setText(diagnosis)
        dialog.submit()
        self.wait(lambda: self.models.reading.reading.is_finished)

    def open_case(self, case_id: str) -> None:
        self.models.reading.close_slide()
        self.models.slide.open_listed(self.models.library.library.case(case_id).slide_ids[0])
        self.wait(lambda: self.models.reading.reading)
        self.models.show_whole_slide()


def researcher(camera: Camera, table: Path, root: Path) -> None:
    dock = camera.dock
    dock.first_run.welcome.reader.setText("reader-1")
    camera.models.reading.set_reader("reader-1", blinded=False)
    camera.take("welcome")
    form = dock.first_run.import_cases()
    form.library.line.setText(str(root))
    form.source.line.setText(str(table))
    for field in (form.library, form.source):
        field.line.editingFinished.emit()
    camera.wait(form.start.isEnabled)
    with QSignalBlocker(form.source.line), QSignalBlocker(form.library.line):
        form.source.line.setText(table.name)  # this machine's folders are no part of the picture
        form.library.line.setText(root.name)
        camera.take("import", form)
        form.source.line.setText(str(table))
        form.library.line.setText(str(root))
    form.start.click()
    camera.wait(lambda: camera.models.workspace)
    window = dock.training.open()
    window.train.form.recipe.value = "quick"
    camera.wait(window.train.start.isEnabled)
    window.train.start.click()
    camera.wait(lambda: dock.training.coach.report and not camera.models.jobs.job)
    camera.take("training", window)
    window.close()


def pathologist(camera: Camera, slide: Path) -> None:
    dock, models = camera.dock, camera.models
    models.slide.open(slide)
    camera.wait(lambda: models.reading.reading)
    models.show_whole_slide()
    camera.read(768, slice(4))
    models.show_whole_slide()
    camera.take("demo")
    first = models.reading.reading.views[0]
    models.reading.go_to(first)
    models.overlays.set_shown(False)
    models.open_match.open(match := models.recommendations.answer.result.matches[0])
    models.reading.judge(match, pinned=True, useful=True)
    camera.wait(lambda: camera.dock.host.get(MatchPanel) and camera.dock.host.get(MatchPanel).pane.feed.detail)
    camera.take("compare")
    models.open_match.close()
    models.overlays.set_shown(True)
    camera.dock.host.host.open(PathPage)
    camera.dock.host.get(PathPage).list.setCurrentRow(0)
    models.reading.mark_views({first: Mark(True, match.labels[0], "Fused glands")})
    camera.take("path")
    camera.finish(match.labels[0])


def trainee(camera: Camera) -> None:
    dock, models = camera.dock, camera.models
    (truth,) = models.library.library.case(_CASE).labels
    models.reading.set_reader("teacher", blinded=False)
    camera.open_case(_CASE)
    camera.read(768, slice(3))
    camera.finish(truth)
    camera.dock.host.get(Worklist).set_search("SYN-00")  # the study; the matches come from the other cases
    models.reading.set_reader("trainee", blinded=True)
    camera.open_case(_CASE)
    camera.read(620, slice(None, None, -1))
    dock.show_page(camera.dock.host.get(CasesPage))
    camera.take("blinded")
    camera.finish(truth)
    models.show_whole_slide()
    camera.take("answer")
    camera.dock.host.host.open(ReplayWindow)
    camera.wait(lambda: camera.dock.host.get(ReplayWindow) and not models.loop.is_busy)
    window = camera.dock.host.get(ReplayWindow)
    window.player.slider.setValue(window.player.slider.maximum() * 2 // 3)
    camera.take("replay", window)
    window.second.setCurrentIndex(window.second.count() - 2)
    window.second.activated.emit(window.second.currentIndex())
    camera.take("two-readers", window)
    window.close()
    models.reading.set_reader("trainee", blinded=False)
    dock.exchange.export_paths()
    dock.exchange.export_window.target.line_edit.value = "paths.json"
    camera.take("export", dock.exchange.export_window)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--theme", default="dark")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    options = parser.parse_args()
    # A notification waits for the window to be active, which it never is on a bare X server.
    get_settings(None).application.gui_notification_level = "warning"
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="shir-", ignore_cleanup_errors=True) as name:
        cohort = write_cohort(Path(name) / "slides")
        camera = Camera(options.out, options.theme)
        try:
            researcher(camera, cohort.table, Path(name) / "synthetic-library")
            pathologist(camera, cohort.unseen_slide)
            trainee(camera)
        finally:
            camera.dock.shut_down()
            camera.dock.viewer.close()


if __name__ == "__main__":
    main()
