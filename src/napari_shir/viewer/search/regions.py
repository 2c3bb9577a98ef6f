"""The search for archived regions that look like one region of the slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from napari_shir.api import SimilarRegions
from napari_shir.errors import ShirError
from napari_shir.paths import View
from napari_shir.viewer.background import Evented, EventLoop, WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.canvas.drawing import DrawingTool
from napari_shir.viewer.canvas.sketch import Point
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading

_SAME_SHARE = 0.9
_DRAW_A_REGION = "Drag a rectangle, or click each corner and double-click the last. Esc cancels."


@dataclass(frozen=True)
class RegionQuery:
    """A region that has been searched for."""

    view: View
    corners: tuple[Point, ...]
    result: SimilarRegions | None = None  # None until the model answers

    @property
    def searched(self) -> View | None:
        """The extent that was compared, if it visibly differs from what was drawn."""
        searched = self.result.searched if self.result else None
        is_same = searched and searched.rect.is_much_like(self.view.rect, _SAME_SHARE)
        return None if is_same else searched


class RegionSearch(Evented):
    """Holds the region that the reader has asked about. To show it, use `VisibleState.region`."""

    def __init__(
        self,
        loop: EventLoop,
        library: CurrentLibrary,
        camera: Camera,
        reading: CurrentReading,
        disclosure: Disclosure,
        drawing: DrawingTool,
    ) -> None:
        self.query: RegionQuery | None = None
        self._loop, self._library, self._camera = loop, library, camera
        self._disclosure, self._drawing = disclosure, drawing
        self._requests = WorkQueue(loop, self._fail)
        library.closing.connect(self._requests.restart)
        reading.switched.connect(self.clear)

    def search_screen(self) -> None:
        """Search for what is on the screen."""
        if self._drawing.clear_for_tool():
            if self._camera.view:
                self.search(self._camera.view)
            else:
                self._loop.failed.emit(ShirError("No part of the slide is on the screen."))

    def draw(self) -> None:
        """Let the reader draw a region, and then search for it."""
        self._drawing.start(_DRAW_A_REGION, self.search)

    def search(self, view: View, polygon: Sequence[Point] = ()) -> None:
        """Search for a rectangle, or for the polygon that it spans."""
        box = view.rect
        corners = ((box.x, box.y), (box.right, box.y), (box.right, box.bottom), (box.x, box.bottom))
        self.query = query = RegionQuery(view, tuple(polygon or corners))

        def take(result: SimilarRegions) -> None:
            self.query = replace(query, result=result)

        if recommender := self._library.recommender:
            ask = partial(recommender.similar_regions, view, polygon)
            self._requests.submit_latest(partial(ask, blinding=self._disclosure.exclusions), take)

    def clear(self) -> None:
        """Go back to the matches of the whole path."""
        self._requests.drop_latest()
        self.query = None

    def _fail(self, error: ShirError) -> None:
        self.query = None
        self._loop.failed.emit(error)
