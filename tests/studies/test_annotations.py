from dataclasses import replace

import numpy as np
import pytest
from benchmarks.studies.annotations import LESION, NO_LESION, OTHER, read_annotations
from PIL import Image

from cohorts import CARCINOMA
from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.cases.archive import archive_paths
from napari_shir.slides import Rect

HALVES = [Rect(0, 0, 224, 224), Rect(224, 0, 224, 224)]


@pytest.fixture
def carcinoma(tiny):
    path = next(p for p in archive_paths(Library(tiny / "library")) if p.case.case_id == "C0")
    return path.case, path.regions[0].slide


def test_a_mask_gives_its_lesion_the_label_of_the_case(tiny, carcinoma):
    assert read_annotations(tiny / "masks")(*carcinoma, HALVES) == [(CARCINOMA,), NO_LESION]


def test_a_mask_may_be_coarser_than_a_tile(carcinoma, tmp_path):
    Image.fromarray(np.array([[LESION, OTHER]], np.uint8)).save(tmp_path / "C0.png")
    assert read_annotations(tmp_path)(*carcinoma, HALVES) == [(CARCINOMA,), NO_LESION]


def test_a_black_and_white_mask_is_refused(carcinoma, tmp_path):
    Image.fromarray(np.array([[0, 255]], np.uint8)).save(tmp_path / "C0.png")
    with pytest.raises(ShirError, match="marks nothing"):
        read_annotations(tmp_path)(*carcinoma, HALVES)


def test_two_slides_of_one_name_do_not_share_a_mask(tiny, carcinoma, tmp_path):
    (case, slide), labels = carcinoma, read_annotations(tiny / "masks")
    labels(case, slide, HALVES)
    with pytest.raises(ShirError, match="could be for"):
        labels(case, replace(slide, path=tmp_path / slide.path.name), HALVES)


@pytest.mark.parametrize(
    "text",
    ["slide,field_label\n{},polyp", "Fields of 2026\n\nField Label;Slide\n POLYP ;{}\n;\n"],
)
def test_a_table_labels_all_of_a_slide(carcinoma, tmp_path, text):
    (file := tmp_path / "labels.csv").write_text(text.format(carcinoma[1].path))
    assert read_annotations(file)(*carcinoma, HALVES) == [("polyp",)] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slide,label\n{0},polyp", "one column field_label"),
        ("slide,field_label\n{0},polyp\n{0},normal", "row 3: .* already has another label"),
        ("slide,field_label\n{0},polyp\ngone/a.tiff,polyp", "row 3: the slide .* does not exist"),
        ("slide,field_label\n{0},", "has no label for"),
    ],
)
def test_a_bad_table_gets_its_cause(carcinoma, tmp_path, text, cause):
    (file := tmp_path / "labels.csv").write_text(text.format(carcinoma[1].path))
    with pytest.raises(ShirError, match=cause):
        read_annotations(file)(*carcinoma, HALVES)
