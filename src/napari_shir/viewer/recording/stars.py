"""Starring what is on the screen, with one key."""

from collections.abc import Iterable
from dataclasses import replace

from napari_shir.paths import NO_MARK, View
from napari_shir.slides import Rect
from napari_shir.viewer.background import Event, EventLoop, Timer
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.canvas.keys import Keys
from napari_shir.viewer.state.notices import Notice, Notices
from napari_shir.viewer.state.reading import CurrentReading

STAR_KEY = "S"
_SAME_SHARE = 0.9
_NOTICE_S = 2.5


class Stars:
    """Stars the view on the screen, which joins the path if it is not there yet."""

    def __init__(
        self, loop: EventLoop, notices: Notices, camera: Camera, reading: CurrentReading, keys: Keys
    ) -> None:
        self.toggled = Event()  # with the view
        self._notices, self._camera, self._reading = notices, camera, reading
        self._notice: Notice | None = None
        self._notice_timer = Timer(loop, self._dismiss_notice)
        keys.bind(STAR_KEY, self.toggle)

    def toggle(self) -> None:
        """Star the view on the screen or, if it has a star, remove that."""
        self._camera.update()
        reading, screen = self._reading.reading, self._camera.view
        if reading is None or screen is None or self._reading.is_concluding:
            return
        starred = [view for view, mark in reading.marks.items() if mark.starred]
        view = _filling(screen, starred) or _filling(screen, reading.views)
        if view is None:
            self._reading.add_view(screen)
            view = reading.views[-1]
        mark = reading.marks.get(view, NO_MARK)
        self._reading.mark_views({view: replace(mark, starred=not mark.starred)})
        number = reading.views.index(view) + 1
        self._notices.tell(f"View {number} is {'no longer ' * mark.starred}starred.")
        self._notice = self._notices.current
        self._notice_timer.start(_NOTICE_S)
        self.toggled.emit(view)

    def _dismiss_notice(self) -> None:
        if self._notices.current is self._notice:
            self._notices.dismiss()


def _filling(screen: View, views: Iterable[View]) -> View | None:
    """Find the last view that fills the screen one way, as it does when the reader goes to it."""
    shown = screen.rect
    middle = Rect(shown.x + shown.width // 2, shown.y + shown.height // 2, 1, 1)

    def fills(rect: Rect) -> bool:
        if not (rect.intersection(middle) and (shared := rect.intersection(shown))):
            return False
        span = max(shared.width / shown.width, shared.height / shown.height)
        return min(span, shared.area / rect.area) >= _SAME_SHARE

    found = [view for view in views if view.slide_id == screen.slide_id and fills(view.rect)]
    return found[-1] if found else None
