"""The import window's decisions, with no window."""

import threading
import time

import pytest
from PIL import Image

from napari_shir.library import Library
from napari_shir.library.importing import opening
from napari_shir.viewer.panels.first_run import import_words as words
from napari_shir.viewer.panels.first_run.import_form import ImportForm


def settle(form):
    deadline = time.monotonic() + 120
    while form.task:
        assert time.monotonic() < deadline
        time.sleep(0.002)
        form.tick()


@pytest.fixture
def scans(tmp_path):
    """Fields a, b and c, which state no scale."""
    (folder := tmp_path / "scans" / "Polyp").mkdir(parents=True)
    for shade, name in enumerate("abc"):
        Image.new("RGB", (64, 48), (200, shade, 200)).save(folder / f"{name}.png")
    return folder.parent


@pytest.fixture
def form(tmp_path):
    return ImportForm(tmp_path / "library")


@pytest.fixture
def choose_table(form, scans):
    def choose(text, folder=scans):
        folder.mkdir(exist_ok=True)
        (folder / "cases.csv").write_text(text)
        form.set_source(folder / "cases.csv")
        settle(form)

    return choose


def run_import(form):
    assert form.can_import
    form.start_import()
    settle(form)


def labels(form):
    return {case.case_id: case.labels for case in Library(form.root, create=False).cases()}


def test_known_columns_are_filled_in_and_no_scale_is_asked_of_a_table_with_one(form, choose_table):
    choose_table("Case ID,Filename,Diagnosis,mpp\n007,a,Polyp,2\n007,b,,2")
    filled = {field: header for field, header in form.columns.items() if header}
    assert filled == {"case_id": "Case ID", "slide": "Filename", "label": "Diagnosis", "mpp": "mpp"}
    assert (form.preview.cases, form.preview.slides, form.needs_scale) == (1, 2, False)
    run_import(form)
    assert labels(form) == {"007": ("Polyp",)}


def test_a_folders_missing_scale_is_asked_for_and_never_guessed(form, scans):
    form.set_source(scans)
    settle(form)
    assert form.needs_scale
    assert form.rows[0] == (1, ("Polyp/a.png", "a", "Polyp"))
    run_import(form)
    assert words.advice(form.problems, False) == "3 slides with no scale: give it under “Scale”."
    form.set_mpp("40x")
    run_import(form)
    assert "not a number" in form.error and not form.root.exists()
    form.set_mpp("0,25")
    run_import(form)
    assert [slide.mpp for slide in Library(form.root).slides()] == [0.25] * 3


def test_advice_names_the_windows_controls_and_no_option(form, choose_table, scans, tmp_path):
    choose_table("Datei;mpp\na;2\nb;2", tmp_path / "elsewhere")
    assert "“Slide”" in form.error and not form.can_import
    form.set_column("slide", "Datei")
    settle(form)
    assert "“Slides are in”" in words.advice(form.problems, True)
    assert words.listing(form.problems).startswith("row 2: no slide a is under")
    assert "--" not in words.listing(form.problems)
    form.set_slide_folder(scans)
    settle(form)
    assert form.can_import


def test_only_rows_that_the_user_has_seen_are_left_out(form, choose_table, scans):
    (scans / "broken.png").write_text("not an image")
    choose_table("slide,mpp\na,2\ngone,2\nbroken,2")
    assert not form.can_import
    form.set_leaves_out(True)
    run_import(form)
    assert [problem.place for problem in form.problems] == ["row 3", "row 4"]
    assert not (form.can_import or form.root.exists())
    form.set_leaves_out(True)
    run_import(form)
    assert labels(form) == {"a": ()}


def test_a_mended_table_is_read_again_with_the_same_choices(form, choose_table):
    choose_table("scan,mpp\ngone,2")
    form.set_column("slide", "scan")
    choose_table("scan,mpp\na,2")
    assert form.can_import


def test_a_cancelled_import_makes_no_library(form, choose_table, monkeypatch):
    choose_table("slide,mpp\na,2")
    may_go_on = threading.Event()
    monkeypatch.setattr(opening, "propose_views", lambda file: may_go_on.wait() and [file.bounds])
    form.start_import()
    form.cancel()
    may_go_on.set()
    settle(form)
    assert form.error.startswith("Cancelled") and form.can_import
    assert not form.root.exists()


def test_a_folder_of_other_files_is_not_made_a_library(form, choose_table, scans):
    choose_table("slide,mpp\na,2")
    form.root = scans
    run_import(form)
    assert "holds other files" in form.error and not Library.exists(scans)


@pytest.mark.parametrize(("name", "cause"), [("Polyp/a.png", "not a table"), ("x", "not exist")])
def test_a_wrong_path_is_explained(form, scans, name, cause):
    form.set_source(scans / name)
    settle(form)
    assert cause in form.error and not form.can_import
