"""A slide stays itself through rescans, copies, look-alikes and corrections of its scale."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile
import zarr

from napari_shir import Library, View
from napari_shir.errors import SlideError, TableError
from napari_shir.exchange import ExportOptions, LogOptions, Selection, export_paths, import_paths
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.cases.case_list import list_cases
from napari_shir.library.catalogue.schema import APPLICATION_ID, MIGRATIONS
from napari_shir.library.paths import Conclusion
from napari_shir.paths import CameraSample, Journal, Origin, Verdict
from napari_shir.slides import Rect, fingerprint
from napari_shir.upkeep import check_library

SIDE_PX = 2_000


def read(library, slide_id, magnification=20):
    view = View(slide_id, 1, 2, 9, 9, magnification)
    path_id = library.paths.record(None, [view], "reader-1")
    logged = Journal((CameraSample(0, view),), (), (Verdict("A", True, None, 0.5, view),))
    library.journal.extend(path_id, logged)
    library.paths.finish(path_id, Conclusion(("Normal",)))
    return path_id


def readings(library, case_id):
    return [p.id for p in library.paths.of_case(case_id) if p.origin is not Origin.PROPOSED]


@pytest.fixture
def rescanned(lab, library):
    """Case B was read, and then scanned again. `old.png` is a copy of its first scan."""
    path_id = read(library, 3)
    shutil.copy(lab.folder / "c.png", lab.folder.parent / "old.png")
    lab.field("c.png", content="rescan")
    lab.load(lab.folder / "cases.csv")
    return path_id


def test_a_rescanned_case_keeps_its_readings_and_opens_at_the_new_scan(library, rescanned):
    assert readings(library, "B") == [rescanned]
    assert [case.first_slide_id for case in list_cases(library)] == [1, 4]
    assert check_library(library.root).findings == []
    with pytest.raises(SlideError, match="replaced by a rescan"):
        library.slide(3).open()


def test_a_copy_of_the_old_scan_is_still_its_cases(lab, library, rescanned):
    old = library.add_slide(lab.folder.parent / "old.png")
    assert (old.id, old.case_id, old.open().width) == (3, "B", 64)
    with pytest.raises(TableError, match="case B"):
        lab.load_table("case_id,slide\nC,../old.png")


def test_the_old_scan_put_back_takes_its_place_again(lab, library, rescanned):
    shutil.copy(lab.folder.parent / "old.png", lab.folder / "c.png")
    lab.load(lab.folder / "cases.csv")
    assert library.case("B").slide_ids == (3,)
    assert library.slide(4).case_id == "B"


def test_a_rescanned_cases_export_has_its_readings(library, rescanned, tmp_path):
    export_paths(library, tmp_path / "b.json", Selection(cases=["B"]), ExportOptions())
    (path,) = json.loads((tmp_path / "b.json").read_bytes())["paths"]
    assert (path["origin"], path["diagnosis"]) == ("recorded", ["Normal"])


def test_a_slide_that_version_1_took_out_of_its_case_returns(tmp_path):
    with closing(sqlite3.connect(tmp_path / "library.sqlite")) as db, db:
        for statement in MIGRATIONS[0]:
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute("PRAGMA user_version = 1")
        db.execute("INSERT INTO cases (id, patient_id) VALUES ('B', 'B')")
        db.executemany(
            "INSERT INTO slides VALUES (NULL, ?, ?, 9, 9, 1, 'H&E', ?)",
            [("old", "/b.svs", None), ("new", "/b.svs", "B"), ("loose", "/c.svs", None)],
        )
    found = [(slide.case_id, slide.replaced) for slide in Library(tmp_path).slides()]
    assert found == [("B", True), ("B", False), (None, False)]


@pytest.fixture
def copied(lab, library, tmp_path_factory):
    return shutil.copytree(lab.folder.parent, tmp_path_factory.mktemp("elsewhere") / "copy")


def test_a_copy_is_untouched_by_what_happens_to_the_originals_slides(lab, copied):
    (lab.folder / "c.png").write_bytes(b"cut short")
    assert Library(copied / "library").slide(3).open().path == copied / "slides" / "c.png"


def test_a_rescan_in_a_copy_replaces_the_copys_slide_alone(library, copied):
    tifffile.imwrite(copied / "slides" / "c.png", np.full((50, 50, 3), 90, np.uint8))
    import_cases(copied / "library", CaseSource(copied / "slides" / "cases.csv", 0.5))
    assert Library(copied / "library").case("B").slide_ids == (4,)
    assert library.case("B").slide_ids == (3,)


def write_tiff(path, pixels):
    tifffile.imwrite(path, pixels, photometric="rgb")


def write_zarr(path, pixels):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", data=pixels.transpose(2, 0, 1), chunks=(3, 200, 200))
    axes = [{"name": "c", "type": "channel"}, {"name": "y"}, {"name": "x"}]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]


@pytest.fixture(params=[("tif", write_tiff), ("zarr", write_zarr)], ids=["tiff", "zarr"])
def twins(request, lab):
    """Two slides that differ in one pixel, which no sample takes in."""
    suffix, write = request.param
    pixels = np.full((SIDE_PX, SIDE_PX, 3), 100, np.uint8)
    paths = [lab.folder / f"{name}.{suffix}" for name in ("one", "two")]
    for value, path in enumerate(paths):
        pixels[20, 300] = value
        write(path, pixels)
    assert fingerprint(paths[0]) == fingerprint(paths[1])
    return paths


def marks(library):
    """The pixel that tells the twins apart, for each slide."""
    return [s.open().read(Rect(300, 20, 1, 1), 1, 1)[0, 0, 0] for s in library.slides()]


@pytest.mark.parametrize("rows", [["A,{}\nA,{}"], ["A,{}\nB,{}"], ["A,{0}", "A,{1}"]])
def test_slides_that_differ_only_between_the_samples_are_both_kept(lab, twins, rows):
    for _ in range(2):
        for text in rows:
            lab.load_table("case_id,slide\n" + text.format(*twins))
        assert marks(lab.library) == [0, 1]


def test_each_of_two_such_slides_is_known_as_a_copy_and_after_a_move(lab, twins, tmp_path):
    lab.load_table("case_id,slide\nA,{}\nB,{}".format(*twins))
    library, copies = lab.library, shutil.copytree(lab.folder, tmp_path / "copies")
    assert [library.add_slide(copies / twin.name).case_id for twin in twins] == ["A", "B"]

    shutil.rmtree(lab.folder)
    (copies / twins[0].name).rename(copies / f"z-{twins[0].name}")
    assert check_library(library.root, copies).sound
    assert marks(library) == [0, 1]


def test_an_export_of_two_such_slides_finds_each(lab, twins, tmp_path):
    lab.load_table("case_id,slide\nA,{}\nB,{}".format(*twins))
    export_paths(lab.library, tmp_path / "all.json", Selection(), ExportOptions())
    import_paths(tmp_path / "other", tmp_path / "all.json", lab.folder)
    assert sorted(marks(Library(tmp_path / "other"))) == [0, 1]


def magnifications(library, path_id):
    journal = library.journal.of(path_id)
    logged = [each.view for each in (*journal.camera, *journal.verdicts) if each.view]
    return {view.magnification for view in (*library.paths.get(path_id).views, *logged)}


def test_magnifications_follow_a_corrected_scale(lab, library):
    corrected, other = read(library, 3), read(library, 1)
    lab.load_table("case_id,slide,mpp\nB,c.png,0.25")
    assert (magnifications(library, corrected), magnifications(library, other)) == ({40}, {20})


def test_an_export_from_before_a_correction_comes_in_at_the_right_scale(lab, library, tmp_path):
    read(library, 3)
    export_paths(library, tmp_path / "paths.json", Selection(), ExportOptions())
    import_cases(tmp_path / "other", CaseSource(lab.folder / "cases.csv", 0.25))
    import_paths(tmp_path / "other", tmp_path / "paths.json")
    other = Library(tmp_path / "other")
    assert magnifications(other, other.paths.all()[-1].id) == {40}


@pytest.mark.parametrize(("zoom", "expected"), [("magnification", 20), ("downsample", 2)])
def test_only_a_magnification_that_a_log_states_stays(lab, library, tmp_path, zoom, expected):
    lab.load_table("case_id,slide,mpp\nB,c.png,0.05")
    log = tmp_path / "log.csv"
    log.write_text(f"time_s,x,y,width,height,{zoom}\n0,0,0,20,20,20\n5,30,9,20,20,20\n")
    import_paths(library.root, log, None, LogOptions(slide="c.png"))
    lab.load_table("case_id,slide,mpp\nB,c.png,0.25")
    assert magnifications(library, *readings(library, "B")) == {expected}
