"""A blinded reader's search leaves out the cases that they have still to read."""

import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir.engine import Engine
from napari_shir.library.paths import Conclusion
from napari_shir.options import Blinding, SearchOptions
from napari_shir.paths import Purpose, View


def finish(library, case_id, reader):
    view = View(library.case(case_id).slide_ids[0], 0, 0, 300, 300)
    path_id = library.paths.record(None, [view], reader, blinded=True)
    library.paths.finish(path_id, Conclusion((NORMAL,), Purpose.TEACHING))


@pytest.mark.parametrize(
    ("worklist", "expected"),
    [
        ("site=B", {"N0", "N1", "N2", "N4", "C2", "C4"}),  # not C0, whose patient has C1
        ("", {"N1"}),
    ],
)
def test_every_search_is_answered_from_the_rest(trained_library, cohort, worklist, expected):
    library, blinding = trained_library, Blinding("trainee", worklist)
    for case in library.cases():
        library.reports.set_text(case.case_id, f"Crowded glands in {case.case_id}.")
    engine, options = Engine(library), SearchOptions(blinding=blinding)
    view = View(library.add_slide(cohort.unseen).id, 0, 0, 448, 448)
    before = engine.recommend([view], options=options)
    assert {match.case_id for match in before.matches} == expected - {"N1"}

    finish(library, "N1", "trainee")
    finish(library, "C3", "another reader")
    for views, text in (([view], ""), ([], "glands"), ([view], "glands")):
        result = engine.recommend(views, text=text, options=options)
        best = [match for diagnosis in result.differential for match in diagnosis.matches]
        assert {match.case_id for match in (*result.matches, *best)} == expected
        counts = {diagnosis.label: diagnosis.count for diagnosis in result.differential}
        assert counts.get(CARCINOMA, 0) == sum(name[0] == "C" for name in expected)
    regions = engine.similar_regions(view, blinding=blinding)
    assert {match.case_id for match in regions.matches} == expected
    assert len(engine.recommend([view], top=20).matches) == 12
