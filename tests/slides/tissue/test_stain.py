import numpy as np
import pytest
from PIL import Image

from sections import DAB, HE, SECTION, SIDE_PX, saved, section, speckled, with_pen

OTHERS = {
    "DAB": DAB,
    "DAB over a strong counterstain": ((160, 135, 140), (110, 100, 165), 0.3),
    "haematoxylin alone": ((225, 226, 235), (110, 120, 175), 0.3),
    "Giemsa": ((110, 115, 190), (30, 35, 130), 0.5),
    "trichrome": ((90, 150, 200), (150, 50, 80), 0.2),
    "silver": ((200, 200, 195), (40, 40, 40), 0.3),
}


@pytest.fixture
def is_he(tmp_path):
    return lambda image: saved(image, tmp_path / "a.png").open().tissue.is_he


@pytest.mark.parametrize("density", [0.3, 1, 1.8])
def test_he_is_known_however_pale_or_dark(is_he, density):
    assert is_he(section().point(lambda level: 244 * (level / 244) ** density))


@pytest.mark.parametrize("name", OTHERS)
def test_other_stains_are_not_he(is_he, name):
    assert not is_he(section(OTHERS[name]))


def test_fluorescence_is_not_he(is_he):
    is_nucleus = np.asarray(section())[..., 1:2] < 100
    assert not is_he(Image.fromarray(np.uint8(is_nucleus * [0, 40, 220])))


def test_pen_does_not_decide_the_stain(is_he):
    around = (90, 90, 800, 90, 800, 800, 90, 800, 90, 90)
    assert is_he(with_pen(section(), (30, 50, 170), 1, around))
    assert not is_he(with_pen(section(DAB), (235, 50, 150), 1, around))


def test_a_small_field_is_judged_against_its_own_light(is_he):
    def in_yellow_light(stain):
        return Image.fromarray(np.uint8(speckled(SECTION, *stain) * np.array([0.55, 0.6, 0.4])))

    assert is_he(in_yellow_light(HE))
    assert not is_he(in_yellow_light(DAB))


def test_bare_glass_is_not_refused(is_he):
    assert is_he(Image.new("RGB", (SIDE_PX, SIDE_PX), "white"))
