"""Keeps a search by "this view" at the place where the camera rests."""

from napari_shir.viewer.background import EventLoop, Timer
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.search.open_match import OpenMatch
from napari_shir.viewer.search.query import Scope, SearchQuery

_REST_S = 0.35
_SAME_SHARE = 0.95


class ViewFollower:
    """Sets `SearchQuery.rested_view`, whether or not the rest makes a view of the path."""

    def __init__(
        self, loop: EventLoop, camera: Camera, query: SearchQuery, open_match: OpenMatch
    ) -> None:
        self._camera, self._query, self._open_match = camera, query, open_match
        self._timer = Timer(loop, self._take_view)
        loop.watch(self._follow, camera, query, open_match)

    def _follow(self) -> None:
        if self._query.scope is not Scope.VIEW:
            self._query.rested_view = None
        elif self._query.rested_view is None:
            self._query.rested_view = self._camera.view
        else:
            self._timer.start(_REST_S)

    def _take_view(self) -> None:
        view, earlier = self._camera.view, self._query.rested_view
        # Opening a match or the gallery moves the camera, and must not change the matches.
        is_refitted = self._open_match.is_gallery_open and self._camera.is_passive
        if view and earlier and self._open_match.match is None and not is_refitted:
            is_same = view.rect.is_much_like(earlier.rect, _SAME_SHARE)
            self._query.rested_view = earlier if is_same else view
