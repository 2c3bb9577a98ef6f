import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from napari_shir.errors import ShirError
from napari_shir.exchange import ExportOptions, export_paths, import_paths
from napari_shir.exchange.document import read_document
from napari_shir.exchange.tables import write_table
from napari_shir.library import Library
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Confidence, Journal, Mark, Origin, View
from readings import TABLE, dump, places, readings

FIXTURE = Path(__file__).parents[1] / "fixtures" / "paths-v1.json"
NAMED = ExportOptions(keep_identifiers=True)


def export(studio, name="a.json", options=ExportOptions()):  # noqa: B008  (frozen)
    export_paths(studio.library, out := studio.folder.parent / name, options=options)
    return out


def test_everything_comes_back_in_a_library_of_the_same_table(studio):
    twin = studio.twin()
    import_paths(twin.root, export(studio, options=NAMED))
    (path,) = readings(twin)
    assert path == replace(studio.path, id=path.id, origin=Origin.IMPORTED)
    assert twin.journal.of(path.id) == studio.library.journal.of(studio.path_id)
    assert twin.outlines.of(1) == studio.library.outlines.of(1)
    assert twin.case("SECRET-A").labels == ("Polyp",) != path.diagnosis


@pytest.mark.parametrize("name", ["a.json", "a.csv", "crops"])
def test_slides_are_found_by_content_and_a_second_import_adds_nothing(studio, name):
    file = export(studio, name)
    header, *lines = TABLE.replace("SECRET-A", "other").splitlines()
    twin = studio.twin(table="\n".join([header, *reversed(lines)]))
    assert import_paths(twin.root, file).views == 2
    (path,) = readings(twin)
    assert places(twin, path) == places(studio.library, studio.path)
    assert (path.case_id, path.marks) == ("other", {path.views[1]: Mark(True, "Polyp")})
    for library in (twin, studio.library):
        before = dump(library)
        assert import_paths(library.root, file).summary == "Added nothing."
        assert dump(library) == before


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_a_confidence_and_an_amendment_travel_without_their_date(studio, name):
    paths = studio.library.paths
    path_id = paths.record(None, studio.path.views, "trainee", blinded=True)
    paths.finish(path_id, Conclusion(("Ulcer",), confidence=Confidence.FAIRLY_SURE))
    paths.amend(path_id, Conclusion(("Normal", "Polyp")))
    import_paths((twin := studio.twin()).root, export(studio, name))
    path = readings(twin)[-1]
    assert (path.diagnosis, path.confidence) == (("Ulcer",), Confidence.FAIRLY_SURE)
    assert path.amended_diagnosis == ("Normal", "Polyp")
    own = paths.get(path_id)
    assert path.amended_at - path.finished_at == own.amended_at - own.finished_at
    assert path.amended_at < own.amended_at


def test_a_table_from_before_there_were_confidences_is_imported(studio):
    file, later = export(studio, "a.csv"), {"confidence", "amended_at", "amended_diagnosis"}
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    write_table(({name: row[name] for name in row.keys() - later} for row in rows[:1]), file)
    assert import_paths(studio.twin().root, file).paths == 1


def test_a_verdicts_pseudonym_becomes_the_librarys_own_case(studio):
    twin = studio.twin()
    import_paths(twin.root, export(studio))
    assert twin.journal.of(readings(twin)[0].id).verdicts[0].case_id == "SECRET-C"


def test_a_new_library_gets_the_cases_from_a_folder_of_renamed_slides(studio, tmp_path):
    file = export(studio)
    for number, slide in enumerate(sorted(studio.folder.glob("*.png"))):
        slide.rename(studio.folder / f"{9 - number}.png")
    outcome = import_paths(tmp_path / "new", file, studio.folder)
    assert outcome.summary == "Added 3 cases, 1 path, 2 views, 1 outline."
    new = Library(tmp_path / "new")
    cases = {case.labels: case for case in new.cases()}
    assert cases.keys() == {case.labels for case in studio.library.cases()}
    assert cases["Polyp",].patient_id == cases["Normal",].patient_id
    assert len({case.patient_id for case in cases.values()}) == 2
    assert sorted(path.is_proposed for path in archive_paths(new)) == [False, True, True, True]
    before = dump(new)
    import_paths(new.root, file, studio.folder)
    assert dump(new) == before


def test_kept_locations_serve_an_empty_library_only(studio, tmp_path):
    file = export(studio, options=NAMED)
    import_paths(tmp_path / "new", file)
    assert Library(tmp_path / "new").cases() == studio.library.cases()
    partial = studio.twin(table="case_id,slide\nX,SECRET-a.png")
    outcome = import_paths(partial.root, file)
    assert outcome.missing_slides == ("SECRET-b.png", "SECRET-c.png", "SECRET-d.png")
    assert "Left out: 1 path on slides that were not found." in outcome.notes
    assert (len(partial.cases()), readings(partial)) == (1, [])


def test_new_cases_neither_swallow_a_namesake_nor_split_a_patient(studio):
    twin = studio.twin(table="case_id,patient_id,slide,label\nSECRET-C,mine,SECRET-c.png,Own")
    outcome = import_paths(twin.root, export(studio, options=NAMED), studio.folder)
    own = twin.case("SECRET-C")
    assert (own.labels, len(own.slide_ids), len(twin.cases())) == (("Own",), 1, 3)
    assert twin.case("SECRET-A").patient_id == "mine"
    assert "Labelled otherwise in the export, and left as they are: SECRET-C." in outcome.notes


def test_an_undiagnosed_case_takes_the_cases_label_and_not_the_readers(studio):
    twin = studio.twin(table="case_id,slide\nX,SECRET-a.png\nX,SECRET-b.png\nY,SECRET-c.png")
    import_paths(twin.root, export(studio))
    assert [case.labels for case in twin.cases()] == [("Polyp",), ()]


def test_a_path_is_not_laid_across_two_cases(studio):
    twin = studio.twin(table="slide\nSECRET-a.png\nSECRET-b.png")
    assert "different cases" in import_paths(twin.root, export(studio)).notes[0]
    assert readings(twin) == []


def test_a_later_export_completes_an_open_reading_and_json_completes_csv(studio):
    library, twin, first = studio.library, studio.twin(), View(3, 0, 0, 50, 50)
    path_id = library.paths.record(None, [first], "trainee")
    import_paths(twin.root, export(studio, "a.csv"))
    assert [path.finished for path in readings(twin)] == [True, False]
    library.paths.record(path_id, [first, View(3, 90, 90, 50, 50)], "trainee")
    library.paths.finish(path_id, Conclusion(("Normal",)))
    import_paths(twin.root, export(studio))
    earlier, later = readings(twin)
    assert (later.finished, len(later.views)) == (True, 2)
    assert len(twin.journal.of(earlier.id).camera) == 4


def test_a_csv_that_a_spreadsheet_sorted_and_saved_gives_the_same_path(studio):
    file = export(studio, "a.csv", NAMED)
    with file.open(newline="", encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    spelled = {"0.5": "0,5", "20.0": "20", "true": "TRUE", "false": "FALSE"}
    with file.open("w", newline="", encoding="utf-16") as stream:
        saved = [[spelled.get(cell, cell) for cell in row] for row in reversed(rows)]
        csv.writer(stream, delimiter=";").writerows([["My paths"], [], header, *saved])
    import_paths((twin := studio.twin()).root, file)
    (path,) = readings(twin)
    assert path == replace(studio.path, id=path.id, origin=Origin.IMPORTED)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: d.update(version=2, paths="another shape"), "newer napari-shir"),
        (lambda d: d.pop("format"), "not an export"),
        (lambda d: d["paths"][0]["views"][0].update(width=0), "paths.0.views.0.width"),
        (lambda d: d["paths"][0]["views"][0].update(x=5000), "lies on no listed slide"),
        (lambda d: d["paths"][0]["camera"][0].update(time_s=float("nan")), "finite"),
        (lambda d: d["cases"].pop(), "is not listed"),
    ],
)
def test_a_bad_or_newer_export_is_refused_and_changes_nothing(studio, spoil, cause):
    file, twin = export(studio), studio.twin()
    spoil(content := json.loads(file.read_text()))
    file.write_text(json.dumps(content))
    before = dump(twin)
    with pytest.raises(ShirError, match=cause):
        import_paths(twin.root, file)
    assert dump(twin) == before


def test_no_library_is_made_when_no_slide_is_found(studio, tmp_path):
    with pytest.raises(ShirError, match="None of the export's slides"):
        import_paths(tmp_path / "new", export(studio))
    assert not (tmp_path / "new").exists()


def test_the_first_formats_export_still_imports(tmp_path):
    """The fixture is never written again. Its slides are listed by their fingerprints alone."""
    library = Library(tmp_path / "new")
    with library.catalogue.write() as db:
        db.executemany(
            "INSERT INTO slides (fingerprint, location, width, height, mpp, stain) "
            "VALUES (?, '', 400, 300, 0.5, 'H&E')",
            [(slide.fingerprint,) for slide in read_document(FIXTURE).slides],
        )
    import_paths(library.root, FIXTURE)
    (path,) = readings(library)
    assert [(view.slide_id, view.x, view.y) for view in path.views] == [(1, 0, 0), (2, 100, 50)]
    assert (path.diagnosis, path.blinded) == (("Normal",), True)
    assert list(path.marks.values()) == [Mark(True, "Polyp")]
    journal = library.journal.of(path.id)
    assert (len(journal.camera), len(journal.showings), journal.verdicts[0].useful) == (4, 1, False)
    assert len(library.outlines.of(1)[0].polygon.interiors) == 1


def test_a_verdict_follows_the_corrected_scale_of_a_slide_that_the_path_never_visits(studio):
    (verdict,) = studio.library.journal.of(studio.path_id).verdicts
    verdict = replace(verdict, view=replace(verdict.view, magnification=20))
    studio.library.journal.extend(studio.path_id, Journal(verdicts=(verdict,)))
    twin = studio.twin()
    with twin.catalogue.write() as db:
        db.execute("UPDATE slides SET mpp = 1 WHERE id = ?", (verdict.view.slide_id,))
    import_paths(twin.root, export(studio, options=NAMED))
    assert twin.journal.of(readings(twin)[0].id).verdicts[0].view.magnification == 10
