"""A floor for accuracy on real tissue. docs/studies/accuracy.md reports all five folds."""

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


# A floor is about two of the 52 queries below the measured score. Chance gives 0.28 and 0.33.
@pytest.mark.parametrize(
    ("method", "precision", "mean_precision"), [("quick", 0.69, 0.76), ("untrained", 0.57, 0.56)]
)
def test_a_fold_of_real_tissue_holds_its_floor(fold, method, precision, mean_precision):
    assert fold[method]["P@5"] >= precision
    assert fold[method]["MAP"] >= mean_precision
