from functools import partial

import pytest
from qtpy.QtCore import Qt

from napari_shir.library import Library
from napari_shir.library.models.store import put_in_use, stored_model
from napari_shir.samples import write_sample_slide
from napari_shir.viewer.panels.banners import NoticeBanners
from napari_shir.viewer.panels.first_run import sample
from napari_shir.viewer.panels.first_run.import_window import CaseImportWindow
from napari_shir.viewer.panels.first_run.welcome import Welcome
from napari_shir.viewer.state.jobs import LibraryJobs


@pytest.fixture(autouse=True)
def trainings(monkeypatch, tmp_path, recommender):
    """The options of each training that is asked for. The sample is small, and needs no server."""
    asked = []
    small = partial(write_sample_slide, width_px=256, height_px=256)
    recommender.matches, recommender.close = [], lambda: None
    monkeypatch.setattr("napari_shir.samples.cohort.write_sample_slide", small)
    monkeypatch.setattr("napari_shir.viewer.state.library.ManagedServer", lambda root: recommender)
    monkeypatch.setattr(sample, "sample_folder", lambda: tmp_path / "sample")
    monkeypatch.setattr(LibraryJobs, "train", lambda self, *options: asked.append(options))
    return asked


def test_a_new_user_names_themself_and_imports_a_table_by_widgets(open_window, cohort, tmp_path):
    window = open_window(size_px=(1366, 768))
    welcome, notice, qtbot = window.get(Welcome), window.get(NoticeBanners).notice, window.qtbot
    welcome.reader.selectAll()
    qtbot.keyClicks(welcome.reader, "reader-1")
    window.click(welcome.import_cases)
    importer = window.get(CaseImportWindow)
    importer.library.line.setText(str(tmp_path / "archive"))
    importer.source.line.setText(f'"{cohort.table}"')
    qtbot.keyClick(importer.source.line, Qt.Key.Key_Return)
    window.wait_until(importer.start.isEnabled)
    importer.columns["fold"].setCurrentText("site")  # patient P is at both sites
    window.settle()
    window.click(importer.start)
    window.wait_until(importer.leave_out.isVisible)
    assert "patient P is in fold" in importer.problems.toPlainText()
    assert importer.height() < 700
    importer.leave_out.click()
    window.click(importer.start)
    window.wait_until(notice.isVisible)
    assert len(window.models.library.library.cases()) == 10
    assert "Added 10 cases" in notice.message.text()
    assert window.models.preferences.current.reader == "reader-1"
    assert not (importer.isVisible() or welcome.isVisible())


def test_the_sample_is_drawn_once_and_shares_no_slide_with_a_real_library(desk, trainings):
    def open_sample():
        opener.open()
        desk.wait_until(lambda: opener.task is None)
        desk.wait_until(lambda: desk.reading)
        return desk.models.library.library

    opener = desk.get(sample.SampleLibrary)
    library = open_sample()
    assert (len(library.cases()), len(library.slides())) == (24, 25)
    assert desk.reading.slide.path.name == "synthetic-unseen.tiff"
    assert trainings == [("--recipe", "quick")]

    written = [slide.path.stat().st_mtime_ns for slide in library.slides()]
    library.set_case_labels("SYN-001", ["Edited"])
    (library.models_folder / "trained").mkdir(parents=True)
    put_in_use(library, stored_model(library, "trained"))
    real_slides = desk.library.slides()
    opener.switch_library(desk.library)
    desk.settle()
    assert desk.library.slides() == real_slides
    assert open_sample().case("SYN-001").labels == ("Edited",)
    assert [slide.path.stat().st_mtime_ns for slide in library.slides()] == written
    assert len(trainings) == 1


def test_naparis_sample_menu_ends_on_the_sample_library(open_window, tmp_path, trainings):
    window = open_window(empty := Library(tmp_path / "empty"))
    welcome, models = window.get(Welcome), window.models
    window.wait_until(welcome.isVisible)
    window.viewer.open_sample("napari-shir", "synthetic-colon")
    window.wait_until(lambda: trainings and models.reading.reading and not welcome.isVisible())
    assert len(models.library.library.cases()) == 24
    assert models.reading.reading.slide.path.name == "synthetic-unseen.tiff"
    assert "Drawing the sample…" not in [layer.name for layer in window.viewer.layers]
    assert not empty.slides()
    assert window.host.open(CaseImportWindow).library.path != models.library.library.root


def test_a_blinded_reader_who_gives_their_name_stays_blinded(open_desk, dock, qtbot):
    desk = open_desk(None).use_dock(dock)
    welcome = desk.get(Welcome)
    desk.models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    assert welcome.open_sample.isEnabled() and not welcome.import_cases.isEnabled()
    qtbot.keyClicks(welcome.reader, "-2\r")
    remembered = desk.models.preferences.current
    assert (remembered.reader, remembered.blinded) == ("trainee-2", True)
