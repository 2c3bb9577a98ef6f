"""An export's cases meeting the library's: patients, labels, other imports, and undoing."""

from napari_shir.exchange import ExportOptions, export_paths, import_paths
from napari_shir.library import Library
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark, View
from readings import readings

NAMED = ExportOptions(keep_identifiers=True)


def export(library):
    export_paths(library, out := library.root.with_suffix(".json"), options=NAMED)
    return out


def test_a_namesake_with_no_stated_patient_does_not_become_the_librarys_patient(studio):
    theirs = studio.twin("theirs", "case_id,patient_id,slide\n1,,SECRET-a.png\n2,1,SECRET-b.png")
    theirs.paths.finish(theirs.paths.record(None, [View(1, 0, 0, 9, 9)], "r"), Conclusion())
    ours = studio.twin("ours", "case_id,slide,label\n1,SECRET-c.png,Own")
    own = ours.case("1")
    import_paths(ours.root, export(theirs), studio.folder)
    first, namesake, second = ours.cases()
    assert first == own
    assert namesake.patient_id == second.patient_id != own.patient_id


def test_a_slide_that_another_import_takes_meanwhile_stays_with_it(studio):
    def overtake(stage, done, total):
        if stage == "Saving":
            studio.twin("ours", "case_id,slide\nX,SECRET-a.png\nX,SECRET-b.png")

    root = studio.folder.parent / "ours"
    import_paths(root, export(studio.library), studio.folder, progress=overtake)
    assert Library(root).case("X").slide_ids == (1, 2)
    assert [path.case_id for path in readings(Library(root))] == ["X"]


def test_an_imported_guess_is_not_listed(studio):
    studio.library.paths.set_diagnosis(studio.path_id, ["poylp"])
    twin = studio.twin()
    listed = twin.label_list.names()
    import_paths(twin.root, export(studio.library))
    assert (readings(twin)[0].diagnosis, twin.label_list.names()) == (("poylp",), listed)


def test_an_import_under_a_merge_says_so_and_is_parted_with_it(studio):
    twin = studio.twin()
    twin.label_list.rename("Polyp", "Normal")
    notes = import_paths(twin.root, export(studio.library)).notes
    assert any(note.startswith("Polyp is stored as Normal") for note in notes)
    twin.history.undo(2)
    assert [mark.label for mark in readings(twin)[0].marks.values()] == ["Polyp"]
    assert twin.outlines.of(1)[0].label == "Polyp"


def test_an_import_of_paths_is_undone_but_for_a_path_that_was_edited(studio, tmp_path):
    file = export(studio.library)
    import_paths(root := tmp_path / "new", file)
    (library := Library(root)).history.undo()
    assert (library.cases(), library.slides(), library.paths.all()) == ([], [], [])
    import_paths(root, file)
    (path,) = readings(library)
    library.paths.revise(path.id, path.views, {path.views[0]: Mark(note="Mine")})
    library.history.undo()
    assert [mark.note for mark in readings(library)[0].marks.values()] == ["Mine"]
    assert "SECRET-B" not in [case.case_id for case in library.cases()]
