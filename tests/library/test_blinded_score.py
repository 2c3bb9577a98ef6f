"""How blinded diagnoses are scored, and that nothing done later improves them."""

import pytest

from napari_shir.errors import LibraryError
from napari_shir.library.blinded_score import Grade, describe_score, grade, graded_readings
from napari_shir.library.paths import Conclusion
from napari_shir.paths import View


def read(library, *diagnosis, slide_id=1, reader="trainee", blinded=True):
    path_id = library.paths.record(None, [View(slide_id, 0, 0, 9, 9)], reader, blinded=blinded)
    library.paths.finish(path_id, Conclusion(diagnosis))
    return path_id


def grades(library):
    return [reading.grade for reading in graded_readings(library, "trainee")]


@pytest.mark.parametrize(
    ("diagnosis", "labels", "expected"),
    [
        (["polyp", "HIGH  grade"], ["High grade", "Polyp"], Grade.RIGHT),
        (["Polyp"], ["High grade", "Polyp"], Grade.PARTLY_RIGHT),
        (["Polyp", "Normal"], ["Polyp"], Grade.PARTLY_RIGHT),
        (["Normal"], ["Polyp"], Grade.WRONG),
        ([], ["Polyp"], Grade.WRONG),
        (["Polyp"], [], Grade.NOT_SCORED),
    ],
)
def test_a_diagnosis_is_right_only_with_all_labels_and_no_other(diagnosis, labels, expected):
    assert grade(diagnosis, labels) is expected


def test_only_the_readers_first_blinded_diagnosis_counts(library):
    library.set_case_labels("A", ["Polyp"])
    read(library, "Polyp", reader="expert")
    read(library, "Polyp", blinded=False)
    library.paths.record(None, [View(3, 0, 0, 9, 9)], "trainee", blinded=True)
    path_id = read(library, "Ulcer")
    read(library, "Polyp", slide_id=2)
    library.paths.amend(path_id, Conclusion(("Polyp",)))
    with pytest.raises(LibraryError, match="cannot set the diagnosis"):
        library.paths.amend(path_id, Conclusion(("Ulcer",), set_case_diagnosis=True))
    assert grades(library) == [Grade.WRONG]
    library.label_list.rename("Polyp", "Adenoma")
    assert library.paths.get(path_id).amended_diagnosis == ("Adenoma",)


def test_a_name_that_was_merged_away_counts_as_the_label_that_it_joined(library):
    library.set_case_labels("A", ["Polyp"])
    library.label_list.add("Adenoma")
    library.label_list.rename("Polyp", "Adenoma")
    read(library, "polyp")
    assert grades(library) == [Grade.RIGHT]


def test_a_case_with_no_label_counts_neither_way(library):
    library.set_case_labels("A", ["Polyp", "Ulcer"])
    library.set_case_labels(library.slide(3).case_id, [])
    read(library, "Polyp")
    read(library, "Polyp", slide_id=3)
    assert describe_score(graded_readings(library, "trainee")) == (
        "You got 0 of 1 case right (0%), and 1 partly right. "
        "Not scored: 1 case with no diagnosis in the archive."
    )
