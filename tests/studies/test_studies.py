import shutil

import pytest
from benchmarks.studies.__main__ import main
from benchmarks.studies.catalogue import STUDIES
from benchmarks.studies.methods import PATH_LENGTHS
from benchmarks.studies.runner import Runner

from napari_shir.library import CaseSource, Library, import_cases


def run(tiny, *arguments):
    main([str(tiny / "library"), *map(str, arguments), "--folds", "1", "--epochs", "1"])


def cells_of(table):
    """By the first cell of each row."""
    rows = [line[2:-2].split(" | ") for line in table.splitlines() if line.startswith("|")]
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[2:]}


def test_every_study_fills_its_table_and_a_second_run_only_reads(tiny, capsys):
    arguments = (*STUDIES, "--annotations", tiny / "masks")
    run(tiny, *arguments, "time")
    *tables, times = capsys.readouterr().out.split("### ")[1:]
    for study, table in zip(STUDIES.values(), tables, strict=True):
        names = [row.name for row in study.rows if (row.variant.scale or 1) >= 1]
        names = list(map(str, PATH_LENGTHS)) if study.is_by_length else names
        assert list(cells_of(table))[: len(names)] == names
        assert len(cells_of(table)) == len(names) + study.challengers
        assert "1 of 2 folds" in table
        assert "cut to --epochs 1" in table
        assert "nan" not in table
    table_of = dict(zip(STUDIES, tables, strict=True))
    assert (
        "Not run (C0.tiff is too coarse, at 1 µm/px): 0.5 µm/px, stride 112; " in table_of["scale"]
    )
    lstm = cells_of(table_of["rnn"])["LSTM"]
    assert lstm["Paper: P@5 / MAP / MRR"] == "0.797 / 0.818 / 0.804"
    assert "GCNs" in cells_of(times)
    figures = {file.stem for file in (tiny / "library" / "studies").glob("*.png")}
    assert figures == {"paper", "supervision", "length", "time"}

    run(tiny, *arguments)
    again = capsys.readouterr()
    assert again.out.split("### ")[1:] == tables
    assert "Fold" not in again.err


def test_rows_that_need_annotations_say_so(tiny, capsys):
    run(tiny, "regions")
    assert "Not run (needs --annotations): DRA-Net's view vectors; Multi" in capsys.readouterr().out


def test_a_missing_mask_is_named(tiny, tmp_path):
    with pytest.raises(SystemExit, match=r"C0\.png is missing"):
        run(tiny, "regions", "--annotations", tmp_path)


def test_annotations_of_one_label_are_refused(tiny, tmp_path):
    for mask in (tiny / "masks").iterdir():
        shutil.copy(tiny / "masks" / "N0.png", tmp_path / mask.name)
    with pytest.raises(SystemExit, match="call every view no lesion"):
        run(tiny, "regions", "--annotations", tmp_path)


def test_a_scale_that_a_slide_lacks_is_refused(tiny):
    with pytest.raises(SystemExit, match=r"cannot run at 0.5 µm/px: C0\.tiff is too coarse"):
        run(tiny, "rnn", "--scale", 0.5)


def test_no_score_is_kept_while_a_slide_is_missing(tiny, tmp_path):
    for file in (tiny / "cases.csv", *tiny.glob("*.tiff")):
        shutil.copy(file, tmp_path)
    import_cases(tmp_path / "library", CaseSource(tmp_path / "cases.csv"))
    (tmp_path / "C1.tiff").unlink()
    with pytest.raises(SystemExit, match=r"C1\.tiff.* The studies need every slide"):
        run(tmp_path, "rnn")
    assert not list((tmp_path / "library" / "studies").rglob("*.json"))


def test_a_slide_that_is_too_coarse_for_any_model_is_left_out(tiny, tmp_path, capsys):
    rows = [
        f"{name},{tiny / name}.tiff,{name[0]},{4 if name == 'C2' else 1}"
        for name in ("N0", "N1", "C0", "C1", "C2")
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["case_id,slide,label,mpp", *rows]))
    import_cases(tmp_path / "library", CaseSource(tmp_path / "cases.csv"))
    runner = Runner(Library(tmp_path / "library"), tmp_path)
    assert (runner.scale, len(runner.paths)) == (1, 4)
    assert "C2.tiff is left out" in capsys.readouterr().err


def test_a_library_with_one_diagnosis_is_refused(tiny, tmp_path):
    (tmp_path / "cases.csv").write_text(f"case_id,slide,label\nA,{tiny / 'N0.tiff'},normal")
    import_cases(tmp_path / "library", CaseSource(tmp_path / "cases.csv"))
    with pytest.raises(SystemExit, match="two or more diagnoses"):
        run(tmp_path, "rnn")
