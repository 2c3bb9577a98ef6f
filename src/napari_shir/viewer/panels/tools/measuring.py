"""Measuring a length or an area on the slide. It knows no Qt."""

import math
from enum import Enum, auto

from napari_shir.paths.outline import enclosed
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented
from napari_shir.viewer.canvas.keys import MEASURE_KEY, Escape
from napari_shir.viewer.canvas.sketch import Point, Pointer

_LEAST_MM2 = 0.01  # smaller areas read better in µm²


class Measure(Enum):
    """What is measured."""

    LENGTH = auto()
    AREA = auto()


def length_text(length_um: float) -> str:
    """Write a length, such as "7.5 µm", "250 µm" or "1.25 mm"."""
    if round(length_um) >= 1000:
        return f"{length_um / 1000:.2f} mm"
    return f"{length_um:.{int(length_um < 99.95)}f} µm"


def area_text(area_um2: float) -> str:
    """Write an area, such as "1,200 µm²", "0.237 mm²" or "12.50 mm²"."""
    area_mm2 = area_um2 / 1e6
    if area_mm2 < _LEAST_MM2:
        return f"{area_um2:,.0f} µm²"
    return f"{area_mm2:,.{3 if area_mm2 < 1 else 2}f} mm²"


class Measuring(Evented):
    """Holds one measurement. `panels/canvas_input.py` gives it the mouse while `tool` is set.

    The tool is put down when its measurement is complete, so that the next drag pans again.
    """

    def __init__(
        self,
        loop: models.EventLoop,
        slide: models.CurrentSlide,
        drawing: models.DrawingTool,
        keys: models.Keys,
    ) -> None:
        self.tool: Measure | None = None  # in the reader's hand
        self.measured: Measure | None = None  # on the slide, complete or not
        self.pointer: Point | None = None  # while there is a tool
        self._corners: list[Point] = []
        self._traced: list[Point] = []  # by the drag that is under way
        self._slide, self._drawing, self._keys = slide, drawing, keys
        keys.bind(MEASURE_KEY, lambda: self.toggle(Measure.LENGTH))
        slide.replaced.connect(self.clear)
        loop.watch(self._update, self, slide, drawing)

    @property
    def points(self) -> list[Point]:
        """The line's ends or the area's corners, as they would be if it ended at the pointer."""
        points = self._corners + self._traced
        if points and self.pointer:
            points.append(self.pointer)
        return points[:1] + points[-1:] if self.measured is Measure.LENGTH else points

    @property
    def text(self) -> str:
        """The length or the area, at the slide's present scale."""
        points, slide = self.points, self._slide.record
        if not (points and slide):
            return ""
        if self.measured is Measure.LENGTH:
            return length_text(math.dist(*points) * slide.mpp)
        return area_text(sum(part.area for part in enclosed([points])) * slide.mpp**2)

    def toggle(self, tool: Measure) -> None:
        """Take up a tool in place of the last measurement, or put it down if it is in hand."""
        was_in_hand = self.tool is tool
        self.clear()
        if self._slide.is_usable and not was_in_hand:
            self._drawing.cancel()
            self.tool = self.measured = tool

    def put_down(self) -> None:
        """Give the mouse back. A complete measurement stays."""
        if self.tool:
            self.clear()

    def clear(self) -> None:
        """Put the tool down, and take the measurement off the slide."""
        self.tool = self.measured = self.pointer = None
        self._corners, self._traced = [], []

    def move(self, pointer: Pointer, is_press: bool = False) -> None:
        """Follow the mouse. A drag traces, once it is more than a slip of the hand."""
        self.pointer, traced = pointer.place, self._traced
        if is_press or len(traced) > 1 or (traced and not pointer.is_near(traced[0])):
            traced.append(pointer.place)
            self.notify()

    def release(self, pointer: Pointer) -> None:
        """Take a release of the button. A drag is complete at once; clicks add corners."""
        if not self._traced:
            return
        self.move(pointer)
        traced, self._traced, corners = self._traced, [], self._corners
        is_drag = len(traced) > 1
        is_at_an_end = any(map(pointer.is_near, corners[:1] + corners[-1:]))
        if is_drag or not is_at_an_end:
            corners += traced
        if self.tool is Measure.LENGTH:
            is_complete = len(corners) > 1
        else:
            is_complete = (is_drag or is_at_an_end) and bool(enclosed([corners]))
        if is_complete:
            self.tool = self.pointer = None
        self.notify()

    def _update(self) -> None:
        if self._drawing.sketch or not self._slide.is_usable:
            self.put_down()
        self._keys.set_escape(Escape.MEASUREMENT, self.clear if self.measured else None)
