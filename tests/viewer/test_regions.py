"""Region search, from the view or from a drawn outline."""

import pytest

from napari_shir.errors import ModelError
from napari_shir.paths import View
from napari_shir.slides import Rect
from napari_shir.viewer.canvas.overlays import OUTLINE
from napari_shir.viewer.canvas.sketch import Pointer

TRIANGLE = [(100, 100), (500, 150), (300, 400)]


@pytest.fixture
def regions(desk):
    desk.rest_on(300, 250)
    return desk.models.regions


def stroke(desk, start, end=None):
    desk.models.drawing.move(Pointer(start, 1), is_press=True)
    desk.models.drawing.move(Pointer(end or start, 1))
    desk.models.drawing.release(Pointer(end or start, 1))


def asked(desk):
    desk.settle()
    return [(view.rect, polygon) for view, polygon in desk.recommender.regions_asked]


def test_the_view_is_searched_for_and_outlined_until_the_reader_goes_back(desk, regions):
    desk.models.regions.search(desk.models.camera.view)
    assert regions.query.result is None
    assert asked(desk) == [(Rect(100, 100, 400, 300), [])]
    assert regions.query.result.matches == desk.recommender.matches[::-1]
    assert len(desk.viewer.layers[OUTLINE].data) == 4
    regions.clear()
    desk.settle()
    assert (regions.query, len(desk.viewer.layers[OUTLINE].data)) == (None, 0)


def test_an_extent_that_is_wider_than_the_drawing_is_drawn_around_it(desk, regions):
    desk.recommender.searched = View(desk.views[0].slide_id, 38, 38, 224, 224)
    desk.models.regions.draw()
    stroke(desk, (100, 100), (200, 200))
    desk.settle()
    lines = desk.viewer.layers[OUTLINE].data
    assert regions.query.searched == desk.recommender.searched
    assert (lines[:4, 0].min(), lines[:4, 0].max()) == (100, 200)
    assert (lines[4:, 0].min(), lines[4:, 0].max()) == (38, 262)


def test_a_drag_is_a_rectangle_cut_to_the_slide(desk, regions):
    desk.models.regions.draw()
    stroke(desk, (300, 200), (-50, 100))
    assert asked(desk)[0][0] == Rect(0, 100, 300, 100)
    assert not desk.models.drawing.sketch


@pytest.mark.parametrize("last_click", [(103, 98), (300, 400)])
def test_clicks_are_a_polygon_that_ends_on_its_first_or_last_corner(desk, regions, last_click):
    desk.models.regions.draw()
    for corner in (TRIANGLE[0], *TRIANGLE, last_click):  # too early, a second click ends nothing
        stroke(desk, corner)
    assert asked(desk) == [(Rect(100, 100, 400, 300), TRIANGLE)]


def test_a_region_beside_the_slide_is_refused(desk, regions):
    desk.models.regions.draw()
    stroke(desk, (-300, 200), (-50, 100))
    assert asked(desk) == []
    assert "outside the slide" in desk.notice.text


def test_drawing_records_no_view_and_can_be_cancelled(desk, regions):
    desk.models.regions.draw()
    stroke(desk, TRIANGLE[0])
    stroke(desk, TRIANGLE[1])
    desk.rest_on(600, 650)
    desk.models.drawing.cancel()
    desk.rest()
    desk.rest()
    assert (len(desk.views), asked(desk), len(desk.viewer.layers[OUTLINE].data)) == (1, [], 0)
    desk.rest_on(650, 200)
    assert len(desk.views) == 2


def test_a_drawn_view_joins_the_path_without_a_magnification(desk, regions):
    desk.models.drawing.draw_view()
    stroke(desk, (500, 500), (700, 650))
    assert asked(desk) == []
    assert (desk.views[1].rect, desk.views[1].magnification) == (Rect(500, 500, 200, 150), None)
    assert len(desk.answer.views) == 2


def test_a_late_answer_does_not_follow_the_reader_to_another_slide(desk, regions, cohort):
    desk.recommender.may_answer.clear()
    desk.models.regions.search(desk.models.camera.view)
    desk.models.slide.open(cohort.table.parent / "N0.tiff")
    desk.wait_until(lambda: regions.query is None)
    desk.recommender.may_answer.set()
    desk.settle()
    assert regions.query is None


def test_a_search_that_fails_says_why_and_returns_to_the_cases(desk, regions):
    desk.recommender.error = ModelError("No weights.")
    desk.models.regions.search(desk.models.camera.view)
    desk.settle()
    assert (regions.query, desk.notice.text) == (None, "No weights.")
