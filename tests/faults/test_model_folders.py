"""A model's folder tells nothing of a case, whichever version wrote it."""

import hashlib
import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import mishaps
from mishaps import apart, as_a_user, contents, killed_after, on_posix, outcome, read_only, start
from napari_shir import Engine, Library, View
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.erasure.removal import remove_case
from napari_shir.library.models.store import delete_model, stored_models
from napari_shir.reports.analysis import term_id
from napari_shir.upkeep import check_library
from reporting import prostate_report, write_table

SLIDES, REPORTS = "20261231-104524-quick-694d", "20261231-104539-reports-e772"
CASES = [f"case-{number}" for number in range(6)]


def digest(*parts):
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The library of format 1, never opened. Its three carcinomas are made one patient's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with tarfile.open(Path(__file__).parents[1] / "fixtures/library-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "archive" / "library.sqlite")) as db, db:
        db.execute("UPDATE cases SET patient_id = 'Ames' WHERE id > 'case-2'")
    return tmp_path / "archive"


def edit_card(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def leaks(root):
    """Digests in any card, and the word that only one patient's reports have."""
    cards = [file.read_text() for file in root.rglob("*model.json")]
    found = [key for card in cards for key in re.findall(r'"[0-9a-f]{16}"', card)]
    for file in root.rglob("text-model.safetensors"):
        found += ["a word"] * (term_id("adenocarcinoma") in load_file(file)["terms"])
    return found


def listed(library, model=SLIDES):
    from napari_shir.library.models.learned_cases import model_cases

    return model_cases(library.catalogue, model)


def note_on(library, slide_id):
    result = Engine(library).recommend([View(slide_id, 0, 0, 256, 256)])
    return result.notes[0] if result.differential[0].share is None else "shares"


def test_new_models_name_no_case_and_keep_no_word_of_one_patient(library, tmp_path):
    rows = [
        (f"G{n}", f"P{n // 2}", f"Gleason {6 + n // 12}", prostate_report(n, 3, 3 + n // 12))
        for n in range(24)
    ]
    rows[:2] = [(*row[:3], f"Mr Quillfeather, S24-81937. {row[3]}") for row in rows[:2]]
    header = ("case_id", "patient_id", "label", "report")
    import_cases(library.root, CaseSource(write_table(tmp_path / "t.csv", header, rows)))
    report = mishaps.train(library.root)
    folders = [library.models_folder / name for name in (report.model, report.reports.model)]
    cards = "".join(file.read_text() for folder in folders for file in folder.glob("*model.json"))
    assert not re.findall(r"[0-9a-f]{16}\"|case-\d|G\d", cards)
    terms = load_file(folders[1] / "text-model.safetensors")["terms"]
    words = ("quillfeather", "81937", "s24 81937", "prostate")
    assert [word for word in words if term_id(word) in terms] == ["prostate"]


def test_opening_moves_what_released_models_tell_into_the_catalogue(released):
    held = digest("case-1", "Synthetic normal")
    edit_card(
        released / "models" / SLIDES / "model.json",
        tuned={"labels": ["Synthetic normal"], "archive_cases": 6, "patients": [digest("ames")]},
        validation={
            "metrics": {"MAP": 0.5},
            "average_precision": {held: 0.5},
            "precision_at_5": {held: 0.4},
        },
    )
    edit_card(released / "models" / REPORTS / "text-model.json", average_precision={held: 0.25})
    shutil.copytree(released / "models" / SLIDES, released / "models" / "not-in-use")
    shutil.copytree(released / "models" / REPORTS, released / "evaluations/a/models/fold-1")
    with closing(sqlite3.connect(released / "library.sqlite")) as db, db:
        db.execute("DELETE FROM case_labels WHERE case_id = 'case-5'")  # since it was trained
    assert len(leaks(released)) == 22

    library = Library(released)
    assert leaks(released) == []
    cases = listed(library)
    assert (sorted(cases.by_id), cases.is_complete) == (CASES, True)
    assert listed(library, "not-in-use") == cases
    assert [key for key in CASES if cases.by_id[key].is_tuned_on] == CASES[3:]
    assert cases.by_id["case-1"].scores == {"MAP": 0.5, "P@5": 0.4}
    assert cases.by_id["case-5"].labels == ("Synthetic carcinoma",)
    assert listed(library, REPORTS).by_id["case-1"].scores == {"MAP": 0.25}
    weights = load_file(released / "models" / REPORTS / "text-model.safetensors")
    assert term_id("benign") in weights["terms"]


@on_posix
@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("napari_shir.library.models.migration.save_model_cases", 1),
        ("napari_shir.library.models.migration.save_file", 1),
        *(("pathlib.Path.replace", call) for call in (1, 2, 3)),
    ],
)
def test_a_killed_migration_is_finished_by_the_next_opening(released, function, call):
    assert apart(killed_after, function, call, mishaps.index, released) is None
    library = Library(released)
    assert leaks(released) == []
    assert sorted(listed(library).by_id) == CASES
    assert {finding.part for finding in check_library(released).findings} <= {"leftovers"}


@on_posix
def test_processes_that_open_at_once_all_succeed(released, tmp_path):
    started = [start(mishaps.ranking, released, tmp_path / "slides" / "0.png") for _ in range(3)]
    assert [len(outcome(*own)) for own in started] == [5] * 3
    assert leaks(released) == []
    assert sorted(listed(Library(released)).by_id) == CASES


def test_a_released_model_that_is_put_in_later_is_migrated_too(released, tmp_path):
    aside = shutil.move(released / "models", tmp_path / "aside")
    Library(released)
    shutil.move(aside, released / "models")
    assert "was trained on this patient" in note_on(Library(released), 1)
    assert leaks(released) == []


@on_posix
def test_a_read_only_library_is_cautious_and_its_backup_tells_nothing(released, tmp_path):
    before = contents(released)
    with read_only(released):
        assert "may have been trained" in as_a_user(note_on, as_a_user(Library, released), 1)
        as_a_user(mishaps.back_up, released, tmp_path / "copy")
    assert contents(released) == before
    assert leaks(tmp_path / "copy") == []


def test_a_model_from_elsewhere_may_have_learned_any_diagnosed_case(library):
    shutil.copytree(library.models_folder / SLIDES, library.models_folder / "theirs")
    mishaps.switch(library.root, "theirs")
    library.set_case_labels("case-1", [])
    assert "may have been trained on this patient" in note_on(library, 1)
    assert note_on(library, 2) == "shares"


def test_the_list_goes_with_a_removed_case_and_with_a_deleted_model(library, lab):
    remove_case(library, "case-0")
    assert sorted(listed(library).by_id) == CASES[1:]
    rows = [("again", lab / "slides" / "0.png", "Synthetic benign")]
    table = write_table(lab / "t.csv", ("case_id", "slide", "label"), rows)
    import_cases(library.root, CaseSource(table, 1))
    assert "may have been trained" in note_on(library, library.case("again").slide_ids[0])

    mishaps.switch(library.root, "untrained")
    delete_model(library, SLIDES)
    assert not listed(library).by_id


@pytest.mark.parametrize("action", ["train", "switch"])
def test_a_model_cannot_be_deleted_while_it_is_being_put_in_use(unindexed, action, monkeypatch):
    from napari_shir.errors import ModelError
    from napari_shir.library.models.store import put_in_use
    from napari_shir.progress import no_progress
    from napari_shir.training.job import TrainOptions, train
    from napari_shir.training.switching import switch_to

    library, refusals = unindexed, []
    shutil.copytree(library.models_folder / SLIDES, library.models_folder / "other")

    def delete_it_first(library, *chosen):
        with pytest.raises(ModelError, match="is being put in use"):
            delete_model(library, chosen[0].name)
        refusals.append(chosen[0].name)
        put_in_use(library, *chosen)

    if action == "train":
        delete_model(library, "other")
        monkeypatch.setattr("napari_shir.training.job.put_in_use", delete_it_first)
        train(library, TrainOptions("quick", activate=True), no_progress)
    else:
        monkeypatch.setattr("napari_shir.training.switching.put_in_use", delete_it_first)
        switch_to(library, stored_models(library)[0], no_progress)
    assert set(refusals) == {library.state().active_model}
    assert Engine(library).recommend([View(1, 0, 0, 256, 256)]).matches


def test_a_model_that_was_deleted_first_is_not_put_in_use(library):
    from napari_shir.errors import ModelError
    from napari_shir.library.models.store import put_in_use
    from napari_shir.training.switching import switch_to

    shutil.copytree(library.models_folder / SLIDES, library.models_folder / "other")
    before, other = library.state(), stored_models(library)[0]
    delete_model(library, "other")
    with pytest.raises(ModelError, match="has just been deleted"):
        switch_to(library, other, print)
    with pytest.raises(ModelError, match="has just been deleted"):
        put_in_use(library, stored_models(library)[-1], other)
    assert library.state() == before
