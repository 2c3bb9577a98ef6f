import shutil

import numpy as np
import pytest
from benchmarks.studies.catalogue import DEFAULT, STUDIES, VIEW_VECTORS, base
from benchmarks.studies.measured import measured, other_rows
from benchmarks.studies.methods import PATHS
from benchmarks.studies.results import Result
from benchmarks.studies.runner import Runner
from benchmarks.studies.scoring import Scores
from benchmarks.studies.tables import table

from napari_shir.library import Library
from napari_shir.training.recipes import RECIPES

EVEN = np.full(20, 0.5)


@pytest.fixture
def runner(tiny, tmp_path):
    return Runner(Library(tiny / "library"), tmp_path)


def keep(runner, variant, precisions, folds=("0", "1")):
    for fold in folds:
        scores = Scores(
            patients=[f"{fold}-{number}" for number in range(len(precisions))],
            metrics=dict.fromkeys(("P@5", "MAP", "MRR"), precisions.tolist()),
        )
        result = Result(
            scores={PATHS: scores},
            curves={},
            distinct_codes=None,
            windows_per_view=1,
            encoded_per_view=1,
            cpu_s=0,
        )
        runner.keep(variant, fold, result)


def table_of(runner, name):
    return table(runner, STUDIES[name], measured(runner, STUDIES[name].rows, runner.folds))


def test_only_a_gain_beyond_noise_is_bold(runner):
    keep(runner, base(), EVEN)
    keep(runner, base(summary="simple"), EVEN + 0.02)
    keep(runner, base(summary="lstm"), EVEN + np.resize([0.44, -0.4], 20))
    printed = table_of(runner, "rnn")
    assert "| **+0.020** (+0.020 to +0.020) |" in printed
    assert "| +0.020 (-0." in printed


def test_a_stopped_study_compares_its_rows_on_the_same_folds(runner):
    keep(runner, base(), EVEN, folds=["0"])
    keep(runner, base(), EVEN + 0.5, folds=["1"])
    keep(runner, base(summary="simple"), EVEN, folds=["0"])
    printed = table_of(runner, "rnn")
    assert "| GRU | 0.500 " in printed
    assert "1 of 2 folds, 20 queries from 20 patients." in printed
    assert "Not run (no results with these options): LSTM." in printed


def test_rows_with_other_queries_are_not_paired(runner):
    keep(runner, base(), EVEN)
    keep(runner, base(summary="lstm"), EVEN[1:])
    printed = table_of(runner, "rnn")
    assert "against the first row" not in printed
    assert "they are not paired: LSTM." in printed


def test_the_graph_study_says_when_views_have_no_edges(runner):
    keep(runner, base(), EVEN)
    keep(runner, base(view="no-edges"), EVEN)
    assert "says nothing of graphs" in table_of(runner, "graph")
    assert "says nothing of graphs" not in table_of(runner, "rnn")


def test_changed_annotations_void_only_the_rows_that_use_them(tiny, tmp_path):
    library, masks = Library(tiny / "library"), shutil.copytree(tiny / "masks", tmp_path / "masks")
    before = Runner(library, tmp_path, annotations=masks)
    for variant in (base(), VIEW_VECTORS):
        keep(before, variant, EVEN)
    assert Runner(library, tmp_path, annotations=masks).stored(VIEW_VECTORS, "0")
    shutil.copy(masks / "N0.png", masks / "C0.png")
    after = Runner(library, tmp_path, annotations=masks)
    assert after.stored(base(), "0")
    assert not after.stored(VIEW_VECTORS, "0")


def test_a_changed_recipe_voids_only_its_own_rows(runner, monkeypatch):
    for variant in (base(), DEFAULT):
        keep(runner, variant, EVEN)
    changed = RECIPES["default"].model_copy(update={"learning_rate": 10.0})
    monkeypatch.setitem(RECIPES, "default", changed)
    assert runner.stored(base(), "0")
    assert not runner.stored(DEFAULT, "0")


def test_another_scale_leaves_the_products_own_rows(runner, tmp_path):
    for variant in (base(), DEFAULT):
        keep(runner, variant, EVEN)
    coarser = Runner(runner.library, tmp_path, scale=2.0)
    assert coarser.stored(DEFAULT, "0")
    assert not coarser.stored(base(), "0")


def test_the_default_is_challenged_by_the_best_whole_runs_on_its_own_queries(runner):
    for variant in (DEFAULT, base(), base(validates=True)):
        keep(runner, variant, EVEN + 0.4)
    keep(runner, base(bits=64), EVEN + 0.4, folds=["0"])
    keep(runner, base(summary="lstm"), EVEN)
    keep(runner, base(bits=16), EVEN + 0.1)
    found = other_rows(runner, STUDIES["default"].rows, runner.folds)
    assert [own.row.name for own in found] == ["`bits`: 16 bits", "`rnn`: LSTM"]
