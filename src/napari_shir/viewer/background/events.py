"""How the viewer's parts hear of changes: evented models, events, timers, and their loop.

The loop also has the worker pool. Nothing here knows Qt: `qt_driver.py` runs the loop in a window,
and tests run it by hand.
"""

import atexit
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

Callback = Callable[[], object]

_MOST_WAIT_AT_EXIT_S = 2


@contextmanager
def isolated() -> Iterator[None]:
    """Let napari show an exception's traceback, and go on after the block.

    A bug in one part of the dock must not leave the others showing the last patient.
    """
    try:
        yield
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)


class Event:
    """Something that has happened. Listeners are called at once, in the order they connected.

    Unlike psygnal's and napari's signals, it still reaches the others when one of them raises.
    """

    def __init__(self) -> None:
        self._listeners: tuple[Callable[..., object], ...] = ()

    def connect(self, listener: Callable[..., object]) -> None:
        """Call `listener` with the arguments of every later `emit`."""
        self._listeners += (listener,)

    def emit(self, *arguments: object) -> None:
        """Call every listener."""
        for listener in self._listeners:
            with isolated():
                listener(*arguments)


class Evented:
    """A model whose watchers are called after any public attribute gets a different value.

    See `EventLoop.watch`. An attribute may be set from any thread.
    """

    _watchers: tuple[tuple["EventLoop", Callback], ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        earlier = vars(self).get(name, value)
        super().__setattr__(name, value)
        if not name.startswith("_") and earlier is not value and earlier != value:
            self.notify()

    def notify(self) -> None:
        """Tell the watchers of a change that no assignment shows, such as one inside a list."""
        for loop, watcher in self._watchers:
            loop.call_soon(watcher)


class EventLoop:
    """Runs workers' replies, watchers and timers on the Qt thread, and nothing once it is closed.

    `clock` gives the time in seconds. `wake` is called, from any thread, when `run` has work.
    """

    def __init__(self, clock: Callable[[], float], wake: Callback = lambda: None) -> None:
        self.clock, self.pool = clock, WorkerPool()
        self.failed = Event()  # with a `ShirError` of background work that has no handler for it
        self.unanswered = 0  # pieces of background work that someone waits for
        self.timers: dict[Timer, float] = {}  # with the time at which each is due
        self._wake, self._lock = wake, threading.Lock()
        self._replies: deque[Callback] = deque()
        self._soon: dict[Callback, None] = {}
        self._last: dict[Callback, None] = {}
        self._is_running = self.is_closed = False

    @property
    def is_busy(self) -> bool:
        """Whether work is under way or due, apart from routine checks and subprocess jobs."""
        return not self.is_closed and (self.unanswered > 0 or self.delay_s() == 0)

    def watch(self, watcher: Callback, *models: Evented) -> None:
        """Call `watcher` soon, and again after any of the models changes.

        It runs once the code that made the changes has returned, so it never sees half of them.
        """
        for model in models:
            model._watchers += ((self, watcher),)
        self.call_soon(watcher)

    def unwatch(self, watcher: Callback, *models: Evented) -> None:
        """Undo `watch`, for a watcher that goes before its models do."""
        for model in models:
            model._watchers = tuple(pair for pair in model._watchers if pair[1] != watcher)
        with self._lock:
            self._soon.pop(watcher, None)

    def call_soon(self, callback: Callback) -> None:
        """Call it once in the next run, however often it is asked for. Any thread may ask."""
        with self._lock:
            self._soon[callback] = None
        self.wake()

    def call_last(self, callback: Callback) -> None:
        """Like `call_soon`, but only when no watcher is due. It is for drawing.

        Some models follow others by watching them, and are out of date until then.
        """
        with self._lock:
            self._last[callback] = None
        self.wake()

    def post(self, reply: Callback) -> None:
        """Hand a worker's reply to the Qt thread. Replies keep their order."""
        self._replies.append(reply)
        self.wake()

    def wake(self) -> None:
        """Have `run` called, unless it is running already."""
        if not (self._is_running or self.is_closed):
            self._wake()

    def run(self) -> None:
        """Do all that is due: replies first, then timers, each followed by the watchers."""
        if self._is_running:  # a callback has let Qt process its events
            return
        self._is_running, now_s = True, self.clock()
        due = [timer for timer, due_s in self.timers.items() if due_s <= now_s]
        try:
            for _ in range(len(self._replies)):
                self._call(self._replies.popleft())
            self._call_watchers()
            for timer in due:
                if self.timers.get(timer, math.inf) <= now_s:
                    timer.stop()
                    self._call(timer.callback)
                    self._call_watchers()
        finally:  # Ctrl-C in a console must not end recording
            self._is_running = False

    def delay_s(self) -> float:
        """Return the time until `run` has something to do, which may be infinite."""
        if self.is_closed or self._is_running:
            return math.inf
        if self._replies or self._soon or self._last:
            return 0
        return max(0, min(self.timers.values(), default=math.inf) - self.clock())

    def close(self) -> None:
        """Stop for good, so that no late reply reaches a widget that has been deleted."""
        self.is_closed = True

    def _call_watchers(self) -> None:
        while due := self._soon or self._last:
            with self._lock:
                del due[watcher := next(iter(due))]
            self._call(watcher)

    def _call(self, callback: Callback) -> None:
        if not self.is_closed:
            with isolated():
                callback()


class Timer:
    """Calls back once after each `start`, by the loop's clock."""

    def __init__(self, loop: EventLoop, callback: Callback) -> None:
        self._loop, self.callback = loop, callback

    @property
    def is_running(self) -> bool:
        """Whether a call is still to come."""
        return self in self._loop.timers

    def start(self, delay_s: float) -> None:
        """Call back after this long, in place of any call that was to come."""
        self._loop.timers[self] = self._loop.clock() + delay_s
        self._loop.wake()

    def start_within(self, delay_s: float) -> None:
        """Call back after this long at the latest. An earlier call stays as it is."""
        if self._loop.timers.get(self, math.inf) > self._loop.clock() + delay_s:
            self.start(delay_s)

    def stop(self) -> None:
        """Drop any call that was to come."""
        self._loop.timers.pop(self, None)


class WorkerPool:
    """Runs each piece of work at once, on an idle thread or else on a new one.

    Most of that work waits, for a server that is starting or a drive that has gone. napari's and
    superqt's workers would let it hold up the rest, since they have one thread a core. They and
    `ThreadPoolExecutor` would also keep napari from closing until it ends.
    """

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads = 0
        atexit.register(self._wait_briefly)

    def run(self, work: Callable[[], object]) -> None:
        """Start `work`, which must handle its own errors."""
        self._work.put(work)
        if not self._idle.acquire(blocking=False):
            self._threads += 1
            threading.Thread(target=self._serve, name="shir-worker", daemon=True).start()

    def close(self) -> None:
        """Let each thread end once it has finished its work."""
        for _ in range(self._threads):
            self._work.put(None)

    def _wait_briefly(self) -> None:
        """Let short work end. A daemon thread that is in C++ as Python exits aborts the process."""
        end_s = time.monotonic() + _MOST_WAIT_AT_EXIT_S
        for _ in range(self._threads):
            self._idle.acquire(timeout=max(0, end_s - time.monotonic()))

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # it may hold a slide open
            self._idle.release()
