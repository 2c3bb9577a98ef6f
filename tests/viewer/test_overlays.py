"""What is drawn for a path, and visits to its matches."""

import numpy as np
import pytest

from napari_shir.errors import ModelError
from napari_shir.paths import View
from napari_shir.viewer.canvas.heatmap import LEAST
from napari_shir.viewer.canvas.overlays import HEATMAP, NUMBERS, OUTLINE, TRAIL


def heat_at(desk, x, y):
    """The highest nearby, since a gland's lumen stays clear."""
    layer, steps = desk.viewer.layers[HEATMAP], range(-20, 21, 10)
    return max(layer.get_value((y + i, x + j), world=True) or 0 for i in steps for j in steps)


def camera(desk):
    return (*desk.viewer.scene.camera.center, desk.viewer.scene.camera.zoom)


@pytest.fixture
def read(desk):
    """With two views, of which the second has twice the attention."""
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    return desk


def test_the_heatmap_shows_each_views_attention_and_nothing_elsewhere(read):
    assert heat_at(read, 600, 650) == pytest.approx(1)
    assert heat_at(read, 300, 250) == pytest.approx((1 + LEAST) / 2, abs=0.01)
    assert heat_at(read, 700, 200) == 0


def test_an_untrained_heatmap_shows_only_what_was_seen(desk):
    desk.recommender.trained = False
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    assert heat_at(desk, 300, 250) == heat_at(desk, 600, 650) == pytest.approx(LEAST)


def test_the_trail_numbers_each_view(read):
    numbers = read.viewer.layers[NUMBERS]
    assert list(numbers.text.values) == ["1", "2"]
    assert numbers.data.tolist() == [[100, 100], [500, 400]]


def test_the_trail_joins_views_without_crossing_them(read):
    *outlines, (start, step) = read.viewer.layers[TRAIL].data
    assert len(outlines) == 8
    assert (*start, *(start + step)) == pytest.approx((400, 412.5, 500, 487.5))


def test_the_tint_fades_at_high_power(read):
    close = read.viewer.layers[HEATMAP].opacity
    read.look_at(448, 448, zoom=0.2)
    assert read.viewer.layers[HEATMAP].opacity > 2 * close


def test_overlays_lie_over_the_slide_and_leave_it_selected(read):
    assert [layer.name for layer in read.viewer.layers] == ["unseen.tiff", HEATMAP, TRAIL, NUMBERS]
    assert read.viewer.layers.selection.active.name == "unseen.tiff"


def test_hidden_overlays_stay_hidden_as_the_path_grows(read):
    read.models.overlays.set_shown(False)
    read.rest_on(650, 200)
    assert [layer.name for layer in read.viewer.layers if layer.visible] == ["unseen.tiff"]


def test_a_deleted_overlay_is_drawn_again(read):
    read.viewer.layers.remove(HEATMAP)
    read.rest_on(650, 200)
    assert heat_at(read, 650, 200) == pytest.approx(1)


def test_the_next_slide_lies_under_empty_overlays(read, cohort):
    read.open(cohort.table.parent / "N0.tiff")
    assert read.viewer.layers[0].name == "N0.tiff"
    assert not read.viewer.layers[HEATMAP].data.any()
    assert len(read.viewer.layers[TRAIL].data) == 0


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
    assert OUTLINE not in read.viewer.layers
    assert read.viewer.layers[HEATMAP].opacity == 0

    field = View(first.slide_id, 500, 100, 224, 224)
    assert compare(read, field)
    assert read.models.camera.view.rect.intersection(field.rect) == field.rect
    assert read.viewer.layers[OUTLINE].data[:, 0].min(0).tolist() == [100, 500]

    read.models.open_match.close()
    read.rest()
    read.rest(5)
    assert camera(read) == pytest.approx(before)
    assert read.viewer.layers[HEATMAP].opacity > 0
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
