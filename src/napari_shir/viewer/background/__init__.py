"""The event loop, and all work off the Qt thread: a worker pool, a save queue and jobs."""

from napari_shir.viewer.background.events import Callback, Event, Evented, EventLoop, Timer
from napari_shir.viewer.background.workers import WorkQueue, ignore

__all__ = ["Callback", "Event", "EventLoop", "Evented", "Timer", "WorkQueue", "ignore"]
