from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_shir.paths import propose_views
from napari_shir.slides import Rect, describe_slide

STROMA, NUCLEI, BLUE_INK = (230, 140, 190), (80, 50, 140), (20, 50, 200)


def painted(folder, size, mpp, background="white", patches=()):
    image = Image.new("RGB", size, background)
    for colour, rect in patches:
        image.paste(colour, (rect.x, rect.y, rect.right, rect.bottom))
    image.save(folder / "a.png", compress_level=1)
    return describe_slide(folder / "a.png", mpp)


def test_a_small_field_is_proposed_whole(tmp_path):
    assert propose_views(painted(tmp_path, (224, 224), 2, STROMA)) == [Rect(0, 0, 224, 224)]


def test_the_first_view_is_the_most_stained_and_ink_draws_none(tmp_path):
    stroma, nuclei = Rect(0, 0, 300, 300), Rect(400, 300, 112, 84)
    patches = [(STROMA, stroma), (NUCLEI, nuclei), (BLUE_INK, Rect(0, 450, 300, 150))]
    first, *others = propose_views(painted(tmp_path, (600, 600), 8, patches=patches))
    assert first.intersection(nuclei).area > 0.6 * nuclei.area
    assert others and all(view.intersection(stroma) for view in others)


def test_a_small_pale_lesion_and_a_second_section_get_views(tmp_path):
    section, lesion, second = Rect(0, 0, 700, 700), Rect(300, 300, 112, 84), Rect(760, 50, 130, 100)
    patches = [(NUCLEI, section), ((235, 200, 225), lesion), (NUCLEI, second)]
    views = propose_views(painted(tmp_path, (900, 700), 8, patches=patches))
    for part in (lesion, second):
        shown = [shared.area for view in views if (shared := view.intersection(part))]
        assert max(shown, default=0) > 0.6 * part.area


def test_a_lone_fragment_gets_no_views_of_the_glass_around_it(tmp_path):
    file = painted(tmp_path, (600, 600), 8, patches=[(NUCLEI, Rect(500, 520, 100, 80))])
    assert len(propose_views(file)) == 1


def test_a_slide_of_glass_gets_one_view(tmp_path):
    assert len(propose_views(painted(tmp_path, (600, 600), 8))) == 1


@pytest.mark.parametrize("mpp", [8, 16])
def test_a_view_is_896_by_672_microns_at_any_scale(tmp_path, mpp):
    views = propose_views(painted(tmp_path, (600, 600), mpp, STROMA))
    assert [(view.width * mpp, view.height * mpp) for view in views] == [(896, 672)] * 8


@given(st.integers(1, 700), st.integers(1, 700), st.floats(3, 50))
def test_views_are_few_inside_the_slide_and_apart(tmp_path_factory, width, height, mpp):
    file = painted(tmp_path_factory.mktemp("slide"), (width, height), mpp, STROMA)
    views = propose_views(file)
    assert 1 <= len(views) <= 8
    assert all(view.intersection(file.bounds) == view for view in views)
    assert not any(first.intersection(second) for first, second in combinations(views, 2))
