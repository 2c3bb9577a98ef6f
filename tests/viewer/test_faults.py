"""Readings on a library that refuses to be written, or that others use at the same time."""

import time
from contextlib import contextmanager

import pytest

import mishaps
from cohorts import CARCINOMA
from mishaps import as_a_user, contents, on_posix, read_only, unplugged
from napari_shir.library import Library
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Origin


def recorded(library):
    return [list(p.views) for p in library.paths.all() if p.origin is Origin.RECORDED]


@contextmanager
def full(library):
    """The system refuses to let any file grow, so SQLite cannot write its journal."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("fault", [unplugged, full])
def test_failed_saves_are_told_once_and_made_good(desk, fault):
    models = desk.models
    desk.rest_on(200, 200)
    with fault(desk.library):
        desk.rest_on(600, 600)
        told = desk.notice
        models.notices.dismiss()
        desk.rest_on(200, 700)
        desk.rest(5)
        desk.settle()
        later = models.visible.notice
    assert (bool(told.error), "not being saved" in told.text, later) == (True, True, None)
    desk.wait_until(lambda: models.visible.notice, step_s=0.5)
    assert "nothing was lost" in models.visible.notice.text
    assert recorded(desk.library) == [desk.views]
    assert len(desk.views) == 3
    path_id = desk.library.paths.all()[-1].id
    seen = {sample.view.rect for sample in desk.library.journal.of(path_id).camera if sample.view}
    assert seen >= {view.rect for view in desk.views}


@on_posix
def test_an_unsaved_reading_outlives_its_slide_and_is_saved_on_closing(desk, cohort):
    with full(desk.library):
        desk.rest_on(200, 200)
        desk.open(cohort.table.with_name("C5.tiff"))
        desk.open(cohort.unseen)
        desk.rest_on(600, 600)
        views = list(desk.views)
        desk.open(cohort.table.with_name("C5.tiff"))
    desk.close()
    assert (recorded(desk.library), len(views)) == ([views], 2)


@on_posix
def test_a_read_only_library_advises_and_says_that_it_records_nothing(
    open_desk, untrained_library, recommender, cohort, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before, errors = contents(root := untrained_library.root), []

    def read():
        desk = open_desk(Library(root), recommender)
        desk.open(cohort.table.with_name("C5.tiff"))
        desk.rest_on(224, 224)
        assert desk.answer.result.matches
        assert "nothing is recorded" in desk.notice.text
        desk.models.reading.finish(Conclusion((CARCINOMA,)), errors.append)
        desk.settle()

    with read_only(root):
        as_a_user(read)
    assert "read-only, so this reading cannot be saved" in str(errors[0])
    assert contents(root) == before


def test_one_reader_in_two_viewers_loses_the_views_of_neither(desk, open_desk, cohort):
    desk.rest_on(200, 200)
    other = open_desk(desk.library, desk.recommender)
    other.open(cohort.unseen)
    desk.rest_on(600, 600)
    other.rest_on(200, 700)
    desk.rest_on(700, 200)
    assert recorded(desk.library) == [desk.views, other.views]
    assert (len(desk.views), len(other.views)) == (3, 2)


@on_posix
def test_two_viewers_record_while_a_model_is_trained(desk, open_desk, cohort):
    other = open_desk(desk.library, desk.recommender)
    other.open(cohort.table.with_name("C5.tiff"))
    other.rest_on(224, 224)
    desk.rest_on(100, 100, zoom=8)
    training, pipe = mishaps.start(mishaps.train, desk.library.root)
    step, deadline_s = 0, time.monotonic() + 900
    while not pipe.poll(0.2):
        assert time.monotonic() < deadline_s, "the training never ended"
        step += 1
        for reader in (desk, other):
            reader.rest_on(40 + step % 9 * 45, 40 + step // 9 % 9 * 45, zoom=16)
            assert not (reader.notice and reader.notice.error)
    assert mishaps.outcome(training, pipe).model == desk.library.state().active_model
    desk.settle()
    other.settle()
    assert recorded(desk.library) == [other.views, desk.views]
    assert len(desk.views) > 1
