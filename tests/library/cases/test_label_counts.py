from cohorts import CARCINOMA, NORMAL
from napari_shir.library.cases.label_counts import count_labels
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Purpose, View


def read(library, case_id, purpose=Purpose.DIAGNOSTIC, finished=True):
    slide_id = library.case(case_id).slide_ids[0]
    views = [View(slide_id, 0, 0, 100, 100), View(slide_id, 100, 0, 100, 100)]
    path_id = library.paths.record(None, views, "reader-1")
    if finished:
        library.paths.finish(path_id, Conclusion(purpose=purpose))


def test_census_counts_only_what_is_trained_on(untrained_library, monkeypatch):
    monkeypatch.setattr("napari_shir.library.cases.label_counts._CASES_PER_TRANSACTION", 5)
    library = untrained_library
    read(library, "C0")
    read(library, "C0")
    read(library, "C2", Purpose.TEACHING)
    read(library, "C3", finished=False)
    library.set_case_labels("N0", [])
    library.set_case_labels("C0", [CARCINOMA, "Rare"])
    census = count_labels(library)
    assert [(c.label, c.cases, c.readings, c.proposed) for c in census.labels] == [
        (CARCINOMA, 6, 2, 6),
        (NORMAL, 5, 0, 5),
        ("Rare", 1, 2, 1),
    ]
    assert (census.cases, census.readings, census.labels[0].patients) == (11, 2, 5)
