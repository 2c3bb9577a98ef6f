"""Which evidence map lies over the slide, and where to look next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from psygnal import Signal

from napari_shir.api import EvidenceMap, Recommender
from napari_shir.errors import ShirError
from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.paths.dwell import is_too_wide
from napari_shir.paths.next_view import NextView, next_view
from napari_shir.slides import Rect
from napari_shir.viewer.adviser import Adviser
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.map_feed import MapFeed, MapRequest
from napari_shir.viewer.reading import Reading

_UM_PER_SCREEN_PX, _CLOSE_UM_PER_SCREEN_PX = 1.0, 0.5  # 10× and 20×
_SMALL_SLIDE_SCREENS = 3
_WEAK_EVIDENCE = 0.5


@dataclass(frozen=True)
class _Wish:
    """A "look next" that waits for its map."""

    request: MapRequest
    asked_at: View | None
    screen_px: tuple[float, float]  # height, width


@dataclass(frozen=True)
class Suggestion:
    label: str
    found: NextView

    def describe(self) -> str:
        if self.found.evidence < _WEAK_EVIDENCE:
            return f"Only weak evidence for {self.label} is left."
        return f"Strongest unseen evidence for {self.label}."


class Guide:
    map_changed = Signal()
    suggested = Signal(Suggestion)
    told = Signal(str)
    failed = Signal(ShirError)

    def __init__(self, recommender: Recommender, adviser: Adviser) -> None:
        self.labels: tuple[str, ...] = ()  # those that the model can map
        self.label: str | None = None  # None while the overlay is attention
        self.whole_slide = False
        self.stopped = False
        self.map: EvidenceMap | None = None
        self._adviser = adviser
        self._feed = MapFeed(recommender, self._fail)
        self._searches = Lane("next view", self._fail)
        self._model: str | None = None
        self._reading: Reading | None = None
        self._current: View | None = None
        self._wish: _Wish | None = None
        self._suggested: list[Rect] = []

    @property
    def busy(self) -> bool:
        return self.is_mapping or self._feed.lane.busy or self._searches.busy

    @property
    def is_mapping(self) -> bool:
        return not self.stopped and (self._wish is not None or self._unfinished() is not None)

    def progress(self) -> str | None:
        """Of a whole slide, or of a map that was stopped. A view's map is too quick to follow."""
        request = self._unfinished()
        if request is None or (request.views is not None and not self.stopped):
            return None
        done = f"{self._feed.share_done(request):.0%}"
        if self.stopped:
            return f"Mapping stopped at {done}."
        return f"Mapping the slide for {request.label}: {done}"

    def start(self, reading: Reading | None) -> None:
        """The label stays chosen; the cost of a whole slide is paid only when it is asked for."""
        self._reading, self._suggested = reading, []
        self.whole_slide = self.stopped = False
        self._drop_wish()
        self._show(None)

    def choose(self, label: str | None) -> None:
        if label != self.label:
            self.label, self.stopped, self.map = label, False, None
            self._drop_wish()
            self.map_changed.emit()

    def set_whole_slide(self, whole_slide: bool) -> None:
        self.whole_slide, self.stopped = whole_slide, False

    def stop(self) -> None:
        """What is painted stays."""
        self._drop_wish()
        self.stopped = self.whole_slide and self._unfinished() is not None

    def resume(self) -> None:
        self.stopped = False

    def look_next(self, screen_px: tuple[float, float]) -> None:
        advice, status = self._adviser.advice, self._adviser.status
        leading = (d.label for d in advice.result.differential) if advice else ()
        label = self.label or next((x for x in leading if x in self.labels), None)
        if not self.labels and status and status.model is None:
            self.told.emit("Look next needs a trained model. Train one first.")
        elif not self.labels:
            self.told.emit("The model is not ready yet.")
        elif label is None:
            self.told.emit("There is no leading diagnosis. Choose a label's evidence to follow.")
        elif self._reading and not self._searches.busy:
            request = MapRequest(self._model, self._reading.slide.id, label, None)
            self._wish, self.stopped = _Wish(request, self._current, screen_px), False

    def tick(self, current: View | None) -> None:
        """`current` is what is on the screen, or None while the reader is at something else."""
        self._current = current
        self._follow_model()
        self._searches.collect()
        self._feed.want(self._wanted())
        overlay = self._overlay_request()
        # Until a new view is mapped, the last map stays: it must not flicker.
        self._show(self._feed.maps.get(overlay, self.map) if overlay else None)
        if self._wish and self._reading and self._feed.is_complete(self._wish.request):
            self._search(self._wish, self._reading)
        if not self.stopped and not self._adviser.awaits_answer:  # recommendations go first
            self._feed.step()

    def close(self) -> None:
        self._feed.lane.close()
        self._searches.close()

    def _follow_model(self) -> None:
        status = self._adviser.status
        if status and status.ready and (status.model, status.labels) != (self._model, self.labels):
            self._model, self.labels = status.model, status.labels
            self._show(None)
            if self.label not in self.labels:
                self.choose(None)
            if wish := self._wish:
                request = replace(wish.request, model=self._model)
                self._wish = replace(wish, request=request)

    def _overlay_request(self) -> MapRequest | None:
        if self._reading is None or self.label is None:
            return None
        views = None if self.whole_slide else self._views_here(self._reading)
        slide_id = self._reading.slide.id
        return None if views == () else MapRequest(self._model, slide_id, self.label, views)

    def _views_here(self, reading: Reading) -> tuple[View, ...]:
        return tuple(view for view in reading.views if view.slide_id == reading.slide.id)

    def _wanted(self) -> list[MapRequest]:
        requests = (self._overlay_request(), self._wish.request if self._wish else None)
        return [request for request in requests if request]

    def _unfinished(self) -> MapRequest | None:
        return next((x for x in reversed(self._wanted()) if not self._feed.is_complete(x)), None)

    def _show(self, found: EvidenceMap | None) -> None:
        if found is not self.map:
            self.map = found
            self.map_changed.emit()

    def _search(self, wish: _Wish, reading: Reading) -> None:
        self._wish = None
        found, slide = self._feed.maps[wish.request], reading.slide
        seen = [view.rect for view in self._views_here(reading)] + self._suggested
        if wish.asked_at and not is_too_wide(wish.asked_at):
            seen.append(wish.asked_at.rect)
        height, width = _view_size(slide, wish.screen_px)
        self._searches.submit(
            lambda: next_view(found.values, slide.bounds, seen, width, height),
            self._suggester(wish),
            only_if_newest=True,
        )

    def _suggester(self, wish: _Wish) -> Callable[[NextView | None], None]:
        def suggest(found: NextView | None) -> None:
            if found is None:
                self.told.emit("Nothing is left: all the tissue has been seen or suggested.")
            elif self._current != wish.asked_at:  # the slide is not pulled from under the reader
                self.told.emit("The slide is mapped. Look next is ready when you are.")
            else:
                self._suggested.append(found.rect)
                self.suggested.emit(Suggestion(wish.request.label, found))

        return suggest

    def _drop_wish(self) -> None:
        self._wish = None
        self._searches.drop_newest()

    def _fail(self, error: ShirError) -> None:
        self._wish = None
        self.stopped = self._unfinished() is not None
        self.failed.emit(error)


def _view_size(slide: SlideRecord, screen_px: tuple[float, float]) -> tuple[int, int]:
    """Height and width in the slide's pixels: a screen at 10×, or at 20× on a small slide."""
    screens = max(slide.width, slide.height) * slide.mpp / _UM_PER_SCREEN_PX / max(screen_px)
    um_per_px = _UM_PER_SCREEN_PX if screens >= _SMALL_SLIDE_SCREENS else _CLOSE_UM_PER_SCREEN_PX
    height, width = (max(1, round(side * um_per_px / slide.mpp)) for side in screen_px)
    return height, width
