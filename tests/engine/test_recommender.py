"""One set of tests for both recommenders: Engine itself, and the client of a real server."""

import shutil

import numpy as np
import pytest
from PIL import Image

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Client, Engine, Library, ShirError, View
from napari_shir.errors import LibraryError, ModelError
from napari_shir.library import CaseSource, import_cases
from napari_shir.samples import write_sample_slide
from napari_shir.slides import Rect
from servers import serving


@pytest.fixture(scope="module", params=["engine", "client"])
def served(request, trained_original, tmp_path_factory):
    library = Library(shutil.copytree(trained_original, tmp_path_factory.mktemp("lib") / "a"))
    if request.param == "engine":
        yield library, Engine(library)
    else:
        with serving(library.root):
            yield library, Client.for_library(library.root)


@pytest.fixture
def library(served):
    return served[0]


@pytest.fixture
def recommender(served):
    return served[1]


@pytest.fixture
def path(library, cohort):
    slide = library.add_slide(cohort.unseen).id
    return [View(slide, 224, 224, 448, 448), View(slide, 0, 224, 448, 224)]


def whole(library, case_id):
    return [View(library.case(case_id).slide_ids[0], 0, 0, SLIDE_PX, SLIDE_PX)]


def test_matches_are_in_score_order_and_as_many_as_asked(recommender, path):
    matches = recommender.recommend(path, top=9).matches
    scores = [match.score for match in matches]
    assert len({match.case_id for match in matches}) == 9
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(("seed", "label"), [(61, CARCINOMA), (62, NORMAL)])
def test_diagnosis_leads_the_matches_and_the_differential(
    recommender, library, tmp_path, seed, label
):
    write_sample_slide(tmp_path / "new.tiff", label, seed, SLIDE_PX, SLIDE_PX)
    view = View(library.add_slide(tmp_path / "new.tiff").id, 0, 0, SLIDE_PX, SLIDE_PX)
    result = recommender.recommend([view], top=3)
    assert [match.labels for match in result.matches] == [(label,)] * 3
    assert result.differential[0].label == label
    assert sum(diagnosis.share for diagnosis in result.differential) == pytest.approx(1)


def test_a_case_that_the_model_learned_from_gets_counts(recommender, library):
    result = recommender.recommend(whole(library, "C3"))
    assert [diagnosis.share for diagnosis in result.differential] == [None, None]
    assert sum(diagnosis.count for diagnosis in result.differential) == result.neighbours
    assert "trained on this patient" in result.notes[0]


def test_no_case_of_the_same_patient_is_recommended(recommender, library):
    result = recommender.recommend(whole(library, "C0"), top=100)
    found = {match.case_id for match in result.matches}
    found |= {match.case_id for d in result.differential for match in d.matches}
    assert {case.case_id for case in library.cases()} - found == {"C0", "C1"}


def test_match_names_a_view_on_a_slide_of_its_own_case(recommender, library, path):
    for match in recommender.recommend(path).matches:
        assert library.slide(match.view.slide_id).case_id == match.case_id


def test_attention_is_shared_among_the_views_with_tissue(recommender, library, path, tmp_path):
    Image.new("RGB", (500, 500), (245, 245, 245)).save(tmp_path / "glass.png")
    glass = View(library.add_slide(tmp_path / "glass.png", mpp=0.5).id, 0, 0, 500, 500)
    with_glass, without = recommender.recommend([glass, *path]), recommender.recommend(path)
    assert with_glass.attention == [0, *without.attention]
    assert sum(without.attention) == pytest.approx(1)
    assert "no tissue" in recommender.recommend([glass]).notes[0]


def test_answer_does_not_depend_on_earlier_requests(recommender, library, path):
    recommender.recommend([*path[::-1], *whole(library, "N0")])
    warm, cold = recommender.recommend(path), Engine(library).recommend(path)
    assert [m.case_id for m in warm.matches] == [m.case_id for m in cold.matches]
    np.testing.assert_allclose(warm.attention, cold.attention, atol=1e-5)


def test_empty_path_has_no_matches(recommender):
    assert recommender.recommend([]).matches == []


def test_slide_too_coarse_to_encode_says_why(recommender, library, tmp_path):
    write_sample_slide(tmp_path / "coarse.tiff", NORMAL, 77, 256, 256)
    slide = library.add_slide(tmp_path / "coarse.tiff", mpp=20)
    result = recommender.recommend([View(slide.id, 0, 0, 256, 256)])
    assert result.matches == []
    assert "too coarse" in result.notes[0]


def test_bad_requests_raise_the_same_errors(recommender, path):
    with pytest.raises(LibraryError, match="no slide 999"):
        recommender.recommend([View(999, 0, 0, 10, 10)])
    with pytest.raises(ShirError, match="lies outside"):
        recommender.recommend([View(path[0].slide_id, 5000, 0, 10, 10)])
    with pytest.raises(ShirError, match="at least 1"):
        recommender.recommend(path, top=0)


def test_unlike_tissue_gets_matches_but_no_diagnosis(recommender, library, path, tmp_path):
    noise = np.random.default_rng(0).integers(-40, 40, (448, 448, 1)) + np.array([190, 110, 180])
    Image.fromarray(noise.astype(np.uint8)).save(tmp_path / "noise.png")  # in the colours of H&E
    strange = View(library.add_slide(tmp_path / "noise.png", mpp=0.5).id, 0, 0, 448, 448)
    result = recommender.recommend([strange])
    assert (result.unfamiliar, result.differential, len(result.matches)) == (True, [], 10)
    assert "unlike the archive" in result.notes[0]
    assert recommender.similar_regions(strange).unfamiliar
    assert not recommender.recommend(path).unfamiliar


def test_region_search_finds_the_place_that_a_crop_came_from(recommender, library, tmp_path):
    source = library.slide(library.case("C4").slide_ids[0])
    Image.fromarray(source.open().read(Rect(224, 0, 224, 224), 224, 224)).save(tmp_path / "a.png")
    crop = library.add_slide(tmp_path / "a.png", mpp=1)
    matches = recommender.similar_regions(View(crop.id, 0, 0, 224, 224), top=4).matches
    assert matches[0].view == View(source.id, 224, 0, 224, 224)
    assert len({match.case_id for match in matches}) == 4
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)


def test_polygon_takes_only_its_own_tiles_and_never_its_own_patient(recommender, library):
    [view] = whole(library, "C0")
    corner = [(0, 0), (448, 0), (448, 224), (0, 224)]
    drawn = recommender.similar_regions(view, corner, top=20).matches
    boxed = recommender.similar_regions(View(view.slide_id, 0, 0, 448, 224), top=20).matches
    assert [(m.case_id, m.view) for m in drawn] == [(m.case_id, m.view) for m in boxed]
    assert len(drawn) == 10
    with pytest.raises(ShirError, match="polygon needs 3"):
        recommender.similar_regions(view, corner[:2])


def test_evidence_changes_with_the_label_and_favours_the_lesion(recommender, library):
    def mean(case_id, label):
        values = recommender.evidence(library.case(case_id).slide_ids[0], label).values
        return values[values > 0].mean()

    assert mean("C2", CARCINOMA.upper()) > mean("N2", CARCINOMA)
    assert mean("C2", NORMAL) < mean("N2", NORMAL)
    with pytest.raises(ModelError, match="has not learned Lymphoma"):
        mean("C2", "Lymphoma")


def test_evidence_covers_the_tissue_seen_or_comes_in_instalments(recommender, path):
    slide_id, seen = path[0].slide_id, View(path[0].slide_id, 224, 448, 224, 224)
    values = recommender.evidence(slide_id, CARCINOMA, [seen]).values
    rows, columns = (axis * 896 / len(values) for axis in np.nonzero(values))
    assert 448 <= rows.min() < 500 < 620 < rows.max() < 672  # glass at the edge has no value
    assert 224 <= columns.min() < 280 < 400 < columns.max() < 448
    steps = [recommender.evidence(slide_id, CARCINOMA, most_tiles=8) for _ in range(2)]
    assert [(step.done, step.total) for step in steps] == [(9, 16), (16, 16)]


def test_case_added_meanwhile_is_found_without_a_restart(recommender, library, path, tmp_path):
    before = recommender.prepare()
    write_sample_slide(tmp_path / "Other" / "late.tiff", CARCINOMA, 50, SLIDE_PX, SLIDE_PX)
    import_cases(library.root, CaseSource(tmp_path))
    assert before.ready
    assert not recommender.status().ready
    assert "late" in [match.case_id for match in recommender.recommend(path, top=100).matches]
    assert recommender.status().searchable_cases == before.searchable_cases + 1
