import csv
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from shapely import box
from shapely.geometry import shape

from napari_shir.errors import ShirError
from napari_shir.exchange import ExportOptions, Rule, Selection, export_paths
from napari_shir.exchange.document import json_schema
from napari_shir.exchange.pseudonyms import pseudonym_table
from napari_shir.library import Library
from napari_shir.library.backup import back_up
from napari_shir.library.erasure.removal import remove_path
from readings import HOLED

DOCS = Path(__file__).parents[2] / "docs"
NAMED = ExportOptions(keep_identifiers=True)


def exported(library, out, *choices, **options):
    export_paths(library, out, *choices, **options)
    return json.loads(out.read_text("utf-8"))


def rows(file):
    with file.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def test_the_published_schema_is_that_of_the_models():
    assert json.loads((DOCS / "paths.schema.json").read_text("utf-8")) == json_schema()


def test_no_form_has_an_identifier_a_date_or_free_text_by_default(studio, tmp_path):
    out = tmp_path / "out"
    for name in ("a.json", "a.csv", "crops"):
        export_paths(studio.library, out / name)
    export_paths(studio.library, out / "a.geojson", options=ExportOptions(per_slide=True))
    for table in ("showings", "verdicts", "camera"):
        export_paths(studio.library, out / f"{table}.csv", options=ExportOptions(table=table))
    files = [file for file in out.rglob("*") if file.is_file()]
    assert len(files) == 12
    for file in files:
        content = (file.name.encode() + file.read_bytes()).lower()
        assert not re.search(rb"secret|2031-05|" + re.escape(tmp_path.name).encode(), content), file


def test_identifiers_and_free_text_are_each_kept_when_asked(studio, tmp_path):
    named = exported(studio.library, tmp_path / "a.json", options=NAMED)
    assert named["paths"][0]["reader"] == "SECRET-reader"
    assert named["paths"][0]["views"][0]["seen_at"] == "2031-05-17T09:30:00.750000Z"
    noted = exported(studio.library, tmp_path / "a.json", options=ExportOptions(keep_text=True))
    assert noted["paths"][0]["views"][1]["note"] == "=SECRET(1), a note"
    assert noted["paths"][0]["views"][0]["seen_at"] == "2000-01-01T00:00:00.750000Z"
    assert noted["paths"][0]["reader"].startswith("reader-")


def test_pseudonyms_survive_a_backup_differ_between_libraries_and_keep_links(studio, tmp_path):
    first = exported(studio.library, tmp_path / "a.json")
    (backup := tmp_path / "backup").mkdir()
    with (
        closing(sqlite3.connect(studio.library.root / "library.sqlite")) as source,
        closing(sqlite3.connect(backup / "library.sqlite")) as target,
    ):
        source.backup(target)
    assert exported(Library(backup), tmp_path / "b.json") == first
    a, b, c = first["cases"]
    assert a["patient_id"] == b["patient_id"] != c["patient_id"]
    assert first["paths"][0]["verdicts"][0]["case_id"] == c["case_id"]
    assert dict(pseudonym_table(studio.library))[c["case_id"]] == "SECRET-C"
    assert c["case_id"] not in dict(pseudonym_table(studio.twin()))


def test_backup_from_before_the_first_export_gives_the_same_pseudonyms(studio, tmp_path):
    back_up(studio.library, tmp_path / "backup")
    assert pseudonym_table(Library(tmp_path / "backup")) == pseudonym_table(studio.library)


def test_csv_has_a_row_a_view_and_runs_nothing_in_a_spreadsheet(studio, tmp_path):
    export_paths(studio.library, tmp_path / "a.csv", options=NAMED)
    first, second = rows(tmp_path / "a.csv")
    assert [second[name] for name in ("x", "y", "width", "height")] == ["100", "50", "160", "120"]
    assert (first["time_s"], first["diagnosis"], first["case_labels"]) == (
        "0.75",
        "Normal",
        "Polyp",
    )
    assert second["note"] == "'=SECRET(1), a note"


def test_showings_and_verdicts_are_tables_too(studio, tmp_path):
    for table in ("showings", "verdicts"):
        options = ExportOptions(keep_identifiers=True, table=table)
        export_paths(studio.library, tmp_path / f"{table}.csv", options=options)
    match, diagnosis = rows(tmp_path / "showings.csv")
    assert (match["matched_case_id"], match["score"], match["time_s"]) == ("SECRET-C", "0.9", "1.0")
    assert (diagnosis["label"], diagnosis["share"]) == ("Polyp", "0.7")
    (verdict,) = rows(tmp_path / "verdicts.csv")
    assert (verdict["pinned"], verdict["useful"]) == ("true", "false")


def test_geojson_has_views_and_outlines_and_warns_of_several_slides(studio, tmp_path):
    outcome = export_paths(studio.library, tmp_path / "a.geojson")
    assert any("spans 2 slides" in note for note in outcome.notes)
    options = ExportOptions(keep_identifiers=True, per_slide=True)
    assert len(exported(studio.library, tmp_path / "a.geojson", options=options)["features"]) == 3
    one_slide = json.loads((tmp_path / "a-slides" / "SECRET-a.png.geojson").read_text())
    view, outline = one_slide["features"]
    assert shape(view["geometry"]).equals(box(0, 0, 160, 120))
    assert shape(outline["geometry"]).equals(HOLED)
    assert outline["properties"]["objectType"] == "annotation"
    assert outline["properties"]["classification"]["name"] == "Polyp"


def test_geojson_of_one_slide_has_nothing_of_the_others_that_its_path_crosses(studio, tmp_path):
    found = exported(studio.library, tmp_path / "a.geojson", Selection(slides=["SECRET-b"]))
    (view,) = found["features"]
    assert shape(view["geometry"]).equals(box(100, 50, 260, 170))


def test_crops_are_the_views_pixels_within_a_bound_and_state_their_scale(studio, tmp_path):
    export_paths(studio.library, tmp_path / "whole")
    crop = np.asarray(
        Image.open(tmp_path / "whole" / rows(tmp_path / "whole/manifest.csv")[1]["image"])
    )
    slide = np.asarray(Image.open(studio.folder / "SECRET-b.png"))
    assert np.array_equal(crop, slide[50:170, 100:260])
    export_paths(studio.library, tmp_path / "small", options=ExportOptions(crop_px=80))
    row = rows(tmp_path / "small/manifest.csv")[0]
    assert (Image.open(tmp_path / "small" / row["image"]).size, row["image_mpp"]) == (
        (80, 60),
        "1.0",
    )


def test_one_lost_slide_does_not_stop_a_dataset(studio, tmp_path):
    (studio.folder / "SECRET-a.png").unlink()
    outcome = export_paths(studio.library, tmp_path / "crops")
    assert outcome.views == len(rows(tmp_path / "crops/manifest.csv")) == 1
    assert "SECRET-a.png does not exist" in outcome.notes[-1]


def test_the_manuals_pytorch_example_loads_a_dataset(studio, tmp_path, monkeypatch):
    export_paths(studio.library, tmp_path / "crops", Selection(proposed=True))
    blocks = re.findall(
        r"```python\n(.*?)```", (DOCS / "how-to/export-paths.md").read_text("utf-8"), re.S
    )
    (example,) = [block for block in blocks if "DataLoader" in block]
    assert len([line for line in example.splitlines() if line]) == 5
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    images, targets = next(iter(names["loader"]))
    assert images.shape == (6, 3, 224, 224)
    assert sorted(targets.tolist()) == [0, 1, 2, 2, 2, 2]


def test_proposed_paths_come_when_asked_for_or_when_there_is_nothing_else(studio, tmp_path):
    library, out = studio.library, tmp_path / "a.json"
    assert export_paths(library, out).paths == 1
    assert export_paths(library, out, Selection(proposed=True)).paths == 4
    remove_path(library, studio.path_id)
    outcome = export_paths(library, out)
    assert outcome.paths == 3
    assert "no reading" in outcome.notes[0]
    with pytest.raises(ShirError, match="only proposed"):
        export_paths(library, out, Selection(proposed=False))


def test_an_export_of_one_case_has_nothing_of_the_others(studio, tmp_path):
    found = exported(studio.library, tmp_path / "a.json", Selection(cases=["SECRET-A"]), NAMED)
    assert [case["case_id"] for case in found["cases"]] == ["SECRET-A"]
    assert [slide["name"] for slide in found["slides"]] == ["SECRET-a.png", "SECRET-b.png"]
    with pytest.raises(ShirError, match="no slide typo"):
        export_paths(studio.library, tmp_path / "a.json", Selection(slides=["typo"]))


@pytest.mark.parametrize(("dwell_s", "xs"), [(0.4, [0, 200, 100]), (0.75, [0, 100]), (3, [100])])
def test_views_are_derived_again_under_another_rule(studio, tmp_path, dwell_s, xs):
    found = exported(studio.library, tmp_path / "a.json", Selection(rule=Rule(dwell_s=dwell_s)))
    views = found["paths"][0]["views"]
    assert [view["x"] for view in views] == xs
    assert views[-1]["starred"]
    assert found["rule"]["dwell_s"] == dwell_s


@pytest.mark.parametrize("name", ["SECRET-a.png", "cases.csv", "", "folder.json"])
def test_a_slide_a_table_or_a_folder_is_never_overwritten(studio, name):
    (studio.folder / "folder.json").mkdir()
    before = {file: file.is_file() and file.read_bytes() for file in studio.folder.iterdir()}
    with pytest.raises(ShirError):
        export_paths(studio.library, studio.folder / name)
    assert {f: f.is_file() and f.read_bytes() for f in studio.folder.iterdir()} == before


def test_a_cancelled_export_leaves_nothing(studio, tmp_path):
    def cancel(stage, done, total):
        if stage == "Cropping views":
            raise KeyboardInterrupt

    (tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        export_paths(studio.library, tmp_path / "out" / "crops", progress=cancel)
    assert not any((tmp_path / "out").iterdir())
