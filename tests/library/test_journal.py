from dataclasses import replace
from datetime import UTC, datetime

import pytest

from napari_shir.library.erasure.removal import remove_path, remove_slide
from napari_shir.paths import CameraSample, Journal, Showing, Verdict, View
from napari_shir.paths.journal import ShowingKind, ShownDiagnosis, ShownMatch

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)
HERE, ELSEWHERE = View(1, 0, 0, 30, 20, 10.5), View(3, 5, 5, 30, 20)
JOURNAL = Journal(
    (
        CameraSample(0, HERE, loaded=False, button_down=True, at=NOON),
        CameraSample(1.5, ELSEWHERE, away=True),
        CameraSample(2, None, passive=True),
    ),
    (
        Showing(
            NOON,
            ShowingKind.MATCHES,
            1,
            None,
            (ShownMatch("B", 0.5),),
            (ShownDiagnosis("Normal", None, 1),),
        ),
    ),
    (Verdict("B", True, None, 0.5, ELSEWHERE),),
)


@pytest.fixture
def path_id(library):
    path_id = library.paths.record(None, [HERE], "reader-1")
    library.journal.extend(path_id, JOURNAL)
    return path_id


def test_a_journal_comes_back_as_it_was_written(library, path_id):
    stored = library.journal.of(path_id)
    assert stored == JOURNAL
    assert [sample.at for sample in stored.camera] == [NOON, None, None]


def test_samples_and_showings_follow_on_and_a_verdict_replaces_its_case(library, path_id):
    verdict = Verdict("B", useful=False)
    library.journal.extend(path_id, replace(JOURNAL, verdicts=(verdict,)))
    assert library.journal.of(path_id) == Journal(
        JOURNAL.camera * 2, JOURNAL.showings * 2, (verdict,)
    )


def test_a_removed_slide_leaves_its_samples_without_a_place(library, path_id):
    remove_slide(library, ELSEWHERE.slide_id)
    library.journal.extend(path_id, JOURNAL)
    stored = library.journal.of(path_id)
    assert [sample.view for sample in stored.camera] == [HERE, None, None] * 2
    assert stored.verdicts[0].view is None


def test_a_removed_path_takes_its_journal_and_accepts_no_more(library, path_id):
    remove_path(library, path_id)
    library.journal.extend(path_id, JOURNAL)
    assert library.journal.of(path_id) == Journal()
