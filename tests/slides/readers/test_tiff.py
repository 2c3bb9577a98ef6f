import numpy as np
import openslide
import pytest
import tifffile

from napari_shir.slides import Rect, open_slide
from slide_files import LABEL, difference, smooth, whole, write_scn, write_svs

PIXELS = smooth()
LOSSLESS = [None, "lzw", "zlib", "packbits", "zstd", "lzma", "png"]
LOSSY = ["jpeg", "jpeg2000", "webp", "jpegxl", "jpegxr"]


@pytest.mark.parametrize("layout", [{"tile": (64, 48)}, {"rowsperstrip": 32}], ids=str)
@pytest.mark.parametrize("codec", LOSSLESS + LOSSY)
def test_every_common_codec_is_read_from_tiles_and_from_strips(tmp_path, codec, layout):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, compression=codec, **layout)
    part = open_slide(tmp_path / "a.tif").read(Rect(37, 21, 163, 129), 163, 129)
    assert difference(part, PIXELS[21:, 37:]) <= (2 if codec in LOSSY else 0)


@pytest.mark.parametrize("codec", [None, "zlib"])
@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb", "planarconfig": "separate"},
        {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}},
    ],
)
def test_colours_in_planes_or_pages_of_their_own_are_rgb(tmp_path, options, codec):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(PIXELS, -1, 0), compression=codec, **options)
    assert np.array_equal(whole(tmp_path / "a.tif"), PIXELS)


@pytest.mark.parametrize("options", [{"byteorder": ">"}, {"compression": "lzw", "predictor": True}])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_the_bits_that_a_camera_filled_span_black_to_white(tmp_path, bits, options):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS.astype(np.uint16) << bits - 8, **options)
    assert np.array_equal(whole(tmp_path / "a.tif"), PIXELS)


def test_grey_that_counts_from_white_is_not_a_negative(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), 55, np.uint8), photometric="miniswhite")
    assert (whole(tmp_path / "a.tif") == 200).all()


@pytest.mark.parametrize(
    ("kind", "grey"), [("unassalpha", 177), ("assocalpha", 227), ("unspecified", 100)]
)
def test_a_fourth_sample_means_what_the_file_says(tmp_path, kind, grey):
    samples = np.full((8, 8, 4), (100, 100, 100, 128), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=[kind])
    assert (whole(tmp_path / "a.tif") == grey).all()


def test_tiles_that_were_never_scanned_are_white(tmp_path):
    tiles = iter([LABEL, None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(64, 128, 3), dtype="u1", tile=(64, 64))
    assert np.array_equal(whole(tmp_path / "a.tif"), np.hstack([LABEL, np.full_like(LABEL, 255)]))


def test_a_label_is_not_the_slide_though_it_is_first_and_larger(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.tile(LABEL, (4, 4, 1)), metadata={"Name": "label", "PhysicalSizeX": 9})
        tiff.write(PIXELS, metadata={"PhysicalSizeX": 0.25})
    assert open_slide(tmp_path / "a.ome.tif").mpp == 0.25
    assert np.array_equal(whole(tmp_path / "a.ome.tif"), PIXELS)


@pytest.mark.parametrize("size", [(400, 320), (403, 322)])
def test_an_svs_has_the_pixels_that_openslide_gives_and_no_label(tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    path = write_svs(tmp_path / "a.svs", noise)
    reference = openslide.OpenSlide(path)
    slide = open_slide(path)
    assert slide.level_sizes == list(reference.level_dimensions)
    for level, factor in enumerate((1, 4)):
        start = round(120 // factor * reference.level_downsamples[level])
        expected = reference.read_region((start, start), level, (45, 45))
        found = slide.read(Rect(120, 120, 45 * factor, 45 * factor), 45, 45)
        assert difference(found, expected.convert("RGB")) < 0.1


def test_a_mostly_empty_canvas_is_cut_to_its_bounds(tmp_path):
    # Leica's format, since it has bounds as MRXS has, and can be written here.
    path = write_scn(tmp_path / "a.scn", PIXELS)
    assert openslide.OpenSlide(path).dimensions == (10_000, 10_000)
    assert np.array_equal(whole(path), PIXELS)
