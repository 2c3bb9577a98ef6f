"""What is encoded before it is asked for."""

import pytest

from napari_shir.paths import View
from napari_shir.slides import Rect


@pytest.fixture
def desk(open_desk, untrained_library, recommender, cohort):
    desk = open_desk(untrained_library, recommender)
    desk.wait_until(lambda: desk.models.recommendations.status)
    desk.open(cohort.unseen)
    desk.wait_until(lambda: recommender.prefetched)
    desk.head_start, recommender.prefetched = recommender.prefetched, []
    return desk


def test_the_whole_slide_as_it_opens(desk):
    assert desk.head_start == [[View.of(desk.reading.slide.id, desk.reading.slide.bounds)]]


def glance(desk, x, y, zoom=4.0):
    desk.look_at(x, y, zoom)
    desk.rest(0.1)
    desk.settle()
    return [view.rect for view in (desk.recommender.prefetched or [[]])[-1]]


def test_nothing_while_the_camera_flies_the_view_as_it_slows_and_then_its_surroundings(desk):
    assert [glance(desk, x, 400) for x in (100, 250, 400)][1:] == [[], []]
    assert glance(desk, 410, 400) == [(view := Rect(310, 325, 200, 150))]
    first, *around = glance(desk, 410, 400)
    assert first == view
    assert {Rect(510, 325, 200, 150), Rect(310, 175, 200, 150)} <= set(around)
    assert desk.views == []
    assert glance(desk, 700, 700) == []


def test_nothing_while_the_whole_slide_is_in_sight_or_while_paused(desk):
    assert [glance(desk, 448, 448, zoom=0.2) for _ in range(3)][-1] == []
    desk.models.reading.is_paused = True
    assert [glance(desk, 448, 448) for _ in range(3)][-1] == []
