"""Which evidence map lies over the slide, and where to look next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from napari_shir.api import EvidenceMap
from napari_shir.errors import ShirError
from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.paths.coverage import LEAST_POWER, Scrutiny, scrutiny_of, shows_whole_slide
from napari_shir.paths.next_view import NextView, next_view, stain_depth
from napari_shir.slides import Rect, magnification
from napari_shir.viewer.background import Evented, EventLoop, WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.canvas.drawing import DrawingTool
from napari_shir.viewer.recording.reading import Reading
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.notices import Notices
from napari_shir.viewer.state.reading import CurrentReading

_TILES_A_REQUEST = 48  # few enough for a map to be painted as it comes, paused or dropped
_UM_PER_SCREEN_PX = magnification(1) / LEAST_POWER[Scrutiny.EXAMINED]
_SMALL_SLIDE_SCREENS = 3
_WEAK_EVIDENCE = 0.5


@dataclass(frozen=True)
class _MapRequest:
    model: str | None  # a new model means a new map
    slide_id: int
    label: str
    views: tuple[View, ...] | None  # None for the whole slide


class EvidenceSearch(Evented):
    """Fetches the evidence map of the chosen label, and the maps that "look next" needs."""

    def __init__(
        self,
        loop: EventLoop,
        notices: Notices,
        library: CurrentLibrary,
        camera: Camera,
        reading: CurrentReading,
        disclosure: Disclosure,
        drawing: DrawingTool,
        recommendations: Recommendations,
    ) -> None:
        self.labels: tuple[str, ...] = ()  # those that the model can map
        self.label: str | None = None  # None while the overlay is attention
        self.is_whole_slide = self.is_stopped = False
        self.map: EvidenceMap | None = None
        self.suggestion: str | None = None  # why the camera is here, for as long as it stays
        self._notices, self._library = notices, library
        self._camera, self._reading = camera, reading
        self._disclosure, self._drawing = disclosure, drawing
        self._recommendations = recommendations
        self._fetches, self._searches = WorkQueue(loop), WorkQueue(loop, self._fail)
        self._maps: dict[_MapRequest, EvidenceMap] = {}
        self._model: str | None = None
        self._next_request: _MapRequest | None = None  # the map that "look next" waits for
        self._camera_then: View | None = None  # when "look next" was asked, or was answered
        self._suggested: list[Rect] = []
        library.closing.connect(self._forget_library)
        reading.switched.connect(self._start_slide)
        drawing.cleared.connect(partial(setattr, self, "suggestion", None))
        loop.watch(self._advance, self, disclosure, recommendations, self._fetches)
        loop.watch(self._follow_camera, camera)

    @property
    def is_mapping(self) -> bool:
        """Whether a map is being fetched."""
        return not self.is_stopped and bool(self._next_request or self._unfinished())

    def progress(self) -> str | None:
        """Say how far a map has come. A few close views take one request, which is too quick."""
        if (request := self._unfinished()) is None:
            return None
        found = self._maps.get(request)
        if request.views is not None and found is None and not self.is_stopped:
            return None
        share = found.done / max(found.total, 1) if found else 0
        if self.is_stopped:
            return f"Mapping stopped at {share:.0%}."
        return f"Mapping the slide for {request.label}: {share:.0%}"

    def choose(self, label: str | None) -> None:
        """Map the evidence for a label, or with None go back to attention."""
        if label != self.label:
            self.label, self.is_stopped, self.map = label, False, None
            self._give_up_looking()

    def set_whole_slide(self, is_whole_slide: bool) -> None:
        """Map the whole slide, or only the tissue that has been seen."""
        self.is_whole_slide, self.is_stopped = is_whole_slide, False

    def stop(self) -> None:
        """Fetch no more. What is painted stays."""
        self._give_up_looking()
        self.is_stopped = self._unfinished() is not None

    def resume(self) -> None:
        """Go on with a map that was stopped."""
        self.is_stopped = False

    def look_next(self) -> None:
        """Go to the strongest evidence not yet examined, for the chosen or the leading label.

        With neither, as with no trained model, go to the darkest tissue not yet examined.
        """
        if not self._drawing.clear_for_tool():
            return
        answer, status = self._recommendations.answer, self._recommendations.status
        leading = (diagnosis.label for diagnosis in answer.result.differential) if answer else ()
        label = self.label or next((x for x in leading if x in self.labels), None)
        if not self.labels and (status is None or status.model):
            self._notices.tell("The model is not ready yet.")
        elif (reading := self._disclosure.reading) and not self._searches.is_busy:
            self._camera_then = self._camera.view
            if label is None:
                self._find_next_view(reading, None, partial(stain_depth, reading.slide))
            else:
                self._next_request = _MapRequest(self._model, reading.slide.id, label, None)
                self.is_stopped = False
                self.notify()

    def _advance(self) -> None:
        self._follow_model()
        wanted, overlay, reading = self._wanted(), self._overlay_request(), self._disclosure.reading
        self._maps = {x: self._maps[x] for x in wanted if x in self._maps}  # the model keeps tiles
        # Until a new view is mapped, the last map stays: it must not flicker.
        self.map = self._maps.get(overlay, self.map) if overlay else None
        if self._next_request and reading and self._is_complete(self._next_request):
            found = self._maps[self._next_request]
            self._find_next_view(reading, self._next_request.label, lambda: found.values)
        request = next((x for x in wanted if not self._is_complete(x)), None)
        is_held = self.is_stopped or self._recommendations.awaits_answer  # matches go first
        if request and not (is_held or self._fetches.is_busy):
            self._fetch(request)

    def _fetch(self, request: _MapRequest) -> None:
        def take(found: EvidenceMap) -> None:
            self._maps[request] = found
            self.notify()

        def fail(error: ShirError) -> None:
            if request in self._wanted():
                self._fail(error)

        if recommender := self._library.recommender:
            asked = (request.slide_id, request.label, request.views, _TILES_A_REQUEST)
            self._fetches.submit(partial(recommender.evidence, *asked), take, fail)

    def _follow_model(self) -> None:
        status = self._recommendations.status
        if status and status.ready and (status.model, status.labels) != (self._model, self.labels):
            self._model, self.labels, self.map = status.model, status.labels, None
            if self.label not in self.labels:
                self.choose(None)
            if self._next_request:
                self._next_request = replace(self._next_request, model=self._model)

    def _overlay_request(self) -> _MapRequest | None:
        if (reading := self._disclosure.reading) is None or self.label is None:
            return None
        views = None if self.is_whole_slide else reading.views_on_slide
        if views == ():
            return None
        return _MapRequest(self._model, reading.slide.id, self.label, views)

    def _wanted(self) -> list[_MapRequest]:
        return [request for request in (self._overlay_request(), self._next_request) if request]

    def _unfinished(self) -> _MapRequest | None:
        return next((x for x in reversed(self._wanted()) if not self._is_complete(x)), None)

    def _is_complete(self, request: _MapRequest) -> bool:
        return (found := self._maps.get(request)) is not None and found.done >= found.total

    def _find_next_view(
        self, reading: Reading, label: str | None, read_map: Callable[[], NDArray[np.float32]]
    ) -> None:
        self._give_up_looking()
        slide, views = reading.slide, filter(None, (*reading.views_on_slide, self._camera_then))
        examined = [v.rect for v in views if scrutiny_of(v, slide.mpp) is Scrutiny.EXAMINED]
        # A small field opens at a high power, and still has places to lead to.
        passed = [x for x in examined if not shows_whole_slide(x, slide.bounds)] + self._suggested
        height, width = _view_size(slide, self._camera.screen_px)
        self._searches.submit_latest(
            lambda: next_view(read_map(), slide.bounds, passed, width, height),
            partial(self._suggest, label),
        )

    def _suggest(self, label: str | None, found: NextView | None) -> None:
        self._camera.update()
        is_at_other_work = self._drawing.sketch or self._reading.is_concluding
        if found is None:
            self._notices.tell("Nothing is left: all the tissue has been examined or suggested.")
        elif is_at_other_work or self._camera.view != self._camera_then:
            # The slide is not pulled from under the reader.
            self._notices.tell("The slide is mapped. Look next is ready when you are.")
        else:
            self._suggested.append(found.rect)
            self._camera.go_to(found.rect)
            self._camera.mark_passive()
            self._camera_then = self._camera.view
            self.suggestion = self._reason(label, found)

    def _reason(self, label: str | None, found: NextView) -> str:
        if label is None:
            lack = "no leading diagnosis" if self.labels else "no trained model"
            return f"The darkest tissue that you have not examined. There is {lack} to follow."
        if found.evidence < _WEAK_EVIDENCE:
            return f"Only weak evidence for {label} is left."
        return f"The strongest evidence for {label} that you have not examined."

    def _follow_camera(self) -> None:
        if self._camera.view != self._camera_then:
            self.suggestion = None

    def _give_up_looking(self) -> None:
        self._next_request = None
        self._searches.drop_latest()
        self.notify()

    def _fail(self, error: ShirError) -> None:
        self._give_up_looking()
        self.is_stopped = self._unfinished() is not None
        self._notices.warn(error)

    def _start_slide(self) -> None:
        if self._reading.reading is None:  # between two slides, and not at a saved diagnosis
            self.label = None
        self.is_whole_slide = self.is_stopped = False
        self.map, self.suggestion, self._suggested = None, None, []
        self._give_up_looking()

    def _forget_library(self) -> None:
        self._fetches.restart()
        self.labels, self.label, self._model, self._maps = (), None, None, {}


def _view_size(slide: SlideRecord, screen_px: tuple[float, float]) -> tuple[int, int]:
    """Height and width in the slide's pixels: a screen at 10×, or at 20× on a small slide."""
    screens = max(slide.width, slide.height) * slide.mpp / _UM_PER_SCREEN_PX / max(screen_px)
    um_per_px = _UM_PER_SCREEN_PX if screens >= _SMALL_SLIDE_SCREENS else _UM_PER_SCREEN_PX / 2
    height, width = (max(1, round(side * um_per_px / slide.mpp)) for side in screen_px)
    return height, width
