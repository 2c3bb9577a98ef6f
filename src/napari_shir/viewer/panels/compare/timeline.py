"""A path in time: where the camera was, and which views had been made."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from itertools import accumulate, pairwise

import numpy as np

from napari_shir.paths import CameraSample, View

LONGEST_PAUSE_S = 2.0
_INSTANT_S = 1e-4  # samples that share a time each get a moment of their own


class TimeSource(StrEnum):
    """Where a timeline's times come from, in the words that replay shows."""

    CAMERA = "Every pan and zoom, as recorded"
    TIMES = "Only the views were recorded, with their times"
    EVEN = "No times were recorded: the views, evenly"


class Timeline:
    """Says where the camera was, and how many views there were, at each moment of a replay.

    A *position* counts seconds of play, in which long pauses are cut short. The *clock* counts
    the seconds of the camera's log.
    """

    def __init__(
        self, views: Sequence[View], camera: Sequence[CameraSample], events: Sequence[datetime] = ()
    ) -> None:
        """`events` are other moments that play must not hurry past."""
        if any(sample.view for sample in camera):
            self.source = TimeSource.CAMERA
        else:
            self.source, camera = _log_from_views(views)
        self._log = log = list(camera)
        times = (sample.time_s for sample in log)
        self._sample_s = list(accumulate(times, lambda last, now: max(now, last + _INSTANT_S)))
        self._dated = [(sample.at, index) for index, sample in enumerate(log) if sample.at]
        self._seen = [(at, s.view) for at, s in zip(self._sample_s, log, strict=True) if s.view]
        made_s = self._clock_of_views(views) if self.source is TimeSource.CAMERA else self._sample_s
        event_s = [at for event in events if (at := self._clock_of(event)) is not None]
        self._clocks = np.unique([*self._sample_s, *made_s, *event_s])
        pauses = np.minimum(np.diff(self._clocks), LONGEST_PAUSE_S)
        self._positions = np.concatenate([[0], pauses.cumsum()])
        self.view_positions = [self._position_of(clock_s) for clock_s in made_s]
        self.length_s = float(self._positions[-1]) + LONGEST_PAUSE_S / 2  # the last view is seen

    @property
    def looking_s(self) -> float | None:
        """The time spent on the slide, without pauses or time away. None if it is not known."""
        if self.source is TimeSource.EVEN:
            return None
        spans = zip(self._log, pairwise(self._sample_s), strict=False)
        return sum(end - start for sample, (start, end) in spans if sample.view and not sample.away)

    def clock_s(self, position_s: float) -> float:
        """Return how long the reading had lasted at this position."""
        return float(np.interp(position_s, self._positions, self._clocks) - self._clocks[0])

    def position_at(self, moment: datetime) -> float | None:
        """Return the position of a date and time, or None if the log has no dates."""
        clock_s = self._clock_of(moment)
        return None if clock_s is None else self._position_of(clock_s)

    def camera(self, position_s: float) -> View:
        """Return what was on the screen, or, while no slide was, the last place that had been."""
        clock_s = np.interp(position_s, self._positions, self._clocks)
        return self._seen[max(0, bisect_right(self._seen, clock_s, key=lambda s: s[0]) - 1)][1]

    def view_count(self, position_s: float) -> int:
        """Return how many views had been made by this position."""
        return bisect_right(self.view_positions, position_s)

    def step(self, position_s: float, direction: int) -> float:
        """Return the position of the next or the previous view, or else of that end."""
        if direction > 0:
            return next((at for at in self.view_positions if at > position_s), self.length_s)
        return next((at for at in reversed(self.view_positions) if at < position_s), 0.0)

    def _position_of(self, clock_s: float) -> float:
        return float(np.interp(clock_s, self._clocks, self._positions))

    def _clock_of(self, moment: datetime) -> float | None:
        """The log's clock stands while the window is frozen, and between sittings."""
        if not self._dated:
            return None
        at, index = self._dated[max(0, bisect_right(self._dated, moment, key=lambda d: d[0]) - 1)]
        return self._within_sample(index, (moment - at).total_seconds())

    def _within_sample(self, index: int, after_s: float) -> float:
        start_s = self._sample_s[index]
        end_s = self._sample_s[min(index + 1, len(self._log) - 1)]
        last_s = max(start_s, end_s - _INSTANT_S / 2)  # short of the next sample's own moment
        return min(start_s + max(after_s, 0), last_s)

    def _clock_of_views(self, views: Sequence[View]) -> list[float]:
        """Return when each view was made.

        A view with no time takes that of the next sample of its place, or else the last view's.
        """
        places: dict[object, list[int]] = {}
        for index, sample in enumerate(self._log):
            if sample.view:
                places.setdefault((sample.view.slide_id, sample.view.rect), []).append(index)
        made_s, clock_s = [], self._sample_s[0]
        for view in views:
            if view.seen_at is None or (found := self._clock_of(view.seen_at)) is None:
                starts = (self._sample_s[i] for i in places.get((view.slide_id, view.rect), ()))
                found = next((start for start in starts if start >= clock_s), clock_s)
            made_s.append(clock_s := max(clock_s, found))
        return made_s


def clock_text(seconds: float) -> str:
    """Write a duration as minutes and seconds."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"


def _log_from_views(views: Sequence[View]) -> tuple[TimeSource, list[CameraSample]]:
    moments = [view.seen_at for view in views if view.seen_at]
    if len(moments) == len(views) > 1 and all(a < b for a, b in pairwise(moments)):
        return TimeSource.TIMES, [
            CameraSample((moment - moments[0]).total_seconds(), view, at=moment)
            for view, moment in zip(views, moments, strict=True)
        ]
    return TimeSource.EVEN, [
        CameraSample(n * LONGEST_PAUSE_S, view) for n, view in enumerate(views)
    ]
