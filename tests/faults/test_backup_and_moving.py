import shutil
import threading

import pytest
from PIL import Image
from typer.testing import CliRunner

from fixtures.write_library import holdings
from mishaps import PATIENCE_S, contents, on_posix, overwrite
from napari_shir import Library, View
from napari_shir.cli import app
from napari_shir.errors import LibraryError
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.backup import back_up
from napari_shir.upkeep import check_library


def test_a_backup_is_the_library_without_what_can_be_rebuilt(library, lab, answers_as_before):
    result = CliRunner().invoke(app, ["backup", str(library.root), str(copy := lab / "copy")])
    assert "6 cases, 2 readings and 2 models" in result.stdout
    assert {path.name for path in copy.iterdir()} == {"library.sqlite", "models", "rules"}
    expected = holdings(library)
    shutil.rmtree(library.root)
    assert holdings(Library(copy, create=False)) == expected
    assert check_library(copy).findings == []
    assert answers_as_before(copy)


def test_a_backup_taken_during_a_reading_holds_one_moment_of_it(library, tmp_path):
    views, has_begun, stop = [], threading.Event(), threading.Event()

    def read():
        path_id = None
        while not stop.wait(0.005):  # the pause lets the backup take its read lock
            views.append(View(1, len(views), 0, 10, 10))
            path_id = library.paths.record(path_id, views, "reader-2")
            has_begun.set()

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        assert has_begun.wait(PATIENCE_S)
        back_up(library, tmp_path / "copy")
    finally:
        stop.set()
        reader.join(PATIENCE_S)
    assert not reader.is_alive()
    kept = Library(tmp_path / "copy").paths.all()[-1]
    assert (kept.reader, list(kept.views)) == ("reader-2", views[: len(kept.views)])
    assert list(library.paths.all()[-1].views) == views


@pytest.mark.parametrize(("name", "cause"), [("slides", "exists"), ("archive/copy", "inside")])
def test_a_backup_replaces_nothing(library, lab, name, cause):
    before = contents(lab)
    with pytest.raises(LibraryError, match=cause):
        back_up(library, lab / name)
    assert contents(lab) == before


def test_a_damaged_catalogue_is_not_backed_up(library, lab):
    overwrite(library.root / "library.sqlite", 4096 * 3)
    with pytest.raises(LibraryError, match="damaged"):
        back_up(library, lab / "backups" / "copy")
    assert not any((lab / "backups").iterdir())


@pytest.fixture
def home(tmp_path):
    """A library that was made here, with its one slide beside it."""
    (slides := tmp_path / "home" / "slides").mkdir(parents=True)
    Image.new("RGB", (64, 64), "purple").save(slides / "a.png")
    import_cases(slides.parent / "archive", CaseSource(slides, 1))
    return slides.parent


def slide_read_by(root):
    (slide,) = Library(root).slides()
    return slide.open().path


def test_a_copy_reads_its_own_slides_and_writes_nothing_to_do_so(home, tmp_path):
    before = contents(copy := shutil.copytree(home, tmp_path / "copy"))
    assert slide_read_by(copy / "archive") == copy / "slides" / "a.png"
    assert contents(copy) == before
    assert slide_read_by(home / "archive") == home / "slides" / "a.png"


def test_a_library_that_moves_alone_is_not_misled_by_a_namesake(home, tmp_path):
    (tmp_path / "slides").mkdir()
    Image.new("RGB", (99, 99), "pink").save(tmp_path / "slides" / "a.png")
    moved = (home / "archive").rename(tmp_path / "archive")
    assert slide_read_by(moved) == home / "slides" / "a.png"


@pytest.mark.parametrize("origin", ["D:/Lab/archive", "//nas/lab/archive", "/srv/lab/archive"])
def test_a_library_from_another_system_finds_the_slides_beside_it(home, origin):
    with Library(home / "archive").catalogue.write() as db:
        db.execute("UPDATE slides SET location = ?", (f"{origin}/./../slides/a.png",))
    assert slide_read_by(home / "archive") == home / "slides" / "a.png"


def test_a_slide_replaced_after_a_move_takes_the_old_ones_place(home, tmp_path):
    moved = home.rename(tmp_path / "moved")
    Image.new("RGB", (80, 80), "purple").save(moved / "slides" / "a.png")
    (moved / "cases.csv").write_text("case_id,slide\na,slides/a.png")
    import_cases(moved / "archive", CaseSource(moved / "cases.csv", 1))
    (case,) = Library(moved / "archive").cases()
    assert case.slide_ids == (2,)


@on_posix
def test_colleagues_can_read_a_model_as_they_can_its_other_files(library):
    from napari_shir.model.trained import TrainedModel

    model = TrainedModel.load(library.models_folder / library.state().active_model)
    model.save(folder := library.root / "again")
    assert len({file.stat().st_mode for file in folder.glob("*/*")}) == 1
