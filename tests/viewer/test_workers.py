import threading

import pytest
from napari_shir.viewer.lanes import Lane

from napari_shir.errors import SlideError


@pytest.fixture
def errors():
    return []


@pytest.fixture
def lane(errors):
    lane = Lane("test", errors.append)
    yield lane
    lane.close()


def drain(lane):
    done = threading.Event()
    lane.submit(done.set)
    assert done.wait(60)
    while lane.busy:
        lane.collect()


def fail(error):
    raise error


def test_work_runs_elsewhere_and_replies_come_in_order_on_the_collecting_thread(lane):
    replies, here = [], threading.current_thread()
    for number in range(3):
        lane.submit(
            lambda number=number: (number, threading.current_thread() is here),
            lambda result: replies.append((*result, threading.current_thread() is here)),
        )
    drain(lane)
    assert replies == [(number, False, True) for number in range(3)]


def test_only_the_newest_request_is_answered_and_those_that_waited_never_run(lane):
    started, gate, ran, replies = threading.Event(), threading.Event(), [], []

    def work(number):
        ran.append(number)
        started.set()
        gate.wait(60)
        return number

    for number in range(3):
        lane.submit(lambda number=number: work(number), replies.append, only_if_newest=True)
        assert started.wait(60)
    gate.set()
    drain(lane)
    assert (ran, replies) == ([0, 2], [2])


def test_an_error_is_reported_and_the_lane_goes_on(lane, errors):
    replies = []
    lane.submit(lambda: fail(SlideError("Damaged.")))
    lane.submit(lambda: fail(OSError("Disk full.")))
    lane.submit(lambda: "next", replies.append)
    drain(lane)
    assert (list(map(str, errors)), replies) == (["Damaged.", "Disk full."], ["next"])


def test_a_bug_is_reported_and_raised(lane, errors):
    lane.submit(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        drain(lane)
    assert len(errors) == 1


def test_closing_can_wait_for_pending_work(lane):
    saved = []
    for number in range(100):
        lane.submit(lambda number=number: saved.append(number))
    lane.close(wait=True)
    assert saved == list(range(100))
