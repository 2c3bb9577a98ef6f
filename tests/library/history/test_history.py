"""Undoing. Case A (Polyp) has slides 1 and 2; case B (Normal) has slide 3."""

import random

import pytest
from shapely import box

from napari_shir.errors import LibraryError
from napari_shir.library.erasure.removal import remove_case
from napari_shir.library.importing.run import import_outlines
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark, Outline, View

ON_1, ON_2, ON_3 = (View(slide_id, 0, 0, 20, 20) for slide_id in (1, 2, 3))


def read(library, view, *diagnosis, mark=None, **conclusion):
    path_id = library.paths.record(None, [view], "reader-1", {view: Mark(label=mark)})
    library.paths.finish(path_id, Conclusion(diagnosis, **conclusion))
    return path_id


def holdings(library):
    cases, slides, paths = library.cases(), library.slides(), library.paths.all()
    return {
        "cases": cases,
        "reports": library.reports.texts(case.case_id for case in cases),
        "slides": slides,
        "proposed": {view for path in paths if path.origin == "proposed" for view in path.views},
        "readings": [path for path in paths if path.origin != "proposed"],
        "outlines": [library.outlines.of(slide.id) for slide in slides],
        "labels": library.label_list.all(),
    }


def test_undoing_an_import_puts_back_all_that_it_changed(lab, library):
    lab.load_table("case_id,slide,report,fold,site\nA,a,Small.,0,East")
    library.add_slide(lab.field("loose.png"), 0.5)
    before = holdings(library)
    lab.field("c.png", content="rescan")
    lab.field("d.png"), lab.field("e.png")
    summary = lab.load_table(
        "case_id,patient_id,slide,label,report,fold,site,organ,mpp,stain\n"
        "A,P,a,Adenoma,Large.,1,West,Colon,0.25,\nA,,b,,,,,,,PAS\nA,,d,,,,,,,\n"
        "B,,c,,,,,,,\nC,,e,New,,,,,,\nC,,loose,,,,,,2,"
    )
    assert holdings(library) != before
    undone = library.history.undo()
    assert (undone.entry.id, undone.kept) == (summary.history_id, ())
    assert holdings(library) == before
    assert [entry.undone for entry in library.history.entries()] == [True, False, False]
    with pytest.raises(LibraryError, match="undone already"):
        library.history.undo(summary.history_id)


@pytest.mark.parametrize(
    "work",
    [
        lambda lab: lab.library.paths.record(None, [ON_1], "reader-1"),
        lambda lab: lab.library.outlines.change(2, [Outline(box(0, 0, 5, 5))]),
        lambda lab: lab.library.set_case_labels("A", ["Polyp"]),
        lambda lab: lab.library.reports.correct("A", {"pT": "T2"}),
        lambda lab: lab.load_table("case_id,report\nA,A polyp."),
    ],
)
def test_an_added_case_with_later_work_stays_and_is_named(lab, library, work):
    work(lab)
    before = (library.case("A"), library.paths.of_case("A"), library.outlines.of(2))
    assert [change.case_id for change in library.history.undo(1).kept] == ["A"]
    assert (*library.cases(), library.paths.of_case("A"), library.outlines.of(2)) == before


def test_a_value_that_was_changed_since_stays(lab, library):
    wrong = lab.load_table("case_id,slide,label\nA,a,Wrong\nB,c,Wrong").history_id
    library.set_case_labels("A", ["Adenoma"])
    assert [change.case_id for change in library.history.undo(wrong).kept] == ["A"]
    assert lab.labels() == {"A": ("Adenoma",), "B": ("Normal",)}
    assert "Wrong" not in library.label_list.names()


def test_an_undo_that_could_put_nothing_back_is_refused(lab, library):
    library.set_case_labels("A", ["Adenoma"])
    library.set_case_labels("A", ["Carcinoma"])
    with pytest.raises(LibraryError, match="read or changed since"):
        library.history.undo(2)
    assert not any(entry.undone for entry in library.history.entries())


def test_a_rescan_that_has_been_read_stays_with_its_reading(lab, library):
    lab.field("c.png", content="rescan")
    lab.load_table("case_id,slide,label\nB,c,Colitis")
    path_id = read(library, View(4, 0, 0, 20, 20))
    library.history.undo()
    assert (library.case("B").slide_ids, lab.labels()["B"]) == ((4,), ("Normal",))
    assert library.paths.get(path_id).case_id == "B"


def test_an_undo_never_splits_a_patient_between_folds(lab):
    header = "case_id,patient_id,slide,fold\n"
    for row in ("A,P,a,0", "A,P,a,1", "B,P,b,1"):
        lab.load_table(header + row)
    with pytest.raises(LibraryError, match="two folds"):
        lab.library.history.undo(2)
    assert [case.fold for case in lab.library.cases()] == ["1", "1"]


def test_an_undone_diagnosis_keeps_its_reading_and_gives_the_case_back_to_the_table(lab, library):
    path_id = read(library, ON_1, "Carcinoma", set_case_diagnosis=True)
    (entry, _) = library.history.entries()
    assert entry.description == "Edited case A, label: Polyp → Carcinoma (reader-1)"
    library.history.undo()
    assert (lab.labels()["A"], library.paths.get(path_id).diagnosis) == (("Polyp",), ("Carcinoma",))
    lab.load_table("case_id,slide,label\nA,a,Adenoma")
    assert lab.labels()["A"] == ("Adenoma",)


def test_a_paths_replaced_diagnosis_can_be_undone(library):
    library.paths.set_diagnosis(path_id := read(library, ON_1, "Mine"), ["Polyp"])
    library.history.undo()
    assert library.paths.get(path_id).diagnosis == ("Mine",)


def test_undoing_a_merge_parts_the_labels_everywhere(lab, library):
    labels = library.label_list
    labels.set_severity("Polyp", 3)
    library.set_case_labels("B", ["Polyp", "Normal"])
    read(library, ON_1, "Polyp", mark="Polyp")
    read(library, ON_3, "Normal", mark="Normal")
    outlines = [Outline(box(0, 0, 5, 5), "Polyp"), Outline(box(0, 0, 7, 7), "Normal")]
    library.outlines.change(1, outlines)
    before, trained_at = holdings(library), labels.revision()
    labels.rename("Polyp", "Normal")
    merged_at = labels.revision()
    library.history.undo()
    assert holdings(library) == before
    assert labels.revision() != merged_at
    assert labels.renamed(["Polyp", "Normal"], trained_at) == ("Polyp", "Normal")
    lab.field("d.png")
    assert lab.load_table("case_id,slide,label\nD,d,Polyp").renamed == ()
    assert lab.labels()["D"] == ("Polyp",)


def test_an_import_under_a_merge_says_so_and_is_parted_with_it(lab, library):
    path_id = read(library, ON_1, mark="Polyp")
    library.label_list.rename("Polyp", "Normal")
    lab.field("d.png")
    for choices in ({"dry_run": True}, {}, {}):
        (renamed,) = lab.load_table("case_id,slide,label\nD,d,Polyp", choices=choices).renamed
        assert str(renamed).startswith("Polyp is stored as Normal")
    library.set_case_labels("A", ["Colitis"])
    library.paths.revise(path_id, [ON_2, ON_1], {ON_1: Mark(True, "Normal")})
    assert [change.case_id for change in library.history.undo(2).kept] == ["A"]
    assert lab.labels() == {"A": ("Colitis",), "B": ("Normal",), "D": ("Polyp",)}
    assert library.paths.get(path_id).marks == {ON_1: Mark(True, "Polyp")}
    library.history.undo()
    assert lab.labels()["A"] == ("Polyp",)


def test_undoing_a_merge_keeps_the_spelling_that_the_label_had(lab, library):
    library.label_list.rename("Polyp", "Normal")
    lab.field("d.png")
    lab.load_table("case_id,slide,label\nD,d,POLYP")
    undone = library.history.undo(2)
    assert lab.labels() == {"A": ("Polyp",), "B": ("Normal",), "D": ("Polyp",)}
    assert [change.case_id for change in undone.restored] == ["A", "D"]


def test_imported_outlines_tell_of_a_merge_and_can_be_undone(library):
    library.label_list.rename("Polyp", "Normal")
    (renamed,) = import_outlines(library, 1, [Outline(box(0, 0, 5, 5), "Polyp")], "a.geojson")
    assert (renamed.stored_as, library.outlines.of(1)[0].label) == ("Normal", "Normal")
    library.history.undo()
    assert library.outlines.of(1) == []


@pytest.mark.parametrize("is_typed", [False, True])
def test_after_an_undone_renaming_models_follow_and_tables_do_not(lab, library, is_typed):
    labels = library.label_list
    read(library, ON_3, "Adenoma" if is_typed else "Normal")
    before = holdings(library)
    labels.rename("Polyp", "Adenoma")
    assert labels.names() == ["Adenoma", "Normal"]
    trained_at = labels.revision()
    library.history.undo()
    assert holdings(library) == before
    assert labels.renamed(["Polyp"], 0) == labels.renamed(["Adenoma"], trained_at) == ("Polyp",)
    lab.load_table("case_id,slide,label\nB,c,Adenoma")
    assert lab.labels()["B"] == ("Adenoma",)


def test_a_merge_waits_for_a_later_renaming_of_its_label_to_be_undone(lab, library):
    library.label_list.rename("Polyp", "Normal")
    library.label_list.rename("Normal", "Benign")
    with pytest.raises(LibraryError, match="Undo that first: it is change 3"):
        library.history.undo(2)
    library.history.undo()
    library.history.undo()
    assert lab.labels() == {"A": ("Polyp",), "B": ("Normal",)}


@pytest.mark.parametrize("seed", range(4))
def test_any_changes_are_undone_newest_first(lab, library, seed):
    chance, names = random.Random(seed), ["Polyp", "Normal", "Adenoma", "Colitis"]
    read(library, ON_1, "Polyp", mark="Normal")

    def load():
        case = chance.choice("ABCD")
        slide = {"A": "a", "B": "c"}.get(case) or lab.field(f"{case}{chance.randrange(2)}.png").name
        cells = [case, slide, chance.choice(names), *(f"{chance.randrange(1, 3)}" for _ in "123")]
        choices = {"replace_corrections": chance.random() < 0.5}
        header = "patient_id,case_id,slide,label,report,site,mpp\n"
        lab.load_table(header + ",".join([case, *cells]), choices=choices)

    def edit():
        case, labels = library.case(chance.choice("AB")), chance.sample(names, chance.randrange(3))
        if set(labels) != set(case.labels):
            library.set_case_labels(case.case_id, labels)

    def rename():
        library.label_list.rename(chance.choice(library.label_list.names()), chance.choice(names))

    def state():
        return holdings(library) | {"labels": library.labels()}

    before = {}
    for _ in range(14):
        found = state()
        chance.choice([load, load, edit, rename])()
        before.setdefault(library.history.entries(1)[0].id, found)
    before.pop(1, None)
    for entry_id in reversed(before):
        assert library.history.undo(entry_id).kept == ()
        assert state() == before[entry_id]


def test_a_removed_cases_history_goes_with_it(lab, library):
    (table := lab.folder / "SECRET.csv").write_text(
        "case_id,patient_id,report\nSECRET,SECRET,SECRET"
    )
    lab.load(table)
    library.reports.set_text("SECRET", "Amended.")
    library.set_case_labels("SECRET", ["Polyp"])
    library.label_list.rename("Polyp", "Normal")
    remove_case(library, "SECRET")
    assert b"SECRET" not in (library.root / "library.sqlite").read_bytes()
    assert [entry.kind for entry in library.history.entries()] == ["merge", "import"]
    library.history.undo()
    assert lab.labels() == {"A": ("Polyp",), "B": ("Normal",)}


def test_a_large_imports_history_is_small_and_importing_it_again_adds_none(lab):
    table = "case_id,label,report\n" + "".join(f"{n},Polyp,{'word ' * 50}\n" for n in range(2000))
    for _ in range(2):
        lab.load_table(table)
    library, file = lab.library, lab.root / "library.sqlite"
    assert [entry.change_count for entry in library.history.entries()] == [2000]
    with library.catalogue.write() as db:
        db.execute("DELETE FROM history_values")
        free = db.execute("SELECT * FROM pragma_freelist_count, pragma_page_size").fetchone()
    assert 0 < free[0] * free[1] < 2000 * 100 < file.stat().st_size
