"""The layers over the slide: a heatmap and its contours, the numbered trail, and outlines.

They are updated in place and never removed: adding a layer takes the user's selection, and
removing one that has text can crash napari.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from napari.layers import Image, Points, Vectors

from napari_shir.slides import Rect
from napari_shir.viewer.background.events import Evented, isolated
from napari_shir.viewer.canvas.heatmap import COLORMAP, Heatmap
from napari_shir.viewer.canvas.sketch import Point
from napari_shir.viewer.state.slide import OVERLAY_ROLE

HEATMAP, CONTOURS, TRAIL, NUMBERS, OUTLINE = "Heatmap", "Contours", "Path", "View numbers", "Region"
FILL_KEY, TRAIL_KEY = "F", "T"
CONTOUR_COLOUR, OUTLINE_COLOUR, _TRAIL_COLOUR = "#00c8f0", "#00d645", "#0b3c5d"
_LINE_PX = {CONTOURS: 1.6, TRAIL: 1.5, OUTLINE: 3}
_BADGE_PX, _POINTER_PX = 17, 24
_DASHES_A_SIDE = 9
_NO_HEAT = np.zeros((1, 1), np.uint8)

Segment = tuple[tuple[float, ...], tuple[float, ...]]  # two ends, as y and x


class Overlays(Evented):
    """Has the overlays' switches, and updates their layers. `OverlayPainter` says with what."""

    def __init__(self, viewer: Any) -> None:
        self.is_shown = True  # the switch for them all
        self.is_filled = self.has_trail = False
        self.opacity = 0.6  # of the filled heatmap
        self.heatmap: Heatmap | None = None
        self._viewer = viewer
        self._slide_layer: Any = None
        self._corners: tuple[Point, ...] = ()
        self._trail: Sequence[Rect] = ()
        self._numbered: Mapping[int, Rect] = {}
        self._dashed: Rect | None = None
        self._pointed: Rect | None = None
        self._failed: set[str] = set()  # these may still hold what was drawn before
        viewer.dims.events.ndisplay.connect(self._follow_display)

    def lay_over(self, slide_layer: Any) -> None:
        """Empty the overlays, and line them up with this slide's layer, if there is one."""
        self._slide_layer, self._corners = slide_layer, ()
        self.heatmap = self._dashed = self._pointed = None
        self.draw(HEATMAP, self.show_heatmap)
        self.draw(CONTOURS, self.show_contours)
        self.draw(TRAIL, lambda: self.show_trail(()))
        self.draw(NUMBERS, lambda: self.show_numbers({}))
        self.draw(OUTLINE, self._draw_outline)

    def draw(self, role: str, update: Callable[[], object]) -> None:
        """Run an update of one layer. If it raises, the layer is hidden until another succeeds."""
        had_failed = role in self._failed
        self._failed.add(role)
        with isolated():
            update()
            self._failed.remove(role)
        if had_failed or role in self._failed:
            self._apply_switches(role)

    def missing(self) -> list[str]:
        """Return the layers that napari does not have, from the bottom up."""
        return [role for role in _MAKERS if self._find(role) is None]

    def add(self, role: str) -> None:
        """Add a layer, empty."""
        if (layer := self._layer(role, needed=True)) is not None:
            self._place(layer, 1, 0)
            self._follow_display()

    def show_heatmap(self) -> None:
        """Fill the tissue with `heatmap`, if that is switched on."""
        heatmap, slide = self.heatmap if self.is_filled else None, self._slide_layer
        if (layer := self._layer(HEATMAP, needed=heatmap is not None)) is None:
            return
        if (levels := heatmap.levels if heatmap else _NO_HEAT) is not layer.data:
            layer.data = levels
        if heatmap and slide is not None:
            cell_px = np.array(slide.level_shapes[0][:2]) / levels.shape
            self._place(layer, cell_px, (cell_px - 1) / 2)
            layer.opacity = self.opacity
        else:
            self._place(layer, 1, 0)

    def show_contours(self) -> None:
        """Outline the places that stand out in `heatmap`."""
        rings = self.heatmap.contours if self.heatmap else ()
        lines = [(start[::-1], end[::-1]) for ring in rings for start, end in pairwise(ring)]
        if (layer := self._layer(CONTOURS, needed=bool(lines))) is not None:
            self._set_lines(layer, lines)

    def show_outline(self, corners: Sequence[Point], dashed: Rect | None) -> None:
        """Show what the reader drew, and a dashed box around the tissue that was compared."""
        if (tuple(corners), dashed) != (self._corners, self._dashed):
            self._corners, self._dashed = tuple(corners), dashed
            self.draw(OUTLINE, self._draw_outline)

    def point_at(self, rect: Rect | None) -> None:
        """Mark a place, even while the overlays are hidden. Call it again after a zoom."""
        if rect or self._pointed:
            self._pointed = rect
            self.draw(OUTLINE, self._draw_outline)
            self._apply_switches(OUTLINE)

    def show_trail(self, rects: Sequence[Rect]) -> None:
        """Outline the views, and join each to the next."""
        self._trail = rects
        if (trail := self._layer(TRAIL, needed=self.has_trail and bool(rects))) is not None:
            lines = [side for rect in rects for side in _sides(rect)]
            lines += filter(None, starmap(_link, pairwise(rects)))
            self._set_lines(trail, lines)

    def show_numbers(self, views: Mapping[int, Rect]) -> None:
        """Mark each view with its number in the path."""
        self._numbered = views
        if (numbers := self._layer(NUMBERS, needed=self.has_trail and bool(views))) is not None:
            # At a corner, where a number hides nothing that the reader is looking at.
            corners = [(rect.y, rect.x) for rect in views.values()]
            if corners or len(numbers.data):
                with changing_text(numbers):
                    numbers.data = np.array(corners, float).reshape(-1, 2)
                    numbers.features = {"number": np.array(list(views), int)}
                numbers.selected_data = set()
            self._place(numbers, is_empty=not corners)

    def set_shown(self, is_shown: bool) -> None:
        """Hide all the overlays, or show those that are switched on."""
        self.is_shown = is_shown
        self.draw(OUTLINE, self._draw_outline)
        for role in {layer.metadata.get(OVERLAY_ROLE) for layer in self._viewer.layers} - {None}:
            self._apply_switches(role)

    def set_filled(self, is_filled: bool) -> None:
        """Switch the filled heatmap. Switching it on also ends the hiding of all overlays."""
        self.is_filled = is_filled
        self.draw(HEATMAP, self.show_heatmap)
        self.set_shown(self.is_shown or is_filled)

    def set_trail(self, has_trail: bool) -> None:
        """Switch the trail. Switching it on also ends the hiding of all overlays."""
        self.has_trail = has_trail
        self.draw(TRAIL, partial(self.show_trail, self._trail))
        self.draw(NUMBERS, partial(self.show_numbers, self._numbered))
        self.set_shown(self.is_shown or has_trail)

    def set_opacity(self, opacity: float) -> None:
        """Set the opacity of the filled heatmap, from 0 to 1, and switch that on."""
        self.opacity = opacity
        self.set_filled(True)

    def follow_zoom(self) -> None:
        """Keep the lines equally thin on the screen."""
        for role, line_px in _LINE_PX.items():
            if (lines := self._find(role)) is not None and len(lines.data):
                width = line_px / (self._viewer.scene.camera.zoom * lines.scale[0])
                if not 0.8 < width / lines.edge_width < 1.25:
                    lines.edge_width = width

    def _is_switched_on(self, role: str) -> bool:
        is_on = {HEATMAP: self.is_filled, TRAIL: self.has_trail, NUMBERS: self.has_trail}
        is_shown = self.is_shown or (role == OUTLINE and self._pointed is not None)
        return is_shown and is_on.get(role, True)

    def _apply_switches(self, role: str) -> None:
        is_visible = self._is_switched_on(role) and role not in self._failed
        for layer in self._viewer.layers:
            if layer.metadata.get(OVERLAY_ROLE) == role and layer.visible != is_visible:
                layer.visible = is_visible

    def _draw_outline(self) -> None:
        lines: list[Segment] = []
        if self.is_shown:
            corners = [(y, x) for x, y in self._corners]
            lines += [(a, b) for a, b in pairwise(corners + corners[:1]) if a != b]
            lines += _dashes(self._dashed) if self._dashed and self._dashed != self._pointed else []
        if self._pointed and (slide := self._slide_layer) is not None:
            lines += _target(self._pointed, 1 / (self._viewer.scene.camera.zoom * slide.scale[0]))
        if (layer := self._layer(OUTLINE, needed=bool(lines))) is not None:
            self._set_lines(layer, lines)

    def _follow_display(self) -> None:
        for role in _LINE_PX:
            if (layer := self._find(role)) is not None and not layer.data.any():
                self._set_lines(layer, ())

    def _set_lines(self, layer: Any, lines: Sequence[Segment]) -> None:
        if not lines and self._viewer.dims.ndisplay == 3:  # there napari cannot draw no vectors
            lines = [((0, 0), (0, 0))]
        if lines or len(layer.data):
            ends = np.array(lines, float).reshape(-1, 2, 2)
            layer.data = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
        self._place(layer, is_empty=not lines)
        self.follow_zoom()

    def _place(
        self, layer: Any, cell_px: Any = 1, first_cell: Any = -0.5, is_empty: bool = False
    ) -> None:
        """`first_cell` is in the slide layer's data coordinates. An empty one needs only units."""
        if (slide := self._slide_layer) is not None:
            scale = np.array(slide.scale)
            # Each of these makes napari work out the extent of every layer again.
            if layer.units != slide.units:
                layer.units = slide.units
            if is_empty:
                return
            if not np.array_equal(layer.scale, wanted := scale * cell_px):
                layer.scale = wanted
            if not np.array_equal(layer.translate, wanted := slide.translate + first_cell * scale):
                layer.translate = wanted

    def _find(self, role: str) -> Any:
        return next((x for x in self._viewer.layers if x.metadata.get(OVERLAY_ROLE) == role), None)

    def _layer(self, role: str, needed: bool) -> Any:
        """The layer, above the slide; made only once there is something to draw."""
        layers, slide = self._viewer.layers, self._slide_layer
        layer = self._find(role)
        if layer is None and needed and slide is not None:
            selected = list(layers.selection)
            common = {"name": role, "units": slide.units, "visible": self._is_switched_on(role)}
            roles = list(_MAKERS)
            above = [x for r in roles[roles.index(role) :] if (x := self._find(r)) is not None]
            position = min(map(layers.index, above), default=len(layers))
            layers.insert(position, _MAKERS[role](metadata={OVERLAY_ROLE: role}, **common))
            layers.selection = selected
            layer = self._find(role)
        if layer is not None and slide in layers and layers.index(layer) < layers.index(slide):
            layers.move(layers.index(slide), layers.index(layer))
        return layer


@contextmanager
def changing_text(layer: Any) -> Iterator[None]:
    """Wrap a change to the data of a layer that has text.

    napari draws the text of the items that it last found in view, and does not look again while
    the layer is hidden or rendered asynchronously. It would ask for items that have gone.
    """
    layer.text.visible = False
    yield
    layer.set_view_slice()
    layer.text.visible = True


def is_trail(layer: Any) -> bool:
    """Return whether a layer is the one that shows the path."""
    return bool(layer.metadata.get(OVERLAY_ROLE) == TRAIL)


def _link(start: Rect, end: Rect) -> Segment | None:
    """The part of the line from centre to centre that lies in neither view."""
    halves = np.array([(rect.height / 2, rect.width / 2) for rect in (start, end)])
    first, last = np.array([(rect.y, rect.x) for rect in (start, end)]) + halves
    step = last - first
    with np.errstate(divide="ignore"):
        in_start, in_end = (halves / np.abs(step)).min(axis=1)
    if in_start + in_end >= 1:
        return None
    return tuple(first + in_start * step), tuple(last - in_end * step)


def _sides(rect: Rect) -> list[Segment]:
    top, bottom = rect.y, rect.bottom
    corners = [(top, rect.x), (top, rect.right), (bottom, rect.right), (bottom, rect.x)]
    return list(pairwise([*corners, corners[0]]))


def _dashes(rect: Rect) -> list[Segment]:
    ends = [np.linspace(start, end, 2 * _DASHES_A_SIDE) for start, end in _sides(rect)]
    return [(tuple(start), tuple(end)) for start, end in np.reshape(ends, (-1, 2, 2))]


def _target(rect: Rect, px_per_screen_px: float) -> list[Segment]:
    """A box, and four lines that point at it: from afar a field is only a few pixels wide."""
    reach = _POINTER_PX * px_per_screen_px
    # A box of the whole screen is drawn just inside it.
    inset = _LINE_PX[OUTLINE] * px_per_screen_px if min(rect.width, rect.height) > 4 * reach else 0
    box = Rect.from_edges(rect.x + inset, rect.y + inset, rect.right - inset, rect.bottom - inset)
    y, x = box.y + box.height / 2, box.x + box.width / 2
    return [
        *_sides(box),
        ((y, box.x), (y, box.x - reach)),
        ((y, box.right), (y, box.right + reach)),
        ((box.y, x), (box.y - reach, x)),
        ((box.bottom, x), (box.bottom + reach, x)),
    ]


def _numbers_layer(**common: Any) -> Points:
    layer = Points(
        ndim=2,
        features={"number": np.empty(0, int)},
        text={"string": "{number}", "color": "white", "size": 8},
        face_color=_TRAIL_COLOUR,
        border_color=_TRAIL_COLOUR,
        canvas_size_limits=(_BADGE_PX, _BADGE_PX),
        **common,
    )
    layer.editable = False
    return layer


_lines_layer = partial(Vectors, ndim=2, vector_style="line")
_MAKERS: dict[str, Callable[..., Any]] = {  # from the bottom up
    HEATMAP: partial(
        Image, _NO_HEAT, colormap=COLORMAP, contrast_limits=(0, 255), interpolation2d="linear"
    ),
    CONTOURS: partial(_lines_layer, edge_color=CONTOUR_COLOUR, opacity=1),
    TRAIL: partial(_lines_layer, edge_color=_TRAIL_COLOUR, opacity=0.7),
    NUMBERS: _numbers_layer,
    OUTLINE: partial(_lines_layer, edge_color=OUTLINE_COLOUR, opacity=1),
}
