"""The event loop, and work off the Qt thread."""

import subprocess
import sys
import threading
import time

import pytest

from desks import PATIENCE_S, wait_for
from napari_shir.errors import SlideError
from napari_shir.viewer.background.events import Event, Evented, EventLoop, Timer
from napari_shir.viewer.background.workers import WorkQueue


@pytest.fixture
def errors():
    return []


@pytest.fixture
def loop(errors):
    loop = EventLoop(time.monotonic)
    loop.failed.connect(errors.append)
    yield loop
    loop.pool.close()


@pytest.fixture
def queue(loop):
    return WorkQueue(loop)


def drain(loop):
    wait_for(lambda: not loop.is_busy, loop.run)


def fail(error):
    raise error


def test_a_watcher_sees_several_changes_once_and_an_equal_value_never(loop):
    model, seen = Evented(), []
    model.x = model.y = 0
    loop.watch(lambda: seen.append((model.x, model.y)), model)
    for x, y in ((0, 0), (1, 2), (1, 2)):
        model.x, model.y, model._private = x, y, object()
        loop.run()
    assert seen == [(0, 0), (1, 2)]


def test_what_is_called_last_sees_a_change_that_other_models_relay(loop):
    source, middle, end, seen = Evented(), Evented(), Evented(), []
    source.x = middle.x = end.x = 0
    loop.watch(lambda: setattr(end, "x", middle.x), middle)
    loop.watch(lambda: setattr(middle, "x", source.x), source)
    loop.run()
    loop.call_last(lambda: seen.append(end.x))
    assert loop.is_busy
    source.x = 1
    loop.run()
    assert seen == [1]


def test_an_event_reaches_every_listener_although_one_raises(qtbot):
    event, heard = Event(), []
    event.connect(lambda value: 1 / value)
    event.connect(heard.append)
    with qtbot.captureExceptions() as raised:
        event.emit(0)
    assert (heard, raised[0][0]) == ([0], ZeroDivisionError)


def test_a_timer_fires_once_at_the_earliest_time_asked_for():
    now_s, fired = [0], []
    timer = Timer(loop := EventLoop(lambda: now_s[0]), lambda: fired.append(now_s[0]))
    for delay_s in (5, 2, 4):
        timer.start_within(delay_s)
    assert loop.delay_s() == 2
    for now_s[0] in range(9):
        loop.run()
    assert (fired, loop.delay_s()) == ([2], float("inf"))


def test_work_runs_elsewhere_and_replies_come_in_order_on_the_loops_thread(loop, queue):
    replies, here = [], threading.current_thread()
    for number in range(3):
        queue.submit(
            lambda number=number: (number, threading.current_thread() is here),
            lambda result: replies.append((*result, threading.current_thread() is here)),
        )
    drain(loop)
    assert replies == [(number, False, True) for number in range(3)]


def test_only_the_latest_request_is_answered_and_those_that_waited_never_run(loop, queue):
    started, gate, ran, replies = threading.Event(), threading.Event(), [], []

    def work(number):
        ran.append(number)
        started.set()
        gate.wait(PATIENCE_S)
        return number

    for number in range(3):
        queue.submit_latest(lambda number=number: work(number), replies.append)
        assert started.wait(PATIENCE_S)
    gate.set()
    drain(loop)
    assert (ran, replies) == ([0, 2], [2])


def test_stuck_work_holds_up_only_the_queues_behind_it_until_a_restart(loop, queue):
    gate, replies = threading.Event(), []
    queue.submit(lambda: gate.wait(PATIENCE_S), replies.append)
    WorkQueue(loop, behind=queue).submit(lambda: "behind", replies.append)
    WorkQueue(loop).submit(lambda: "beside", replies.append)
    wait_for(lambda: replies, loop.run)
    queue.restart()
    queue.submit(lambda: "restarted", replies.append)
    wait_for(lambda: not queue.is_busy, loop.run)
    gate.set()
    drain(loop)
    assert replies == ["beside", "restarted", "behind"]


def test_an_error_is_reported_and_the_queue_goes_on(loop, queue, errors):
    replies = []
    queue.submit(lambda: fail(SlideError("Damaged.")))
    queue.submit(lambda: fail(OSError("Disk full.")))
    queue.submit(lambda: "next", replies.append)
    drain(loop)
    assert (list(map(str, errors)), replies) == (["Damaged.", "Disk full."], ["next"])


def test_a_bug_is_reported_and_raised(qtbot, loop, queue, errors):
    queue.submit(lambda: 1 / 0)
    with qtbot.captureExceptions() as raised:
        drain(loop)
    assert (len(errors), raised[0][0]) == (1, ZeroDivisionError)


def test_closing_can_wait_for_pending_work_and_gets_no_late_reply(loop, queue):
    saved, replies = [], []
    for number in range(100):
        queue.submit(lambda number=number: saved.append(number), replies.append)
    loop.close()
    queue.wait(PATIENCE_S)
    loop.run()
    assert (saved, replies) == (list(range(100)), [])


def test_python_exits_cleanly_after_short_work_and_despite_work_that_hangs():
    script = """
import threading
import numpy as np
from scipy.fft import fft2
from napari_shir.viewer.background.events import WorkerPool

def in_native_code():
    for _ in range(20):
        fft2(np.ones((300, 300)))
    print("ended", flush=True)

pool = WorkerPool()
pool.run(threading.Event().wait)
pool.run(in_native_code)
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=PATIENCE_S) == b"ended\n"
