import hashlib
from dataclasses import replace

import pytest
import tifffile
from PIL import Image

from napari_shir.errors import SlideError, UnknownScaleError
from napari_shir.slides import Rect, Region, describe_slide
from napari_shir.slides.identity import fingerprint


@pytest.fixture
def field(tmp_path):
    Image.new("RGB", (32, 32), "pink").save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_a_renamed_slide_keeps_its_fingerprint(field):
    before = fingerprint(field)
    assert fingerprint(field.rename(field.with_name("b.png"))) == before


def test_fingerprints_stay_those_that_libraries_have_stored(tmp_path):
    (tmp_path / "small").write_bytes(b"slide")
    assert fingerprint(tmp_path / "small") == hashlib.sha256(b"5slide").hexdigest()[:32]
    (tmp_path / "large").write_bytes(bytes(range(251)) * 20_000)
    assert fingerprint(tmp_path / "large") == "547b74c887230844758127ccc7144937"


@pytest.mark.parametrize("changed", [slice(0, 1), slice(2_500_000, 2_600_000), slice(-1, None)])
def test_large_files_of_one_size_are_told_apart_by_start_middle_or_end(tmp_path, changed):
    content = bytearray(5_000_000)
    (tmp_path / "a").write_bytes(content)
    content[changed] = b"\1" * len(content[changed])
    (tmp_path / "b").write_bytes(content)
    assert fingerprint(tmp_path / "a") != fingerprint(tmp_path / "b")


def test_a_slide_whose_content_changed_is_not_opened_as_the_old_one(field):
    file = describe_slide(field, 0.5)
    Image.new("RGB", (32, 32), "purple").save(field)
    with pytest.raises(SlideError, match="has changed"):
        file.open()


def test_an_unknown_scale_is_asked_for(field):
    with pytest.raises(UnknownScaleError, match="--mpp"):
        describe_slide(field)


def test_the_scale_is_the_given_then_the_stored_then_the_files_then_the_fallback(field):
    tiff = field.with_suffix(".tif")
    tifffile.imwrite(tiff, shape=(8, 8), dtype="uint8", ome=True, metadata={"PhysicalSizeX": 3})
    stored = describe_slide(tiff, 2)
    assert describe_slide(tiff, 1, lambda _: [stored], fallback_mpp=4).mpp == 1
    assert describe_slide(tiff, None, lambda _: [stored], fallback_mpp=4).mpp == 2
    assert describe_slide(tiff, fallback_mpp=4).mpp == 3
    assert describe_slide(field, fallback_mpp=4).mpp == 4


def test_a_regions_key_follows_content_scale_and_rectangle_but_not_location(field):
    file, rect = describe_slide(field, 1), Rect(0, 0, 8, 8)
    key = Region(file, rect).key
    assert Region(replace(file, path=field.parent / "moved.png"), rect).key == key
    assert Region(describe_slide(field, 1.0), rect).key == key
    assert Region(replace(file, mpp=0.5), rect).key != key
    assert Region(replace(file, fingerprint="other"), rect).key != key
    assert Region(file, Rect(0, 1, 8, 8)).key != key
