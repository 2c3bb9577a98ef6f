"""A question to the model, and asking one before the view that it is about has been recorded."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

from napari_shir.api import Recommendation, Recommender
from napari_shir.api.types import DEFAULT_TOP
from napari_shir.library import Library
from napari_shir.options import SearchOptions
from napari_shir.paths import View
from napari_shir.viewer.background import Event, EventLoop, WorkQueue
from napari_shir.viewer.search.refinement import MatchMarks
from napari_shir.viewer.state.library import CurrentLibrary

# New tiles of wide views in one request. A new view waits for the request that is under way.
FEW_TILES, TILES_WHILE_STILL = 24, 128


@dataclass(frozen=True)
class Question:
    """All that the reader gives to one search."""

    views: tuple[View, ...]
    text: str
    options: SearchOptions
    marks: MatchMarks

    def ask(self, library: Library, recommender: Recommender, most_tiles: int) -> Recommendation:
        """Get the answer. It waits for the model, so it belongs off the Qt thread."""
        options, marks = replace(self.options, most_tiles=most_tiles), self.marks
        marked = marks.arguments(library)
        result = recommender.recommend(self.views, DEFAULT_TOP, self.text, options, **marked)
        return result.keeping(marks.kept) if marks.verdicts else result


class EarlyQuestion:
    """Asks a question that is about to come, and holds its answer back until it does."""

    def __init__(self, loop: EventLoop, library: CurrentLibrary) -> None:
        self.answered = Event()  # with the result, which must not be shown yet
        self._loop, self._library, self._requests = loop, library, WorkQueue(loop)
        self._asked: tuple[Question, Future[Recommendation]] | None = None
        library.closing.connect(self._forget_library)

    def ask(self, question: Question) -> None:
        """Ask in place of the last question. Its last view is still to get its time."""
        self.take(None)
        library, recommender = self._library.library, self._library.recommender
        if not (library and recommender):
            return
        asked = self._asked = question, (reply := Future[Recommendation]())

        def work() -> None:
            if reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(question.ask(library, recommender, FEW_TILES))
                except Exception as error:  # whoever takes the reply reports it
                    reply.set_exception(error)

        def announce(_: None) -> None:
            if self._asked is asked and not reply.exception():
                self.answered.emit(reply.result())

        self._requests.submit(work, announce)

    def take(self, question: Question | None) -> Future[Recommendation] | None:
        """Return the reply if this is the question that was asked. It is forgotten in any case."""
        if self._asked is None:
            return None
        (asked, reply), self._asked = self._asked, None
        if question and question.views:
            *earlier, last = question.views
            if replace(question, views=(*earlier, replace(last, seen_at=None))) == asked:
                return reply
        reply.cancel()
        return None

    def _forget_library(self) -> None:
        self.take(None)
        self._requests = WorkQueue(self._loop)  # a restart would leave a taken reply unanswered
