"""No answer outlives its slide, whatever a reader does in the real window.

SHIR_TEST_SEEDS=100-199 tries other sequences.
"""

import os
import shutil
import sys

import pytest
from napari.settings import get_plugin_settings
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.paths import DwellRule, View
from napari_shir.viewer.background import tasks
from napari_shir.viewer.canvas.overlays import NUMBERS, TRAIL, Overlays
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.matches.page import ResultList
from napari_shir.viewer.panels.notes.report_page import ReportPage
from napari_shir.viewer.panels.notes.reports import Reports
from random_reader import RandomReader
from stamping import Stamping

FIRST, LAST = map(int, os.environ.get("SHIR_TEST_SEEDS", "0-1").split("-"))
ACTIONS = 50


def add_immunostains(library, folder):
    """So that the first cases have a tray."""
    rows = ["case_id,patient_id,slide,mpp,stain"]
    for case in library.cases()[:4]:
        slide = library.slide(case.slide_ids[0])
        pixels = slide.open().thumbnail(slide.bounds, 224)
        Image.fromarray(pixels[..., ::-1]).save(folder / f"{case.case_id}-ihc.png")
        rows.append(f"{case.case_id},{case.patient_id},{case.case_id}-ihc.png,2,IHC")
    (folder / "stains.csv").write_text("\n".join(rows))
    import_cases(library.root, CaseSource(folder / "stains.csv"))


@pytest.fixture
def open_reader(open_window, untrained_library, recommender, cohort, tmp_path, monkeypatch):
    for case in untrained_library.cases():
        untrained_library.reports.set_text(case.case_id, "No perineural invasion.")
    add_immunostains(untrained_library, tmp_path)
    other = Library(shutil.copytree(untrained_library.root, tmp_path / "other"))
    recommenders = {x: Stamping(recommender, x) for x in (untrained_library, other)}
    # The system's dialogs are dismissed, and jobs fail at once.
    for name in ("getOpenFileName", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, lambda *_, **__: ("", ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, **__: "")
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Discard)
    monkeypatch.setattr(tasks, "shir_command", lambda *_: [sys.executable, "-c", "exit('Failed.')"])
    monkeypatch.setenv("HOME", str(tmp_path))  # where an export goes by default
    monkeypatch.setattr(get_plugin_settings("napari-shir").recording, "dwell_s", 0.2)

    def open_reader(seed=0):
        window = open_window(untrained_library, recommenders[untrained_library], (1366, 768))
        window.wait_until(lambda: window.get(Worklist).rows)
        window.qtbot.keyClick(window.canvas, Qt.Key.Key_PageDown)
        window.wait_until(lambda: window.answer and not window.models.loop.is_busy)
        files = [cohort.unseen, cohort.table.with_name("C5.tiff")]
        return RandomReader(window, recommenders, files, seed)

    return open_reader


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_slide_path_and_answer_belong_together_after_every_action(open_reader, qtbot, seed):
    reader = open_reader(seed)
    with qtbot.captureExceptions() as raised:
        try:
            for _ in range(ACTIONS):
                reader.act()
                if raised:
                    raise raised[0][1]
        finally:
            print(*reader.done, sep=" · ")


def show_trail(reader):
    reader.models.overlays.set_trail(True)
    reader.models.reading.add_view(View(reader.window.reading.slide.id, 10, 10, 60, 60))
    reader.settle()
    assert len(reader.window.viewer.layers[NUMBERS].data) == 1


def turn_the_page(reader):
    window, earlier = reader.window, reader.models.reading.reading
    reader.models.recorder.rule = DwellRule(min_magnification=1000)
    window.qtbot.keyClick(window.canvas, Qt.Key.Key_PageDown)
    window.wait_until(lambda: not reader.models.slide.is_opening)
    reader.settle()
    assert reader.models.reading.reading not in (None, earlier)
    reader.tick()


def test_the_next_case_opens_while_the_overlays_are_hidden(open_reader):
    reader = open_reader()
    show_trail(reader)
    reader.window.toggle_overlays()
    turn_the_page(reader)
    reader.check(is_settled=True)
    assert reader.window.screen().mean() > 100
    assert reader.window.answer.views[0].slide_id == reader.window.reading.slide.id
    assert len(reader.window.viewer.layers[NUMBERS].data) == 0


def test_a_diagnosis_cannot_reach_a_slide_that_was_still_opening(open_reader):
    reader = open_reader()
    reader.window.get(Worklist).step(1)
    dialog = reader.window.host.open(FinishDialog)
    dialog.finished.connect((closed := []).append)
    reader.settle()
    assert closed == [dialog.DialogCode.Rejected]


def test_an_empty_path_can_be_drawn_in_3d(open_reader):
    reader = open_reader()
    show_trail(reader)
    reader.models.reading.is_paused = True
    while reader.window.views:
        reader.models.reading.undo()
    reader.settle()
    for dimensions in (3, 2):
        reader.window.viewer.dims.ndisplay = dimensions
        assert reader.window.screen().any()
    assert len(reader.window.viewer.layers[TRAIL].data) == 0


@pytest.mark.parametrize("fault", ["painter", "slot", "panel"])
def test_a_fault_leaves_no_answer_of_the_last_case(open_reader, qtbot, monkeypatch, fault):
    def fail(*_):
        raise ZeroDivisionError

    reader = open_reader()
    models, dock = reader.models, reader.dock
    reader.write_notes()
    models.open_match.open(models.recommendations.answer.result.matches[0])
    reader.window.get(Reports).open(models.open_match.match.case_id)
    reader.window.wait_until(lambda: reader.window.get(ReportPage).view and not models.loop.is_busy)
    with qtbot.captureExceptions() as raised, monkeypatch.context() as patch:
        if fault == "painter":
            patch.setattr(Overlays, "show_heatmap", fail)
        elif fault == "slot":
            models.loop.watch(fail, models.evidence, models.recommendations)
            models.reading.switched._listeners = (fail, *models.reading.switched._listeners)
        else:
            patch.setattr(ResultList, "show_result", fail)
        turn_the_page(reader)
        reader.window.wait_until(lambda: not models.loop.is_busy)
        reader.check(is_settled=True)
        assert (
            reader.window.get(ReportPage).view,
            reader.window.get(MatchPanel).isVisible(),
        ) == (None, False)
        dock.shut_down()
    assert raised
