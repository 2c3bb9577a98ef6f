"""Keeps the newest recommendation for the path, and the model's state, without ever waiting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from psygnal import Signal

from napari_shir.api import Recommendation, Recommender, Status
from napari_shir.errors import ShirError
from napari_shir.options import SearchOptions
from napari_shir.paths import View
from napari_shir.viewer.lanes import Lane

_POLL_S = 0.5
_RETRY_S = 15
_SILENCE_S = 3
_BETWEEN_ARRIVALS_S = 10  # matches that reshuffle all the time cannot be read
_BETWEEN_REFINEMENTS_S = 2  # likewise


@dataclass(frozen=True)
class Advice:
    views: tuple[View, ...]  # the path that it answers
    result: Recommendation
    text: str = ""
    options: SearchOptions | None = None


class Adviser:
    advised = Signal()

    def __init__(self, recommender: Recommender) -> None:
        self.advice: Advice | None = None
        self.status: Status | None = None  # None until the model answers
        self.problem: str | None = None
        self.refined_share: float | None = None  # while the tissue of wide views is being encoded
        self._recommender = recommender
        self._views: tuple[View, ...] = ()
        self._text = ""
        self._options: SearchOptions | None = None
        self._requests = Lane("requests", self._fail)
        self._polls = Lane("status", self._lose_contact)
        self._now_s = self._next_poll_s = self._next_try_s = self._asked_s = self._advised_s = 0.0
        self._asked_of: Status | None = None

    @property
    def busy(self) -> bool:
        return self._requests.busy

    @property
    def awaits_answer(self) -> bool:
        """Busy with more than the refinement of an answer that it already has."""
        return self.busy and self.refined_share is None

    @property
    def is_behind(self) -> bool:
        """Whether the advice does not yet answer the path and the text as they are now."""
        answered = (self.advice.views, self.advice.text) if self.advice else ((), "")
        return self.problem is None and (self._views, self._text) != answered

    def ask(
        self, views: Sequence[View], text: str = "", options: SearchOptions | None = None
    ) -> None:
        self._views = path = tuple(views)
        self._text, self._options = text, options
        self._asked_s, self._asked_of, self.refined_share = self._now_s, self.status, None
        if path or text:
            self._request(None)
        else:
            self._requests.drop_newest()
            self._take(None)

    def tick(self, now_s: float) -> None:
        self._now_s = now_s
        self._requests.collect()
        self._polls.collect()
        if now_s >= self._next_poll_s and not self._polls.busy:
            self._next_poll_s = now_s + _POLL_S
            self._polls.submit(self._recommender.status, self._take_status)
        elif self._polls.busy and now_s > self._next_poll_s + _SILENCE_S:
            self.status = None  # the server has died, and another is being started

    def close(self) -> None:
        self._requests.close()
        self._polls.close()

    def _request(self, done_before: int | None) -> None:
        """Ask, and again until the answer is complete. Any newer request ends that."""
        path, text, options = self._views, self._text, self._options

        def take(result: Recommendation) -> None:
            # Tiles that cannot be encoded must not be asked for for ever.
            goes_on = result.done < result.total and result.done != done_before
            self.refined_share = result.done / result.total if goes_on else None
            if goes_on:
                self._request(result.done)
            is_due = self._now_s >= self._advised_s + _BETWEEN_REFINEMENTS_S
            if done_before is None or is_due or not goes_on:
                self._take(Advice(path, result, text, options))

        work = partial(self._recommender.recommend, path, text=text, options=options)
        self._requests.submit(work, take, only_if_newest=True)

    def _take(self, advice: Advice | None) -> None:
        self.advice, self._advised_s = advice, self._now_s
        if advice:
            self.problem = None
        self.advised.emit()

    def _take_status(self, status: Status) -> None:
        self.status = status
        wants_retry = self.problem is not None or not status.ready
        if wants_retry and not self.busy and self._now_s >= self._next_try_s:
            self._requests.submit(self._recommender.prepare, self._prepared)
        elif status.ready and self._is_news(status):
            self._ask_again()

    def _is_news(self, status: Status) -> bool:
        """Cases have been indexed, or another viewer has brought the server up to date."""
        if self._asked_of is None:
            self._asked_of = status
        is_fresh = self._now_s < self._asked_s + _BETWEEN_ARRIVALS_S
        if status.pending_cases and is_fresh and self.advice and self.advice.result.matches:
            return False
        return _archive(self._asked_of) != _archive(status)

    def _prepared(self, status: Status) -> None:
        self.status, self.problem = status, None
        self._ask_again()

    def _ask_again(self) -> None:
        self.ask(self._views, self._text, self._options)

    def _fail(self, error: ShirError) -> None:
        """Advice for an earlier path must not pass for the answer to this one."""
        self.problem, self.refined_share = str(error), None
        self._next_try_s = self._now_s + _RETRY_S
        self._take(None)

    def _lose_contact(self, error: ShirError) -> None:
        self.status, self.problem = None, str(error)
        self._next_poll_s = self._now_s + _RETRY_S


def _archive(status: Status) -> tuple[object, ...]:
    counts = (status.searchable_cases, status.pending_cases, status.unindexed_cases)
    return status.model, status.text_model, status.labels, *counts
