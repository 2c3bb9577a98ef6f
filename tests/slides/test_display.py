import numpy as np
import pytest
import tifffile

from napari_shir.slides import open_slide, pyramid
from napari_shir.slides.display import UNREADABLE_GREY, Display
from napari_shir.slides.readers import tiff_levels
from slide_files import difference, shrunk, smooth, spoil_tile, write_svs

PIXELS = smooth(1100, 601)


@pytest.fixture
def svs(tmp_path):
    return write_svs(tmp_path / "a.svs", PIXELS, factors=(1, 8))


@pytest.fixture
def decoded(monkeypatch):
    """Each tile that is decoded."""
    seen, samples = [], tiff_levels.Segments.samples
    monkeypatch.setattr(
        tiff_levels.Segments, "samples", lambda self, at: (seen.append(at), samples(self, at))[1]
    )
    return seen


def test_levels_between_a_scanners_are_area_averages_2x_apart(svs):
    levels = Display(open_slide(svs), pytest.fail).levels
    assert [level.shape[1] for level in levels] == [1100, 550, 275, 138]
    for level, factor in zip(levels[1:3], (2, 4), strict=True):
        assert np.array_equal(level, shrunk(levels[0][...], factor))


@pytest.mark.parametrize("layout", [{"tile": (48, 48)}, {"compression": "zlib"}, {}], ids=str)
def test_a_tiff_with_no_pyramid_gets_one(tmp_path, layout):
    pixels = smooth(8201, 131)
    tifffile.imwrite(tmp_path / "a.tif", pixels, **layout)
    slide = open_slide(tmp_path / "a.tif")
    levels = Display(slide, pytest.fail).levels
    assert [level.shape[1] for level in levels] == [8201, 4101, 2051, 1026]
    assert difference(levels[-1], shrunk(pixels, 8)) < 1
    assert np.array_equal(slide.levels[-1].compute(), levels[2])


def test_a_pan_decodes_only_what_is_new(svs, decoded):
    level = Display(open_slide(svs), pytest.fail).levels[0]
    level[:128, :128], level[:128, 10:138]
    assert len(decoded) == len(set(decoded)) == 6


def test_an_overview_outlasts_the_cache(tmp_path, decoded):
    tifffile.imwrite(tmp_path / "a.tif", smooth(4200, 64), tile=(64, 64), compression="zlib")
    overview = Display(open_slide(tmp_path / "a.tif"), pytest.fail).levels[-1]
    overview[:]
    pyramid.DECODED.clear()
    pyramid.SHRUNK.clear()
    decoded.clear()
    overview[:]
    assert not decoded


def test_a_corrupt_tile_is_grey_reported_once_and_not_tried_again(svs, decoded):
    spoil_tile(svs, 0)
    said = []
    finest, half, *_ = Display(open_slide(svs), said.append).levels
    assert (finest[:64, :64] == UNREADABLE_GREY).all()
    assert difference(finest[:, 256:], PIXELS[:, 256:]) < 2
    decoded.clear()
    assert (half[:32, :32] == UNREADABLE_GREY).all()
    assert (0, 0) not in {(tile.x, tile.y) for tile in decoded}
    assert len(said) == 1
    assert "damaged" in said[0]


def test_an_unplugged_slide_is_grey_until_it_is_back(svs):
    said = []
    half = Display(open_slide(svs), said.append).levels[1]
    away = svs.rename(svs.with_name("away"))
    assert (half[:9] == UNREADABLE_GREY).all()
    assert (half[9:] == UNREADABLE_GREY).all()
    away.rename(svs)
    assert difference(half, shrunk(PIXELS, 2)) < 2
    assert len(said) == 1
    assert "unplugged" in said[0]
