import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_shir.slides import Rect, open_slide
from napari_shir.slides import slide as slide_module
from slide_files import spoil_tile

HEIGHT, WIDTH = 530, 600  # more than one chunk each way
NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    path = tmp_path_factory.mktemp("noise") / "noise.tif"
    tifffile.imwrite(path, NOISE, tile=(256, 256))
    return open_slide(path)


def pyramid(path, *levels):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(levels[0], subifds=len(levels) - 1, tile=(64, 64))
        for level in levels[1:]:
            tiff.write(level, subfiletype=1, tile=(64, 64))
    return open_slide(path)


def indices(size):
    return st.integers(-size, size - 1) | st.slices(size)


@given(st.tuples(indices(HEIGHT), indices(WIDTH), indices(3)), st.integers(1, 3))
def test_a_lazy_level_is_indexed_like_the_array_that_it_stands_for(noise, key, axes):
    assert np.array_equal(noise.levels[0][key[:axes]].compute(), NOISE[key[:axes]])


def test_a_small_read_leaves_the_rest_of_the_slide_undecoded(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, NOISE, tile=(256, 256), compression="zlib")
    spoil_tile(path, 8)
    assert np.array_equal(open_slide(path).levels[0][:50, :50].compute(), NOISE[:50, :50])


@pytest.mark.parametrize(("out_px", "grey"), [(400, 0), (200, 0), (100, 200), (25, 200)])
def test_a_read_uses_the_coarsest_level_that_has_the_detail_or_nearly(tmp_path, out_px, grey):
    fine, coarse = np.zeros((801, 801, 3), np.uint8), np.full((200, 200, 3), 200, np.uint8)
    slide = pyramid(tmp_path / "a.tif", fine, coarse)
    assert (slide.read(Rect(0, 0, 400, 400), out_px, out_px) == grey).all()


def test_a_far_corner_does_not_drift_on_a_level_with_an_uneven_ratio(tmp_path):
    fine = np.zeros((64, 3870, 3), np.uint8)
    fine[:, 3700:3780] = 255
    slide = pyramid(tmp_path / "a.tif", fine, np.asarray(Image.fromarray(fine).resize((1000, 17))))
    assert slide.read(Rect(3708, 0, 64, 64), 8, 8).min() > 240


def test_shrinking_averages_areas(noise):
    assert np.abs(noise.read(Rect(0, 0, 512, 512), 8, 8) - 127.5).max() < 6


def test_a_read_in_blocks_equals_a_read_in_one_piece(noise, monkeypatch):
    in_one = noise.read(noise.bounds, 60, 53)
    monkeypatch.setattr(slide_module, "MAX_READ_PX", 50_000)
    monkeypatch.setattr("napari_shir.slides.pyramid._PASS_SIDE_PX", 100)
    assert np.array_equal(noise.read(noise.bounds, 60, 53), in_one)


def test_a_thumbnail_keeps_its_proportions(noise):
    assert noise.thumbnail(Rect(0, 0, 600, 300), 100).shape == (50, 100, 3)
    assert noise.thumbnail(Rect(0, 0, 600, 1), 100).shape == (1, 100, 3)
