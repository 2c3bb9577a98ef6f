"""The rule that counts tissue by the magnification at which it was seen."""

import numpy as np
import pytest

from napari_shir.paths import View
from napari_shir.paths.coverage import Scrutiny, scrutiny_at, scrutiny_of, tissue_shares
from napari_shir.slides import Rect

GLANCED, SCREENED, EXAMINED = Scrutiny


@pytest.mark.parametrize(
    ("power", "level"),
    [(0.5, GLANCED), (3.7, GLANCED), (3.9, SCREENED), (9, SCREENED), (9.6, EXAMINED)],
)
def test_a_views_level_follows_its_magnification(power, level):
    assert scrutiny_of(View(1, 0, 0, 100, 100, power), 0.25) is level


def test_a_view_that_states_no_magnification_is_judged_by_its_size():
    levels = [scrutiny_of(View(1, 0, 0, 896, 672), mpp) for mpp in (1, 2, 4)]
    assert levels == [EXAMINED, SCREENED, GLANCED]


def test_a_place_counts_as_seen_by_its_centre_or_by_half_of_its_area():
    place, glance = View(1, 100, 100, 100, 100), View(1, 0, 0, 1000, 1000, 1)
    centre, corner = View(1, 140, 140, 20, 20, 40), View(1, 0, 0, 130, 130, 20)
    sides = [View(1, 100, 100, 40, 100, 10), View(1, 160, 100, 40, 100, 10)]
    assert scrutiny_at(place, [glance, centre], 1) is EXAMINED
    assert scrutiny_at(place, sides, 1) is EXAMINED
    assert scrutiny_at(place, [glance, corner], 1) is GLANCED
    assert scrutiny_at(place, [corner, View(2, 0, 0, 1000, 1000, 40)], 1) is None


def test_tissue_counts_once_at_its_closest_view_and_glass_not_at_all():
    tissue = np.zeros((10, 20), bool)
    tissue[:, :10] = True
    views = [View(1, 0, 0, 20, 100, 20), View(1, 0, 0, 50, 100, 5), View(1, 90, -9, 200, 200, 1)]
    shares = tissue_shares(tissue, Rect(0, 0, 200, 100), views, 1)
    assert shares == pytest.approx({EXAMINED: 0.2, SCREENED: 0.3, GLANCED: 0.1})
