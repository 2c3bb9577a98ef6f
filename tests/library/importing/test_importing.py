import pytest

from napari_shir.errors import TableError
from napari_shir.library import CaseSource, ImportSummary, import_cases
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Origin, View


def proposed_slides(library):
    return {
        path.case_id: [view.slide_id for view in path.views]
        for path in library.paths.all()
        if path.origin is Origin.PROPOSED
    }


def test_a_cases_fields_in_order_are_its_proposed_path(library):
    assert proposed_slides(library) == {"A": [1, 2], "B": [3]}
    assert library.paths.all()[0].views[0] == View(1, 0, 0, 64, 48)


def test_importing_a_table_again_changes_nothing(lab, library):
    before = (library.cases(), library.slides(), proposed_slides(library))
    assert lab.load(lab.folder / "cases.csv") == ImportSummary(0, 2, 3, 0)
    assert (library.cases(), library.slides(), proposed_slides(library)) == before
    assert len(library.paths.all()) == 2


def test_a_later_table_changes_only_what_it_states(lab):
    lab.load_table("case_id,slide,label,patient_id,mpp,site\nA,a,Polyp,P,2,Colon\nB,b,Normal,,,")
    summary = lab.load_table("case_id,slide,label,organ\nA,a,,Gut\nA,c,,\nB,b,Colitis,")
    case = lab.library.case("A")
    assert summary == ImportSummary(added=0, updated=2, slides=3, undiagnosed=0)
    assert lab.labels() == {"A": ("Polyp",), "B": ("Colitis",)}
    assert lab.library.labels() == ["Colitis", "Polyp"]
    assert (case.patient_id, case.columns) == ("P", {"site": "Colon", "organ": "Gut"})
    assert lab.library.slide(1).mpp == 2
    assert proposed_slides(lab.library) == {"A": [1, 3], "B": [2]}


def test_a_later_table_keeps_readings(lab, library):
    library.paths.finish(library.paths.record(None, [View(1, 1, 2, 9, 9)], "r1"), Conclusion())
    reading = library.paths.all()[-1]
    lab.load(lab.folder / "cases.csv")
    assert reading in library.paths.all()


def test_a_table_with_one_bad_row_leaves_the_library_untouched(lab, library):
    before = (library.root / "library.sqlite").read_bytes()
    with pytest.raises(TableError, match="row 3"):
        lab.load_table("case_id,slide,label\nA,a.png,Changed\nC,gone.png,New")
    assert (library.root / "library.sqlite").read_bytes() == before


def test_a_cancelled_import_makes_no_library(lab):
    def cancel(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_cases(lab.root, CaseSource(lab.folder, 0.5), cancel)
    assert not lab.root.exists()


def test_a_slide_without_a_scale_stops_the_import(lab):
    with pytest.raises(TableError, match=r"row 3: .*b\.png states no believable scale"):
        lab.load_table("slide,mpp\na.png,0.5\nb.png,", mpp=None)


def test_one_image_cannot_be_in_two_cases_of_a_table(lab):
    lab.field("copy.png", content="a.png")
    with pytest.raises(TableError, match=r"row 3: copy\.png is the same image.*case A \(row 2\)"):
        lab.load_table("case_id,slide\nA,a.png\nB,copy.png")


def test_a_new_case_cannot_take_a_slide_from_an_old_one(lab, library):
    with pytest.raises(TableError, match=r"case A \(the library\)"):
        lab.load_table("case_id,slide\nC,a.png")


def test_a_moved_slide_is_found_again_by_importing_it(lab, library):
    moved = (lab.folder / "a.png").rename(lab.folder / "moved.png")
    lab.load_table("slide\nmoved.png", mpp=None)
    assert (library.slide(1).path, library.slide(1).case_id) == (moved, "A")
    assert sorted(proposed_slides(library)["A"]) == [1, 2]


def test_a_rescan_under_the_same_name_takes_the_old_slides_place(lab, library):
    lab.field("c.png", content="rescan")
    lab.load(lab.folder / "cases.csv")
    assert library.case("B").slide_ids == (4,)
    assert proposed_slides(library) == {"A": [1, 2], "B": [4]}


def test_without_a_case_id_a_new_image_under_an_old_name_is_a_new_case(lab):
    lab.load(lab.folder)
    lab.field("c.png", content="rescan")
    assert lab.load(lab.folder).added == 1
    assert lab.library.case("c").slide_ids == (3,)


@pytest.mark.parametrize(
    ("stain", "slides"),
    [("HE", [1, 2]), ("h & e", [1, 2]), ("Hematoxylin and eosin", [1, 2]), ("HER2", [1])],
)
def test_only_h_and_e_joins_a_path(lab, library, stain, slides):
    lab.load_table(f"case_id,slide,stain\nA,b.png,{stain}")
    assert library.case("A").slide_ids == (1, 2)
    assert proposed_slides(library)["A"] == slides


def test_an_undiagnosed_case_is_not_searched(lab):
    lab.load_table("slide,label\na.png,Polyp\nb.png,")
    assert [path.case.case_id for path in archive_paths(lab.library)] == ["a"]


def test_a_folders_subfolders_are_its_labels(lab):
    for name in ("Polyp/d.PNG", "Polyp/2024/e.jpg", "Polyp/._d.png", ".trash/f.png"):
        lab.field(f"set/{name}")
    lab.field("set/loose.png")
    (lab.folder / "set/Polyp/notes.txt").write_text("")
    assert lab.load(lab.folder / "set") == ImportSummary(3, 0, 3, undiagnosed=1)
    assert lab.labels() == {"d": ("Polyp",), "e": ("Polyp",), "loose": ()}


def test_files_with_one_name_stay_separate_cases_through_a_second_import(lab):
    lab.field("set/Normal/1.png")
    lab.field("set/Polyp/1.png")
    lab.load(lab.folder / "set")
    first = lab.labels()
    assert sorted(first.values()) == [("Normal",), ("Polyp",)]
    assert lab.load(lab.folder / "set").added == 0
    assert lab.labels() == first


@pytest.mark.parametrize("is_known", [False, True])
def test_one_image_under_two_labels_is_refused(lab, is_known):
    lab.field("set/Normal/1.png", content="same")
    if is_known:
        lab.load(lab.folder / "set")
    lab.field("set/Polyp/2.png", content="same")
    with pytest.raises(TableError, match=r"Polyp/2\.png: .*same image"):
        lab.load(lab.folder / "set")


@pytest.mark.parametrize(("name", "cause"), [("empty", "no slides"), ("gone", "does not exist")])
def test_a_source_with_nothing_in_it_says_so(lab, name, cause):
    (lab.folder / "empty").mkdir()
    with pytest.raises(TableError, match=cause):
        lab.load(lab.folder / name)


def test_bad_rows_are_left_out_only_when_asked_and_are_listed(lab):
    (lab.folder / "broken.png").write_text("not an image")
    lab.field("copy.png", content="a.png")
    table = "case_id,slide\nA,a\nB,gone\nC,broken\nD,copy\nE,b"
    with pytest.raises(TableError, match="3 problems"):
        lab.load_table(table, may_leave_out=lambda problem: problem.place == "row 3")
    assert not lab.root.exists()
    summary = lab.load_table(table, may_leave_out=lambda problem: True)
    assert [problem.place for problem in summary.left_out] == ["row 3", "row 4", "row 5"]
    assert proposed_slides(lab.library) == {"A": [1], "E": [2]}
    assert list(lab.labels()) == ["A", "E"]


def test_a_case_keeps_the_patient_and_label_of_a_row_whose_slide_is_left_out(lab):
    table = "case_id,patient_id,slide,label\nA,P,gone,Carcinoma\nA,,a,Polyp"
    lab.load_table(table, may_leave_out=lambda problem: True)
    case = lab.library.case("A")
    assert (case.patient_id, case.labels, case.slide_ids) == ("P", ("Carcinoma", "Polyp"), (1,))


def test_leaving_out_every_row_makes_no_library(lab):
    with pytest.raises(TableError, match="row 2"):
        lab.load_table("slide\ngone", may_leave_out=lambda problem: True)
    assert not lab.root.exists()


def test_one_patient_cannot_be_in_two_folds_of_a_table(lab):
    with pytest.raises(TableError, match=r"row 3: patient p is in fold 1 here.*0.*A \(row 2\)"):
        lab.load_table("case_id,patient_id,slide,fold\nA,P,a,0\nB,p,b,1")


@pytest.mark.parametrize("row", ["C,P,c,1", "B,P,b,", "B,P,b,1"])
def test_a_later_table_cannot_put_a_patient_in_a_second_fold(lab, row):
    lab.load_table("case_id,patient_id,slide,fold\nA,P,a,0\nB,Q,b,1")
    with pytest.raises(TableError, match=r"row 2: patient P .* case A \(the library\)"):
        lab.load_table(f"case_id,patient_id,slide,fold\n{row}", choices={"correct_patients": True})


def test_a_patient_changes_fold_with_all_of_their_cases_or_not_at_all(lab):
    header = "case_id,patient_id,slide,fold\n"
    lab.load_table(header + "A,P,a,0\nB,P,b,0")
    lab.load_table(header + "A,P,a,1\nB,P,gone,1\nC,Q,c,1", may_leave_out=lambda problem: True)
    assert [case.fold for case in lab.library.cases()] == ["0", "0", "1"]
    lab.load_table(header + "A,P,a,2\nB,P,b,2")
    assert [case.fold for case in lab.library.cases()] == ["2", "2", "1"]


def test_one_slide_cannot_be_under_two_patients(lab):
    with pytest.raises(TableError, match=r"row 3: .*patient_id Q here, but P"):
        lab.load_table("slide,patient_id\na,P\na,Q")
    lab.load_table("slide\na")
    lab.load_table("slide,patient_id\na,P")
    lab.field("copy.png", content="a.png")
    with pytest.raises(TableError, match=r"copy\.png is a slide of patient P in the library"):
        lab.load_table("slide,patient_id\ncopy,Q")
    lab.load_table("slide,patient_id\na,Q", choices={"correct_patients": True})
    assert lab.library.case("a").patient_id == "Q"


def test_a_column_is_one_however_its_header_is_spelled(lab):
    lab.load_table("slide,Site,site\na,Colon,\nb,,Colon")
    lab.load_table("slide,SITE\na,Rectum\nc,Ileum")
    columns = [case.columns for case in lab.library.cases()]
    assert columns == [{"Site": "Rectum"}, {"Site": "Colon"}, {"Site": "Ileum"}]
