from importlib.resources import files

import numpy as np
import pytest
from napari.components import ViewerModel
from napari.utils.notifications import notification_manager
from npe2 import PluginManager, PluginManifest
from PIL import Image

from napari_shir.errors import SlideError
from napari_shir.slides import SLIDE_SUFFIXES, open_slide
from napari_shir.slides.readers import tiff_levels
from napari_shir.viewer.napari_reader import get_reader, prepare, slide_layer
from slide_files import difference, smooth, spoil_tile, write_dicom, write_svs, write_zarr


def open_layer(path):
    PluginManager.instance().discover()  # a window would do this
    (layer,) = ViewerModel().open(path, plugin="napari-shir")
    return layer


def test_the_manifest_is_valid_and_claims_every_slide_suffix():
    manifest = PluginManifest.from_file(files("napari_shir") / "napari.yaml")
    manifest.validate_imports()
    (reader,) = manifest.contributions.readers
    assert set(reader.filename_patterns) == {f"*{suffix}" for suffix in SLIDE_SUFFIXES}


def test_napari_opens_a_pyramid_lazily_and_in_micrometres(cohort):
    layer = open_layer(cohort.unseen)
    assert layer.multiscale
    assert layer.rgb
    assert not any(isinstance(level, np.ndarray) for level in layer.data)
    assert [str(unit) for unit in layer.units] == ["micrometer"] * 2


def test_a_vendor_slide_has_its_size_and_scale(real_data):
    layer = open_layer(real_data / "slides" / "CMU-1-Small-Region.svs")
    assert tuple(layer.level_shapes[0][:2]) == (2967, 2220)
    assert layer.scale == pytest.approx((0.499, 0.499))


def test_an_image_with_no_scale_stays_in_pixels(tmp_path):
    Image.new("RGB", (300, 200), "pink").save(tmp_path / "field.png")
    layer = open_layer(tmp_path / "field.png")
    assert layer.data.shape == (200, 300, 3)
    assert [str(unit) for unit in layer.units] == ["pixel"] * 2


@pytest.mark.parametrize("path", ["cases.csv", ["a.svs", "b.svs"]])
def test_other_files_and_stacks_are_left_to_other_readers(path):
    assert get_reader(path) is None


def test_a_damaged_slide_is_named(tmp_path):
    path = tmp_path / "cut.svs"
    path.write_bytes(b"II*\0")
    with pytest.raises(SlideError, match=r"cut\.svs"):
        get_reader(str(path))(str(path))


def test_napari_opens_slides_that_are_folders(tmp_path):
    *_, label = write_dicom(tmp_path / "dicom", smooth())
    for path in (label.parent, label, write_zarr(tmp_path / "a.zarr", smooth())):
        layer = open_layer(path)
        assert layer.scale == pytest.approx((0.5, 0.5))
        assert difference(layer.data[0] if layer.multiscale else layer.data, smooth()) < 2
    assert get_reader(str(tmp_path)) is None


def test_a_prepared_slide_is_shown_without_decoding(tmp_path, monkeypatch):
    slide = prepare(open_slide(write_svs(tmp_path / "a.svs", smooth(), factors=[1])))
    monkeypatch.delattr(tiff_levels.Segments, "samples")
    assert difference(slide_layer(slide)[0], smooth()) < 2


def test_a_corrupt_tile_gives_one_warning_however_often_it_is_drawn(tmp_path):
    path = write_svs(tmp_path / "carcinoma.svs", smooth(600, 600), factors=[1])
    spoil_tile(path, 0)
    before = len(notification_manager.records)
    layer = open_layer(path)
    for _ in range(3):
        layer.refresh()
    (warning,) = notification_manager.records[before:]
    assert "damaged" in warning.message
    assert "carcinoma" not in warning.message
