"""The newest answer for the reader's query, and the model's status."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from napari_shir.api import Diagnosis, Match, Recommendation, Status
from napari_shir.errors import ShirError
from napari_shir.options import SearchOptions
from napari_shir.paths import ShowingKind, View
from napari_shir.viewer.background import Callback, Evented, EventLoop, Timer, WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.search.query import Scope, SearchQuery
from napari_shir.viewer.search.question import FEW_TILES, TILES_WHILE_STILL, EarlyQuestion, Question
from napari_shir.viewer.search.refinement import MatchMarks, Refinement
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading

_POLL_S, _SETTLED_POLL_S = 0.5, 5  # a settled server is asked only to find out that it has died
_RETRY_S, _SILENCE_S = 15, 3.5
# Matches that reshuffle all the time cannot be read.
_BETWEEN_ARRIVALS_S, _BETWEEN_REFINEMENTS_S = 10, 2


@dataclass(frozen=True)
class Answer:
    """The model's result, with the views, text, options and marks that it answers."""

    views: tuple[View, ...]
    result: Recommendation
    text: str = ""
    options: SearchOptions | None = None
    marks: MatchMarks = field(default_factory=MatchMarks)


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
        refinement: Refinement,
    ) -> None:
        self.answer: Answer | None = None
        self.status: Status | None = None  # None until the model answers
        self.problem: str | None = None
        self.refined_share: float | None = None  # while the tissue of wide views is being encoded
        self.early = EarlyQuestion(loop, library)
        self._clock, self._library, self._reading = loop.clock, library, reading
        self._disclosure, self._query, self._refinement = disclosure, query, refinement
        self._asked: tuple[tuple[View, ...], str] = ((), "")
        self._asked_of: Status | None = None
        self._next_try_s = self._asked_s = self._answered_s = 0.0
        self._refines_from_s, self._has_moved = 0.0, False  # on this slide
        self._next_refinement: Callback | None = None
        self._refinement_timer = Timer(loop, self._refine)
        self._requests = WorkQueue(loop, self._fail)
        self._polls = WorkQueue(loop, self._lose_contact, is_routine=True)
        self._poll_timer = Timer(loop, self._poll)
        # If a poll takes this long, the server has died and another is being started.
        self._silence_timer = Timer(loop, partial(setattr, self, "status", None))
        library.closing.connect(self._forget_library)
        library.opened.connect(lambda: self._poll_timer.start(0))
        reading.switched.connect(self._forget_slide)
        reading.views_changed.connect(self.ask)
        query.edited.connect(self.ask)
        refinement.changed.connect(self.ask)
        loop.watch(self.notify, self._requests)
        loop.watch(self._follow_scope, query, reading)

    @property
    def awaits_answer(self) -> bool:
        """Whether a request is under way that does more than refine the answer."""
        return self._requests.is_busy and self.refined_share is None

    @property
    def is_behind(self) -> bool:
        """Whether the answer is not yet for the views and the text as they are now."""
        answered = (self.answer.views, self.answer.text) if self.answer else ((), "")
        return self.problem is None and self._asked != answered

    @property
    def spare_in_s(self) -> float | None:
        """How soon the model has time for work that can wait. None while it has other work."""
        if self._requests.is_busy or self._next_refinement or self.answer is None:
            return None
        return max(0, self._refines_from_s - self._clock())

    def ask(self) -> None:
        """Ask about the query's views and notes. Nothing is asked that could not be shown."""
        self.refined_share = self._next_refinement = None
        self._asked = (self._query.views, self._query.take_text())
        self._asked_s, self._asked_of = self._clock(), self.status
        if self.status:
            self._poll_timer.start_within(_POLL_S)
        early = self.early.take(question := self._question(self._asked[0]))
        if any(self._asked):
            self._request(question, early=early)
        else:
            self._requests.drop_latest()
            self._take(None)
        self.notify()

    def ask_early(self, view: View) -> None:
        """Ask about the path with a view that it is about to get. The answer waits for that."""
        reading, is_ready = self._disclosure.reading, self.status and self.status.ready
        if reading and is_ready and self._query.scope is Scope.PATH:
            self.early.ask(self._question((*reading.views, view)))

    def postpone_refining(self, seconds: float) -> None:
        """Leave the processor to the moving picture, and to the view where it will rest."""
        self._refines_from_s, self._has_moved = self._clock() + seconds, True

    def log_shown(
        self, kind: ShowingKind, matches: Sequence[Match], diagnoses: Sequence[Diagnosis] = ()
    ) -> None:
        """Note in the reading's journal what has reached the screen."""
        if reading := self._reading.reading:
            is_of_path = self.answer and set(self.answer.views) <= set(reading.views)
            is_of_path = is_of_path and self._query.scope is Scope.PATH
            answered = self.answer.views if self.answer and is_of_path else reading.views
            model = self.status.model if self.status else None
            reading.journal.note_showing(kind, len(answered), model, matches, diagnoses)
            self._reading.save_journal_soon()

    def _question(self, views: tuple[View, ...]) -> Question:
        marks = MatchMarks(self._refinement.marks)
        return Question(views, self._asked[1], self._query.options(), marks)

    def _follow_scope(self) -> None:
        if self._query.views != self._asked[0]:
            self.ask()

    def _request(
        self,
        question: Question,
        before: Recommendation | None = None,
        early: Future[Recommendation] | None = None,
    ) -> None:
        """Ask, and again until the answer is complete. Any newer request ends that."""
        library, recommender = self._library.library, self._library.recommender
        if not (library and recommender):
            return

        def take(result: Recommendation) -> None:
            if goes_on := result.is_refinable(before):
                self._next_refinement = partial(self._request, question, result)
                self._refine()
            is_due = self._clock() >= self._answered_s + _BETWEEN_REFINEMENTS_S
            if before is None or is_due or not goes_on:
                self.refined_share = result.done / result.total if goes_on else None
                self.problem = None
                views, text = question.views, question.text
                self._take(Answer(views, result, text, question.options, question.marks))

        if early and early.done() and not early.exception():
            self._requests.drop_latest()
            take(early.result())
        else:
            tiles = FEW_TILES if before is None or self._has_moved else TILES_WHILE_STILL
            ask = partial(question.ask, library, recommender, tiles)
            self._requests.submit_latest(early.result if early else ask, take)

    def _refine(self) -> None:
        if (delay_s := self._refines_from_s - self._clock()) > 0:
            self._refinement_timer.start(delay_s)
        elif request := self._next_refinement:
            self._next_refinement = None
            request()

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

    def _forget_slide(self) -> None:
        self._refines_from_s, self._has_moved = 0.0, False
        self._take(None)  # the last slide's matches go at once

    def _forget_library(self) -> None:
        self._requests.restart()
        self._polls.restart()
        self.answer = self.status = self.problem = self._next_refinement = None
        self._next_try_s = 0.0


def _archive(status: Status) -> tuple[object, ...]:
    counts = (status.searchable_cases, status.pending_cases, status.unindexed_cases)
    return status.model, status.text_model, status.labels, *counts
