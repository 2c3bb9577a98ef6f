import json

import pytest

from napari_shir.library import Library
from napari_shir.library.paths import Conclusion
from napari_shir.paths import View
from readings import places, readings, write_read_library


def test_an_export_gives_a_new_library_the_same_views_and_labels_and_it_trains(
    run, untrained_library, cohort, tmp_path
):
    old, file, root = untrained_library, tmp_path / "paths.json", tmp_path / "new"
    slide_id = old.case("C2").slide_ids[0]
    views = [View(slide_id, 0, 0, 300, 224, 20), View(slide_id, 148, 224, 300, 224, 20)]
    old.paths.finish(old.paths.record(None, views, "reader-1"), Conclusion(old.case("C2").labels))
    assert run("paths", "export", old.root, file, "--json").json["views"] == 2
    imported = run("paths", "import", root, file, "--slides", cohort.table.parent)
    assert imported.out == "Added 12 cases, 1 path, 2 views.\n"
    new = Library(root)
    assert places(new, readings(new)[0]) == places(old, readings(old)[0])
    real = run("paths", "pseudonyms", old.root, "--json").json
    assert {real[c.case_id]: c.labels for c in new.cases()} == {
        c.case_id: c.labels for c in old.cases()
    }
    assert run("train", root, "--recipe", "quick", "--json").json["activated"]


def test_a_log_takes_its_columns_reader_purpose_and_diagnosis_from_options(run, tmp_path):
    library = write_read_library(tmp_path).library
    (log := tmp_path / "log.csv").write_text("When,x,y,width,height\n0,5,6,70,80\n2,5,6,70,80")
    told = ("--reader", "reader-2", "--purpose", "diagnostic", "--diagnosis", "Polyp")
    layout = ("--column", "time=When", "--time-unit", "s")
    done = run("paths", "import", library.root, log, "--slide", "SECRET-d", *told, *layout)
    assert done.out == "Added 1 path, 1 view.\n"
    path = readings(library)[-1]
    assert (path.reader, path.purpose, path.diagnosis) == ("reader-2", "diagnostic", ("Polyp",))


def test_an_export_derives_low_power_views_too_and_states_any_other_rule(run, tmp_path):
    root, log, out = write_read_library(tmp_path).library.root, tmp_path / "l", tmp_path / "o.json"
    rows = ["0,0,0,300,200,0.6", "2,0,0,90,60,10", "4,0,0,90,60,10"]
    log.write_text("\n".join(["time_s,x,y,width,height,magnification", *rows]))
    assert run("paths", "import", root, log, "--slide", "SECRET-d", "--json").json["views"] == 2
    for option, least, powers in (("--dwell", 0, [0.6, 10]), ("--min-magnification", 1, [10])):
        run("paths", "export", root, out, option, "1")
        exported = json.loads(out.read_text("utf-8"))
        assert exported["rule"]["min_magnification"] == least
        assert [view["magnification"] for view in exported["paths"][-1]["views"]] == powers


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("export", "a.xlsx"), "names no form"),
        (("export", "a.json", "--dwell", "-1"), "dwell_s"),
        (("export", "a.json", "--case", "typo"), "no case typo"),
        (("import", "absent.json"), "does not exist"),
        (("import", "slides/cases.csv", "--purpose", "fun"), "--purpose is one of"),
        (("import", "slides/SECRET-a.png"), "not text"),
    ],
)
def test_bad_input_gets_one_message(run, tmp_path, monkeypatch, arguments, cause):
    library = write_read_library(tmp_path).library
    monkeypatch.chdir(tmp_path)
    done = run("paths", arguments[0], library.root, *arguments[1:])
    assert (done.code, done.out) == (1, "")
    assert cause in done.err
