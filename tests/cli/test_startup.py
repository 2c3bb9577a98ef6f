"""What needs no network starts without the libraries that take seconds to import."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from mishaps import contents
from napari_shir import Engine
from napari_shir.cli import output
from reporting import prostate_report, write_prostate_table, write_table

SLOW_LIBRARIES = {
    *("torch", "timm", "torch_geometric", "onnxruntime", "llvmlite", "sklearn", "gensim"),
    *("scipy.stats", "scipy.ndimage", "scipy.linalg", "pandas", "matplotlib", "dask", "zarr"),
    *("h5py", "openslide", "wsidicom", "pydicom", "httpx", "napari"),
}
# Its argument is a list of commands. It prints their output, and then the modules that are loaded.
RUN_COMMANDS = """
import json, sys
from napari_shir import Engine, Library
from napari_shir.cli import app
from napari_shir.engine import EvaluateOptions, TrainOptions

for command in json.loads(sys.argv[1]):
    app(command, standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""
READING = "Reading reports"


@pytest.fixture
def table(tmp_path):
    return write_prostate_table(tmp_path / "cases.csv")


def test_text_search_and_work_on_reports_import_no_slow_library(
    run, trained_library, table, tmp_path
):
    root, reports_only = trained_library.root, tmp_path / "reports"
    for library in (root, reports_only):
        run("import", library, table)
    # Training in `root` would fit the model of slides again.
    name = run("train", reports_only, "--json").json["model"]
    shutil.copytree(reports_only / "models" / name, root / "models" / name)
    run("models", root, "--use", name)
    assert trained_library.state().active_model
    (report := tmp_path / "report.txt").write_text(prostate_report(99, 4, 3))
    commands = [
        ("import", tmp_path / "new", table),
        ("index", tmp_path / "new"),
        ("recommend", root, "--text", "signet ring cells", "--top", 1),
        ("recommend", root, "--report", report, "--where", "pT=T2", "--json"),
    ]
    argument = json.dumps([list(map(str, command)) for command in commands])

    printed = subprocess.check_output(
        [sys.executable, "-c", RUN_COMMANDS, argument], text=True, timeout=120
    )

    assert "24 cases can be recommended" in printed
    assert " G0 " in printed
    assert '"trained": true' in printed
    # To see what imports one, run `python -X importtime -m napari_shir recommend …`.
    assert not SLOW_LIBRARIES.intersection(json.loads(printed.splitlines()[-1]))


def test_a_search_by_image_imports_neither_timm_nor_torch_geometric(run, trained_library, cohort):
    command = ["recommend", str(trained_library.root), str(cohort.unseen), "--view", "0,0,300,300"]
    expected = run(*command).out  # which also fills the user's cache

    printed = subprocess.check_output(
        [sys.executable, "-c", RUN_COMMANDS, json.dumps([command])], text=True, timeout=120
    )

    assert printed.startswith(expected)
    assert not {"timm", "torch_geometric"}.intersection(json.loads(printed.splitlines()[-1]))


def test_an_engine_imports_torch_at_once_only_if_a_viewer_might_open(trained_library, monkeypatch):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert Engine(trained_library).status().device
    monkeypatch.delitem(sys.modules, "napari")
    engine = Engine(trained_library)
    assert engine.status().device is None
    engine.load_torch()
    assert engine.status().device


def test_an_import_reads_the_reports_so_that_the_first_search_need_not(run, table, tmp_path):
    root = tmp_path / "library"
    assert READING not in run("import", root, table, "--dry-run").err
    assert READING in run("import", root, table).err
    searched = run("recommend", root, "--text", "signet ring cells")
    assert " G0 " in searched.out
    assert READING not in searched.err


def test_ctrl_c_while_reports_are_read_keeps_the_import_and_indexing_reads_the_rest(
    run, tmp_path, monkeypatch
):
    root, say = tmp_path / "library", output.say
    rows = [(f"R{number}", "Adenoma", f"Adenoma {number}.") for number in range(250)]
    table = write_table(tmp_path / "cases.csv", ("case_id", "label", "report"), rows)

    def interrupt(text):
        if text.startswith(READING):
            raise KeyboardInterrupt
        say(text)

    with monkeypatch.context() as patch:
        patch.setattr(output, "say", interrupt)
        stopped = run("import", root, table)
    assert stopped.code != 0
    assert "250" in stopped.out
    assert "The cases are imported" in stopped.err
    indexed = run("index", root)
    assert "250 cases can be recommended" in indexed.out
    assert indexed.err.splitlines() == [f"{READING}: 250/250"]
    assert READING not in run("recommend", root, "--text", "adenoma").err


def test_a_read_only_librarys_reports_are_read_once_into_the_users_cache(
    run, table, tmp_path, monkeypatch
):
    run("import", root := tmp_path / "library", table)
    shutil.rmtree(root / "cache")
    before = contents(root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)
    assert READING in run("index", root).err
    searched = run("recommend", root, "--text", "signet ring cells")
    assert " G0 " in searched.out
    assert READING not in searched.err
    assert contents(root) == before


def test_an_import_succeeds_though_its_reports_cannot_be_cached(run, table, tmp_path):
    run("import", root := tmp_path / "library", table)
    [cache] = root.glob("cache/reports-*.sqlite")
    cache.write_bytes(b"damaged" * 100)
    imported = run("import", root, table)
    assert imported.code == 0
    assert "cannot be searched yet" in imported.err
    assert "shir check" in imported.err
