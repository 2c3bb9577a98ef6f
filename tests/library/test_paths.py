from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from mishaps import PATIENCE_S
from napari_shir.errors import LibraryError
from napari_shir.library import Library
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import Origin, Purpose, View

FIRST = View(1, -5, 0, 30, 20, 12.5, datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC))
SECOND, THIRD = View(2, 0, 0, 10, 10), View(1, 9, 9, 10, 10)


def readings(library):
    return [path for path in library.paths.all() if path.origin is Origin.RECORDED]


def searched(library):
    return [(p.case.case_id, p.is_proposed) for p in archive_paths(library)]


def read(library, views, **conclusion):
    library.paths.finish(library.paths.record(None, views, "r1"), Conclusion(**conclusion))


@pytest.fixture
def loose_view(lab, library):
    return View(library.add_slide(lab.field("loose.png"), 1).id, 0, 0, 9, 9)


def test_an_open_reading_is_resumed_by_its_reader_on_any_slide_of_its_case(library):
    path_id = library.paths.record(None, [FIRST], "r1")
    paths = Library(library.root).paths
    resumed = paths.unfinished(library.slide(2), "r1")
    assert (resumed.id, resumed.case_id, resumed.views) == (path_id, "A", (FIRST,))
    assert paths.unfinished(library.slide(1), "r2") is None
    assert paths.unfinished(library.slide(3), "r1") is None


@pytest.mark.parametrize("views", [(FIRST, SECOND, THIRD), (FIRST,), (FIRST, THIRD)])
def test_a_reading_holds_exactly_what_was_last_recorded(library, views):
    path_id = library.paths.record(None, [FIRST, SECOND], "r1")
    assert library.paths.record(path_id, views, "r1") == path_id
    assert [path.views for path in readings(library)] == [views]


def test_undoing_the_only_view_removes_the_reading(library):
    path_id = library.paths.record(None, [FIRST], "r1")
    assert library.paths.record(path_id, [], "r1") is None
    assert readings(library) == []
    with pytest.raises(LibraryError, match="has no path"):
        library.paths.finish(path_id, Conclusion())


def test_a_finished_reading_is_never_resumed_changed_or_removed(library):
    read(library, [FIRST])
    (finished,) = readings(library)
    assert library.paths.unfinished(library.slide(1), "r1") is None
    library.paths.record(finished.id, [], "r1")
    assert library.paths.record(finished.id, [SECOND], "r1") != finished.id
    assert readings(library)[0] == finished


def test_a_view_of_an_unknown_slide_is_named_and_spoils_nothing(library):
    path_id = library.paths.record(None, [FIRST], "r1")
    with pytest.raises(LibraryError, match="no slide 99"):
        library.paths.record(path_id, [View(99, 0, 0, 9, 9)], "r1")
    assert readings(library)[0].views == (FIRST,)


def test_a_readers_diagnosis_stays_with_their_path(library):
    read(library, [FIRST], diagnosis=("Carcinoma", "POLYP"))
    assert readings(library)[0].diagnosis == ("Carcinoma", "Polyp")
    assert library.case("A").labels == ("Polyp",)
    assert library.labels() == ["Normal", "Polyp"]


@pytest.mark.parametrize(
    ("diagnosis", "labels"), [(("Adenoma",), ("Adenoma",)), ((), ("Polyp",)), ((" ",), ("Polyp",))]
)
def test_when_asked_a_diagnosis_replaces_the_cases_unless_it_is_empty(library, diagnosis, labels):
    read(library, [FIRST], diagnosis=diagnosis, set_case_diagnosis=True)
    assert library.case("A").labels == labels
    assert library.case("B").labels == ("Normal",)


def test_a_readers_spelling_does_not_become_the_archives(lab, library):
    read(library, [FIRST], diagnosis=("CARCINOMA",))
    lab.load_table("case_id,slide,label\nB,c.png,Carcinoma")
    assert library.case("B").labels == ("Carcinoma",)


def test_a_finished_diagnostic_reading_joins_the_proposed_path(library):
    before = library.state()
    path_id = library.paths.record(None, [FIRST, SECOND], "r1")
    assert (searched(library), library.state()) == ([("A", True), ("B", True)], before)
    library.paths.finish(path_id, Conclusion())
    assert searched(library) == [("A", True), ("A", False), ("B", True)]
    assert library.state() != before


@pytest.mark.parametrize("purpose", [Purpose.TEACHING, Purpose.CURIOSITY])
def test_any_other_reading_is_only_stored(library, purpose):
    read(library, [FIRST], purpose=purpose)
    assert readings(library)[0].purpose is purpose
    assert searched(library) == [("A", True), ("B", True)]


def test_a_loose_slide_joins_the_archive_only_as_a_new_case(library, loose_view):
    read(library, [loose_view], diagnosis=("Colitis",), set_case_diagnosis=True)
    assert len(library.cases()) == 2
    read(library, [loose_view], diagnosis=("Colitis",), new_case=NewCase(" C ", "P"))
    case = library.case("C")
    assert (case.patient_id, case.labels, case.slide_ids) == ("P", ("Colitis",), (4,))
    assert ("C", False) in searched(library)


@pytest.mark.parametrize(("case_id", "cause"), [("A", "already has"), (" ", "needs an id")])
def test_a_bad_id_for_a_new_case_leaves_the_reading_open(library, loose_view, case_id, cause):
    with pytest.raises(LibraryError, match=cause):
        read(library, [loose_view], diagnosis=("Colitis",), new_case=NewCase(case_id))
    assert not readings(library)[0].finished
    assert library.case("A").labels == ("Polyp",)


def test_readers_who_record_at_once_lose_no_view(library):
    views = tuple(View(1, x, 0, 9, 9) for x in range(5))

    def browse(reader):
        paths, path_id = Library(library.root).paths, None
        for count in range(1, len(views) + 1):
            path_id = paths.record(path_id, views[:count], reader)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(browse, "xyz", timeout=PATIENCE_S))
    assert {path.reader: path.views for path in readings(library)} == dict.fromkeys("xyz", views)
