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


def rest_halfway(desk, x=400):
    desk.look_at(x, 400, zoom=4)
    desk.settle()
    desk.recommender.asked.clear()
    desk.rest(0.5)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_view_is_asked_about_during_its_rest_and_answered_once_it_is_recorded(desk, is_late):
    if is_late:
        desk.settle()
        desk.recommender.may_answer.clear()
    rest_halfway(desk)
    desk.wait_until(lambda: desk.recommender.asked and (is_late or not desk.loop.is_busy))
    assert desk.views == []
    assert desk.answer.views == (View.of(desk.reading.slide.id, desk.reading.slide.bounds),)
    desk.rest(0.3)
    assert (desk.answer.views == tuple(desk.views)) != is_late
    desk.recommender.may_answer.set()
    desk.settle()
    assert desk.answer.views == tuple(desk.views)
    assert len(desk.recommender.asked) == 1


def test_an_early_answer_is_dropped_if_the_question_changes(desk):
    rest_halfway(desk)
    desk.settle()
    desk.models.query.write("glands")
    desk.rest(0.3)
    desk.settle()
    assert [text for _, text, _ in desk.recommender.asked] == ["", "glands"]


def test_nothing_is_asked_early_for_a_blinded_reader(desk):
    desk.models.reading.set_reader("", blinded=True)
    rest_halfway(desk)
    desk.settle()
    assert desk.recommender.asked == []
