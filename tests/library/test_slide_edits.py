"""Correcting a slide's scale and stain in place."""

import pytest

from napari_shir.errors import LibraryError, SlideError
from napari_shir.library import Library
from napari_shir.paths import Origin, View


def origins(library):
    return [path.origin for path in library.paths.of_case("C0")]


@pytest.fixture
def slide(untrained_library):
    return untrained_library.slide(untrained_library.case("C0").slide_ids[0])


def test_magnifications_follow_a_corrected_scale_and_its_undoing(untrained_library, slide):
    library, before = untrained_library, untrained_library.state()
    path_id = library.paths.record(None, [View(slide.id, 0, 0, 90, 90, 10)], "ada")

    def magnification():
        (path,) = [x for x in library.paths.of_slide(slide) if x.id == path_id]
        return path.views[0].magnification

    assert library.correct_slide(slide.id, mpp=0.5, reader="ada").mpp == 0.5
    assert (magnification(), library.add_slide(slide.path).mpp) == (20, 0.5)
    assert library.state() != before
    (entry,) = library.history.entries(1)
    assert entry.description == "Edited case C0, scale of C0.tiff: 1.0 → 0.5 (ada)"
    library.history.undo()
    assert (magnification(), library.slide(slide.id)) == (10, slide)


def test_only_an_h_and_e_slide_has_proposed_views(untrained_library, slide):
    library = untrained_library
    assert library.correct_slide(slide.id, stain=" Ki  67 ").stain == "Ki 67"
    assert origins(library) == []
    library.history.undo()
    assert origins(library) == [Origin.PROPOSED]
    library.correct_slide(slide.id, stain="PAS")
    assert library.correct_slide(slide.id, stain="h & e") == slide
    assert origins(library) == [Origin.PROPOSED]


def test_a_slide_of_no_case_can_be_corrected_and_restored(untrained_library, cohort):
    library, slide = untrained_library, untrained_library.add_slide(cohort.unseen)
    library.correct_slide(slide.id, 2, "PAS")
    assert len(library.history.undo().restored) == 2
    assert library.slide(slide.id) == slide


def test_a_refused_or_empty_correction_changes_nothing(untrained_library, slide):
    library, entries = untrained_library, untrained_library.history.entries()
    with pytest.raises(SlideError, match="not a microscope's scale"):
        library.correct_slide(slide.id, 400, "PAS")
    with pytest.raises(SlideError, match="Name the stain"):
        library.correct_slide(slide.id, 0.5, " ")
    with pytest.raises(LibraryError, match="read-only"):
        Library(library.root, read_only=True).correct_slide(slide.id, 0.5)
    assert library.correct_slide(slide.id, slide.mpp, "HE") == slide
    assert library.history.entries() == entries
