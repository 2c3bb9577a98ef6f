"""Drawing a region or a view on the slide with the mouse."""

from collections.abc import Callable, Sequence

from napari_shir.errors import ShirError
from napari_shir.library import is_encodable_stain
from napari_shir.paths import View
from napari_shir.slides.rect import bounding_rect
from napari_shir.viewer.background import Event, Evented, EventLoop
from napari_shir.viewer.canvas.overlays import Overlays
from napari_shir.viewer.canvas.sketch import Point, Pointer, Sketch
from napari_shir.viewer.state.notices import Notices
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide

_DRAW_A_VIEW = "Drag a rectangle to add it to your route. Esc cancels."


class DrawingTool(Evented):
    """Holds the outline that is being drawn. `panels/canvas_input.py` gives it the mouse."""

    def __init__(
        self,
        loop: EventLoop,
        notices: Notices,
        slide: CurrentSlide,
        reading: CurrentReading,
        overlays: Overlays,
    ) -> None:
        self.sketch: Sketch | None = None  # while the reader draws
        self.instruction = ""
        self.cleared = Event()  # any tool is about to be used, so the last one's result goes
        self._notices, self._slide = notices, slide
        self._reading, self._overlays = reading, overlays
        self._on_done: Callable[[View, Sequence[Point]], object] = lambda view, corners: None
        reading.switched.connect(self.cancel)
        loop.watch(self._cancel_if_unusable, slide, reading)

    def clear_for_tool(self) -> bool:
        """Put down any tool before another is used. Return whether there is a slide for it."""
        if self._slide.is_usable:
            self.cancel()
            self._notices.dismiss()
            self.cleared.emit()
        return self._slide.is_usable

    def start(self, instruction: str, on_done: Callable[[View, Sequence[Point]], object]) -> None:
        """Let the reader draw. `on_done` gets the view that the outline spans, and its corners."""
        if self.clear_for_tool():
            self.sketch, self.instruction, self._on_done = Sketch(), instruction, on_done
            self._overlays.set_shown(True)  # the outline is one of them

    def draw_view(self) -> None:
        """Let the reader draw a rectangle that joins the path."""
        if (slide := self._slide.record) and is_encodable_stain(slide.stain):
            self.start(_DRAW_A_VIEW, lambda view, _: self._reading.add_view(view))

    def move(self, pointer: Pointer, is_press: bool = False) -> None:
        """Follow the mouse."""
        if self.sketch:
            (self.sketch.press if is_press else self.sketch.move)(pointer)
            self.notify()

    def release(self, pointer: Pointer) -> None:
        """Take a release of the button, which may complete the outline."""
        self.notify()
        slide = self._slide.record
        if self.sketch and slide and (corners := self.sketch.release(pointer)):
            self.cancel()
            if rect := bounding_rect(corners).intersection(slide.bounds):
                self._on_done(View.of(slide.id, rect), corners)
            else:
                self._notices.warn(ShirError("That lies outside the slide."))

    def cancel(self) -> None:
        """Stop drawing."""
        self.sketch = None

    def _cancel_if_unusable(self) -> None:
        if self._reading.is_concluding or not self._slide.is_usable:
            self.cancel()
