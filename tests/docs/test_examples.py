"""The manual's examples, run on the synthetic cohort under the names that they use."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cohorts import CARCINOMA
from manual import DOCS, PAGES, REPOSITORY, blocks, name_of, shir_lines
from napari_shir import Library
from napari_shir.cli import app

OPEN_A_WINDOW = ("demo", "view")  # tests/viewer runs these, in processes that have no torch
TRAIN = ("train", "evaluate")
LOG = REPOSITORY / "sample_data/synthetic-viewports.csv"
REPORT = "Adenocarcinoma with signet ring cells and cribriform glands, pT3 pN0."


def shir(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def follow(page):
    """Runs the page's commands, and gives what each printed, by its name."""
    return {
        line[0]: shir(*line, *(["--recipe", "quick"] if line[0] in TRAIN else []))
        for line in shir_lines(page)
        if line[0] not in OPEN_A_WINDOW
    }


def run_example(page, marker):
    (example,) = [block for block in blocks(DOCS / page, "python") if marker in block]
    exec(example, names := {})
    return names


@pytest.fixture
def folder(cohort, tmp_path, monkeypatch):
    """A user's folder, with a table and a new slide. Two folds keep evaluation short."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(cohort.unseen, "biopsy.svs")
    with cohort.table.open() as source, Path("cases.csv").open("w", newline="") as target:
        rows = [
            (row["case_id"], cohort.table.parent / row["slide"], row["label"], number % 2)
            for number, row in enumerate(csv.DictReader(source))
        ]
        csv.writer(target).writerows([("case_id", "slide", "label", "fold"), *rows])


@pytest.fixture
def archive(folder, trained_original):
    shutil.copytree(trained_original, "archive")


@pytest.fixture
def case_007(archive):
    Path("new.csv").write_text(
        f'case_id,slide,label,report\n007,biopsy.svs,{CARCINOMA},"{REPORT}"\n'
    )
    shir("import", "archive", "new.csv")


@pytest.fixture
def two_readings(case_007):
    Path("shorter.csv").write_text("".join(LOG.read_text().splitlines(keepends=True)[:-3]))
    for log in ("shorter.csv", LOG):
        shir("paths", "import", "archive", log, "--slide", "biopsy.svs")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if shir_lines(p) and p.parent in (REPOSITORY, DOCS / "tutorials")],
    ids=name_of,
)
def test_the_readme_and_the_tutorials_lead_from_a_table_to_a_model_in_use(page, folder):
    follow(page)
    assert Library("archive", create=False).state().active_model


def test_the_commands_that_search_by_report_run(case_007):
    Path("draft.txt").write_text(REPORT)
    shir("report", "archive", "C2", "--attach", "draft.txt")
    assert "(corrected)" in follow(DOCS / "how-to/search.md")["report"]


def test_the_python_references_example_finds_the_carcinoma(archive):
    names = run_example("reference/python.md", "engine.evidence")
    assert names["result"].matches[0].labels == names["regions"][0].labels == (CARCINOMA,)
    assert {Library("archive").case(m.case_id).columns["site"] for m in names["fused"].matches} == {
        "A"
    }
    assert 0 < names["evidence"].max() <= 1


def test_the_example_of_two_readers_measures_their_overlap(two_readings):
    found = run_example("how-to/run-a-study.md", "overlap")["found"]
    assert found.of_second < found.of_first == pytest.approx(1)


def test_the_example_of_another_rule_exports_its_views(two_readings):
    assert run_example("how-to/export-paths.md", "derive_views")["views"]
    assert len(Path("slow.csv").read_text().splitlines()) > 1


def test_the_manuals_case_table_imports(cohort, folder):
    Path("scans").mkdir()
    for name, slide in {"007-a": "C0", "007-b": "C1", "008": "N0"}.items():
        shutil.copy(cohort.table.parent / f"{slide}.tiff", f"scans/{name}.svs")
    Path("cases.csv").write_text(*blocks(DOCS / "how-to/import-cases.md", "csv"))
    shir("import", "archive", "cases.csv")
    cases = json.loads(shir("cases", "archive", "--json"))
    assert [(len(c["slide_ids"]), len(c["labels"])) for c in cases] == [(2, 1), (1, 2)]


def test_the_historys_example_undoes_its_own_change(archive):
    before = Library("archive").cases()
    assert len(run_example("reference/python.md", "history.undo")["undone"].restored) == 1
    assert Library("archive").cases() == before
