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

from napari_shir.paths import Confidence, Mark
from napari_shir.paths.proposal import covering_views
from napari_shir.samples import write_cohort
from napari_shir.viewer.launch import open_viewer
from napari_shir.viewer.panels.cases.page import CasesPage
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.exchange.export_window import ExportWindow
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.first_run.import_window import CaseImportWindow
from napari_shir.viewer.panels.first_run.welcome import Welcome
from napari_shir.viewer.panels.gallery.panel import Gallery
from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.teaching.archive_window import ArchiveWindow
from napari_shir.viewer.panels.teaching.score_sheet import ScoreSheet
from napari_shir.viewer.panels.training.state import TrainingState
from napari_shir.viewer.panels.training.window import TrainingWindow
from napari_shir.viewer.tour import pause, wait

_QUALITY = 80
_CASE = "SYN-003"


class Screenshots:
    def __init__(self, folder: Path, theme: str) -> None:
        self.folder, self.dock = folder, open_viewer(remember=False)
        self.models, self.host = self.dock.models, self.dock.host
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
        dialog = self.host.open(FinishDialog)
        dialog.diagnosis.typed.setText(diagnosis)
        dialog.confidence.buttons[Confidence.FAIRLY_SURE].click()
        dialog.submit()
        self.wait(lambda: self.models.reading.reading.is_finished)

    def open_case(self, case_id: str) -> None:
        self.models.reading.close_slide()
        self.models.slide.open_listed(self.models.library.library.case(case_id).slide_ids[0])
        self.wait(lambda: self.models.reading.reading)
        self.show_whole_slide()

    def show_whole_slide(self) -> None:
        self.models.camera.show_whole_slide()
        self.models.camera.mark_passive()


def researcher(shots: Screenshots, table: Path, root: Path) -> None:
    shots.host.get(Welcome).reader.setText("reader-1")
    shots.models.reading.set_reader("reader-1", blinded=False)
    shots.take("welcome")
    form = shots.host.open(CaseImportWindow)
    form.library.line.setText(str(root))
    form.source.line.setText(str(table))
    for field in (form.library, form.source):
        field.line.editingFinished.emit()
    shots.wait(form.start.isEnabled)
    with QSignalBlocker(form.source.line), QSignalBlocker(form.library.line):
        form.source.line.setText(table.name)  # this machine's folders are no part of the picture
        form.library.line.setText(root.name)
        shots.take("import", form)
        form.source.line.setText(str(table))
        form.library.line.setText(str(root))
    form.start.click()
    shots.wait(lambda: shots.models.library.library)
    window = shots.host.open(TrainingWindow)
    window.train.form.recipe.value = "quick"
    shots.wait(window.train.start.isEnabled)
    window.train.start.click()
    shots.wait(lambda: shots.host.get(TrainingState).report and not shots.models.jobs.current)
    shots.take("training", window)
    window.close()


def pathologist(shots: Screenshots, slide: Path) -> None:
    models = shots.models
    models.slide.open(slide)
    shots.wait(lambda: models.reading.reading)
    shots.show_whole_slide()
    shots.read(768, slice(4))
    shots.show_whole_slide()
    shots.take("demo")
    gallery = shots.host.open(Gallery)
    shots.take("gallery")
    gallery.dismiss()
    pause(0.5)  # the canvas gets its room back
    first = models.reading.reading.views[-4]
    models.reading.go_to(first)
    models.overlays.set_shown(False)
    models.open_match.open(match := models.recommendations.answer.result.matches[0])
    models.reading.judge(match, pinned=True)
    shots.wait(lambda: (own := shots.host.get(MatchPanel).current) and own.pane.pixels.detail)
    shots.take("compare")
    models.open_match.close()
    models.overlays.set_shown(True)
    shots.host.open(PathPage)
    shots.host.get(PathPage).list.setCurrentRow(models.reading.reading.views.index(first))
    models.reading.mark_views({first: Mark(True, match.labels[0], "Fused glands")})
    shots.take("path")
    shots.finish(match.labels[0])


def trainee(shots: Screenshots) -> None:
    models = shots.models
    (truth,) = models.library.library.case(_CASE).labels
    models.reading.set_reader("teacher", blinded=False)
    shots.open_case(_CASE)
    shots.read(500, slice(3))
    models.reading.mark_views({view: Mark(True) for view in models.reading.reading.views[-3:]})
    shots.finish(truth)
    window = shots.host.open(ArchiveWindow)
    pause(3)  # it asks for the pictures as they are painted
    shots.take("archive", window)
    window.close()
    shots.host.get(Worklist).set_search("SYN-00")  # the study; the other cases are its archive
    models.reading.set_reader("trainee", blinded=True)
    shots.open_case(_CASE)
    shots.read(620, slice(None, 3, -1))
    shots.host.open(CasesPage)
    shots.take("blinded")
    shots.finish(truth)
    shots.show_whole_slide()
    shots.take("answer")
    window = shots.host.open(ReplayWindow)
    shots.wait(lambda: window.isVisible() and not models.loop.is_busy)
    window.player.slider.setValue(window.player.slider.maximum() * 2 // 3)
    shots.take("replay", window)
    window.second.setCurrentIndex(window.second.count() - 2)
    window.second.activated.emit(window.second.currentIndex())
    shots.take("two-readers", window)
    window.close()
    shots.take("scores", window := shots.host.open(ScoreSheet))
    window.close()
    models.reading.set_reader("trainee", blinded=False)
    window = shots.host.open(ExportWindow)
    window.target.line_edit.value = "paths.json"
    shots.take("export", window)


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
        shots = Screenshots(options.out, options.theme)
        try:
            researcher(shots, cohort.table, Path(name) / "synthetic-library")
            pathologist(shots, cohort.unseen_slide)
            trainee(shots)
        finally:
            shots.dock.shut_down()
            shots.dock.viewer.close()


if __name__ == "__main__":
    main()
