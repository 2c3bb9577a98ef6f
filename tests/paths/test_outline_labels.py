from shapely import box

from napari_shir.paths import Outline, View
from napari_shir.paths.outline import label_by_outlines

PAPER = {"A": 3, "MA": 3, "SRCC": 3, "HGIN": 2, "LGIN": 1}
LEFT, RIGHT = View(1, 0, 0, 100, 100), View(1, 200, 0, 100, 100)


def strip(label, left, right):
    return Outline(box(left, 0, right, 100), label)


def test_a_view_takes_the_largest_label_and_the_path_the_most_severe():
    outlines = [strip("LGIN", 0, 30), strip("HGIN", 30, 70), strip("LGIN", 70, 100)]
    found = label_by_outlines([LEFT, RIGHT], {1: [*outlines, strip("A", 400, 500)]}, PAPER)
    assert (found.views, found.path) == ({LEFT: "LGIN"}, ("HGIN",))


def test_equally_severe_labels_all_go_to_the_path():
    outlines = [strip("SRCC", 0, 10), strip("HGIN", 10, 90), strip("A", 200, 210)]
    assert label_by_outlines([LEFT, RIGHT], {1: outlines}, PAPER).path == ("A", "SRCC")


def test_a_focus_inside_a_lesion_lies_on_top_of_it():
    found = label_by_outlines([LEFT], {1: [strip("LGIN", 0, 900), strip("A", 0, 60)]}, PAPER)
    assert found.views == {LEFT: "A"}


def test_holes_edges_other_slides_and_unlabelled_outlines_give_nothing():
    holed = Outline(box(-50, -50, 150, 150) - box(-5, -5, 105, 105), "A")
    outlines = {1: [holed, strip("MA", 100, 150), strip(None, 0, 100)], 2: [strip("A", 0, 100)]}
    found = label_by_outlines([LEFT], outlines, PAPER)
    assert (found.views, found.path) == ({}, ())


def test_severity_is_needed_only_to_choose_and_is_never_guessed():
    outlines = {1: [strip("Polyp", 0, 50), strip("A", 200, 250)]}
    assert label_by_outlines([LEFT], outlines, {}).path == ("Polyp",)
    found = label_by_outlines([LEFT, RIGHT], outlines, PAPER)
    assert (found.path, found.unranked) == ((), ("Polyp",))
