"""Which slide is on the screen, and where the camera is on it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image

from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.slides import Rect, Slide
from napari_shir.slides.scale import magnification
from napari_shir.viewer.overlays import is_overlay
from napari_shir.viewer.reader import SLIDE_KEY, show_scale_bar, slide_layer
from napari_shir.viewer.sketch import Pointer

_NAMELESS = "Blinded slide"
_DETOUR_MARGIN = 0.2


class _Pose(NamedTuple):
    centre: tuple[float, ...]
    zoom: float
    screen_px: tuple[float, float]


class _Detour(NamedTuple):
    slide: Path | None
    start: _Pose
    end_centre: tuple[float, ...]


class Stage:
    """Shows one slide at a time, so that what is recorded is what was seen.

    A plugin's layers are proxies: they are compared with `==`, never with `is`.
    """

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layer: Any = None  # the reader's own slide
        self._held: _Pose | None = None
        self._detour: _Detour | None = None

    @property
    def path(self) -> Path | None:
        return None if self.layer is None else Path(self.layer.metadata[SLIDE_KEY])

    @property
    def is_flat(self) -> bool:
        return bool(self._viewer.dims.ndisplay == 2 and not self._viewer.canvas.grid.enabled)

    @property
    def names_its_file(self) -> bool:
        """napari shows the source of a layer that a reader made, whatever the layer is called."""
        return self.layer is not None and self.layer.source.path is not None

    @property
    def is_covered(self) -> bool:
        """Whether another picture lies over the slide, so that the reader sees that instead."""
        layers = list(self._viewer.layers)
        above = layers[layers.index(self.layer) + 1 :] if self.layer in layers else []
        return any(
            isinstance(x, Image) and x.visible and x.opacity > 0.9 and x.blending != "additive"
            for x in above
            if not is_overlay(x)
        )

    @property
    def screen_px(self) -> tuple[float, float]:
        """Height and width."""
        height, width = self._viewer.canvas.viewbox_size(self._viewer.layers)
        return float(height), float(width)

    def pointer(self, x: float, y: float) -> Pointer:
        """Where a place on the canvas lies on the reader's slide."""
        viewer, layer = self._viewer, self.layer
        row, column = np.array(layer.world_to_data(viewer.canvas_to_world((y, x)))) + 0.5
        zoom = viewer.scene.camera.zoom * abs(layer.scale[0])
        return Pointer((float(column), float(row)), float(1 / zoom))

    def follow_layers(self) -> bool:
        """Take up a slide layer that the user has added or shown. True if the slide changed."""
        slides = [layer for layer in self._viewer.layers if SLIDE_KEY in layer.metadata]
        others = [layer for layer in slides if layer.visible and layer != self.layer]
        if not others and (self.layer is None or self.layer in slides):
            return False
        self.layer = others[-1] if others else None
        for layer in slides:
            layer.visible = layer == self.layer
        if self.layer is not None:
            show_scale_bar(self._viewer)
            if len(self._viewer.layers) > 1:
                self.show_whole_slide()
        return True

    def show(self, slide: Slide, prepare: Callable[[Any], None], is_nameless: bool) -> None:
        """Put a slide in the place of the one being read. `prepare` sees its layer first."""
        self.clear()
        data, settings, _ = slide_layer(slide)
        prepare(layer := Image(data, **settings | ({"name": _NAMELESS} if is_nameless else {})))
        self._viewer.layers.append(layer)

    def clear(self) -> None:
        if self.layer is not None and self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)

    def hide_names(self, of_own: bool, of_others: bool) -> None:
        """Of the slide being read, and of hidden ones. A file's name can be its diagnosis."""
        for layer in [x for x in self._viewer.layers if SLIDE_KEY in x.metadata]:
            is_own = layer == self.layer
            hidden = of_own if is_own else of_others
            if hidden and not is_own and layer.source.path is not None:  # its tooltip has the name
                self._viewer.layers.remove(layer)
            elif hidden != layer.name.startswith(_NAMELESS):
                layer.name = _NAMELESS if hidden else Path(layer.metadata[SLIDE_KEY]).name
                self._viewer.status = ""  # it keeps the old name until the mouse moves

    def set_scale(self, mpp: float) -> None:
        """The library's scale stands, whatever the file says."""
        if not np.allclose(self.layer.scale, mpp) or str(self.layer.units[0]) != "micrometer":
            self.layer.units = ("um", "um")
            self.layer.scale = (mpp, mpp)
            self.show_whole_slide()

    def view(self, slide: SlideRecord) -> View | None:
        """The part of the reader's slide that is on the screen."""
        viewer, layer = self._viewer, self.layer
        if layer is None or not layer.visible or not self.is_flat or self.is_covered:
            return None
        height, width = self.screen_px
        corners = [viewer.canvas_to_world((y, x)) for y in (0, height) for x in (0, width)]
        on_slide = np.array([layer.world_to_data(corner) for corner in corners]) + 0.5
        (top, left), (bottom, right) = on_slide.min(0), on_slide.max(0)
        rect = Rect.from_edges(left, top, right, bottom).intersection(slide.bounds)
        um_per_screen_px = float(slide.mpp / abs(layer.scale[0]) / viewer.scene.camera.zoom)
        return View.of(slide.id, rect, round(magnification(um_per_screen_px), 3)) if rect else None

    def go_to(self, rect: Rect, margin: float = 0.0) -> None:
        """Fill the screen with a rectangle of the slide that is showing."""
        viewer, layer = self._viewer, self.layer
        size = np.array([rect.height, rect.width])
        centre = np.array([rect.y, rect.x]) + size / 2 - 0.5
        screen = np.array(self.screen_px) * (1 - margin)
        viewer.scene.camera.center = tuple(layer.data_to_world(centre))
        viewer.scene.camera.zoom = float((screen / (size * np.abs(layer.scale))).min())

    def show_whole_slide(self) -> None:
        height, width = self.layer.level_shapes[0][:2]
        self.go_to(Rect(0, 0, int(width), int(height)), margin=0.05)

    def centre_on(self, x: float, y: float) -> None:
        self._viewer.scene.camera.center = tuple(self.layer.data_to_world((y - 0.5, x - 0.5)))

    def zoom_to(self, power: float) -> None:
        self._viewer.scene.camera.zoom = power / magnification(1)  # the world is in µm

    def make_detour(self, view: View) -> None:
        """Show a view, at its own magnification if it has one, until `end_detour`."""
        start = self._detour_start() or self._held or self._pose()
        self.go_to(view.rect, _DETOUR_MARGIN)
        if view.magnification:
            self.zoom_to(view.magnification)
        self._detour = _Detour(self.path, start, self._pose().centre)
        self.hold_camera()

    def end_detour(self) -> None:
        """Go back to where the reader was, unless they have moved on by themselves."""
        if start := self._detour_start():
            camera = self._viewer.scene.camera
            camera.center, camera.zoom = start.centre, start.zoom
        self._detour = None

    def hold_camera(self) -> None:
        """For a panel that is about to open or close: napari zooms when its canvas is resized."""
        self._held = self._pose()

    def keep_camera(self) -> bool:
        """True if the canvas has been resized since `hold_camera`, and the camera was put back."""
        held, now = self._held, self._pose()
        if held is None or held.screen_px == now.screen_px:
            if held and not np.allclose((*held.centre, held.zoom), (*now.centre, now.zoom)):
                self._held = None  # the reader has moved on
            return False
        camera = self._viewer.scene.camera
        camera.center, camera.zoom = held.centre, held.zoom
        self._held = self._pose()
        return True

    def _detour_start(self) -> _Pose | None:
        if (detour := self._detour) is None or detour.slide != self.path:
            return None
        return detour.start if np.allclose(detour.end_centre, self._pose().centre) else None

    def _pose(self) -> _Pose:
        camera = self._viewer.scene.camera
        return _Pose(tuple(camera.center), camera.zoom, self.screen_px)
