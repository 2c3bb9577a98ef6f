"""Which part of the slide is on the screen, and moving napari's camera over it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.paths import View
from napari_shir.slides import Rect, magnification
from napari_shir.viewer.background import Event, Evented
from napari_shir.viewer.canvas.sketch import Point, Pointer
from napari_shir.viewer.state.slide import CurrentSlide

_DETOUR_MARGIN = 0.2


class _Pose(NamedTuple):
    centre: tuple[float, ...]
    zoom: float
    screen_px: tuple[float, float]


class _Detour(NamedTuple):
    slide: Path | None
    start: _Pose
    end_centre: tuple[float, ...]


class Camera(Evented):
    """napari's camera in the slide's terms. The `Recorder` updates `view` while it moves."""

    def __init__(self, slide: CurrentSlide) -> None:
        self.view: View | None = None  # the part of the reader's slide that is on the screen
        self.moved = Event()  # napari's camera, or the size of its canvas
        # Where the mouse is on the canvas, if it is there. Only the window knows.
        self.find_mouse: Callable[[], Point | None] = lambda: None
        self._slide, self._viewer = slide, slide.viewer
        self._camera = slide.viewer.scene.camera
        self._passive: View | None = None
        self._held: _Pose | None = None
        self._detour: _Detour | None = None
        self._camera.events.connect(self._hear_move)
        self._viewer.canvas.events.size.connect(self._hear_move)
        slide.replaced.connect(self._fit_new_slide)
        slide.rescaled.connect(self.show_whole_slide)

    @property
    def screen_px(self) -> tuple[float, float]:
        """The canvas' height and width."""
        height, width = self._viewer.canvas.viewbox_size(self._viewer.layers)
        return float(height), float(width)

    @property
    def is_passive(self) -> bool:
        """Whether the camera is at a place that the reader did not move to themselves."""
        return self._passive is not None

    @property
    def centre(self) -> Pointer:
        """Where the middle of the canvas lies on the slide."""
        height, width = self.screen_px
        return self.pointer(width / 2, height / 2)

    def update(self) -> None:
        """Read `view` from napari again."""
        is_put_back = self._keep_pose()
        self.view = self._view_on_screen()
        self._passive = self.view if is_put_back or self.view == self._passive else None

    def mark_passive(self) -> None:
        """Make no view of the present place, since the reader did not move there themselves."""
        self.view = self._passive = self._view_on_screen()
        self.moved.emit()

    def pointer(self, x: float, y: float) -> Pointer:
        """Return where a place on the canvas lies on the slide."""
        layer = self._slide.layer
        row, column = np.array(layer.world_to_data(self._viewer.canvas_to_world((y, x)))) + 0.5
        zoom = self._camera.zoom * abs(layer.scale[0])
        return Pointer((float(column), float(row)), float(1 / zoom))

    def go_to(self, rect: Rect, margin: float = 0.0) -> None:
        """Fill the screen with a rectangle of the slide, less a margin as a share of the screen."""
        layer, size = self._slide.layer, np.array([rect.height, rect.width])
        centre = np.array([rect.y, rect.x]) + size / 2 - 0.5
        screen = np.array(self.screen_px) * (1 - margin)
        self._camera.center = tuple(layer.data_to_world(centre))
        self._camera.zoom = float((screen / (size * np.abs(layer.scale))).min())

    def show_whole_slide(self) -> None:
        """Fit the slide to the screen."""
        height, width = self._slide.layer.level_shapes[0][:2]
        self.go_to(Rect(0, 0, int(width), int(height)), margin=0.05)

    def centre_on(self, x: float, y: float) -> None:
        """Move to a place, given in the slide's pixels."""
        if self._slide.is_usable:
            self._camera.center = tuple(self._slide.layer.data_to_world((y - 0.5, x - 0.5)))

    def move_to(self, centre: Pointer) -> None:
        """Move and zoom, so that this becomes the `centre`."""
        if self._slide.is_usable:
            self._camera.zoom = 1 / (centre.px_per_screen_px * abs(self._slide.layer.scale[0]))
            self.centre_on(*centre.place)

    def zoom_to(self, power: float) -> None:
        """Zoom to a magnification, such as 20 for 20×."""
        if self._slide.is_usable:
            self._camera.zoom = power / magnification(1)  # the world is in µm

    def zoom_on_mouse(self, power: float) -> None:
        """Zoom so that the tissue under the mouse stays there, or else on the centre."""
        if not (self._slide.is_usable and (mouse := self.find_mouse())):
            self.zoom_to(power)
            return
        pointed = np.array(self.pointer(*mouse).place)
        self.zoom_to(power)
        self._shift(pointed - self.pointer(*mouse).place)

    def pan(self, right_px: float, down_px: float) -> None:
        """Move by this much of the screen, though never so far as to lose sight of the slide."""
        if self._slide.layer is not None and self._slide.is_flat:
            start, end = self.pointer(0, 0), self.pointer(right_px, down_px)
            self._shift(np.subtract(end.place, start.place))

    def make_detour(self, view: View) -> None:
        """Show a view, at its own magnification if it has one, until `end_detour`."""
        start = self._detour_start() or self._held or self._pose()
        self.go_to(view.rect, _DETOUR_MARGIN)
        if view.magnification:
            self.zoom_to(view.magnification)
        self._detour = _Detour(self._slide.path, start, self._pose().centre)
        self.hold()
        self.mark_passive()

    def end_detour(self) -> None:
        """Go back to where the reader was, unless they have moved on by themselves."""
        if start := self._detour_start():
            self._camera.center, self._camera.zoom = start.centre, start.zoom
        self._detour = None
        self.hold()
        self.mark_passive()

    def hold(self) -> None:
        """Keep the camera while a panel opens or closes: napari zooms when it is resized."""
        self._held = self._pose()

    def _shift(self, by_px: NDArray[np.float64]) -> None:
        """Move the centre by an x and a y in the slide's pixels, and keep it on the slide."""
        layer = self._slide.layer
        centre = np.clip(self.centre.place + by_px, 0, layer.level_shapes[0][1::-1])
        self._camera.center = tuple(layer.data_to_world(centre[::-1] - 0.5))

    def _hear_move(self) -> None:
        self.moved.emit()

    def _fit_new_slide(self) -> None:
        self._held = None  # a long name can widen the layer list, and so resize the canvas
        if self._slide.layer is not None and (self._slide.is_flat or len(self._viewer.layers) > 1):
            self.show_whole_slide()

    def _view_on_screen(self) -> View | None:
        layer, slide = self._slide.layer, self._slide.record
        if not (slide and layer.visible and self._slide.is_flat) or self._slide.is_covered:
            return None
        height, width = self.screen_px
        corners = [self._viewer.canvas_to_world((y, x)) for y in (0, height) for x in (0, width)]
        on_slide = np.array([layer.world_to_data(corner) for corner in corners]) + 0.5
        (top, left), (bottom, right) = on_slide.min(0), on_slide.max(0)
        rect = Rect.from_edges(left, top, right, bottom).intersection(slide.bounds)
        um_per_screen_px = float(slide.mpp / abs(layer.scale[0]) / self._camera.zoom)
        return View.of(slide.id, rect, round(magnification(um_per_screen_px), 3)) if rect else None

    def _keep_pose(self) -> bool:
        """Put the camera back if the canvas has been resized since `hold`."""
        if (held := self._held) is None:
            return False
        if held.screen_px == (now := self._pose()).screen_px:
            if not np.allclose((*held.centre, held.zoom), (*now.centre, now.zoom)):
                self._held = None  # the reader has moved on
            return False
        self._camera.center, self._camera.zoom = held.centre, held.zoom
        self.hold()
        return True

    def _detour_start(self) -> _Pose | None:
        if (detour := self._detour) is None or detour.slide != self._slide.path:
            return None
        return detour.start if np.allclose(detour.end_centre, self._pose().centre) else None

    def _pose(self) -> _Pose:
        return _Pose(tuple(self._camera.center), self._camera.zoom, self.screen_px)
