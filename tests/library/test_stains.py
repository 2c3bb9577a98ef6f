"""The stain is detected where no table states it."""

import pytest

from napari_shir.library import Library
from napari_shir.library.cases.archive import case_slides
from sections import DAB, HE, SECTION, speckled

TABLE = "case_id,slide,label,stain\nA,he.png,x,\nA,dab.png,x,{}"


@pytest.fixture(autouse=True)
def fields(lab):
    for name, stain in (("he.png", HE), ("dab.png", DAB)):
        speckled(SECTION, *stain).save(lab.folder / name, compress_level=0)


def compared(lab):
    return [slide.path.name for slide in case_slides(lab.library)["A"]]


def test_an_immunostain_is_named_and_not_compared(lab):
    foreseen = lab.load_table(TABLE.format(""), choices={"dry_run": True})
    summary = lab.load_table(TABLE.format(""))
    assert foreseen.not_he == summary.not_he == ("A: dab.png",)
    assert "1 slide of another stain" in next(summary.sections())[0]
    assert [slide.stain for slide in lab.library.slides()] == ["H&E", "not H&E"]
    assert compared(lab) == ["he.png"]


def test_the_table_overrules_the_detector_for_good(lab):
    lab.load_table(TABLE.format(""))
    assert lab.load_table(TABLE.format("H&E")).stated_he == ("A: dab.png",)
    for stain in ("H&E", ""):
        assert not lab.load_table(TABLE.format(stain)).changes
    lab.library.add_slide(lab.folder / "dab.png")
    assert compared(lab) == ["he.png", "dab.png"]


def test_a_slide_that_is_only_opened_has_its_stain_detected(lab):
    added = [Library(lab.root).add_slide(lab.folder / name, 2) for name in ("he.png", "dab.png")]
    assert [slide.stain for slide in added] == ["H&E", "not H&E"]


@pytest.mark.parametrize("is_imported", [True, False])
def test_an_immunostain_that_was_stored_unchecked_is_found_at_its_next_use(lab, is_imported):
    lab.load_table(TABLE.format(""))
    with lab.library.catalogue.write() as db:
        db.execute("UPDATE slides SET stain = 'H&E'")
    if is_imported:
        lab.load_table(TABLE.format(""))
    else:
        lab.library.add_slide(lab.folder / "dab.png")
    assert compared(lab) == ["he.png"]
