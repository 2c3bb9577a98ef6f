"""An engine follows the archive: cases that arrive, labels that change, and removals."""

import shutil

import numpy as np
import pytest

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Engine, Library, View
from napari_shir.engine import index_updater
from napari_shir.errors import ModelError
from napari_shir.library import CaseSource, ImportOptions, import_cases
from napari_shir.library.embeddings.tissue_store import tissue_stores
from napari_shir.library.erasure.removal import remove_case
from reporting import prostate_report, write_prostate_table, write_table


@pytest.fixture
def library(trained_library):
    return trained_library


@pytest.fixture
def path(library, cohort):
    return [View(library.add_slide(cohort.unseen).id, 224, 224, 448, 448)]


@pytest.fixture
def no_backlog_is_small(monkeypatch):
    monkeypatch.setattr(index_updater, "SMALL_BACKLOG_TILES", 0)


def add_cases(library, cohort, folder, count, label=CARCINOMA):
    """Copies of one slide, each made another by a byte at its end."""
    (folder / "new" / label).mkdir(parents=True)
    files = [folder / "new" / label / f"new{number}.tiff" for number in range(count)]
    for number, file in enumerate(files):
        file.write_bytes(cohort.table.with_name("C3.tiff").read_bytes() + bytes([number]))
    import_cases(library.root, CaseSource(folder / "new"))
    return files


def found(engine, path):
    return {match.case_id: match for match in engine.recommend(path, top=100).matches}


@pytest.mark.usefixtures("no_backlog_is_small")
def test_large_backlog_arrives_in_batches_while_another_engine_indexes(
    library, path, cohort, tmp_path
):
    add_cases(library, cohort, tmp_path, 8)
    serving, seen = Engine(library, defers_backlog=True), []
    status = serving.prepare()
    assert (status.ready, status.searchable_cases) == (True, 12)
    assert (status.pending_cases, status.unindexed_cases) == (20, 8)  # it has been outgrown
    assert "8 cases are not indexed yet" in serving.recommend(path).notes[0]
    assert "8 cases are not indexed yet" in serving.similar_regions(path[0]).notes[0]
    carcinomas = [m for m in found(serving, path).values() if m.labels == (CARCINOMA,)]
    assert [match.resemblance is None for match in carcinomas] == [False] * 6 + [True] * 8
    assert all(match.view for match in carcinomas)

    def ask_meanwhile(stage, done, total):
        if not done:  # it holds the index's lock
            paired = serving.similar_regions(path[0], top=99).matches
            seen.append((len(paired), serving.status().unindexed_cases))

    Engine(library, ask_meanwhile).index()
    assert all(matches + unindexed <= 20 for matches, unindexed in seen)
    assert seen[0][0] == 12
    assert (serving.status().searchable_cases, serving.status().pending_cases) == (20, 0)
    assert serving.recommend(path).notes == []


def test_small_backlog_is_encoded_while_another_run_holds_the_index(
    library, path, cohort, tmp_path, monkeypatch
):
    monkeypatch.setattr(index_updater, "SMALL_BACKLOG_TILES", 8)
    add_cases(library, cohort, tmp_path, 3)
    engine, [store] = Engine(library, defers_backlog=True), tissue_stores(library)
    with store.writing():
        matches = found(engine, path)
    assert matches["new2"].score == pytest.approx(matches["C3"].score, abs=1e-3)
    assert engine.status().pending_cases == 1
    assert matches["new0"].resemblance is None  # the newest come first


def test_library_without_a_tissue_index_answers_at_once_and_then_as_if_built_first(
    library, path, monkeypatch
):
    expected = {key: match.score for key, match in found(Engine(library), path).items()}
    shutil.rmtree(library.features_folder)
    monkeypatch.setattr(index_updater, "SMALL_BACKLOG_TILES", 24)
    serving = Engine(library, defers_backlog=True)
    result = serving.recommend(path, top=12)
    assert (len(result.matches), result.differential[0].label) == (12, CARCINOMA)
    assert sum(match.resemblance is not None for match in result.matches) == 6
    assert serving.status().pending_cases == 12

    stages = set()
    assert Engine(library, lambda stage, *_: stages.add(stage)).recommend(path).notes == []
    assert stages
    assert {key: match.score for key, match in found(serving, path).items()} == expected
    assert serving.status().pending_cases == 0


def test_engine_goes_on_when_its_index_is_deleted(library, path):
    engine = Engine(library)
    before = engine.recommend(path)
    shutil.rmtree(library.features_folder)
    assert engine.recommend(path) == before


@pytest.mark.usefixtures("no_backlog_is_small")
def test_unreadable_slide_does_not_stay_pending_and_is_found_when_it_returns(
    library, path, cohort, tmp_path
):
    [file] = add_cases(library, cohort, tmp_path, 1)
    away = file.rename(tmp_path / "away")
    serving = Engine(library, defers_backlog=True)
    assert serving.prepare().pending_cases == 1
    Engine(library).index()
    status = serving.status()
    assert (status.pending_cases, status.searchable_cases) == (0, 12)
    assert "new0.tiff does not exist" in status.problems[0]
    assert "new0" not in found(serving, path)
    away.rename(file)
    Engine(library).index()
    assert "new0" in found(serving, path)
    assert (serving.status().problems, serving.status().searchable_cases) == ([], 13)


@pytest.mark.usefixtures("no_backlog_is_small")
def test_slide_that_has_come_back_is_pending_again_for_a_new_engine(library, cohort, tmp_path):
    [file] = add_cases(library, cohort, tmp_path, 1)
    away = file.rename(tmp_path / "away")
    assert Engine(library).index().problems
    away.rename(file)
    status = Engine(library, defers_backlog=True).prepare()
    assert (status.pending_cases > 0, status.problems) == (True, [])


def test_prefetch_that_indexes_a_new_case_leaves_no_activity(library, path, cohort, tmp_path):
    engine = Engine(library)
    add_cases(library, cohort, tmp_path, 1)
    engine.prefetch(path, wait=True)
    assert (engine.status().searchable_cases, engine.status().activity) == (13, None)


def test_corrected_patient_is_left_out_at_once(library, cohort, tmp_path):
    engine = Engine(library, defers_backlog=True)
    own = View(library.case("C0").slide_ids[0], 0, 0, SLIDE_PX, SLIDE_PX)

    def left_out():
        regions = {match.case_id for match in engine.similar_regions(own, top=99).matches}
        assert regions == found(engine, [own]).keys()
        return {case.case_id for case in library.cases()} - regions

    assert left_out() == {"C0", "C1"}
    rows = [
        (case_id, patient, cohort.table.with_name(f"{case_id}.tiff"))
        for case_id, patient in (("C1", "Q"), ("N2", "p"))
    ]
    table = write_table(tmp_path / "cases.csv", ("case_id", "patient_id", "slide"), rows)
    import_cases(library.root, CaseSource(table), options=ImportOptions(correct_patients=True))
    assert left_out() == {"C0", "N2"}


def test_catalogue_restored_from_a_backup_is_followed(library, path, tmp_path):
    engine, file = Engine(library), library.root / "library.sqlite"
    backup = shutil.copy(file, tmp_path / "backup")
    remove_case(library, "C2")
    assert "C2" not in found(engine, path)
    shutil.copy(backup, file)
    assert "C2" in found(engine, path)


def test_catalogue_restored_and_then_changed_is_followed(library, path, tmp_path):
    engine, file = Engine(library), library.root / "library.sqlite"
    backup = shutil.copy(file, tmp_path / "backup")
    library.set_case_labels("C2", [NORMAL])
    assert found(engine, path)["C2"].labels == (NORMAL,)
    shutil.copy(backup, file)
    library.set_case_labels("N2", [CARCINOMA])
    matches = found(engine, path)
    assert matches["C2"].labels == matches["N2"].labels == (CARCINOMA,)


def test_library_deleted_and_imported_anew_is_followed(tmp_path):
    def import_anew(case_id):
        shutil.rmtree(root, ignore_errors=True)
        rows = [(case_id, "Polyp", "A synthetic polyp.")]
        table = write_table(tmp_path / "cases.csv", ("case_id", "label", "report"), rows)
        import_cases(root, CaseSource(table))

    root = tmp_path / "library"
    import_anew("A")
    engine = Engine(Library(root))
    assert [match.case_id for match in engine.recommend(text="polyp").matches] == ["A"]
    import_anew("B")
    assert [match.case_id for match in engine.recommend(text="polyp").matches] == ["B"]


def test_renamed_label_is_served_under_its_new_name(library, path):
    engine = Engine(library)
    before = engine.recommend(path)
    library.label_list.rename(CARCINOMA, "Tumour")
    after = engine.recommend(path)
    assert [(m.case_id, m.score) for m in after.matches] == [
        (m.case_id, m.score) for m in before.matches
    ]
    assert (after.differential[0].label, after.notes) == ("Tumour", [])
    assert after.differential[0].share == before.differential[0].share
    assert set(engine.status().labels) == {"Tumour", NORMAL}
    assert engine.evidence(path[0].slide_id, "tumour", path).label == "Tumour"
    with pytest.raises(ModelError, match=r"It knows.*Tumour"):
        engine.evidence(path[0].slide_id, CARCINOMA, path)


def test_merged_labels_are_one_diagnosis_in_which_looks_decide(library, path):
    engine, slide_id = Engine(library), path[0].slide_id
    maps = [engine.evidence(slide_id, label, path).values for label in (CARCINOMA, NORMAL)]
    library.label_list.rename(CARCINOMA, NORMAL)
    result = engine.recommend(path, top=12)
    assert [(d.label, d.share) for d in result.differential] == [(NORMAL, pytest.approx(1))]
    assert min(match.score for match in result.matches) > 0.88 - 0.12
    assert (engine.evidence(slide_id, NORMAL, path).values >= np.maximum(*maps)).all()
    assert len(engine.similar_regions(path[0]).matches) == 10


def test_text_model_sums_the_shares_of_merged_labels(tmp_path):
    import_cases(tmp_path / "library", CaseSource(write_prostate_table(tmp_path / "cases.csv")))
    engine = Engine(library := Library(tmp_path / "library"))
    engine.train()

    def shares():
        return {
            d.label: d.share for d in engine.recommend(text=prostate_report(100, 5, 4)).differential
        }

    before = shares()
    library.label_list.rename("Gleason 9", "High")
    library.label_list.rename("Gleason 7", "High")
    high = before["Gleason 9"] + before["Gleason 7"]
    assert shares() == pytest.approx({"High": high, "Gleason 6": before["Gleason 6"]}, abs=1e-3)
