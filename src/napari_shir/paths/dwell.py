"""The rule that turns camera samples into views."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import chain, pairwise

import numpy as np

from napari_shir.paths.view import View

DEFAULT_DWELL_S = 0.75
MIN_MAGNIFICATION = 0.0  # much reading never reaches 4×
REPEAT_OVERLAP = 0.6
LIKE_ZOOM_RATIO = 1.5
_LOW_POWER = 3.8  # below "4×", with room for a zoom that stops just short of it
_COVER_CELLS = 64  # along each side of a view, to measure how much of it others cover


@dataclass(frozen=True)
class CameraSample:
    """What was on the screen at one moment. In a log, a sample holds until the next."""

    time_s: float  # by the reading's own clock, which stands while the window is frozen
    view: View | None  # None when no slide is on the screen, or recording is paused
    loaded: bool = True
    button_down: bool = False
    away: bool = False  # the reader is at another window
    passive: bool = False  # the reader did not move here themselves
    at: datetime | None = field(default=None, compare=False)


class DwellRule:
    """Makes a view where the camera rests on a loaded picture that is new to the path.

    A rule remembers the rest in progress, so use a new one for each reading or log.

    Args:
        dwell_s: How many seconds the camera must rest.
        min_magnification: The lowest magnification that counts as a view.
        repeat_overlap: A view is skipped if an earlier one at a similar zoom covers this share of
            it, from 0 to 1. Below 4×, all earlier views at a similar or higher zoom count together.
    """

    def __init__(
        self,
        dwell_s: float = DEFAULT_DWELL_S,
        min_magnification: float = MIN_MAGNIFICATION,
        repeat_overlap: float = REPEAT_OVERLAP,
    ) -> None:
        self.dwell_s = dwell_s
        self._min_magnification, self._repeat_overlap = min_magnification, repeat_overlap
        self._resting_on: View | None = None
        self._since_s = 0.0
        self._spent = False

    def observe(self, sample: CameraSample, earlier: Sequence[View]) -> View | None:
        """Take the next camera sample, and return a view if it completes a rest.

        Each rest gives at most one view, so that a view that was undone does not come straight
        back.

        Args:
            sample: The camera now. Samples must come in order of time.
            earlier: The views that the path already has.

        Returns:
            The new view, or None.
        """
        view = self._rest_completed(sample, sample.time_s)
        return view if view and self.would_take(view, earlier) else None

    def would_take(self, view: View, earlier: Sequence[View]) -> bool:
        """Say whether a rest here would make a view: it is neither too wide nor a repeat."""
        if view.magnification is not None and view.magnification < self._min_magnification:
            return False
        if any(_repeats(view, other, self._repeat_overlap) for other in earlier):
            return False
        # At low power a small move shifts the picture far, and the slide's edges clip every wider
        # view to the same rectangle, so idle movement would soon fill the path.
        is_low_power = view.magnification is not None and view.magnification < _LOW_POWER
        return not (is_low_power and _share_seen(view, earlier) >= self._repeat_overlap)

    def _rest_completed(self, sample: CameraSample, time_s: float) -> View | None:
        """Return the sample's view if, holding until this time, it completes a rest."""
        view = sample.view
        if view is not self._resting_on and view != self._resting_on:
            self._resting_on, self._since_s, self._spent = view, time_s, False
        if sample.button_down or sample.away:
            self._since_s = time_s
        self._spent |= sample.passive
        rested = time_s - self._since_s >= self.dwell_s
        if view is None or self._spent or not rested or not sample.loaded:
            return None
        self._spent = True
        return view


def derive_views(log: Iterable[CameraSample], rule: DwellRule) -> list[View]:
    """Replay a camera log through a rule, to get the views that the rule would have recorded.

    Args:
        log: The samples in order, such as `library.journal.of(path_id).camera`. The last one ends
            the log.
        rule: A rule that has not been used yet.

    Returns:
        The views in order. Each has a `seen_at` if its sample has a date.
    """
    views: list[View] = []
    edges = [array("q") for _ in range(4)]  # of the views: left, top, right and bottom
    for sample, following in pairwise(chain(log, [None])):
        assert sample
        for time_s in (sample.time_s, (following or sample).time_s):
            view = rule._rest_completed(sample, time_s)
            if view and rule.would_take(view, [views[n] for n in _overlapping(view, edges)]):
                waited = timedelta(seconds=min(time_s - sample.time_s, rule.dwell_s))
                views.append(replace(view, seen_at=sample.at + waited if sample.at else None))
                own = view.x, view.y, view.x + view.width, view.y + view.height
                for column, edge in zip(edges, own, strict=True):
                    column.append(edge)
    return views


def _overlapping(view: View, edges: Sequence["array[int]"]) -> list[int]:
    """Find the rectangles that a view overlaps. A long log has too many to try one by one."""
    left, top, right, bottom = (np.frombuffer(column, np.int64) for column in edges)
    across = (left < view.x + view.width) & (view.x < right)
    return np.flatnonzero(across & (top < view.y + view.height) & (view.y < bottom)).tolist()


def _repeats(view: View, earlier: View, overlap: float) -> bool:
    shared = view.rect.intersection(earlier.rect)
    if view.slide_id != earlier.slide_id or shared is None:
        return False
    like_zoom = 1 / LIKE_ZOOM_RATIO < _zoom_ratio(view, earlier) < LIKE_ZOOM_RATIO
    return like_zoom and shared.area >= overlap * view.rect.area


def _share_seen(view: View, earlier: Sequence[View]) -> float:
    """Measure how much of a view the earlier ones have shown at a similar or higher zoom."""
    steps = (np.arange(_COVER_CELLS) + 0.5) / _COVER_CELLS
    xs, ys = view.x + steps * view.width, view.y + steps * view.height
    is_seen = np.zeros((_COVER_CELLS, _COVER_CELLS), bool)
    for other in earlier:
        if other.slide_id == view.slide_id and _zoom_ratio(view, other) < LIKE_ZOOM_RATIO:
            rows = slice(*ys.searchsorted((other.y, other.y + other.height)))
            is_seen[rows, slice(*xs.searchsorted((other.x, other.x + other.width)))] = True
    return float(is_seen.mean())


def _zoom_ratio(view: View, earlier: View) -> float:
    if view.magnification and earlier.magnification:
        return view.magnification / earlier.magnification
    return earlier.width / view.width
