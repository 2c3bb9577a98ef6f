"""Prepares the worklist's next case while this one is read. It knows no Qt."""

from napari_shir.api import Recommendation
from napari_shir.library import Library
from napari_shir.options import SearchOptions
from napari_shir.paths import View
from napari_shir.viewer import models
from napari_shir.viewer.background import Timer, WorkQueue
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.matches.preloading import CardPreloader

_TILES_A_REQUEST = 16  # so few that a new view hardly waits for them
_MOST_TILES = 2_000  # the reader may never turn to it
_QUIET_S = 1.0  # the slide that has just opened goes first


class NextCase:
    """Has the next slide's picture read and its tissue encoded, when nothing else is wanted."""

    def __init__(
        self,
        loop: models.EventLoop,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        worklist: Worklist,
        recommendations: models.Recommendations,
        cards: CardPreloader,
    ) -> None:
        self._library, self._slide, self._worklist = library, slide, worklist
        self._recommendations, self._requests = recommendations, WorkQueue(loop)
        self._wanted: tuple[Library | None, int | None] = (None, None)
        self._cards, self._has_work = cards, False
        self._result: Recommendation | None = None  # the last one for the next slide
        self._start_timer, self._timer = Timer(loop, self._start), Timer(loop, self._encode)
        loop.watch(self._follow_worklist, worklist, slide)
        loop.watch(self._encode, recommendations, self._requests)

    def _follow_worklist(self) -> None:
        worklist, slide = self._worklist, self._slide
        row = worklist.row_at(1) if slide.record and not slide.is_opening else None
        wanted = (self._library.library, None if row is None else worklist.rows[row].first_slide_id)
        if wanted != self._wanted:
            self._wanted, self._has_work, self._result = wanted, False, None
            self._requests.drop_latest()
            self._start_timer.start(_QUIET_S)

    def _start(self) -> None:
        if slide_id := self._wanted[1]:
            self._has_work = True
            if self._recommendations.answer is None:  # a blinded reader's model has nothing to do
                self._slide.prepare_listed(slide_id)
            self._encode()

    def _encode(self) -> None:
        (library, slide_id), recommender = self._wanted, self._library.recommender
        delay_s = self._recommendations.spare_in_s
        if not self._has_work or delay_s is None or self._requests.is_busy:
            return
        if delay_s:
            self._timer.start(delay_s)
        elif library and slide_id and recommender:
            if self._result is None:
                self._slide.prepare_listed(slide_id)

            def ask() -> Recommendation:
                whole = View.of(slide_id, library.slide(slide_id).bounds)
                return recommender.recommend(
                    [whole], options=SearchOptions(most_tiles=_TILES_A_REQUEST)
                )

            # The answer is never shown: asking leaves the tissue in the model's caches.
            self._requests.submit_latest(ask, self._take, lambda error: self._take(None))

    def _take(self, result: Recommendation | None) -> None:
        goes_on = result and result.is_refinable(self._result) and result.done < _MOST_TILES
        self._has_work, self._result = bool(goes_on), result
        if result and not goes_on:
            self._cards.load(result)
