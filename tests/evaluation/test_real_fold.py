"""A floor for accuracy on real tissue. docs/results.md has the figures of all five folds."""

import csv

import pytest

from napari_shir import Engine, Library
from napari_shir.engine import EvaluateOptions
from napari_shir.library import CaseSource, import_cases


@pytest.fixture(scope="module")
def fold(real_data, tmp_path_factory):
    """By method, the scores of fold 0 of the colon cohort, with fold 1 as its archive."""
    folder, table = tmp_path_factory.mktemp("colon"), real_data / "colon" / "cases.csv"
    with table.open(newline="") as source, (folder / "cases.csv").open("w", newline="") as part:
        rows = csv.DictReader(source)
        writer = csv.DictWriter(part, rows.fieldnames)
        writer.writeheader()
        writer.writerows(
            row | {"slide": table.parent / row["slide"]} for row in rows if row["fold"] in "01"
        )
    import_cases(folder / "library", CaseSource(folder / "cases.csv"))
    result = Engine(Library(folder / "library")).evaluate(EvaluateOptions("quick"))
    return result.folds["0"].methods


def test_a_quick_model_holds_its_floor(fold):
    assert fold["quick"]["P@5"] >= 0.7
    assert fold["quick"]["MAP"] >= 0.75


def test_resemblance_alone_holds_its_floor_and_beats_cosine_by_map(fold):
    assert fold["untrained"]["P@5"] >= 0.58
    assert fold["untrained"]["MAP"] > fold["cosine"]["MAP"]
