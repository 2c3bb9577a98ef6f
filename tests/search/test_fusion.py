from dataclasses import replace

import numpy as np
import pytest

from napari_shir.search.fusion import CaseOrder, SideScores, diagnosed_side, fuse_ranks, fuse_scores
from napari_shir.training.text_training import choose_weight
from tensors import case

NAN = np.nan
CASE_ORDER = CaseOrder([case(str(n), "xy"[n % 2]) for n in range(6)])


def side(*scores, shares=None):
    return diagnosed_side(CASE_ORDER, np.array(scores, np.float32), shares)


def order(fused, case_order=CASE_ORDER):
    return "".join(case_order.cases[n].case_id for n in case_order.rank(fused.scores))


def test_ranks_fuse_by_the_papers_equation():
    image, text = side(6, 5, 4, 3, 2, 1), side(10, 50, 20, 900, 30, 40)
    ranks = 0.7 * np.arange(1, 7) + 0.3 * np.array([6, 2, 5, 1, 4, 3])
    assert order(fuse_ranks(CASE_ORDER, image, text, 0.3)) == "".join(map(str, ranks.argsort()))


@pytest.mark.parametrize("fuse", [fuse_scores, fuse_ranks])
def test_case_that_lacks_a_side_is_neither_dropped_nor_last(fuse):
    fused = fuse(CASE_ORDER, side(NAN, 9, 4, 3, 2, 1), side(9, NAN, 4, 3, 2, 1), 0.5)
    assert set(order(fused)[:2]) == {"0", "1"}
    assert len(order(fused)) == 6


@pytest.mark.parametrize("fuse", [fuse_scores, fuse_ranks])
def test_slider_at_either_end_is_that_side_alone(fuse):
    image, text = side(1, 2, 3, 4, 5, NAN), side(6, 5, 4, 3, 2, 1)
    assert (order(fuse(CASE_ORDER, image, text, 0)), order(fuse(CASE_ORDER, image, text, 1))) == (
        "43210",
        "012345",
    )


def test_surer_side_decides_the_diagnosis():
    unsure = side(*[0.5] * 6, shares={"x": 0.6, "y": 0.4})
    sure = side(*[0.5] * 6, shares={"x": 0.1, "y": 0.9})
    for pair in ((unsure, sure), (sure, unsure)):
        assert fuse_scores(CASE_ORDER, *pair, 0.5).shares["y"] == pytest.approx(0.36 / 0.42)


def test_label_with_no_reports_can_still_win_by_its_image():
    case_order = CaseOrder([case("0", "x"), case("1", "y"), case("2", "z")])
    likeness = np.ones(3, np.float32)
    image = SideScores(likeness, likeness, {"x": 0.1, "y": 0.1, "z": 0.8})
    text = diagnosed_side(case_order, np.array([1, 1, NAN], np.float32), {"x": 0.55, "y": 0.45})
    assert order(fuse_scores(case_order, image, text, 0.5), case_order)[0] == "2"


def test_cases_with_only_a_report_do_not_change_the_images_differential():
    image = side(1, 1, NAN, 1, NAN, 1, shares={"x": 0.4, "y": 0.6})
    fused = fuse_scores(CASE_ORDER, image, side(1, 2, 3, 4, 5, 6), 0.5)
    assert fused.shares == pytest.approx({"x": 0.4, "y": 0.6})


def test_case_with_only_a_report_yields_as_the_slider_leaves_the_text():
    image, text = side(NAN, 5, 4, 3, 2, 1), side(9, 1, 1, 1, 1, 1)
    assert [order(fuse_scores(CASE_ORDER, image, text, w))[0] for w in (0.5, 0.1)] == ["0", "1"]


def test_weight_moves_only_for_a_clear_gain():
    right, wrong = side(9, 1, 8, 2, 7, 3), side(1, 9, 2, 8, 3, 7)
    queries = [case(f"q{n}", "x") for n in range(20)]
    assert choose_weight(fuse_ranks, 0.3, CASE_ORDER, [(q, wrong, right) for q in queries]) > 0.5
    assert choose_weight(fuse_ranks, 0.3, CASE_ORDER, [(q, right, right) for q in queries]) == 0.3


@pytest.mark.filterwarnings("error")
def test_side_whose_cases_all_have_one_label_keeps_that_label_in_the_lead():
    image = side(3, NAN, 2, NAN, 1, NAN, shares={"x": 0.9, "y": 0.1})
    assert image.shares == {"x": 1}
    fused = fuse_scores(CASE_ORDER, replace(image, shares={"x": 0.9}), side(1, 1, 1, 1, 1, 1), 0.5)
    assert fused.shares == {"x": 1}
    assert order(fused)[:3] == "024"
