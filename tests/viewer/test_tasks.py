import pytest
from napari_shir.viewer.pace import Pace


def test_the_time_left_follows_the_pace_once_there_is_enough_to_go_on():
    pace = Pace()
    pace.note("Indexing", 10, 100, now_s=50)
    pace.note("Indexing", 11, 100, now_s=51)
    assert pace.seconds_left is None
    pace.note("Indexing", 20, 100, now_s=55)
    assert pace.seconds_left == 40


@pytest.mark.parametrize(("stage", "done"), [("Training", 60), ("Indexing", 0)])
def test_a_new_or_repeated_stage_starts_afresh(stage, done):
    pace = Pace()
    pace.note("Indexing", 0, 100, now_s=0)
    pace.note("Indexing", 50, 100, now_s=100)
    pace.note(stage, done, done + 30, now_s=101)
    assert pace.seconds_left is None
    pace.note(stage, done + 10, done + 30, now_s=106)
    assert pace.seconds_left == 10
