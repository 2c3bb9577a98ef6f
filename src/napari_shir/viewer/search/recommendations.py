"""The newest answer for the path, and the model's status."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from napari_shir.api import Diagnosis, Match, Recommendation, Status
from napari_shir.errors import ShirError
from napari_shir.options import SearchOptions
from napari_shir.paths import ShowingKind, View
from napari_shir.viewer.background import Evented, EventLoop, Timer, WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.search.query import SearchQuery
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading

_POLL_S, _SETTLED_POLL_S = 0.5, 5  # a settled server is asked only to find out that it has died
_RETRY_S, _SILENCE_S = 15, 3.5
# Matches that reshuffle all the time cannot be read.
_BETWEEN_ARRIVALS_S, _BETWEEN_REFINEMENTS_S = 10, 2


@dataclass(frozen=True)
class Answer:
    """The model's result, with the path, text and options that it answers."""

    views: tuple[View, ...]
    result: Recommendation
    text: str = ""
    options: SearchOptions | None = None


class Recommendations(Evented):
    """Asks the model whenever the path, the query or the archive changes, and never waits.

    To show `answer`, `problem` or the status' problems, use those of `VisibleState`.
    """

    def __init__(
        self,
        loop: EventLoop,
        library: CurrentLibrary,
        reading: CurrentReading,
        disclosure: Disclosure,
        query: SearchQuery,
    ) -> None:
        self.answer: Answer | None = None
        self.status: Status | None = None  # None until the model answers
        self.problem: str | None = None
        self.refined_share: float | None = None  # while the tissue of wide views is being encoded
        self._clock, self._library, self._reading = loop.clock, library, reading
        self._disclosure, self._query = disclosure, query
        self._asked: tuple[tuple[View, ...], str] = ((), "")
        self._asked_of: Status | None = None
        self._next_try_s = self._asked_s = self._answered_s = 0.0
        self._requests = WorkQueue(loop, self._fail)
        self._polls = WorkQueue(loop, self._lose_contact, is_routine=True)
        self._poll_timer = Timer(loop, self._poll)
        # If a poll takes this long, the server has died and another is being started.
        self._silence_timer = Timer(loop, partial(setattr, self, "status", None))
        library.closing.connect(self._forget_library)
        library.opened.connect(lambda: self._poll_timer.start(0))
        reading.switched.connect(lambda: self._take(None))  # the last slide's matches go at once
        reading.views_changed.connect(self.ask)
        query.edited.connect(self.ask)
        loop.watch(self.notify, self._requests)

    @property
    def awaits_answer(self) -> bool:
        """Whether a request is under way that does more than refine the answer."""
        return self._requests.is_busy and self.refined_share is None

    @property
    def is_behind(self) -> bool:
        """Whether the answer is not yet for the path and the text as they are now."""
        answered = (self.answer.views, self.answer.text) if self.answer else ((), "")
        return self.problem is None and self._asked != answered

    def ask(self) -> None:
        """Ask about the path and the notes. Nothing is asked that could not be shown."""
        reading, self.refined_share = self._disclosure.reading, None
        self._asked = (tuple(reading.views) if reading else (), self._query.take_text())
        self._asked_s, self._asked_of = self._clock(), self.status
        if self.status:
            self._poll_timer.start_within(_POLL_S)
        if any(self._asked):
            self._request(self._query.options(), None)
        else:
            self._requests.drop_latest()
            self._take(None)
        self.notify()

    def log_shown(
        self, kind: ShowingKind, matches: Sequence[Match], diagnoses: Sequence[Diagnosis] = ()
    ) -> None:
        """Note in the reading's journal what has reached the screen."""
        if reading := self._reading.reading:
            answered = self.answer.views if self.answer else reading.views
            model = self.status.model if self.status else None
            reading.journal.note_showing(kind, len(answered), model, matches, diagnoses)
            self._reading.save_journal_soon()

    def _request(self, options: SearchOptions, done_before: int | None) -> None:
        """Ask, and again until the answer is complete. Any newer request ends that."""
        views, text = self._asked

        def take(result: Recommendation) -> None:
            # Tiles that cannot be encoded must not be asked for for ever.
            goes_on = result.done < result.total and result.done != done_before
            self.refined_share = result.done / result.total if goes_on else None
            if goes_on:
                self._request(options, result.done)
            is_due = self._clock() >= self._answered_s + _BETWEEN_REFINEMENTS_S
            if done_before is None or is_due or not goes_on:
                self.problem = None
                self._take(Answer(views, result, text, options))

        if recommender := self._library.recommender:
            work = partial(recommender.recommend, views, text=text, options=options)
            self._requests.submit_latest(work, take)

    def _take(self, answer: Answer | None) -> None:
        self.answer, self._answered_s = answer, self._clock()

    def _fail(self, error: ShirError) -> None:
        self.problem, self.refined_share = str(error), None
        self._next_try_s = self._clock() + _RETRY_S
        self._take(None)  # the answer for an earlier path must not pass for this one's

    def _poll(self) -> None:
        if (recommender := self._library.recommender) and not self._polls.is_busy:
            self._silence_timer.start(_SILENCE_S)
            self._polls.submit(recommender.status, self._take_status)

    def _take_status(self, status: Status) -> None:
        self._silence_timer.stop()
        self.status, recommender = status, self._library.recommender
        is_free = not self._requests.is_busy
        wants_retry = self.problem is not None or not status.ready
        is_settled = is_free and not (wants_retry or status.activity or status.pending_cases)
        self._poll_timer.start(_SETTLED_POLL_S if is_settled else _POLL_S)
        if recommender and wants_retry and is_free and self._clock() >= self._next_try_s:
            self._requests.submit(recommender.prepare, self._take_prepared)
        elif status.ready and self._has_archive_changed(status):
            self.ask()

    def _has_archive_changed(self, status: Status) -> bool:
        """Cases have been indexed, or another viewer has brought the server up to date."""
        self._asked_of = self._asked_of or status
        is_fresh = self._clock() < self._asked_s + _BETWEEN_ARRIVALS_S
        if status.pending_cases and is_fresh and self.answer and self.answer.result.matches:
            return False
        return _archive(self._asked_of) != _archive(status)

    def _take_prepared(self, status: Status) -> None:
        self.status, self.problem = status, None
        self.ask()

    def _lose_contact(self, error: ShirError) -> None:
        self._silence_timer.stop()
        self.status, self.problem = None, str(error)
        self._poll_timer.start(_RETRY_S)

    def _forget_library(self) -> None:
        self._requests.restart()
        self._polls.restart()
        self.answer = self.status = self.problem = None
        self._next_try_s = 0.0


def _archive(status: Status) -> tuple[object, ...]:
    counts = (status.searchable_cases, status.pending_cases, status.unindexed_cases)
    return status.model, status.text_model, status.labels, *counts
