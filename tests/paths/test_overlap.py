import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_shir.paths import BrowsingPath, Mark, Origin, Purpose, View
from napari_shir.paths.coverage import Scrutiny
from napari_shir.paths.overlap import missed_stars, overlap

_PLACES, _SIDES = st.integers(0, 20), st.integers(1, 12)
_PATHS = st.lists(st.builds(View, st.integers(1, 2), _PLACES, _PLACES, _SIDES, _SIDES), max_size=6)


def square_microns(views, mpps):
    seen = np.zeros((3, 32, 32))
    for v in views:
        seen[v.slide_id, v.y : v.y + v.height, v.x : v.x + v.width] = mpps[v.slide_id] ** 2
    return seen


@given(_PATHS, _PATHS)
def test_areas_are_those_of_the_pixels_seen_at_each_slides_scale(first, second):
    mpps = {1: 0.5, 2: 2.0}
    one, other = square_microns(first, mpps), square_microns(second, mpps)
    shared, either = np.minimum(one, other).sum(), np.maximum(one, other).sum()
    found = overlap(first, second, mpps)
    assert found.shared_mm2 * 1e6 == pytest.approx(shared)
    assert found.over_union == pytest.approx(shared / (either or 1))
    assert found.of_first == pytest.approx(shared / (one.sum() or 1))
    assert found.of_second == pytest.approx(shared / (other.sum() or 1))


def test_views_that_only_touch_share_no_outline():
    found = overlap([View(1, 0, 0, 10, 10)], [View(1, 10, 0, 10, 10)], {1: 1})
    assert found.slides[1].shared == ()


def test_what_a_path_went_round_is_a_hole():
    sides = [(0, 0, 30, 10), (0, 20, 30, 10), (0, 0, 10, 30), (20, 0, 10, 30)]
    found = overlap([View(1, *side) for side in sides], [View(1, 0, 0, 30, 30)], {1: 1})
    _, hole = found.slides[1].shared
    assert set(hole) == {(10, 10), (20, 10), (20, 20), (10, 20)}


OVERVIEW, CLOSE = View(1, 0, 0, 2000, 2000, 5), View(1, 100, 100, 500, 500, 20)


def test_an_overview_does_not_cover_what_another_reader_examined():
    found = overlap([OVERVIEW], [OVERVIEW, CLOSE], {1: 1})
    assert (found.least, found.of_second, found.second_mm2) == (Scrutiny.EXAMINED, 0, 0.25)
    assert overlap([OVERVIEW], [CLOSE], {1: 1}, Scrutiny.GLANCED).of_second == 1


def test_readers_who_examined_nothing_are_compared_by_what_they_screened():
    glance, half = View(1, 0, 0, 9000, 9000, 1), View(1, 0, 0, 1000, 2000, 6)
    found = overlap([glance, OVERVIEW], [glance, half], {1: 1})
    assert (found.least, found.over_union) == (Scrutiny.SCREENED, 0.5)


def test_a_star_is_missed_unless_it_was_seen_as_closely():
    shared, far = View(1, 1000, 1000, 500, 500, 20), View(1, 5000, 0, 500, 500, 20)
    views = (OVERVIEW, CLOSE, shared, far, View(1, 7000, 0, 500, 500, 20))
    marks = dict.fromkeys(views[:4], Mark(starred=True))
    expert = BrowsingPath(
        1, None, Origin.RECORDED, Purpose.TEACHING, "expert", None, (), views, "", marks=marks
    )
    missed = missed_stars(expert, [OVERVIEW, shared], {1: 1})
    assert [(star.number, star.seen) for star in missed] == [(2, Scrutiny.SCREENED), (4, None)]
