import pytest

from napari_shir.library import CaseSource, Library, import_cases


@pytest.fixture
def section(qtbot, display, open_desk, recommender, tmp_path):
    """On a library of one slide, with no napari window."""
    from PIL import Image
    from qtpy.QtWidgets import QWidget

    from napari_shir.viewer.panels.upkeep.section import UpkeepSection

    (tmp_path / "slides").mkdir()
    Image.new("RGB", (64, 64), "purple").save(tmp_path / "slides" / "a.png")
    import_cases(tmp_path / "archive", CaseSource(tmp_path / "slides", 1))
    desk = open_desk(Library(tmp_path / "archive"), recommender)
    qtbot.addWidget(dock := QWidget())
    section = UpkeepSection(desk.models, dock)
    section.desk = desk
    yield section
    section.close_windows()


def choosing(monkeypatch, folder):
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(folder))


def outcome(section):
    section.desk.settle()
    section.show_state()
    return section.window.message.message.text()


def test_a_check_offers_to_find_the_slides_that_it_misses(section, tmp_path, monkeypatch):
    moved = (tmp_path / "slides").rename(tmp_path / "moved")
    section.check()
    assert outcome(section) == "1 fault needs your help."
    assert "click “Find slides…”" in section.window.details.toPlainText()
    choosing(monkeypatch, moved)
    section.window.find_slides.click()
    assert outcome(section) == "Repaired 1 fault. The library is sound."
    assert not section.window.find_slides.isVisible()


def test_a_backup_goes_on_when_its_window_is_closed(section, tmp_path, monkeypatch):
    choosing(monkeypatch, tmp_path)
    section.back_up()
    section.window.dismiss.click()
    outcome(section)
    (backup,) = tmp_path.glob("archive-backup-*")
    assert str(backup) in section.desk.notice.text
    assert Library(backup).cases() == section.desk.library.cases()
