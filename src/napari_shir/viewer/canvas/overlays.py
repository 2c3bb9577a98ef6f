"""The layers over the slide: attention or evidence, the numbered trail, and a region's outline.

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
from napari.utils.colormaps import Colormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_shir.api import EvidenceMap
from napari_shir.slides import Rect
from napari_shir.viewer.background.events import Evented, isolated
from napari_shir.viewer.canvas.heatmap import COLOURS, EVIDENCE_STOPS, LEAST, Heatmap
from napari_shir.viewer.canvas.sketch import Point
from napari_shir.viewer.state.slide import OVERLAY_ROLE

HEATMAP, TRAIL, NUMBERS = "Attention", "Path", "View numbers"
EVIDENCE, OUTLINE = "Evidence", "Region"
_TRAIL_COLOUR, _OUTLINE_COLOUR = "#0b3c5d", "#00d645"
_LINE_PX = {TRAIL: 2, OUTLINE: 3}
_BADGE_PX = 20
_DASHES_A_SIDE = 9
_OPACITY = {HEATMAP: (0.5, 0.08), EVIDENCE: (0.55, 0.2)}  # from afar, and from close by
_OVERVIEW_ZOOM = 0.4  # screen px per µm: 4×
_LEAST_ALPHA = 0.35
_NO_HEAT, _NO_EVIDENCE = np.zeros((1, 1), np.float32), np.zeros((1, 1), np.uint8)

Segment = tuple[tuple[float, ...], tuple[float, ...]]  # two ends, as y and x


class Overlays(Evented):
    """Makes and updates the overlay layers. `OverlayPainter` decides what they show."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._slide_layer: Any = None
        self.is_shown = True
        self._is_comparing = False  # two stains side by side must both keep their colours
        self._corners: tuple[Point, ...] = ()
        self._dashed: Rect | None = None
        self._opacity: dict[str, float] = {}
        self._failed: set[str] = set()  # these may still hold what was drawn before
        viewer.dims.events.ndisplay.connect(self._follow_display)

    def lay_over(self, slide_layer: Any) -> None:
        """Empty the overlays, and line them up with this slide's layer, if there is one."""
        self._slide_layer, self._corners, self._dashed = slide_layer, (), None
        self.draw(HEATMAP, lambda: self.show_heatmap(None))
        self.draw(TRAIL, lambda: self.show_trail(()))
        self.draw(NUMBERS, lambda: self.show_numbers({}))
        self.draw(OUTLINE, self._draw_outline)
        self.draw(EVIDENCE, lambda: self.show_evidence(None))

    def draw(self, role: str, update: Callable[[], object]) -> None:
        """Run an update of one layer. If it raises, the layer is hidden until another succeeds."""
        had_failed = role in self._failed
        self._failed.add(role)
        with isolated():
            update()
            self._failed.remove(role)
        if (had_failed or role in self._failed) and (layer := self._find(role)) is not None:
            layer.visible = self.is_shown and role not in self._failed

    def missing(self, roles: Sequence[str]) -> list[str]:
        """Return those of the layers that napari does not have."""
        return [role for role in roles if self._find(role) is None]

    def add(self, role: str) -> None:
        """Add a layer, empty."""
        if (layer := self._layer(role, needed=True)) is not None:
            self._place(layer, 1, np.full(2, -0.5))
            self._follow_display()

    def show_heatmap(self, heatmap: Heatmap | None) -> None:
        """Show attention, or nothing."""
        if (layer := self._layer(HEATMAP, needed=heatmap is not None)) is not None:
            layer.data = heatmap.values if heatmap else _NO_HEAT
            cell = heatmap.cell_px if heatmap else 1
            corner = np.array([heatmap.top, heatmap.left] if heatmap else [0, 0])
            self._place(layer, cell, corner + (cell - 1) / 2)
            self._fade(HEATMAP)

    def show_evidence(self, found: EvidenceMap | None) -> None:
        """Show an evidence map, or nothing."""
        layer, slide = self._layer(EVIDENCE, needed=found is not None), self._slide_layer
        if layer is None:
            return
        levels, cell_px = _NO_EVIDENCE, np.ones(2)
        if found and slide is not None:
            levels = np.frombuffer(found.levels, np.uint8).reshape(found.rows, found.columns)
            cell_px = np.array(slide.level_shapes[0][:2]) / levels.shape
        layer.data = levels
        self._place(layer, cell_px, (cell_px - 1) / 2)
        self._fade(EVIDENCE)

    def show_outline(self, corners: Sequence[Point], dashed: Rect | None) -> None:
        """Show what the reader drew, and a dashed box around the tissue that was compared."""
        if (tuple(corners), dashed) != (self._corners, self._dashed):
            self._corners, self._dashed = tuple(corners), dashed
            self.draw(OUTLINE, self._draw_outline)

    def show_trail(self, rects: Sequence[Rect]) -> None:
        """Outline the views, and join each to the next."""
        if (trail := self._layer(TRAIL, needed=bool(rects))) is not None:
            lines = [side for rect in rects for side in _sides(rect)]
            lines += filter(None, starmap(_link, pairwise(rects)))
            self._set_lines(trail, lines)

    def show_numbers(self, views: Mapping[int, Rect]) -> None:
        """Mark each view with its number in the path."""
        if (numbers := self._layer(NUMBERS, needed=bool(views))) is not None:
            # At a corner, where a number hides nothing that the reader is looking at.
            corners = [(rect.y, rect.x) for rect in views.values()]
            with changing_text(numbers):
                numbers.data = np.array(corners, float).reshape(-1, 2)
                numbers.features = {"number": np.array(list(views), int)}
            numbers.selected_data = set()
            self._place(numbers, 1, np.full(2, -0.5))

    def set_shown(self, is_shown: bool) -> None:
        """Show or hide all the overlays."""
        self.is_shown = is_shown
        for layer in self._viewer.layers:
            if OVERLAY_ROLE in layer.metadata:
                layer.visible = is_shown and layer.metadata[OVERLAY_ROLE] not in self._failed

    def follow_zoom(self, is_comparing: bool) -> None:
        """Keep the trail's lines thin on the screen, and the tint faint at high power."""
        self._is_comparing = is_comparing
        for role in _OPACITY:
            self._fade(role)
        for role, line_px in _LINE_PX.items():
            if (lines := self._find(role)) is not None and len(lines.data):
                width = line_px / (self._viewer.scene.camera.zoom * lines.scale[0])
                if not 0.8 < width / lines.edge_width < 1.25:
                    lines.edge_width = width

    def _fade(self, role: str) -> None:
        """On a close look, the stain's own colours matter more than the tint."""
        layer, slide = self._find(role), self._slide_layer
        if layer is None or slide is None:
            return
        size_um = np.array(slide.level_shapes[0][:2]) * np.abs(slide.scale)
        overview = max(_OVERVIEW_ZOOM, (self._viewer.canvas.size / size_um).min())
        closeness = self._viewer.scene.camera.zoom / overview
        opacity = round(float(np.interp(closeness, (1, 2), _OPACITY[role])), 2)
        opacity = 0 if role == HEATMAP and self._is_comparing else opacity
        if opacity != self._opacity.get(role):  # the user's own setting lasts until they zoom
            layer.opacity = self._opacity[role] = opacity

    def _draw_outline(self) -> None:
        corners = [(y, x) for x, y in self._corners]
        lines: list[Segment] = [(a, b) for a, b in pairwise(corners + corners[:1]) if a != b]
        lines += _dashes(self._dashed) if self._dashed else []
        if (layer := self._layer(OUTLINE, needed=bool(lines))) is not None:
            self._set_lines(layer, lines)

    def _follow_display(self) -> None:
        for role in _LINE_PX:
            if (layer := self._find(role)) is not None and not layer.data.any():
                self._set_lines(layer, ())

    def _set_lines(self, layer: Any, lines: Sequence[Segment]) -> None:
        if not lines and self._viewer.dims.ndisplay == 3:  # there napari cannot draw no vectors
            lines = [((0, 0), (0, 0))]
        ends = np.array(lines, float).reshape(-1, 2, 2)
        layer.data = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
        self._place(layer, 1, np.full(2, -0.5))
        self.follow_zoom(self._is_comparing)

    def _place(self, layer: Any, cell_px: Any, first_cell: Any) -> None:
        """`first_cell` is in the slide layer's data coordinates."""
        if (slide := self._slide_layer) is not None:
            scale = np.array(slide.scale)
            # Each of these makes napari work out the extent of every layer again.
            if layer.units != slide.units:
                layer.units = slide.units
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
            common = {"name": role, "units": slide.units, "visible": self.is_shown}
            roles = list(_MAKERS)
            above = [x for r in roles[roles.index(role) :] if (x := self._find(r)) is not None]
            position = min(map(layers.index, above), default=len(layers))
            layers.insert(position, _MAKERS[role](metadata={OVERLAY_ROLE: role}, **common))
            layers.selection = selected
            self._opacity.pop(role, None)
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


def _heatmap_layer(**common: Any) -> Image:
    colours = transform_color(["transparent", "transparent", *COLOURS])
    colours[2:, 3] = np.linspace(_LEAST_ALPHA, 1, len(COLOURS))
    controls = [0, LEAST / 2, *np.linspace(LEAST, 1, len(COLOURS))]
    colormap = Colormap(colours, name="shir attention", controls=controls)
    return Image(
        _NO_HEAT, colormap=colormap, contrast_limits=(0, 1), interpolation2d="linear", **common
    )


def _evidence_layer(**common: Any) -> Image:
    controls, names, alphas = zip(*EVIDENCE_STOPS, strict=True)
    colours = transform_color(list(names))
    colours[:, 3] = alphas
    colormap = Colormap(colours, name="shir evidence", controls=controls)
    return Image(
        _NO_EVIDENCE,
        colormap=colormap,
        contrast_limits=(0, 255),
        interpolation2d="linear",
        **common,
    )


def _numbers_layer(**common: Any) -> Points:
    layer = Points(
        ndim=2,
        features={"number": np.empty(0, int)},
        text={"string": "{number}", "color": "white", "size": 9},
        face_color=_TRAIL_COLOUR,
        border_color=_TRAIL_COLOUR,
        canvas_size_limits=(_BADGE_PX, _BADGE_PX),
        **common,
    )
    layer.editable = False
    return layer


_MAKERS: dict[str, Callable[..., Any]] = {  # from the bottom up
    HEATMAP: _heatmap_layer,
    EVIDENCE: _evidence_layer,
    TRAIL: partial(Vectors, ndim=2, edge_color=_TRAIL_COLOUR, vector_style="line", opacity=0.9),
    NUMBERS: _numbers_layer,
    OUTLINE: partial(Vectors, ndim=2, edge_color=_OUTLINE_COLOUR, vector_style="line", opacity=1),
}
