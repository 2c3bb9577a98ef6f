import pytest

from napari_shir import Engine, View
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide


@pytest.mark.parametrize("which", ["untrained_library", "trained_library"])
def test_a_running_engine_never_recommends_what_was_removed(request, cohort, which):
    library = request.getfixturevalue(which)
    engine, query = Engine(library), View(library.add_slide(cohort.unseen).id, 0, 0, 448, 448)

    def recommended():
        result = engine.recommend([query], top=99)
        of_diagnoses = [match for diagnosis in result.differential for match in diagnosis.matches]
        regions = engine.similar_regions(query, top=99).matches
        return [*result.matches, *of_diagnoses, *regions]

    cases = {match.case_id for match in recommended()}
    assert len(cases) == 12

    remove_case(library, "C2")
    remove_slide(library, library.case("C3").slide_ids[0])
    remove_path(library, library.paths.of_case("C4")[0].id)  # its slide is searched all the same
    assert {match.case_id for match in recommended()} == cases - {"C2", "C3"}
