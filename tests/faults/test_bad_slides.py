"""What a bad slide does to the rest of the archive. tests/slides has what it does to itself."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import mishaps
from napari_shir import Engine
from napari_shir.library import CaseSource, import_cases
from napari_shir.upkeep import check_library

SPOILERS = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:2000]),
    "replaced": lambda file: Image.new("RGB", (256, 256), "purple").save(file),
    "unplugged": lambda file: file.unlink(),
}


@pytest.mark.parametrize("fault", SPOILERS)
def test_the_others_are_indexed_and_it_joins_them_when_restored(unindexed, lab, fault):
    file = lab / "slides" / "3.png"
    original = file.read_bytes()
    SPOILERS[fault](file)
    (problem,) = mishaps.index(unindexed.root).problems
    assert str(file) in problem
    found = dict(mishaps.ranking(unindexed.root, lab / "slides" / "0.png"))
    assert set(found) == {"case-1", "case-2", "case-4", "case-5"}
    (finding,) = check_library(unindexed.root).findings
    assert (finding.repaired, "case-3" in finding.problem) == (False, True)
    file.write_bytes(original)
    assert dict(mishaps.ranking(unindexed.root, lab / "slides" / "0.png")).keys() == {
        *found,
        "case-3",
    }


def test_a_corrupt_tile_keeps_only_its_slide_out(library, lab):
    pixels = np.tile(np.asarray(Image.open(lab / "slides" / "3.png")), (2, 2, 1))
    with tifffile.TiffWriter(file := lab / "corrupt.tiff") as tiff:
        tiff.write(pixels, tile=(128, 128), compression="zlib", subifds=1)
        tiff.write(pixels[::2, ::2], tile=(128, 128), subfiletype=1)
    with tifffile.TiffFile(file) as tiff:
        offset = tiff.pages[0].dataoffsets[5]
    mishaps.overwrite(file, offset)
    (lab / "more.csv").write_text("slide,label\ncorrupt.tiff,Polyp")
    import_cases(library.root, CaseSource(lab / "more.csv", 1))
    (problem,) = Engine(library).index().problems
    assert "corrupt.tiff is damaged" in problem
    assert len(mishaps.ranking(library.root, lab / "slides" / "0.png")) == 5
