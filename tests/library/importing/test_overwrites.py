"""What a later import may change. Case A (Polyp) has slides 1 and 2; B (Normal) has slide 3."""

import pytest
from shapely import box

from napari_shir.errors import LibraryError, TableError
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import Mark, Outline, View

DRY, CORRECT = {"dry_run": True}, {"correct_patients": True}
ON_1, ON_3 = View(1, 0, 0, 20, 20), View(3, 0, 0, 20, 20)


def read(library, view, *diagnosis, mark=None, **conclusion):
    path_id = library.paths.record(None, [view], "trainee", {view: Mark(label=mark)})
    library.paths.finish(path_id, Conclusion(diagnosis, **conclusion))
    return path_id


def files(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1,P1,a", "1,P2,b"),
        ("1,P1,a", "1,P2,a"),
        ("1,1,a", "1,2,a"),
        ("1,,a", "1,P2,b"),
        ("1,P1,a", "1,,b"),
        ("1,,a", "1,,b"),
    ],
)
def test_a_reused_case_id_never_gives_a_case_another_patient(lab, first, second):
    header = "case_id,patient_id,slide,label,report\n"
    lab.load_table(f"{header}{first},Polyp,A polyp.")
    before = lab.library.cases()
    with pytest.raises(TableError, match=r"row 2: case 1 has .* in the library.*id of its own"):
        lab.load_table(f"{header}{second},Carcinoma,A carcinoma.")
    table = f"{header}{second},Carcinoma,A carcinoma.\n2,P3,c,,"
    assert lab.load_table(table, may_leave_out=lambda problem: True).updated == 0
    assert lab.library.cases()[:1] == before
    assert lab.library.reports.text("1") == "A polyp."


def test_a_case_that_had_no_patient_can_be_given_one_and_more_slides(lab):
    lab.load_table("case_id,slide\n1,a")
    lab.load_table("case_id,slide,patient_id\n1,a,P")
    lab.load_table("case_id,slide,patient_id\n1,b,p")
    lab.load_table("case_id,slide\n1,b\n1,c")
    assert (lab.patients(), lab.library.case("1").slide_ids) == ({"1": "P"}, (1, 2, 3))


def test_rows_that_only_add_slides_need_not_name_the_patient_again(lab):
    lab.load_table("case_id,slide,patient_id,label\n1,a,P,Polyp")
    lab.load_table("case_id,slide,stain\n1,b,PAS")
    lab.load_table("case_id,slide,label\n1,c,polyp")
    assert (lab.patients(), lab.library.case("1").slide_ids) == ({"1": "P"}, (1, 2, 3))


def test_a_wrong_patient_is_corrected_on_request_but_other_slides_are_still_refused(lab):
    lab.load_table("case_id,slide,patient_id\n1,a,P")
    with pytest.raises(TableError, match="--correct-patients"):
        lab.load_table("case_id,slide,patient_id\n1,a,Q")
    summary = lab.load_table("case_id,slide,patient_id\n1,a,Q", choices=CORRECT)
    assert list(map(str, summary.overwrites)) == ["case 1, patient: P → Q"]
    with pytest.raises(TableError, match="with other slides"):
        lab.load_table("case_id,slide,patient_id\n1,b,R", choices=CORRECT)
    assert lab.patients() == {"1": "Q"}


def test_every_overwrite_is_listed_beforehand_and_afterwards(lab):
    header = "case_id,slide,label,report,fold,site,mpp,stain\n"
    lab.load_table(header + "A,a,Polyp,Small.,0,East,0.5,H&E\nB,b,Normal,,,,,\nC,c,,,,,,")
    lab.field("b.png", content="rescan")
    table = header + "A,a,Adenoma,Large.,1,West,0.25,PAS\nB,b,NORMAL,,,,,\nC,c,Polyp,,,,,"
    before = files(lab.root)
    foreseen = lab.load_table(table, choices=DRY)
    assert files(lab.root) == before
    assert [(c.case_id, c.subject, c.old, c.new) for c in foreseen.overwrites[:-1]] == [
        ("A", "label", ["Polyp"], ["Adenoma"]),
        ("A", "report", "Small.", "Large."),
        ("A", "fold", "0", "1"),
        ("A", "site", "East", "West"),
        ("A", "scale of a.png", 0.5, 0.25),
        ("A", "stain of a.png", "H&E", "PAS"),
    ]
    assert foreseen.overwrites[-1].subject == "rescan of b.png"
    assert lab.load_table(table).changes == foreseen.changes
    assert lab.load_table(table).changes == ()


def test_a_long_report_is_quoted_where_it_differs(lab):
    table = "case_id,report\nA," + "Sections show mucosa. " * 20
    lab.load_table(table + "No tumour.")
    (change,) = lab.load_table(table + "Invasive tumour.").overwrites
    assert [text.split(". ")[-1] for text in change.texts] == ["No tumour.", "Invasive tumour."]


def test_a_dry_run_makes_no_library_and_migrates_none(lab):
    assert lab.load(lab.folder, choices=DRY).added == 3
    assert not lab.root.exists()
    lab.load(lab.folder)
    lab.store_as_version_1()
    before = files(lab.root)
    assert lab.load(lab.folder, choices=DRY).updated == 3
    assert files(lab.root) == before


@pytest.mark.parametrize(
    "correct",
    [
        lambda library: library.set_case_labels("A", ["Carcinoma"]),
        lambda library: read(library, ON_1, "Carcinoma", set_case_diagnosis=True),
    ],
)
def test_a_readers_diagnosis_survives_the_old_table_unless_it_is_given_up(lab, library, correct):
    correct(library)
    summary = lab.load(lab.folder / "cases.csv")
    assert lab.labels()["A"] == ("Carcinoma",)
    assert [(kept.case_id, kept.old, kept.new) for kept in summary.kept] == [
        ("A", ["Carcinoma"], ["Polyp"])
    ]
    lab.load(lab.folder / "cases.csv", choices={"replace_corrections": True})
    assert lab.labels()["A"] == ("Polyp",)
    assert lab.load_table("case_id,slide,label\nA,a,Adenoma").kept == ()


def test_a_readers_report_and_a_withdrawn_diagnosis_survive(lab):
    lab.load_table(table := "case_id,label,report\nA,Polyp,Draft.")
    lab.library.reports.set_text("A", "Final.")
    lab.library.set_case_labels("A", [])
    summary = lab.load_table(table)
    assert (lab.library.reports.text("A"), lab.labels()) == ("Final.", {"A": ()})
    assert (len(summary.kept), summary.undiagnosed) == (2, 1)


def test_in_a_version_1_library_a_readings_correction_survives(lab, library):
    read(library, ON_1, "Carcinoma", set_case_diagnosis=True)
    read(library, ON_3, "Colitis")
    lab.store_as_version_1()
    lab.load_table("case_id,slide,label\nA,a,Polyp\nB,c,Adenoma")
    assert lab.labels() == {"A": ("Carcinoma",), "B": ("Adenoma",)}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("X,P,a,", "same image as a slide of case X"),
        ("A,Q,b,", "case A has patient Q in the library"),
        ("X,P,b,1", "patient P is in fold 0 here"),
    ],
)
def test_an_import_that_another_overtakes_is_refused(lab, other, cause):
    header = "case_id,patient_id,slide,fold\n"
    (table := lab.folder / "slow.csv").write_text(header + "A,P,a,0")
    after = []

    def overtake(stage, done, total):
        if stage == "Saving cases":
            lab.load_table(header + other)
            after.extend(lab.library.cases())

    with pytest.raises(TableError, match=cause):
        import_cases(lab.root, CaseSource(table, 0.5), overtake)
    assert lab.library.cases() == after


def test_two_folders_at_once_keep_their_namesakes_apart(lab):
    def overtake(stage, done, total):
        if stage == "Saving cases":
            lab.load(lab.field("second/Normal/1.png").parents[1])

    import_cases(lab.root, CaseSource(lab.field("first/Polyp/1.png").parents[1], 0.5), overtake)
    assert sorted(lab.labels().values()) == [("Normal",), ("Polyp",)]


def test_a_reading_makes_no_case_of_a_slide_that_an_import_has_taken(lab, library):
    view = View(library.add_slide(lab.field("d.png"), 0.5).id, 0, 0, 20, 20)
    path_id = library.paths.record(None, [view], "reader-1")
    lab.load_table("case_id,slide\nD,d")
    with pytest.raises(LibraryError, match="has become a slide of case D"):
        library.paths.finish(path_id, Conclusion(("X",), new_case=NewCase("N"), report="Mine."))
    assert (library.reports.text("D"), library.paths.get(path_id).finished) == (None, False)


def test_a_typed_guess_stays_with_its_path_until_someone_lists_it(library):
    path_id = read(library, ON_1, "poylp", mark="odd gland")
    path = library.paths.get(path_id)
    assert (path.diagnosis, path.marks[ON_1].label) == (("poylp",), "odd gland")
    assert library.label_list.names() == ["Normal", "Polyp"]
    library.label_list.add("Odd gland")
    read(library, ON_3, "Colitis", set_case_diagnosis=True)
    assert library.label_list.names() == ["Colitis", "Normal", "Odd gland", "Polyp"]
    library.label_list.remove("Odd gland")
    assert "Odd gland" not in library.label_list.names()
    assert library.paths.get(path_id).marks[ON_1].label == "Odd gland"


def test_a_typed_guess_does_not_end_a_merge(lab, library):
    library.label_list.rename("Polyp", "Normal")
    read(library, ON_3, "Polyp")
    lab.load(lab.folder / "cases.csv")
    assert (lab.labels()["A"], library.label_list.names()) == (("Normal",), ["Normal"])


def test_a_version_1_library_drops_only_typed_guesses_from_its_list(lab, library):
    path_id = read(library, ON_1, "poylp", "Ranked", "Stroma", "Normal", mark="odd gland")
    library.label_list.add("Unused")
    library.label_list.set_severity("Ranked", 1)
    library.outlines.change(1, [Outline(box(0, 0, 5, 5), "Stroma")])
    lab.store_as_version_1()
    migrated = Library(lab.root)
    assert migrated.label_list.names() == ["Ranked", "Normal", "Polyp", "Stroma", "Unused"]
    assert "poylp" in migrated.paths.get(path_id).diagnosis
