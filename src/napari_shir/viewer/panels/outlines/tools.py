"""Drawing, selecting, labelling and deleting the outlines of a slide. It knows no Qt."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_shir.paths import Outline
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented, Timer
from napari_shir.viewer.panels.outlines.layer import OutlineLayer, outlines_in, users_shapes
from napari_shir.viewer.panels.outlines.store import SlideOutlines
from napari_shir.viewer.panels.tools.measuring import Measuring

_SLACK_PX = 6  # on the screen: a click may slip, or miss a line, by this much
_HOW_TO_DRAW = "Drag around the tissue, and let go to end. Esc stops drawing."


class OutlineTools(Evented):
    """Holds the selection, and keeps the stored outlines and their layer in step both ways."""

    def __init__(
        self,
        loop: models.EventLoop,
        notices: models.Notices,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
        overlays: models.Overlays,
        drawing: models.DrawingTool,
        measuring: Measuring,
        store: SlideOutlines,
        canvas: OutlineLayer,
    ) -> None:
        self.label: str | None = None  # of the next outline
        self.selected: frozenset[Outline] = frozenset()
        self.is_selecting = self.is_usable = False
        self._notices, self._slide, self._camera = notices, slide, camera
        self._overlays, self._drawing, self._store, self._canvas = overlays, drawing, store, canvas
        self._measuring = measuring
        self._drawn: tuple[object, object] = (None, None)  # the outlines and the selection
        self._picked: set[Outline] = set()
        self._is_shown = True
        self._batch_timer = Timer(loop, self._update)
        slide.viewer.mouse_drag_callbacks.append(self._select_by_click)
        store.leaving.connect(self._leave_slide)
        store.switched.connect(self._draw)  # at once, since blinding may have begun
        reading.switched.connect(canvas.follow_slide)  # even if empty, or napari warns of its units
        camera.moved.connect(partial(loop.call_soon, self._follow_view))
        loop.watch(self._update, self, slide, overlays, drawing, measuring, store, canvas)

    @property
    def area_um2(self) -> float:
        """The area that the selected outlines cover, counting any overlap once."""
        from shapely import union_all  # slow to import

        mpp = self._slide.record.mpp if self._slide.record else 0
        return float(union_all([outline.polygon for outline in self.selected]).area * mpp**2)

    def close(self) -> None:
        """Save the last edit, empty the layer, and let go of napari."""
        self._leave_slide()
        self._canvas.release()
        self._slide.viewer.mouse_drag_callbacks.remove(self._select_by_click)

    def set_drawing(self, is_drawing: bool) -> None:
        """Start or stop drawing one outline."""
        if is_drawing and self.is_usable:
            self.selected, self.is_selecting = frozenset(), False
            self._drawing.cancel()
            self._measuring.put_down()
            self._overlays.set_shown(True)
            self._canvas.start_drawing()
            self._notices.tell(_HOW_TO_DRAW)
        else:
            self._canvas.stop_drawing()

    def set_selecting(self, is_selecting: bool) -> None:
        """Say whether a click selects an outline."""
        self._canvas.stop_drawing()
        self.is_selecting = is_selecting
        if is_selecting:
            self._overlays.set_shown(True)
        else:
            self.selected = frozenset()

    def select_all(self) -> None:
        """Select every outline of the slide."""
        self.set_selecting(True)
        self.selected = frozenset(self._store.outlines)

    def select_at(self, x: float, y: float, slack_px: float = 0, also: bool = False) -> None:
        """Select the smallest outline at a place, so that one inside another can be reached."""
        from shapely import Point  # slow to import

        near = [o for o in self._store.outlines if o.polygon.distance(Point(x, y)) <= slack_px]
        hit = frozenset(sorted(near, key=lambda outline: outline.polygon.area)[:1])
        self.selected = self.selected ^ hit if also else hit

    def set_label(self, label: str | None) -> None:
        """Label the selected outlines, and those that are drawn next."""
        self.label = label
        earlier = [outline for outline in self.selected if outline.label != label]
        self.selected = frozenset(replace(outline, label=label) for outline in self.selected)
        self._store.change([replace(outline, label=label) for outline in earlier], earlier)

    def delete(self, outlines: frozenset[Outline]) -> None:
        """Delete those of the outlines that the slide still has."""
        self._store.change(removed=[x for x in self._store.outlines if x in outlines])

    def take_over_shapes(self) -> None:
        """Add the shapes of the user's own layers as outlines, and hide those layers."""

        def hide() -> None:
            for layer in layers:
                layer.visible = False  # or they would lie over the next slide too

        layers = users_shapes(self._slide.viewer)
        if (found := outlines_in(layers, self._slide.layer, self.label)).outlines:
            self._store.add_found(lambda: found, "your Shapes layers", hide)
        else:
            text = "No visible Shapes layer of yours has a polygon, rectangle or ellipse."
            self._notices.tell(text)

    def _update(self) -> None:
        canvas, notice = self._canvas, self._notices.current
        self.is_usable = self._store.slide is not None and self._slide.is_usable
        is_interrupted = self._drawing.sketch or self._measuring.tool or not self.is_usable
        if canvas.is_drawing and (is_interrupted or canvas.is_drawing_over):
            canvas.stop_drawing()
        if not canvas.is_drawing and notice and notice.text == _HOW_TO_DRAW:
            self._notices.dismiss()
        if self.label not in self._store.labels:  # renamed, or another library's
            self.label = None
        if not canvas.is_mid_edit:
            self._take_edits()
            self._draw()
        self._follow_view()
        if self._is_shown != self._overlays.is_shown and (layer := canvas.layer) is not None:
            layer.visible = self._is_shown = self._overlays.is_shown

    def _follow_view(self) -> None:
        if self._store.outlines or self._canvas.is_drawing:
            self._canvas.follow_slide()

    def _leave_slide(self) -> None:
        """Give what is in the layer to the slide that it was drawn on, before any other shows."""
        self._canvas.stop_drawing()
        self._take_edits()
        self._batch_timer.stop()
        self.selected, self.is_selecting = frozenset(), False

    def _take_edits(self) -> None:
        if self._canvas.is_edited:
            added, removed = self._canvas.take_edits(self.label)
            self._store.change(added, removed)
            self.selected, self._drawn = frozenset(added), (None, None)
        elif (picked := self._canvas.picked) != self._picked:
            self._picked, self.selected = picked, frozenset(picked)

    def _draw(self) -> None:
        outlines = self._store.outlines
        is_drawn = outlines is self._drawn[0] and self.selected is self._drawn[1]
        if not (is_drawn or self._batch_timer.is_running):
            self.selected &= frozenset(outlines)
            is_whole = self._canvas.show(outlines, self.selected, self._store.labels)
            self._drawn = (outlines, self.selected) if is_whole else (None, None)
            if not is_whole:
                self._batch_timer.start(0)  # the window handles its events before the next batch

    def _select_by_click(self, _viewer: Any, event: Any) -> Iterator[None]:
        """napari's own tool for selecting would move an outline at the least slip of the hand."""
        start, is_left = np.array(event.pos), event.button == 1
        yield
        while event.type == "mouse_move":
            yield
        is_click = is_left and np.abs(event.pos - start).max() <= _SLACK_PX
        if is_click and self.is_selecting and self.is_usable:
            pointer = self._camera.pointer(*start)
            slack_px = _SLACK_PX * pointer.px_per_screen_px
            self.select_at(*pointer.place, slack_px, also="Shift" in event.modifiers)
