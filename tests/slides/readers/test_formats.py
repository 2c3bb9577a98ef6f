import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_shir.errors import SlideError
from napari_shir.slides import open_slide
from slide_files import whole

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def test_a_png_opens_with_its_pixels_and_no_scale(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png", dpi=(50_800, 50_800))
    slide = open_slide(str(tmp_path / "a.png"))
    assert (slide.format, slide.width, slide.height, slide.mpp) == ("png", 80, 60, None)
    assert np.array_equal(slide.levels[0].compute(), PIXELS)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_jpeg_opens_in_its_own_colours(tmp_path, mode):
    Image.new("RGB", (80, 60), (200, 120, 180)).convert(mode).save(tmp_path / "a.jpg")
    assert np.allclose(whole(tmp_path / "a.jpg"), (200, 120, 180), atol=3)


def test_the_format_is_told_by_content_and_not_by_name(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "é a.jpg", "png")
    assert open_slide(tmp_path / "é a.jpg").format == "png"


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_areas_are_white(tmp_path, name):
    image = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    image.putpixel((0, 0), (10, 20, 30, 255))
    image.save(tmp_path / name)
    pixels = whole(tmp_path / name)
    assert pixels[0, 0].tolist() == [10, 20, 30]
    assert (pixels[1:] == 255).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_grey_is_scaled_and_not_clipped(tmp_path, name):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / name)
    assert np.array_equal(whole(tmp_path / name), np.full((8, 8, 3), 128))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_image_shows_its_colours(tmp_path, name):
    image = Image.fromarray(PIXELS).quantize(16)
    image.save(tmp_path / name)
    assert np.array_equal(whole(tmp_path / name), image.convert("RGB"))


def test_a_large_plain_image_gets_coarser_levels(tmp_path):
    Image.new("RGB", (4101, 31), (200, 120, 180)).save(tmp_path / "a.png")
    levels = open_slide(tmp_path / "a.png").levels
    assert [level.shape for level in levels] == [(31, 4101, 3), (16, 2051, 3), (8, 1026, 3)]
    assert np.array_equal(levels[2].compute(), np.full((8, 1026, 3), (200, 120, 180)))


@pytest.mark.parametrize("name", ["pages.tif", "subifds.ome.tif"])
def test_a_pyramidal_tiff_opens_with_every_level(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / name) as tiff:
        options = {"tile": (16, 16), "compression": "zlib"}
        if "ome" in name:
            tiff.write(PIXELS, subifds=1, **options)
        else:
            options["metadata"] = None
            tiff.write(PIXELS, **options)
        tiff.write(PIXELS[::2, ::2], subfiletype=1, **options)
    fine, coarse = open_slide(tmp_path / name).levels
    assert np.array_equal(fine.compute(), PIXELS)
    assert np.array_equal(coarse.compute(), PIXELS[::2, ::2])


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (101_600, 101_600), "resolutionunit": "inch"}, 0.25),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "um"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25}}, 0.25),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, 0.5),
        ({}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (600, 600), "resolutionunit": "inch"}, None),
        ({"resolution": (2e6, 2e6), "resolutionunit": "centimeter"}, None),
    ],
)
def test_a_tiffs_scale_is_believed_only_if_a_microscope_could_have_it(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    assert open_slide(tmp_path / "a.tif").mpp == pytest.approx(mpp)


def test_a_given_scale_overrides_the_files(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, ome=True, metadata={"PhysicalSizeX": 0.25})
    assert open_slide(tmp_path / "a.tif", mpp=2).mpp == 2


@pytest.mark.parametrize(
    ("data", "photometric", "cause"),
    [
        (np.zeros((8, 8), np.float32), "minisblack", "float32"),
        (np.zeros((5, 8, 8), np.uint8), "minisblack", r"\(5, 8, 8\)"),
        (np.zeros((8, 8, 4), np.uint8), "separated", "SEPARATED"),
        (np.zeros((8, 8), bool), "minisblack", "bool"),
        (np.zeros((8, 8, 3), np.uint8), "ycbcr", "YCBCR"),
    ],
)
def test_a_tiff_that_would_show_wrongly_is_refused(tmp_path, data, photometric, cause):
    tifffile.imwrite(tmp_path / "a.tif", data, photometric=photometric)
    with pytest.raises(SlideError, match=cause):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("content", [b"", b"case_id,slide", b"II*\0cut", b"\x89PNG\r\n"])
def test_a_file_that_is_no_slide_is_named_in_the_error(tmp_path, content):
    (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(SlideError, match=r"a\.svs (is damaged|cannot be opened)"):
        open_slide(tmp_path / "a.svs")


def test_a_missing_file_is_said_to_be_missing(tmp_path):
    with pytest.raises(SlideError, match="does not exist"):
        open_slide(tmp_path / "a.svs")


def test_an_mrxs_without_its_folder_does_not_open_as_its_preview(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.mrxs", "jpeg")
    with pytest.raises(SlideError, match="folder of the same name"):
        open_slide(tmp_path / "a.mrxs")


def test_a_folder_of_images_is_not_a_slide(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    with pytest.raises(SlideError, match="one slide file"):
        open_slide(tmp_path)


@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_colour_png_spans_black_to_white(tmp_path, bits):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(PIXELS.astype(np.uint16) << bits - 8))
    assert np.array_equal(whole(tmp_path / "a.png"), PIXELS)


def test_damaged_pixels_fail_when_read_and_not_when_opened(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:5000])
    slide = open_slide(path)
    assert slide.levels[0].shape == (60, 80, 3)
    with pytest.raises(SlideError, match=r"a\.png is damaged"):
        slide.levels[0].compute()
