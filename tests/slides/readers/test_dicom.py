import shutil

import pydicom
import pytest

from napari_shir.errors import SlideError
from napari_shir.library import Library
from napari_shir.slides import describe_slide, fingerprint, open_slide
from slide_files import DICOM_CODECS, PATIENT, difference, shrunk, smooth, whole, write_dicom

PIXELS = smooth()


@pytest.mark.parametrize("codec", DICOM_CODECS)
def test_dicom_opens_with_its_levels_scale_and_colours(tmp_path, codec):
    write_dicom(tmp_path, PIXELS, codec, mpp=0.25)
    slide = open_slide(tmp_path)
    assert (slide.format, slide.level_sizes) == ("dicom", [(200, 150), (100, 75)])
    assert slide.mpp == pytest.approx(0.25)
    assert difference(whole(tmp_path), PIXELS) < 2
    assert difference(slide.read(slide.bounds, 100, 75), shrunk(PIXELS, 2)) < 3


@pytest.mark.parametrize("suffix", [".dcm", ".DCM", "", ".840.17"])
def test_the_folder_and_each_file_are_one_slide(tmp_path, suffix):
    paths = [tmp_path, *write_dicom(tmp_path, PIXELS, suffix=suffix)]
    described = [describe_slide(path) for path in paths]
    assert {(file.fingerprint, file.width) for file in described} == {(fingerprint(tmp_path), 200)}
    assert {fingerprint(path) for path in paths} == {fingerprint(tmp_path)}


@pytest.mark.parametrize("codec", ["jpeg", "ybr-full"])
def test_slides_that_share_a_folder_stay_apart(tmp_path, codec):
    images = {"a": PIXELS, "b": smooth(seed=1)}
    slides = {
        name: write_dicom(tmp_path, image, codec, prefix=name) for name, image in images.items()
    }
    assert len({fingerprint(file) for files in slides.values() for file in files}) == 2
    for name, (*_, label) in slides.items():
        assert difference(whole(label), images[name]) < 2
    with pytest.raises(SlideError, match=r"2 DICOM slides.*Give one file"):
        open_slide(tmp_path)


def test_removing_the_label_leaves_the_slide_the_same(tmp_path):
    *_, label = write_dicom(tmp_path, PIXELS)
    file = describe_slide(tmp_path)
    label.unlink()
    assert file.open().width == 200


def test_a_label_alone_does_not_pass_for_the_slide(tmp_path):
    *levels, label = write_dicom(tmp_path, PIXELS)
    for level in levels:
        level.unlink()
    with pytest.raises(SlideError, match="Copy all of the slide's files"):
        open_slide(label)


def test_a_library_stays_with_a_folder_until_it_has_moved(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    write_dicom(original, PIXELS)
    library = Library(tmp_path / "library")
    added = library.add_slide(original)
    assert library.add_slide(shutil.copytree(original, copy)) == added
    shutil.rmtree(original)
    moved = library.add_slide(copy)
    assert (moved.id, moved.path) == (added.id, copy)


@pytest.mark.parametrize("codec", ["jpeg", "ybr-full"])
@pytest.mark.parametrize("share", [0.01, 0.7])
def test_truncated_dicom_is_reported(tmp_path, codec, share):
    finest, *_ = write_dicom(tmp_path, PIXELS, codec)
    content = finest.read_bytes()
    finest.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(SlideError, match=r"damaged.*Restore it"):
        whole(finest)


def test_a_refusal_quotes_no_metadata(tmp_path, caplog):
    finest, coarse, _ = write_dicom(tmp_path, PIXELS)
    coarse.unlink()
    tags = pydicom.dcmread(finest)
    del tags.Rows
    tags.save_as(finest)
    with caplog.at_level("DEBUG"), pytest.raises(SlideError) as refusal:
        open_slide(tmp_path)
    said = str(refusal.value) + caplog.text
    assert not any(text in said for text in (PATIENT, tags.SOPInstanceUID))
