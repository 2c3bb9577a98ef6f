"""Neither scan of a slide is matched with its own case."""

import shutil

import pytest
from PIL import Image, ImageOps

import mishaps
from napari_shir import Engine, View

OTHERS = {"case-0", "case-1", "case-2", "case-3", "case-5"}


def cases_in(result):
    return {match.case_id for match in result.matches}


@pytest.fixture
def rescan(lab):
    """Case 4, which has a reading on slide 5, is scanned again. `old.png` is its first scan."""
    shutil.copy(file := lab / "slides" / "4.png", lab / "old.png")
    ImageOps.mirror(Image.open(lab / "old.png")).save(file)
    (lab / "again.csv").write_text("case_id,slide\ncase-4,slides/4.png")
    return file


def test_a_rescan_that_is_not_imported_yet(library, rescan):
    engine = Engine(library)
    assert cases_in(engine.recommend_slide(rescan, mpp=1)) == OTHERS
    opened = library.add_slide(rescan, 1)
    view = View(opened.id, 0, 0, 224, 224)
    assert cases_in(engine.recommend([view])) == OTHERS
    assert cases_in(engine.similar_regions(view)) == OTHERS


def test_a_copy_of_the_scan_that_was_replaced(library, lab, rescan):
    mishaps.import_table(library.root, lab / "again.csv")
    engine = Engine(library)
    assert cases_in(engine.recommend_slide(lab / "old.png", mpp=1)) == OTHERS
    assert "case-4" in cases_in(engine.recommend([View(1, 0, 0, 224, 224)]))
    assert engine.status().problems == []


def test_a_reading_that_began_on_the_old_scan_goes_on_with_the_new(library, lab, rescan):
    mishaps.import_table(library.root, lab / "again.csv")
    (new_id,) = library.case("case-4").slide_ids
    result = Engine(library).recommend([View(5, 0, 0, 99, 99), View(new_id, 0, 0, 224, 224)])
    assert (cases_in(result), result.attention) == (OTHERS, [0, 1])
    assert "replaced by a rescan" in result.notes[0]


def test_another_slide_with_a_cases_accession_number(library, lab):
    first = Image.open(lab / "slides" / "4.png")
    ImageOps.mirror(first).save(lab / "S24-1234-A1.png")
    ImageOps.flip(first).save(other := lab / "S24-1234-B2.png")
    (lab / "more.csv").write_text("case_id,slide,mpp\ncase-4,S24-1234-A1.png,1")
    mishaps.import_table(library.root, lab / "more.csv")
    engine = Engine(library)
    assert cases_in(engine.recommend_slide(other, mpp=1)) == OTHERS
    opened = library.add_slide(other, 1)
    assert cases_in(engine.recommend([View(opened.id, 0, 0, 224, 224)])) == OTHERS
