"""Has tissue encoded before it is asked for: where the camera slows, and then around it."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.slides import Rect
from napari_shir.viewer.background import EventLoop, WorkQueue, ignore
from napari_shir.viewer.background.save_queue import SaveQueue
from napari_shir.viewer.recording.recorder import Recorder
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.slide import CurrentSlide

_GLANCE_S = 0.08  # between two looks at the camera
_SPARE_S = 0.2
_SLOW_OVERLAP = 0.85  # of the views at those two looks
# Where a reader goes next, the likeliest first: the size, and the shift right and down, in views.
_NEXT_MOVES = (
    (0.5, 0, 0),
    *((1, right, down) for right, down in ((1, 0), (0, 1), (-1, 0), (0, -1))),
    (2, 0, 0),
)


class CameraPrefetch:
    """Tells the model which views the reader is likely to rest on next."""

    def __init__(
        self,
        loop: EventLoop,
        saves: SaveQueue,
        library: CurrentLibrary,
        slide: CurrentSlide,
        recorder: Recorder,
        recommendations: Recommendations,
    ) -> None:
        self._clock, self._library, self._slide = loop.clock, library, slide
        self._recorder, self._recommendations, self._pool = recorder, recommendations, loop.pool
        self._requests = WorkQueue(loop, ignore)  # after an error, the real request will say why
        self._glimpsed: View | None = None
        self._sent: list[View] = []
        self._next_glance_s = 0.0
        self._listings = saves.new_queue(ignore)  # the reading will say what is wrong
        recorder.sampled.connect(self._glance)
        recorder.view_expected.connect(recommendations.ask_early)
        slide.give_head_start = self._start_slide

    def _start_slide(self, source: Path | int, is_sent: threading.Event) -> None:
        """Have the model begin on a slide while napari makes its layer, which takes a while."""
        library, recommender = self._library.library, self._library.recommender
        status, self._sent = self._recommendations.status, []
        self._requests.drop_latest()
        if not (library and recommender and status and status.ready):
            is_sent.set()
            return

        def find() -> SlideRecord:
            return library.slide(source) if isinstance(source, int) else library.list_slide(source)

        def send(slide: SlideRecord) -> None:
            with suppress(ShirError):
                recommender.prefetch([View.of(slide.id, slide.bounds)])
            is_sent.set()

        # From one worker to the next, so that no request holds up the saves.
        self._listings.submit(lambda: self._pool.run(partial(send, find())))

    def _glance(self, view: View | None) -> None:
        if self._clock() < self._next_glance_s:
            return
        self._next_glance_s = self._clock() + _GLANCE_S
        earlier, self._glimpsed, slide = self._glimpsed, view, self._slide.record
        wanted = []  # while the camera flies, the frames have the processor to themselves
        if view and slide and earlier and view.rect != slide.bounds:  # that is asked for already
            if view != earlier:
                self._recommendations.postpone_refining(self._recorder.rule.dwell_s + _SPARE_S)
            if _is_slow(earlier, view):
                wanted = [view, *(_next_views(view, slide.bounds) if view == earlier else ())]
        if wanted != self._sent and (recommender := self._library.recommender):
            self._sent = wanted
            self._requests.submit_latest(lambda: recommender.prefetch(wanted))


def _is_slow(earlier: View, view: View) -> bool:
    return view.slide_id == earlier.slide_id and view.rect.is_much_like(earlier.rect, _SLOW_OVERLAP)


def _next_views(view: View, bounds: Rect) -> list[View]:
    found = []
    for size, right, down in _NEXT_MOVES:
        width, height = view.width * size, view.height * size
        left = view.x + (right + 0.5) * view.width - width / 2
        top = view.y + (down + 0.5) * view.height - height / 2
        if rect := Rect.from_edges(left, top, left + width, top + height).intersection(bounds):
            found.append(View.of(view.slide_id, rect))
    return found
