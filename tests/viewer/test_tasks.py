"""The time that is left of long work."""

import pytest

from napari_shir.api.types import Activity
from napari_shir.viewer.background.tasks import LongWork


def seconds_left(*reports):
    work = LongWork("", "Starting")
    for stage, done, total, now_s in reports:
        work.note_progress(Activity(stage=stage, done=done, total=total), now_s)
    return work.seconds_left


def test_the_time_left_follows_the_pace_once_there_is_enough_to_go_on():
    first = [("Indexing", 10, 100, 50), ("Indexing", 11, 100, 51)]
    assert seconds_left(*first) is None
    assert seconds_left(*first, ("Indexing", 20, 100, 55)) == 40


@pytest.mark.parametrize(("stage", "done"), [("Training", 60), ("Indexing", 0)])
def test_a_new_or_repeated_stage_starts_afresh(stage, done):
    first = [("Indexing", 0, 100, 0), ("Indexing", 50, 100, 100), (stage, done, done + 30, 101)]
    assert seconds_left(*first) is None
    assert seconds_left(*first, (stage, done + 10, done + 30, 106)) == 10
