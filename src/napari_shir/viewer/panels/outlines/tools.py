"""Drawing, selecting, labelling and deleting the outlines of a slide. It knows no Qt."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Shapes

from napari_shir.paths import Outline
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.outlines.board import Board
from napari_shir.viewer.outlines.layer import OUTLINES_KEY, OutlineLayer
from napari_shir.viewer.outlines.shapes import outlines_in

_SLACK_PX = 6  # on the screen: a click may slip, or miss a line, by this much
_HOW_TO_DRAW = "Drag around the tissue, and let go to end. Esc stops drawing."


class OutlineTools:
    def __init__(self, controller: Controller) -> None:
        self.board = Board(controller)
        self.canvas = OutlineLayer(controller.viewer, controller.stage)
        self.label: str | None = None  # of the next outline
        self.selected: frozenset[Outline] = frozenset()
        self.is_selecting = False
        self._controller = controller
        self._subject: object = None
        self._drawn: tuple[object, object] = (self.board.outlines, self.selected)
        self._picked: set[Outline] = set()
        self._is_shown = True
        controller.reading_changed.connect(self._follow_reading)
        controller.archive_changed.connect(self.board.reload)
        controller.viewer.mouse_drag_callbacks.append(self._select_by_click)

    @property
    def is_usable(self) -> bool:
        return self.board.slide is not None and self._controller.is_on_slide

    def tick(self) -> None:
        canvas, controller = self.canvas, self._controller
        if canvas.is_drawing:
            is_active = controller.viewer.layers.selection.active == canvas.layer
            has_tool = canvas.layer is not None and is_active and canvas.layer.mode != "pan_zoom"
            is_done = canvas.is_edited and not canvas.is_mid_edit
            if is_done or controller.tools.drawing or not (has_tool and self.is_usable):
                canvas.stop_drawing()
        if not canvas.is_drawing and controller.notice and controller.notice.text == _HOW_TO_DRAW:
            controller.dismiss_notice()
        if self.label not in self.board.labels:  # renamed, or another library's
            self.label = None
        if not canvas.is_mid_edit:
            self._take_edits()
            self._draw()
        if self.board.outlines or canvas.is_drawing:
            canvas.follow_slide()
        if (layer := canvas.layer) is not None and self._is_shown != controller.painter.is_shown:
            layer.visible = self._is_shown = controller.painter.is_shown

    def close(self) -> None:
        self._take_up(None)
        self._controller.viewer.mouse_drag_callbacks.remove(self._select_by_click)

    def set_drawing(self, is_drawing: bool) -> None:
        if is_drawing and self.is_usable:
            self.selected, self.is_selecting = frozenset(), False
            self._controller.tools.cancel_drawing()
            self._controller.painter.show(True)
            self.canvas.start_drawing()
            self._controller.tell(_HOW_TO_DRAW)
        else:
            self.canvas.stop_drawing()

    def set_selecting(self, is_selecting: bool) -> None:
        self.canvas.stop_drawing()
        self.is_selecting = is_selecting
        if is_selecting:
            self._controller.painter.show(True)
        else:
            self.selected = frozenset()

    def select_all(self) -> None:
        self.set_selecting(True)
        self.selected = frozenset(self.board.outlines)

    def select_at(self, x: float, y: float, slack_px: float = 0, also: bool = False) -> None:
        """The smallest outline there, so that one inside another can be reached."""
        from shapely import Point  # slow to import

        near = [o for o in self.board.outlines if o.polygon.distance(Point(x, y)) <= slack_px]
        hit = frozenset(sorted(near, key=lambda outline: outline.polygon.area)[:1])
        self.selected = self.selected ^ hit if also else hit

    def set_label(self, label: str | None) -> None:
        """Of the selected outlines, and of those that are drawn next."""
        self.label = label
        earlier = [outline for outline in self.selected if outline.label != label]
        self.selected = frozenset(replace(outline, label=label) for outline in self.selected)
        self.board.change([replace(outline, label=label) for outline in earlier], earlier)

    def delete(self, outlines: frozenset[Outline]) -> None:
        self.board.change(removed=[x for x in self.board.outlines if x in outlines])

    def take_over_shapes(self) -> None:
        controller = self._controller
        layers = [
            layer
            for layer in controller.viewer.layers
            if isinstance(layer, Shapes) and OUTLINES_KEY not in layer.metadata
            if layer.visible and layer.ndim == 2 and len(layer.data)
        ]
        found = outlines_in(layers, controller.stage.layer, self.label)
        if not found.outlines:
            controller.tell("No visible Shapes layer of yours has a polygon, rectangle or ellipse.")
            return

        def hide() -> None:
            for layer in layers:
                layer.visible = False  # or they would lie over the next slide too

        self.board.add_found(lambda: found, "your Shapes layers", hide)

    def _follow_reading(self) -> None:
        controller = self._controller
        reading, workspace = controller.reading, controller.workspace
        is_open = workspace and reading and not controller.is_blind
        subject = (workspace, reading.slide.id) if is_open and reading else None
        if subject != self._subject:
            self._take_up(subject)
        self.canvas.follow_slide()  # even when empty, or napari warns that the units differ

    def _take_up(self, subject: object) -> None:
        """What is in the layer goes to the slide that it was drawn on, before any other shows."""
        workspace, reading = self._controller.workspace, self._controller.reading
        self.canvas.stop_drawing()
        self._take_edits()
        self._subject, self.selected, self.is_selecting = subject, frozenset(), False
        if subject and workspace and reading:
            self.board.take_up(workspace.library, reading.slide)
        else:
            self.board.take_up(None, None)
        self._draw()

    def _take_edits(self) -> None:
        if self.canvas.is_edited:
            added, removed = self.canvas.take_edits(self.label)
            self.board.change(added, removed)
            self.selected, self._drawn = frozenset(added), (None, None)
        elif (picked := self.canvas.picked) != self._picked:
            self._picked, self.selected = picked, frozenset(picked)

    def _draw(self) -> None:
        outlines, selected = self._drawn
        if outlines is not self.board.outlines or selected is not self.selected:
            self.selected &= frozenset(self.board.outlines)
            if self.canvas.show(self.board.outlines, self.selected, self.board.labels):
                self._drawn = (self.board.outlines, self.selected)

    def _select_by_click(self, _viewer: Any, event: Any) -> Iterator[None]:
        """napari's own tool for selecting would move an outline at the least slip of the hand."""
        start, is_left = np.array(event.pos), event.button == 1
        yield
        while event.type == "mouse_move":
            yield
        is_click = is_left and np.abs(event.pos - start).max() <= _SLACK_PX
        if is_click and self.is_selecting and self.is_usable:
            pointer = self._controller.stage.pointer(*start)
            slack_px = _SLACK_PX * pointer.px_per_screen_px
            self.select_at(*pointer.place, slack_px, also="Shift" in event.modifiers)
