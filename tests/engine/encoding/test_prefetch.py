"""Who encodes which tile, and when. The encoder is the real one, watched."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from napari_shir import Engine, Library, View
from napari_shir.engine.encoding import prefetch, tile_cache
from napari_shir.errors import SlideError
from napari_shir.model.trained import TrainedModel

PATIENCE_S = 60


class Watch:
    def __init__(self, encode):
        self.tiles, self.threads, self.niceness = [], [], {}
        self.holds = ""  # the threads with this in their names
        self.is_holding, self.may_go_on = threading.Event(), threading.Event()
        self._encode, self._changed = encode, threading.Condition()

    def __call__(self, runtime, grid, tiles, **options):
        _ = grid.slide  # as `encode_tiles` does first: the tiles of an absent slide do not count
        name = threading.current_thread().name
        self.tiles += tiles
        self.threads += [name] * len(tiles)
        self.niceness[name] = os.nice(0) if sys.platform == "linux" else None
        with self._changed:
            self._changed.notify_all()
        if self.holds and self.holds in name:
            self.is_holding.set()
            assert self.may_go_on.wait(PATIENCE_S)
        return self._encode(runtime, grid, tiles, **options)

    def count(self, kind):
        return sum(kind in name for name in self.threads)

    def await_more_than(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.tiles) > count, PATIENCE_S)


@pytest.fixture(scope="module")
def engine(trained_original, tmp_path_factory):
    engine = Engine(Library(shutil.copytree(trained_original, tmp_path_factory.mktemp("a") / "a")))
    engine.prepare()
    return engine


@pytest.fixture
def watch(engine, monkeypatch):
    engine.clear_caches()
    monkeypatch.setattr(tile_cache, "encode_tiles", watch := Watch(tile_cache.encode_tiles))
    yield watch
    watch.may_go_on.set()
    engine.prefetch([], wait=True)


@pytest.fixture
def rows(engine, cohort):
    """Four views of four tiles each."""
    slide_id = engine.library.add_slide(cohort.unseen).id
    return [View(slide_id, 0, 224 * row, 896, 224) for row in range(4)]


def test_prefetched_views_cost_no_encoding_and_the_first_no_coding(
    engine, watch, rows, monkeypatch
):
    cold = engine.recommend(rows[:1])
    engine.clear_caches()
    engine.prefetch(rows[:2], wait=True)
    assert (watch.count("eager"), watch.count("gentle")) == (4, 4)
    with monkeypatch.context() as patch:
        patch.setattr(TrainedModel, "code_views", None)
        assert engine.recommend(rows[:1]) == cold
    engine.recommend([View(rows[0].slide_id, 200, 0, 500, 448)])
    assert len(watch.tiles) == 12


@pytest.mark.skipif(sys.platform != "linux", reason="reads a thread's niceness")
def test_only_the_later_views_are_encoded_at_low_priority(engine, watch, rows):
    engine.prefetch(rows[:2], wait=True)
    own = os.nice(0)
    assert {n for name, n in watch.niceness.items() if "eager" in name} == {own}
    assert {n for name, n in watch.niceness.items() if "gentle" in name} == {min(19, own + 10)}


def test_request_takes_over_and_encodes_no_tile_that_is_in_flight(engine, watch, rows):
    watch.holds = "gentle"
    engine.prefetch(rows)
    assert watch.is_holding.wait(PATIENCE_S)
    assert engine.recommend(rows[:1]).matches  # held up by nothing
    with ThreadPoolExecutor(1) as reader:
        answer = reader.submit(engine.recommend, rows[1:])
        watch.await_more_than(15)
        watch.may_go_on.set()
        assert sum(map(len, answer.result(PATIENCE_S).tiles)) > 8
    assert len(watch.tiles) == len(set(watch.tiles)) == 16


def test_each_call_replaces_the_last(engine, watch, rows):
    watch.holds = "gentle"
    engine.prefetch([rows[0], rows[1], rows[1], rows[3]])
    assert watch.is_holding.wait(PATIENCE_S)
    engine.prefetch([rows[2]])
    watch.may_go_on.set()
    engine.prefetch([rows[2]], wait=True)
    assert {tile.row for tile in watch.tiles} == {0, 1, 2}


def test_a_call_leaves_other_clients_their_views_until_there_are_too_many(
    engine, watch, rows, monkeypatch
):
    monkeypatch.setattr(prefetch, "MAX_PREFETCHING_CLIENTS", 2)
    with (prefetcher := engine._images().prefetcher).paused():
        for client, later in zip("abc", rows[1:], strict=True):
            engine.prefetch([rows[0], later], client=client)
        unfinished = list(prefetcher._planning.values())
    for work in unfinished:
        work.result(PATIENCE_S)
    assert {tile.row for tile in watch.tiles} == {0, 2, 3}


def test_cold_path_does_not_hold_up_a_warm_one(engine, watch, rows):
    warm = engine.recommend(rows[:1])
    watch.holds = "shir-tile"
    with ThreadPoolExecutor(1) as other_reader:
        cold = other_reader.submit(engine.recommend, rows[1:])
        assert watch.is_holding.wait(PATIENCE_S)
        assert engine.recommend(rows[:1]) == warm
        assert not cold.done()
        watch.may_go_on.set()


def test_slide_that_is_away_is_passed_over_and_then_not_taken_for_glass(
    engine, watch, rows, cohort, tmp_path
):
    file = tmp_path / "a.tiff"
    file.write_bytes(cohort.unseen.read_bytes() + b"a")
    view = View(engine.library.add_slide(file).id, 0, 0, 448, 448)
    away = file.rename(tmp_path / "away")
    engine.prefetch([view, rows[0]], wait=True)
    assert len(watch.tiles) == 4
    with pytest.raises(SlideError, match="does not exist"):
        engine.recommend([view])
    away.rename(file)
    assert engine.recommend([view]).matches
