"""What of a reading is drawn over its slide. A layer is slow to update, so each waits its turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from napari_shir.slides import Rect
from napari_shir.viewer.heatmap import Heatmap, paint_advice
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.overlays import EVIDENCE, HEATMAP, NUMBERS, TRAIL, Overlays
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.sketch import Point
from napari_shir.viewer.workspace import Workspace

_PATIENCE_S = 0.15


class Painter:
    def __init__(self, viewer: Any, lane: Lane) -> None:
        self.is_shown = True
        self._lane = lane
        self._overlays = Overlays(viewer)
        self._due: dict[str, Callable[[], None]] = {}  # by layer
        self._free_s = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._due)

    def tick(self, now_s: float, awaits_answer: bool) -> None:
        """Redrawing the canvas would hold up an answer that is about to come."""
        if not awaits_answer:
            self._free_s = now_s
        if self._due and not (awaits_answer and now_s < self._free_s + _PATIENCE_S):
            role = next(iter(self._due))
            self._overlays.draw(role, self._due.pop(role))

    def lay_over(self, slide_layer: Any) -> None:
        self._due.clear()
        self._lane.drop_newest()
        self._overlays.lay_over(slide_layer)

    def show(self, shown: bool) -> None:
        self.is_shown = shown
        self._overlays.set_visible(shown)

    def set_comparing(self, is_comparing: bool) -> None:
        """Attention is not shown while a match is open beside the slide."""
        self._overlays.is_comparing = is_comparing

    def follow(self, outline: Sequence[Point], dashed: Rect | None) -> None:
        self._overlays.follow_zoom()
        self._overlays.show_outline(outline, dashed)

    def paint_trail(self, reading: Reading | None) -> None:
        overlays, numbered = self._overlays, enumerate(reading.views, 1) if reading else ()
        here = {n: v.rect for n, v in numbered if reading and v.slide_id == reading.slide.id}
        # Adding a layer takes napari longest of all, so that is done before the first view.
        for role in overlays.missing((HEATMAP, TRAIL, NUMBERS)) if reading else ():
            self._due[f"new {role}"] = partial(overlays.add, role)
        self._due[TRAIL] = partial(overlays.show_trail, list(here.values()))
        self._due[NUMBERS] = partial(overlays.show_numbers, here)

    def paint_attention(self, workspace: Workspace, reading: Reading | None) -> None:
        advice = workspace.adviser.advice if workspace.guide.label is None else None

        def show(heatmap: Heatmap | None) -> None:
            self._due[HEATMAP] = partial(self._overlays.show_heatmap, heatmap)

        if advice and reading:
            work = partial(paint_advice, advice, reading.slide)
            # A slide that cannot be read says so wherever else it is used.
            self._lane.submit(work, show, lambda _: show(None), only_if_newest=True)
        else:
            self._lane.drop_newest()
            show(None)

    def paint_evidence(self, workspace: Workspace, reading: Reading | None) -> None:
        self.paint_attention(workspace, reading)
        self._due[EVIDENCE] = partial(self._overlays.show_evidence, workspace.guide.map)
