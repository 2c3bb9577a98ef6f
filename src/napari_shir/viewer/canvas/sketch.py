"""The outline that a reader draws: a drag makes a rectangle, and clicks make a polygon."""

import math
from dataclasses import dataclass

Point = tuple[float, float]  # x and y, in the slide's pixels

_SLACK_PX = 8  # on the screen: a click may slip by this much


@dataclass(frozen=True)
class Pointer:
    """Where the mouse is on the slide, and how far the slide is zoomed out."""

    place: Point
    px_per_screen_px: float

    def is_near(self, point: Point) -> bool:
        """Return whether a click here was meant for `point`."""
        return math.dist(self.place, point) <= _SLACK_PX * self.px_per_screen_px


class Sketch:
    """An outline that is being drawn. A polygon ends with a click on its first or last corner."""

    def __init__(self) -> None:
        self._corners: list[Point] = []
        self._pressed_at: Point | None = None
        self._pointer: Pointer | None = None

    @property
    def outline(self) -> list[Point]:
        """Its corners, as they would be if it ended at the pointer."""
        return self._rectangle() or self._corners + ([self._pointer.place] if self._pointer else [])

    def press(self, pointer: Pointer) -> None:
        """Take a press of the button."""
        self._pressed_at, self._pointer = pointer.place, pointer

    def move(self, pointer: Pointer) -> None:
        """Follow the mouse."""
        self._pointer = pointer

    def release(self, pointer: Pointer) -> list[Point] | None:
        """Take a release of the button. Return the corners, once the outline is complete."""
        if self._pressed_at is None:
            return None
        self._pointer = pointer
        rectangle, self._pressed_at = self._rectangle(), None
        if rectangle:
            return rectangle
        if self._corners and any(pointer.is_near(self._corners[end]) for end in (0, -1)):
            return self._corners if len(self._corners) >= 3 else None
        self._corners.append(pointer.place)
        return None

    def _rectangle(self) -> list[Point] | None:
        start, pointer = self._pressed_at, self._pointer
        if self._corners or start is None or pointer is None or pointer.is_near(start):
            return None
        (x0, y0), (x1, y1) = start, pointer.place
        return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
