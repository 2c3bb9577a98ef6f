"""What is drawn for a path, and visits to its matches."""

import numpy as np
import pytest

from napari_shir.errors import ModelError
from napari_shir.paths import View
from napari_shir.viewer.canvas.overlays import CONTOURS, HEATMAP, NUMBERS, OUTLINE, TRAIL


def heat_at(desk, x, y):
    """The highest nearby, since a gland's lumen stays clear."""
    layer, steps = desk.viewer.layers[HEATMAP], range(-20, 21, 10)
    return max(layer.get_value((y + i, x + j), world=True) or 0 for i in steps for j in steps)


def visible(desk):
    """The overlays that draw something."""
    return [x.name for x in list(desk.viewer.layers)[1:] if x.visible and np.any(x.data)]


def camera(desk):
    return (*desk.viewer.scene.camera.center, desk.viewer.scene.camera.zoom)


@pytest.fixture
def read(desk):
    """With two views, of which the second has twice the attention."""
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    return desk


def test_by_default_only_a_contour_lies_on_the_slide_and_it_stays_thin(read):
    assert visible(read) == [CONTOURS]
    contours = read.viewer.layers[CONTOURS]
    corners = contours.data[:, 0]
    assert (corners.min(0) + corners.max(0)) / 2 == pytest.approx((650, 600), abs=60)
    for zoom in (0.1, 0.7, 1, 8):
        read.look_at(448, 448, zoom)
        assert 1 <= contours.edge_width * zoom <= 2


def test_the_filled_heatmap_shows_each_views_attention_and_nothing_elsewhere(read):
    read.models.overlays.set_opacity(0.3)
    assert (visible(read), read.viewer.layers[HEATMAP].opacity) == ([HEATMAP, CONTOURS], 0.3)
    assert [heat_at(read, *at) for at in ((600, 650), (300, 250), (700, 200))] == [255, 127, 0]
    read.models.overlays.set_filled(False)
    assert visible(read) == [CONTOURS]


def test_with_no_trained_model_nothing_tints_the_slide(desk):
    desk.recommender.trained = False
    desk.models.overlays.set_filled(True)
    desk.rest_on(300, 250)
    assert (visible(desk), desk.models.overlays.heatmap) == ([], None)


def test_the_trail_has_its_own_switch_and_no_box_for_the_whole_slide(read):
    read.rest_on(448, 448, zoom=0.5)
    read.models.overlays.set_shown(False)
    read.models.overlays.set_trail(True)
    assert {TRAIL, NUMBERS} <= set(visible(read))
    assert (len(read.views), len(read.viewer.layers[NUMBERS].data)) == (3, 2)


def test_the_pair_under_the_mouse_is_marked_at_once_even_while_the_rest_is_hidden(read):
    match, field = read.answer.result.matches[0], View(read.reading.slide.id, 500, 100, 40, 40)
    read.models.overlays.set_shown(False)
    read.models.open_match.point_at(match.model_copy(update={"query_view": field}))
    read.loop.run()
    assert visible(read) == [OUTLINE]
    assert read.viewer.layers[OUTLINE].data[:, 0].min(0).tolist() == [100, 500]
    read.models.open_match.point_at(None)
    read.loop.run()
    assert visible(read) == []


def test_the_trail_numbers_each_view(read):
    read.models.overlays.set_trail(True)
    numbers = read.viewer.layers[NUMBERS]
    assert list(numbers.text.values) == ["1", "2"]
    assert numbers.data.tolist() == [[100, 100], [500, 400]]


def test_the_trail_joins_views_without_crossing_them(read):
    read.models.overlays.set_trail(True)
    *outlines, (start, step) = read.viewer.layers[TRAIL].data
    assert len(outlines) == 8
    assert (*start, *(start + step)) == pytest.approx((400, 412.5, 500, 487.5))


def test_overlays_lie_over_the_slide_and_leave_it_selected(read):
    assert [layer.name for layer in read.viewer.layers] == ["unseen.tiff", CONTOURS, OUTLINE]
    read.models.overlays.set_trail(True)
    read.models.overlays.set_filled(True)
    names = [layer.name for layer in read.viewer.layers]
    assert names == ["unseen.tiff", HEATMAP, CONTOURS, TRAIL, NUMBERS, OUTLINE]
    assert read.viewer.layers.selection.active.name == "unseen.tiff"


def test_hidden_overlays_stay_hidden_as_the_path_grows_and_come_back_as_they_were(read):
    read.models.overlays.set_filled(True)
    read.models.overlays.set_shown(False)
    read.rest_on(650, 200)
    assert [layer.name for layer in read.viewer.layers if layer.visible] == ["unseen.tiff"]
    read.models.overlays.set_shown(True)
    assert visible(read) == [HEATMAP, CONTOURS]


def test_a_deleted_overlay_is_drawn_again(read):
    read.viewer.layers.remove(CONTOURS)
    read.rest_on(650, 200)
    assert visible(read) == [CONTOURS]


def test_the_next_slide_lies_under_empty_overlays(read, cohort):
    read.models.overlays.set_filled(True)
    read.models.overlays.set_trail(True)
    read.recommender.may_answer.clear()
    read.models.slide.open(cohort.table.parent / "N0.tiff")
    read.wait_until(lambda: read.reading and read.reading.slide.path.name == "N0.tiff")
    assert read.viewer.layers[0].name == "N0.tiff"
    assert (visible(read), read.models.overlays.heatmap) == ([], None)
    read.recommender.may_answer.set()


def test_advice_that_lags_behind_the_path_says_so(read, hint):
    read.recommender.may_answer.clear()
    read.look_at(650, 200)
    read.rest()
    assert "searching" in hint()
    read.recommender.may_answer.set()
    read.settle()
    assert hint() == "3 views · 20×"


def test_a_failed_request_takes_the_old_advice_away_and_is_tried_again(read):
    read.recommender.error = ModelError("No weights.")
    read.rest_on(650, 200)
    assert read.answer is None
    assert read.models.recommendations.problem == "No weights."
    read.recommender.error = None
    read.wait_until(lambda: read.answer, step_s=1)
    assert len(read.answer.views) == 3
    assert read.models.recommendations.problem is None


def test_making_room_for_a_match_keeps_the_camera_and_records_nothing(read):
    before = camera(read)
    read.models.open_match.open(read.answer.result.matches[0])
    read.viewer.canvas.size = (600, 300)
    read.viewer.scene.camera.zoom /= 2  # as napari's canvas does when it shrinks
    read.rest()
    read.rest(5)
    assert camera(read) == pytest.approx(before)
    assert len(read.views) == 2
    read.rest_on(650, 200)
    assert len(read.views) == 3


def test_the_next_slide_is_shown_whole_although_the_canvas_is_resized_for_it(read, cohort):
    read.models.open_match.open(read.answer.result.matches[0])
    read.models.open_match.close()
    read.models.slide.adding.connect(lambda _: setattr(read.viewer.canvas, "size", (600, 790)))
    read.open(cohort.table.parent / "N0.tiff")
    assert read.models.camera.view.rect == read.reading.slide.bounds


def compare(desk, own_side):
    match = desk.answer.result.matches[0]
    desk.models.open_match.open(match.model_copy(update={"query_view": own_side}))
    is_shown = desk.models.open_match.show_own_side()
    desk.rest()
    desk.rest(5)
    return is_shown


def test_comparing_goes_to_the_readers_side_of_each_pair_and_then_back(read):
    before, first = camera(read), read.views[0]
    assert compare(read, first)
    assert read.models.camera.view.rect == first.rect

    field = View(first.slide_id, 500, 100, 224, 224)
    assert compare(read, field)
    assert read.models.camera.view.rect.intersection(field.rect) == field.rect
    assert read.viewer.layers[OUTLINE].data[:, 0].min(0).tolist() == [100, 500]

    read.models.open_match.close()
    read.rest()
    read.rest(5)
    assert camera(read) == pytest.approx(before)
    assert (len(read.views), len(read.viewer.layers[OUTLINE].data)) == (2, 0)


def test_a_reader_who_moves_on_while_comparing_is_not_taken_back(read):
    compare(read, read.views[0])
    read.rest_on(650, 200)
    moved = camera(read)
    read.models.open_match.close()
    assert (camera(read), len(read.views)) == (moved, 3)


def test_the_order_by_look_is_asked_for_at_once_and_for_later_views(read):
    read.models.query.order_by_look(True)
    read.settle()
    read.rest_on(650, 200)
    asked = [(count, options.order) for count, _, options in read.recommender.asked[-3:]]
    assert asked == [(2, "diagnosis"), (2, "resemblance"), (3, "resemblance")]


def test_a_picture_arrives_later_and_shows_its_view(read):
    pictures, view = read.models.thumbnails, read.views[0]
    assert pictures.get(view) is None
    read.settle()
    pixels = read.reading.slide.open().levels[0][100:400, 100:500].compute()
    assert pictures.get(view).shape == (192, 256, 3)
    assert np.allclose(pictures.get(view).mean((0, 1)), pixels.mean((0, 1)), atol=2)
