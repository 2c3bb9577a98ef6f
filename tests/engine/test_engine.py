import shutil

import pytest

from napari_shir import Engine, Library
from napari_shir.errors import ModelError
from napari_shir.library import CaseSource, import_cases


def test_untrained_library_ranks_by_resemblance_and_counts_neighbours(untrained_library, cohort):
    result = Engine(untrained_library).recommend_slide(cohort.unseen, top=12)
    assert not result.trained
    assert len(result.matches) == 12
    assert {diagnosis.share for diagnosis in result.differential} == {None}
    assert sum(diagnosis.count for diagnosis in result.differential) == result.neighbours == 10


def test_copy_of_an_archived_slide_does_not_find_its_own_patient(trained_library, cohort, tmp_path):
    copy = shutil.copy(cohort.table.with_name("C1.tiff"), tmp_path / "renamed.tiff")
    matches = Engine(trained_library).recommend_slide(copy, top=100).matches
    assert len(matches) == 10
    assert not {"C0", "C1"} & {match.case_id for match in matches}


def test_queries_from_a_table_exclude_their_patient_and_add_nothing(
    trained_library, cohort, tmp_path
):
    (tmp_path / "q.csv").write_text(f"case_id,patient_id,slide\nQ,P,{cohort.unseen}\n")
    before = trained_library.cases(), trained_library.slides()
    [(query, result)] = Engine(trained_library).recommend_cases(CaseSource(tmp_path / "q.csv"), 99)
    assert query == "Q"
    assert len(result.matches) == 10
    assert (trained_library.cases(), trained_library.slides()) == before


def test_empty_library_says_that_it_has_nothing_to_recommend(cohort, tmp_path):
    result = Engine(Library(tmp_path)).recommend_slide(cohort.unseen, mpp=0.5)
    assert (result.matches, result.differential) == ([], [])
    assert "no diagnosed case" in result.notes[0]


def test_missing_slide_is_reported_and_the_rest_is_served(trained_library, cohort, tmp_path):
    (tmp_path / "new" / "Other").mkdir(parents=True)
    shutil.copy(cohort.unseen, tmp_path / "new" / "Other" / "gone.tiff")
    import_cases(trained_library.root, CaseSource(tmp_path / "new"))
    shutil.rmtree(tmp_path / "new")
    status = Engine(trained_library).prepare()
    assert status.searchable_cases == 12
    assert "gone.tiff does not exist" in status.problems[0]


def test_model_serves_from_its_own_folder_alone(trained_library, cohort):
    before = Engine(trained_library).recommend_slide(cohort.unseen)
    shutil.rmtree(trained_library.cache_folder)
    shutil.rmtree(trained_library.features_folder)
    after = Engine(trained_library).recommend_slide(cohort.unseen)
    assert [m.score for m in after.matches] == pytest.approx(
        [m.score for m in before.matches], abs=1e-3
    )


@pytest.mark.parametrize(
    ("card", "message"), [("{", "missing or damaged"), ('{"format_version": 99}', "newer")]
)
def test_unreadable_model_is_an_error_not_an_untrained_answer(trained_library, card, message):
    next(trained_library.models_folder.glob("*/model.json")).write_text(card)
    with pytest.raises(ModelError, match=message):
        Engine(trained_library).prepare()


@pytest.fixture(scope="module")
def colon(real_data, tmp_path_factory):
    """Sixty real cases, untrained."""
    folder = tmp_path_factory.mktemp("colon")
    header, *rows = (real_data / "colon" / "cases.csv").read_text().splitlines()
    ids = sorted({row.split(",")[0] for row in rows})[::4][:60]
    kept = [row for row in rows if row.split(",")[0] in ids]
    (folder / "cases.csv").write_text("\n".join([header, *kept]))
    source = CaseSource(folder / "cases.csv", slide_folder=real_data / "colon")
    import_cases(folder / "library", source)
    return Engine(Library(folder / "library"))


def test_skin_is_unlike_a_colon_archive(colon, real_data):
    result = colon.recommend_slide(real_data / "slides" / "CMU-1-Small-Region.svs")
    assert (result.unfamiliar, result.differential, len(result.matches)) == (True, [], 10)


@pytest.mark.parametrize("name", ["slides/test3-DAPI-2-(387).ndpi", "biopsies/gastritis-ihc.tif"])
def test_another_stain_is_not_compared_though_nobody_has_stated_it(
    untrained_library, real_data, name
):
    result = Engine(untrained_library).recommend_slide(real_data / name)
    assert (result.unfamiliar, result.differential, result.matches) == (True, [], [])
    assert result.notes[0].endswith("is not H&E; only H&E is compared.")
