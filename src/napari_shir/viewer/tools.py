"""What a reader does on the slide besides browsing: drawing, searching a region, looking next."""

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.library.records import is_encodable_stain
from napari_shir.paths import View
from napari_shir.slides import Rect
from napari_shir.slides.polygon import bounding_rect
from napari_shir.viewer.guide import Suggestion
from napari_shir.viewer.painter import Painter
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.recorder import Recorder
from napari_shir.viewer.sketch import Drawing, Pointer
from napari_shir.viewer.stage import Stage
from napari_shir.viewer.workspace import Workspace

_DRAW_A_REGION = "Drag a rectangle, or click each corner and double-click the last. Esc cancels."
_DRAW_A_VIEW = "Drag a rectangle to add it to the path. Esc cancels."


class Tools:
    taken_up = Signal()
    view_drawn = Signal(View)
    failed = Signal(ShirError)

    def __init__(self, stage: Stage, painter: Painter, recorder: Recorder) -> None:
        self.drawing: Drawing | None = None
        self.compared: Rect | None = None  # the reader's side of an open match, to be boxed
        self._stage, self._painter, self._recorder = stage, painter, recorder
        self._workspace: Workspace | None = None
        self._reading: Reading | None = None
        self._suggested: tuple[Suggestion, View | None] | None = None

    @property
    def suggestion(self) -> Suggestion | None:
        """For as long as the camera stays on it."""
        return self._suggested[0] if self._suggested else None

    def start(self, workspace: Workspace | None, reading: Reading | None) -> None:
        self._workspace, self._reading = workspace, reading
        self.drawing = self._suggested = None

    def tick(self) -> None:
        if self._suggested and self._suggested[1] != self._recorder.on_screen:
            self._suggested = None
        if self.drawing:  # nor is the place where the drawing ends a view
            self._recorder.ignore_this_place(self._reading)
        query = self._workspace.regions.query if self._workspace else None
        if self.drawing:
            self._painter.follow(self.drawing.sketch.outline, None)
        elif query:
            self._painter.follow(query.corners, query.searched.rect if query.searched else None)
        else:
            self._painter.follow((), self.compared)

    def choose_overlay(self, label: str | None) -> None:
        """The evidence for a label, or else attention."""
        if self._workspace:
            self._workspace.guide.choose(label)
            self._painter.show(True)

    def look_next(self) -> None:
        if self._workspace and self._take_up():
            self._workspace.guide.look_next(self._stage.screen_px)

    def follow(self, suggestion: Suggestion) -> None:
        self._stage.go_to(suggestion.found.rect)
        self._recorder.ignore_this_place(self._reading)
        self._suggested = (suggestion, self._recorder.on_screen)

    def search_view(self) -> None:
        if self._workspace and self._take_up():
            if view := self._recorder.on_screen:
                self._workspace.regions.search(view)
            else:
                self.failed.emit(ShirError("No part of the slide is on the screen."))

    def draw_region(self) -> None:
        if self._workspace:
            self._start_drawing(Drawing(_DRAW_A_REGION, self._workspace.regions.search))

    def draw_view(self) -> None:
        if self._reading and is_encodable_stain(self._reading.slide.stain):
            self._start_drawing(Drawing(_DRAW_A_VIEW, lambda view, _: self.view_drawn.emit(view)))

    def release_pen(self, pointer: Pointer) -> None:
        drawing, reading = self.drawing, self._reading
        if drawing and reading and (corners := drawing.sketch.release(pointer)):
            self.drawing = None
            if rect := bounding_rect(corners).intersection(reading.slide.bounds):
                drawing.on_done(View.of(reading.slide.id, rect), corners)
            else:
                self.failed.emit(ShirError("That lies outside the slide."))

    def cancel_drawing(self) -> None:
        self.drawing = None

    def _start_drawing(self, drawing: Drawing) -> None:
        if self._take_up():
            self.drawing = drawing
            self._painter.show(True)  # the outline is one of them

    def _take_up(self) -> bool:
        """Put down any other tool. False if there is no slide to use one on."""
        if self._reading is None or not self._stage.is_flat:
            return False
        self.drawing = self._suggested = None
        self.taken_up.emit()
        return True
