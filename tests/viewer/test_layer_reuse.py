"""Another slide is shown in the last one's layer, with nothing left of the last."""

import numpy as np
import pytest


@pytest.fixture
def other(desk):
    """An archived slide, while another is open."""
    first, second = (desk.library.slide(case.slide_ids[0]) for case in desk.library.cases()[:2])
    turn_to(desk, first)
    return second


def turn_to(desk, slide):
    desk.models.slide.open_listed(slide.id)
    desk.settle()
    return desk.models.slide.layer


def test_the_layer_stays_and_takes_the_picture_name_and_reading_of_the_next_slide(desk, other):
    desk.rest_on(200, 200, zoom=4)
    earlier = desk.models.slide.layer
    assert (layer := turn_to(desk, other)) == earlier
    assert (layer.name, desk.reading.slide, desk.views) == (other.path.name, other, [])
    assert np.array_equal(layer.level_shapes[0][:2], (other.height, other.width))
    desk.rest(0.1)
    assert desk.models.camera.view.rect == other.bounds


@pytest.mark.parametrize("change", [("gamma", 2), ("rotate", 90), ("contrast_limits", (50, 200))])
def test_a_layer_that_the_user_has_adjusted_is_replaced(desk, other, change):
    setattr(earlier := desk.models.slide.layer, *change)
    assert turn_to(desk, other) != earlier
