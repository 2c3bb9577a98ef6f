"""The event loop, and all work off the Qt thread: a worker pool, a save queue and jobs."""
