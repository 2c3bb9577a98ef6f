"""The match that is open beside the reader's slide."""

from napari_shir.api import Match
from napari_shir.paths import ShowingKind, View
from napari_shir.slides import Rect
from napari_shir.viewer.background import Evented
from napari_shir.viewer.blinding import Disclosure, Reveals
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide


class OpenMatch(Evented):
    """Holds the open match, and takes the camera to the reader's side of its pair and back."""

    def __init__(
        self,
        slide: CurrentSlide,
        camera: Camera,
        reading: CurrentReading,
        disclosure: Disclosure,
        recommendations: Recommendations,
    ) -> None:
        self.match: Match | None = None
        self.own_box: Rect | None = None  # the reader's side of the pair, if it needs an outline
        self.pointed: View | None = None  # the reader's side of the pair under the mouse
        self._slide, self._camera = slide, camera
        self._disclosure, self._recommendations = disclosure, recommendations
        reading.switched.connect(self.close)
        reading.switched.connect(lambda: self.point_at(None))

    def open(self, match: Match) -> None:
        """Open a match that has a slide."""
        if match.view and self._disclosure.allows(Reveals.OPEN_CASE):
            self._camera.hold()
            self.match = match
            self._recommendations.log_shown(ShowingKind.OPENED, [match])

    def point_at(self, match: Match | None) -> None:
        """Mark the reader's side of a match's pair, if it is on this slide; with None, nothing."""
        view, slide = match.query_view if match else None, self._slide.record
        self.pointed = view if view and slide and view.slide_id == slide.id else None

    def show_own_side(self) -> bool:
        """Move to the reader's side of the pair. Return False if that is not on this slide."""
        view, reading = self.match.query_view if self.match else None, self._disclosure.reading
        self.own_box = None
        if not (view and reading and view.slide_id == reading.slide.id and self._slide.is_flat):
            return False
        self._camera.make_detour(view)
        if reading.number_of(view) is None:  # a view of the path has its box already
            self.own_box = view.rect
        return True

    def close(self) -> None:
        """Close the match, and take the reader back to where they were."""
        if self.match:
            self._camera.end_detour()
            self.match = self.own_box = None
