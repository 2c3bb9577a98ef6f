import pytest
from PIL import Image

from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.viewer.panels.upkeep import UpkeepJobs, UpkeepWindow


@pytest.fixture
def desk(open_desk, dock, recommender, tmp_path):
    """On a library of one slide."""
    (tmp_path / "slides").mkdir()
    Image.new("RGB", (64, 64), "purple").save(tmp_path / "slides" / "a.png")
    import_cases(tmp_path / "archive", CaseSource(tmp_path / "slides", 1))
    return open_desk(Library(tmp_path / "archive"), recommender).use_dock(dock)


def choosing(monkeypatch, folder):
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(folder))


def outcome(desk):
    desk.wait_until(lambda: desk.get(UpkeepJobs).job is None)
    return desk.get(UpkeepWindow).message.message.text()


def test_a_check_offers_to_find_the_slides_that_it_misses(desk, tmp_path, monkeypatch):
    moved = (tmp_path / "slides").rename(tmp_path / "moved")
    window = desk.host.open(UpkeepWindow, method="check")
    assert outcome(desk) == "1 fault needs your help."
    assert "click “Find slides…”" in window.details.toPlainText()
    choosing(monkeypatch, moved)
    window.find_slides.click()
    assert outcome(desk) == "Repaired 1 fault. The library is sound."
    assert not window.find_slides.isVisible()


def test_a_backup_goes_on_when_its_window_is_closed(desk, tmp_path, monkeypatch):
    choosing(monkeypatch, tmp_path)
    window = desk.host.open(UpkeepWindow, method="back_up")
    window.close_button.click()
    outcome(desk)
    (backup,) = tmp_path.glob("archive-backup-*")
    assert str(backup) in desk.notice.text
    assert Library(backup).cases() == desk.library.cases()
