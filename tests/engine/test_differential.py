"""The differential offers only what the archive has, and never a model's memory of a patient."""

import shutil

import numpy as np
import pytest

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Engine, Library, SearchOptions, View
from napari_shir.engine import TrainOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.erasure.removal import remove_case
from napari_shir.samples import write_sample_slide
from napari_shir.training.recipes import RECIPES
from reporting import FILLER, prostate_report, write_prostate_table, write_table

MALIGNANT, BENIGN = "Invasive glands with necrosis.", "Orderly crypts, unremarkable mucosa."
CARCINOMAS = [f"C{number}" for number in range(6)]


def train_briefly(library, recipe="quick"):
    brief = {"epochs": 1, "min_steps": 10, "batch_size": 8, "evidence_tiles": 60}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, recipe, RECIPES[recipe].model_copy(update=brief))
        Engine(library).train(TrainOptions(recipe, activate=True))


@pytest.fixture(scope="module")
def original(untrained_original, cohort, tmp_path_factory):
    """The cohort with reports, and both kinds of model."""
    root = shutil.copytree(untrained_original, tmp_path_factory.mktemp("both") / "a")
    rows = [
        (f"{x}{n}", cohort.table.with_name(f"{x}{n}.tiff"), f"Block {x}{n}. {FILLER}{words}")
        for x, words in (("C", MALIGNANT), ("N", BENIGN))
        for n in range(6)
    ]
    table = write_table(root.parent / "t.csv", ("case_id", "slide", "report"), rows)
    import_cases(root, CaseSource(table))
    train_briefly(Library(root))
    return root


@pytest.fixture
def library(original, tmp_path):
    return Library(shutil.copytree(original, tmp_path / "a"))


@pytest.fixture
def graded(tmp_path):
    import_cases(tmp_path / "graded", CaseSource(write_prostate_table(tmp_path / "cases.csv")))
    library = Library(tmp_path / "graded")
    assert Engine(library).train().activated
    return library


def shares(result):
    return {diagnosis.label: diagnosis.share for diagnosis in result.differential}


def are_counts(result):
    return set(shares(result).values()) == {None} and not result.calibrated


@pytest.mark.parametrize("how", ["relabelled", "renamed one by one", "removed", "filtered"])
def test_when_the_likeliest_diagnosis_is_gone_the_rest_are_counted(library, cohort, how):
    engine, text = Engine(library), FILLER + MALIGNANT

    def ask(where):
        options = SearchOptions(where=where)
        return [
            engine.recommend_slide(cohort.unseen, options=options),
            engine.recommend(text=text, options=options),
            engine.recommend_slide(cohort.unseen, text=text, options=options),
        ]

    assert all(shares(result)[CARCINOMA] > 0.6 for result in ask({}))
    for case_id in CARCINOMAS * (how != "filtered"):
        if how == "removed":
            remove_case(library, case_id)
        else:
            library.set_case_labels(case_id, [NORMAL if how == "relabelled" else "Tumour"])
    for result in ask({"label": NORMAL} if how == "filtered" else {}):
        assert are_counts(result)
        assert set(shares(result)) <= {NORMAL, *["Tumour"] * (how == "renamed one by one")}
        assert result.differential[0].label == ("Tumour" if "renamed" in how else NORMAL)
        assert "none of the cases searched has" in result.notes[-1]


@pytest.mark.parametrize("how", ["all but one", "swapped"])
def test_a_diagnosis_that_most_of_its_cases_have_lost_gets_no_share(library, cohort, how):
    engine, text = Engine(library), FILLER + MALIGNANT

    def ask():
        return [engine.recommend_slide(cohort.unseen), engine.recommend(text=text)]

    library.label_list.rename(CARCINOMA, "Cancer")
    library.set_case_labels("C1", [NORMAL])
    assert all(shares(result)["Cancer"] > 0.6 for result in ask())
    for case_id in CARCINOMAS[1:]:
        library.set_case_labels(case_id, [NORMAL if how == "swapped" else "Adenoma"])
    for number in range(6 * (how == "swapped")):
        library.set_case_labels(f"N{number}", ["Cancer"])
    for result in ask():
        assert are_counts(result)
        assert "have been given another" in result.notes[-1]


def test_shares_are_not_calibrated_once_a_lesser_diagnosis_has_lost_its_cases(graded):
    for case in [case for case in graded.cases() if case.labels == ("Gleason 9",)][1:]:
        graded.set_case_labels(case.case_id, ["Gleason 6"])
    result = Engine(graded).recommend(text=prostate_report(100, 3, 4))
    assert shares(result)["Gleason 7"] > 0.5
    assert not result.calibrated


@pytest.mark.parametrize("how", ["relabelled", "filtered"])
def test_the_share_of_a_lesser_diagnosis_that_is_gone_goes_to_no_other(graded, how):
    engine, text = Engine(graded), prostate_report(100, 3, 4)
    before = engine.recommend(text=text)
    assert before.calibrated
    for case in graded.cases() * (how == "relabelled"):
        if case.labels == ("Gleason 9",):
            graded.set_case_labels(case.case_id, [])
    where = {"label": "Gleason 6; Gleason 7"} if how == "filtered" else {}
    after = engine.recommend(text=text, options=SearchOptions(where=where))
    expected = {label: shares(before)[label] for label in ("Gleason 6", "Gleason 7")}
    assert shares(after) == pytest.approx(expected, abs=1e-4)
    assert not after.calibrated


def test_a_diagnosis_that_only_the_querys_own_patient_has_is_not_offered(graded, tmp_path):
    for case in graded.cases():
        if case.labels == ("Gleason 9",):
            graded.set_case_labels(case.case_id, [])
    text = prostate_report(100, 4, 5)
    table = write_table(
        tmp_path / "t.csv", ("case_id", "label", "report"), [("new", "Gleason 9", text)]
    )
    import_cases(graded.root, CaseSource(table))
    assert "Gleason 9" in shares(Engine(graded).recommend(text=prostate_report(102, 4, 5)))
    assert "Gleason 9" not in shares(Engine(graded).recommend(text=text))


def test_however_a_learned_patient_is_asked_about_the_answer_counts(library, cohort, tmp_path):
    engine, slide_id = Engine(library), library.case("C3").slide_ids[0]
    write_sample_slide(new := tmp_path / "new.tiff", CARCINOMA, 60, SLIDE_PX, SLIDE_PX)
    assert not are_counts(engine.recommend_slide(new))
    rows = [("later", "p", new)]  # C0 and C1 are patient P
    table = CaseSource(write_table(tmp_path / "t.csv", ("case_id", "patient_id", "slide"), rows))
    results = [
        engine.recommend([View(slide_id, 0, 0, 300, 300)]),
        engine.recommend_slide(shutil.copy(library.slide(slide_id).path, tmp_path / "copy.tiff")),
        engine.recommend_cases(table)[0][1],
        engine.recommend(text=library.reports.text("C3")),
        engine.recommend_slide(new, text=library.reports.text("C3")),
        engine.recommend(text=FILLER + MALIGNANT, options=SearchOptions(slide_id=slide_id)),
    ]
    library.set_case_labels("C3", [])
    import_cases(library.root, table)
    results += [engine.recommend_slide(library.slide(slide_id).path), engine.recommend_slide(new)]
    for result in results:
        assert are_counts(result)
        assert "was trained on this patient" in result.notes[-1]


def test_a_patient_who_came_after_the_training_gets_shares(graded, tmp_path):
    text = prostate_report(100, 4, 5)
    table = write_table(
        tmp_path / "t.csv", ("case_id", "label", "report"), [("new", "Gleason 9", text)]
    )
    import_cases(graded.root, CaseSource(table))
    assert Engine(graded).recommend(text=text).calibrated


@pytest.mark.parametrize("recipe", ["quick", "paper"])
def test_a_learned_cases_neighbours_are_the_same_whatever_was_learned(library, recipe):
    def scores():
        engine, file = Engine(library), library.slide(library.case("C3").slide_ids[0]).path
        results = (
            engine.recommend_slide(file, top=99),
            engine.recommend(text=library.reports.text("C3"), top=99),
        )
        return [[m.score for m in sorted(r.matches, key=lambda m: m.case_id)] for r in results]

    if recipe != "quick":
        train_briefly(library, recipe)
    before = scores()
    for case in library.cases():
        library.set_case_labels(case.case_id, [f"Site {case.columns['site']}"])
    train_briefly(library, recipe)
    np.testing.assert_allclose(scores(), before, atol=2e-3)
    assert np.ptp(before, axis=1).min() > 0.1
