import pytest

from napari_shir.errors import ModelError, SlideError
from napari_shir.slides import scale


@pytest.mark.parametrize(
    ("text", "mpp"), [("0.5", 0.5), ("0,25", 0.25), ("5E-2", 0.05), ("50", 50)]
)
def test_a_scale_is_read_with_a_decimal_point_or_comma(text, mpp):
    assert scale.parse_mpp(text) == mpp


@pytest.mark.parametrize("text", ["0", "-0.5", "0.049", "72", "nan", "inf"])
def test_a_scale_that_no_microscope_has_is_refused_with_the_range(text):
    with pytest.raises(SlideError, match=r"from 0\.05 to 50"):
        scale.parse_mpp(text)


def test_a_magnification_is_not_taken_for_a_scale():
    with pytest.raises(SlideError, match="'20x' is not a number"):
        scale.parse_mpp("20x")


def test_a_slide_is_enlarged_by_at_most_1_6():
    assert scale.supports(0.8, 0.5)
    assert not scale.supports(0.81, 0.5)


@pytest.mark.parametrize(
    ("mpps", "expected"),
    [([], 0.5), ([0.25], 0.5), ([0.25, 0.78], 0.5), ([0.5, 1], 1), ([2], 2), ([0.5, 29], 0.5)],
)
def test_the_default_scale_is_the_finest_from_0_5_that_most_encodable_slides_support(
    mpps, expected
):
    assert scale.default_scale(mpps) == expected


def test_a_model_scale_off_the_list_is_refused_with_the_list():
    assert scale.check_model_scale(1) == 1
    with pytest.raises(ModelError, match=r"0\.25, 0\.5, 1, 2"):
        scale.check_model_scale(0.75)


def test_half_a_micron_a_screen_pixel_is_20x():
    assert scale.magnification(0.5) == 20
