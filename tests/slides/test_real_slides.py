import numpy as np
import openslide
import pytest

from napari_shir.errors import SlideError
from napari_shir.paths import propose_views
from napari_shir.slides import Rect, describe_slide, find_slides, open_slide
from slide_files import difference, shrunk


@pytest.fixture
def slides(real_data):
    return real_data / "slides"


@pytest.mark.parametrize(
    ("name", "width", "height", "mpp"),
    [
        ("CMU-1-Small-Region.svs", 2220, 2967, 0.499),
        ("CMU-1-Small-Region.jpeg.tiff", 2220, 2967, None),
        ("CMU-1-Small-Region.webp.tiff", 2220, 2967, None),
        ("CMU-1-Small-Region.ome.zarr", 2220, 2967, 0.499),
        ("CMU-1-Small-Region-dicom", 2220, 2967, 0.499),
        ("CMU-1-Small-Region-dicom-ybr", 2220, 2967, 0.499),
        ("camelyon-dicom-jpeg", 1152, 700, 28.969),
        ("TCGA-CR-7395-01A-01-TS1.svs", 4443, 3567, None),
        ("luna-1065626.svs", 11952, 10249, 0.5026),
        ("test3-DAPI-2-(387).ndpi", 3968, 4864, 0.228),
        ("XYC-bfconvert-jpeg.ome.tiff", 512, 512, None),
    ],
)
def test_a_real_slide_has_its_size_and_scale_and_every_level_reads(
    slides, name, width, height, mpp
):
    slide = open_slide(slides / name)
    assert (slide.width, slide.height) == (width, height)
    assert slide.mpp == pytest.approx(mpp, abs=1e-3)
    for level in slide.levels:
        corner = level[-9:, -9:].compute()
        assert (corner.shape, corner.dtype) == ((9, 9, 3), np.uint8)


@pytest.mark.parametrize(
    "ending", [".jpeg.tiff", ".webp.tiff", ".ome.zarr", "-dicom", "-dicom-ybr"]
)
@pytest.mark.parametrize("side_px", [400, 100])
def test_one_image_has_the_same_colours_in_every_format(slides, ending, side_px):
    original, converted = (
        open_slide(slides / f"CMU-1-Small-Region{each}").read(
            Rect(900, 1000, 400, 400), side_px, side_px
        )
        for each in (".svs", ending)
    )
    assert difference(shrunk(original, side_px // 25), shrunk(converted, side_px // 25)) < 5.2


def test_aperios_own_jpeg_tiles_decode_as_openslide_decodes_them(slides):
    path = slides / "CMU-1-Small-Region.svs"
    expected = openslide.OpenSlide(path).read_region((900, 1000), 0, (400, 400)).convert("RGB")
    assert difference(open_slide(path).read(Rect(900, 1000, 400, 400), 400, 400), expected) < 0.1


def test_a_float_volume_is_said_not_to_be_a_slide(slides):
    with pytest.raises(SlideError, match=r"not a slide.*float32"):
        open_slide(slides / "zarr-java-v0.5.ome.zarr")


@pytest.mark.parametrize("name", ["CMU-1-Small-Region-dicom", "CMU-1-Small-Region-dicom-ybr"])
def test_any_one_file_of_a_dicom_slide_is_the_slide(slides, name):
    folder = slides / name
    keys = {describe_slide(file).content_key for file in folder.iterdir()}
    assert keys == {describe_slide(folder).content_key}


def test_each_entry_of_the_folder_is_found_as_one_slide(slides):
    assert find_slides(slides) == sorted(slides.iterdir())


def test_views_proposed_on_a_slide_of_mostly_glass_lie_on_its_tissue(slides):
    file = describe_slide(slides / "luna-1065626.svs")
    slide = file.open()

    def share(rect):
        return slide.read_tissue(rect, 64, 64).mask.mean()

    assert min(map(share, propose_views(file))) > 10 * share(file.bounds) > 0
