"""The time that is left of a stage of long work, from its pace so far."""

_FIRST_ESTIMATE_S = 2


class Pace:
    def __init__(self) -> None:
        self.seconds_left: float | None = None
        self._stage: str | None = None
        self._start_s, self._done_at_start, self._done = 0.0, 0, 0

    def note(self, stage: str, done: int, total: int, now_s: float) -> None:
        """A count that falls is the same stage begun again."""
        if stage != self._stage or done < self._done:
            self._start_s, self._done_at_start, self.seconds_left = now_s, done, None
        self._stage, self._done, spent_s = stage, done, now_s - self._start_s
        if done > self._done_at_start and spent_s > _FIRST_ESTIMATE_S:
            self.seconds_left = spent_s * (total - done) / (done - self._done_at_start)
