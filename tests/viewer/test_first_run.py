from functools import partial

import pytest
from napari_shir.viewer.chores import Chores
from qtpy.QtCore import Qt

from napari_shir.library import Library
from napari_shir.library.models.store import put_in_use, stored_model
from napari_shir.samples import write_sample_slide
from napari_shir.viewer.panels.first_run import sample


@pytest.fixture(autouse=True)
def trainings(monkeypatch, tmp_path, recommender):
    """The options of each training that is asked for. The sample is small, and needs no server."""
    asked = []
    small = partial(write_sample_slide, width_px=256, height_px=256)
    recommender.matches, recommender.close = [], lambda: None
    monkeypatch.setattr("napari_shir.samples.cohort.write_sample_slide", small)
    monkeypatch.setattr("napari_shir.viewer.workspace.ManagedServer", lambda *_, **__: recommender)
    monkeypatch.setattr(sample, "sample_folder", lambda: tmp_path / "sample")
    monkeypatch.setattr(Chores, "train", lambda self, *options: asked.append(options))
    return asked


def test_a_new_user_names_themself_and_imports_a_table_by_widgets(open_window, cohort, tmp_path):
    window = open_window(size_px=(1366, 768))
    first_run, qtbot = window.dock.first_run, window.qtbot
    first_run.welcome.reader.selectAll()
    qtbot.keyClicks(first_run.welcome.reader, "reader-1")
    window.click(first_run.welcome.import_cases)
    importer = first_run.import_window
    importer.library.line.setText(str(tmp_path / "archive"))
    importer.source.line.setText(f'"{cohort.table}"')
    qtbot.keyClick(importer.source.line, Qt.Key.Key_Return)
    window.wait_until(importer.start.isEnabled)
    importer.columns["fold"].setCurrentText("site")  # patient P is at both sites
    window.click(importer.start)
    window.wait_until(importer.leave_out.isVisible)
    assert "patient P is in fold" in importer.problems.toPlainText()
    assert importer.height() < 700
    importer.leave_out.click()
    window.click(importer.start)
    window.wait_until(window.dock.notice.isVisible)
    assert len(window.models.library.library.cases()) == 10
    assert "Added 10 cases" in window.dock.notice.message.text()
    assert window.models.preferences.current.reader == "reader-1"
    assert not (importer.isVisible() or first_run.welcome.isVisible())


def test_the_sample_is_drawn_once_and_shares_no_slide_with_a_real_library(desk, trainings):
    def open_sample():
        opener.open()
        desk.wait_until(lambda: opener.tick() or opener.task is None)
        desk.wait_until(lambda: desk.reading)
        return desk.models.library.library

    opener = sample.Sample(desk.models)
    library = open_sample()
    assert (len(library.cases()), len(library.slides())) == (24, 25)
    assert desk.reading.slide.path.name == "synthetic-unseen.tiff"
    assert trainings == [("--recipe", "quick")]

    written = [slide.path.stat().st_mtime_ns for slide in library.slides()]
    library.set_case_labels("SYN-001", ["Edited"])
    (library.models_folder / "trained").mkdir(parents=True)
    put_in_use(library, stored_model(library, "trained"))
    real_slides = desk.library.slides()
    sample.switch_library(desk.models, desk.library)
    desk.settle()
    assert desk.library.slides() == real_slides
    assert open_sample().case("SYN-001").labels == ("Edited",)
    assert [slide.path.stat().st_mtime_ns for slide in library.slides()] == written
    assert len(trainings) == 1


def test_naparis_sample_menu_ends_on_the_sample_library(open_window, tmp_path, trainings):
    window = open_window(empty := Library(tmp_path / "empty"))
    first_run, models = window.dock.first_run, window.models
    window.wait_until(first_run.welcome.isVisible)
    window.viewer.open_sample("napari-shir", "synthetic-colon")
    window.wait_until(lambda: trainings and models.reading.reading and not first_run.wants_room)
    assert len(models.library.library.cases()) == 24
    assert models.reading.reading.slide.path.name == "synthetic-unseen.tiff"
    assert not empty.slides()
    assert first_run.import_cases().library.path != models.library.library.root
