"""Labels, outlines and removal. Case A (Polyp) has slides 1 and 2; case B (Normal) has slide 3."""

import pytest
from shapely import Polygon, box

from napari_shir.errors import LibraryError
from napari_shir.library.cases.case_list import list_cases
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark, Outline, View

ON_1, ON_2, ON_3 = (View(slide_id, 0, 0, 20, 20) for slide_id in (1, 2, 3))


def read(library, views, *diagnosis, label=None):
    path_id = library.paths.record(None, views, "reader-1", {views[0]: Mark(label=label)})
    library.paths.finish(path_id, Conclusion(diagnosis))
    return path_id


def test_merging_reaches_cases_paths_views_and_outlines(lab, library):
    library.set_case_labels("A", ["Polyp", "Normal"])
    path_id = read(library, [ON_1], "Polyp", "Normal", label="Polyp")
    library.outlines.change(1, [Outline(box(0, 0, 5, 5), "Polyp")])
    before = library.state()
    library.label_list.rename("Polyp", " NORMAL ")
    path = library.paths.get(path_id)
    assert lab.labels() == {"A": ("Normal",), "B": ("Normal",)}
    assert (path.diagnosis, path.marks[ON_1].label) == (("Normal",), "Normal")
    assert library.outlines.of(1)[0].label == "Normal"
    assert library.label_list.names() == ["Normal"]
    assert library.state() != before


def test_older_tables_and_outlines_do_not_undo_a_renaming(lab, library):
    library.label_list.rename("Polyp", "Adenoma")
    library.label_list.rename("Adenoma", "Tubular adenoma")
    lab.load(lab.folder / "cases.csv")
    library.outlines.change(1, [Outline(box(0, 0, 5, 5), "polyp")])
    assert lab.labels()["A"] == (library.outlines.of(1)[0].label,) == ("Tubular adenoma",)
    assert library.label_list.names() == ["Normal", "Tubular adenoma"]


def test_names_are_followed_from_the_revision_that_knew_them(library):
    labels = library.label_list
    for old, new in (("Polyp", "x"), ("Normal", "Polyp"), ("x", "Normal")):
        labels.rename(old, new)
    assert labels.renamed(["Polyp", "Normal"], 0) == ("Normal", "Polyp")
    assert labels.renamed(["Polyp"], labels.revision()) == ("Polyp",)


def test_a_renaming_may_change_only_the_spelling_and_keeps_the_severity(lab, library):
    library.label_list.set_severity("Polyp", 2)
    library.label_list.rename("Polyp", "POLYP")
    assert lab.labels()["A"] == ("POLYP",)
    assert library.label_list.severities() == {"POLYP": 2}
    assert library.label_list.names() == ["POLYP", "Normal"]


@pytest.mark.parametrize("name", ["", "  ", "A; B"])
def test_a_label_needs_one_name(library, name):
    with pytest.raises(LibraryError, match="needs a name"):
        library.label_list.rename("Polyp", name)


def test_only_an_unused_label_is_removed(library):
    library.label_list.add("Unused")
    library.outlines.change(1, [Outline(box(0, 0, 5, 5), "Stroma")])
    library.label_list.remove("unused")
    with pytest.raises(LibraryError, match="still in use"):
        library.label_list.remove("Stroma")
    assert library.label_list.names() == ["Normal", "Polyp", "Stroma"]


def test_outlines_keep_their_holes_and_change_one_by_one(library):
    holed = Outline(Polygon([(0.1, 0), (30.33, 0), (0, 40)], [[(2, 2), (6, 2), (2, 6)]]), None, "a")
    other = Outline(box(0, 0, 5, 5), "Polyp")
    library.outlines.change(1, [holed, other, holed])
    library.outlines.change(2, [holed])
    assert library.outlines.of(1) == [holed, other]
    library.outlines.change(1, removed=library.outlines.of(1)[:1])
    assert (library.outlines.of(1), library.outlines.of(2)) == ([other], [holed])


def test_a_removed_slide_takes_its_views_and_only_the_paths_with_no_other(lab, library):
    crossing, only_there = read(library, [ON_1, ON_2]), read(library, [ON_1])
    library.outlines.change(1, [Outline(box(0, 0, 5, 5))])
    remove_slide(library, 1)
    assert library.paths.get(crossing).views == (ON_2,)
    assert only_there not in [path.id for path in library.paths.all()]
    assert (library.outlines.of(1), library.case("A").slide_ids) == ([], (2,))
    assert (lab.folder / "a.png").exists()


def test_a_removed_case_leaves_the_others_whole(lab, library):
    read(library, [ON_1])
    kept = read(library, [ON_3])
    remove_case(library, "A")
    assert lab.labels() == {"B": ("Normal",)}
    assert [slide.id for slide in library.slides()] == [3]
    assert {path.case_id for path in library.paths.all()} == {"B"}
    assert library.paths.get(kept).views == (ON_3,)


@pytest.mark.parametrize(
    ("remove", "key"), [(remove_case, "Z"), (remove_slide, 9), (remove_path, 9)]
)
def test_removing_what_is_gone_says_so(library, remove, key):
    with pytest.raises(LibraryError, match="has no"):
        remove(library, key)


@pytest.mark.parametrize(
    ("search", "titles"),
    [
        ("", ["A", "B", "c.png"]),
        ("POL", ["A"]),
        ("p7 polyp", ["A"]),
        ("p7 normal", []),
        ("east", ["A", "B"]),
        ("site=east", ["A"]),
        ("no case", ["c.png"]),
    ],
)
def test_every_word_of_a_search_must_be_found(lab, search, titles):
    lab.load_table(
        "case_id,patient_id,slide,label,site\nA,P7,a.png,Polyp,East\nB,P8,b.png,Normal,Eastern"
    )
    lab.library.add_slide(lab.folder / "c.png", 0.5)
    assert [case.title for case in list_cases(lab.library).search(search)] == titles
