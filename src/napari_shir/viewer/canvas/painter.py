"""Decides what the overlays show of the reading, its answer and the tools."""

from functools import partial
from importlib import import_module

from napari_shir.library import SlideRecord
from napari_shir.paths.coverage import shows_whole_slide
from napari_shir.viewer.background import Callback, EventLoop, Timer, WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.canvas.drawing import DrawingTool
from napari_shir.viewer.canvas.heatmap import Heatmap, attention_heatmap, evidence_heatmap
from napari_shir.viewer.canvas.overlays import CONTOURS, HEATMAP, NUMBERS, OUTLINE, TRAIL, Overlays
from napari_shir.viewer.search.evidence import EvidenceSearch
from napari_shir.viewer.search.open_match import OpenMatch
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.search.regions import RegionSearch
from napari_shir.viewer.state.slide import CurrentSlide

_ANSWER_WAIT_S = 0.15
_QUIET_S = 1.0  # after the dock has opened


class OverlayPainter:
    """Keeps the overlays up to date. A layer is slow to update, so one is done at a time."""

    def __init__(
        self,
        loop: EventLoop,
        slide: CurrentSlide,
        camera: Camera,
        disclosure: Disclosure,
        overlays: Overlays,
        drawing: DrawingTool,
        recommendations: Recommendations,
        evidence: EvidenceSearch,
        regions: RegionSearch,
        open_match: OpenMatch,
    ) -> None:
        self._loop, self._slide = loop, slide
        self._disclosure, self._overlays = disclosure, overlays
        self._drawing, self._recommendations, self._evidence = drawing, recommendations, evidence
        self._regions, self._open_match = regions, open_match
        self._heatmaps, self._timer = WorkQueue(loop), Timer(loop, self._draw_next)
        self._due: dict[str, Callback] = {}  # by layer
        self._shown: dict[str, object] = {}  # what each layer was last drawn from
        self._subject: object = None
        self._asked_s: float | None = None
        # napari imports this for its first layer of lines, which would hold up the first slide.
        Timer(loop, lambda: self._heatmaps.submit(partial(import_module, "pandas"))).start(_QUIET_S)
        # The overlays take a new slide's units first, or napari warns that they differ.
        slide.adding.connect(self._clear)
        slide.rescaled.connect(lambda: self._clear(slide.layer))
        loop.watch(self._follow_reading, disclosure, slide, recommendations, evidence)
        loop.watch(self._follow_tools, camera, slide, drawing, regions, open_match)

    def _clear(self, slide_layer: object) -> None:
        self._due.clear()
        self._shown.clear()
        self._heatmaps.drop_latest()
        self._overlays.lay_over(slide_layer)

    def _follow_reading(self) -> None:
        reading, overlays = self._disclosure.reading, self._overlays
        if (subject := (self._slide.layer, reading)) != self._subject:
            self._subject = subject
            self._clear(self._slide.layer)
        if reading is None:
            return
        slide = reading.slide
        here = {
            number: view.rect
            for number, view in enumerate(reading.views, 1)
            if view.slide_id == slide.id and not shows_whole_slide(view.rect, slide.bounds)
        }
        # Adding a layer takes napari longest of all, and closes any popup. So those that come
        # unasked are added before they are needed, but after the first answer.
        is_time = bool(here or self._recommendations.answer)
        if self._is_new("layers", (is_time, here)) and is_time:
            for role in (x for x in overlays.missing() if x in (CONTOURS, OUTLINE)):
                self._due[f"new {role}"] = partial(overlays.add, role)
        if self._is_new(TRAIL, here):
            self._due[TRAIL] = partial(overlays.show_trail, list(here.values()))
            self._due[NUMBERS] = partial(overlays.show_numbers, here)
        self._follow_heat(slide)
        self._schedule()

    def _follow_heat(self, slide: SlideRecord) -> None:
        found = self._evidence.map
        answer = self._recommendations.answer if self._evidence.label is None else None
        if not self._is_new(HEATMAP, found or answer):
            return
        if found:
            work = partial(evidence_heatmap, found, slide)
        elif answer:
            work = partial(attention_heatmap, answer, slide)
        else:
            self._heatmaps.drop_latest()
            self._show_heatmap(None)
            return
        # A slide that cannot be read says so wherever else it is used.
        self._heatmaps.submit_latest(work, self._show_heatmap, lambda _: self._show_heatmap(None))

    def _follow_tools(self) -> None:
        overlays, sketch, region = self._overlays, self._drawing.sketch, self._regions.query
        overlays.follow_zoom()
        if sketch:
            overlays.show_outline(sketch.outline, None)
        elif region:
            overlays.show_outline(region.corners, region.searched.rect if region.searched else None)
        else:
            overlays.show_outline((), self._open_match.own_box)
        pointed = self._open_match.pointed if self._disclosure.reading else None
        overlays.point_at(pointed.rect if pointed else None)

    def _is_new(self, role: str, source: object) -> bool:
        earlier, self._shown[role] = self._shown.get(role), source
        return source != earlier

    def _show_heatmap(self, heatmap: Heatmap | None) -> None:
        if heatmap is not self._overlays.heatmap:
            self._overlays.heatmap = heatmap
            self._due[CONTOURS] = self._overlays.show_contours
            self._due[HEATMAP] = self._overlays.show_heatmap
            self._schedule()

    def _schedule(self) -> None:
        # Redrawing the canvas would hold up an answer that is about to come.
        now_s = self._loop.clock()
        if not self._recommendations.is_behind:
            self._asked_s = None
        elif self._asked_s is None:
            self._asked_s = now_s
        if self._due:
            delay_s = 0 if self._asked_s is None else self._asked_s + _ANSWER_WAIT_S - now_s
            self._timer.start(delay_s)

    def _draw_next(self) -> None:
        if role := next(iter(self._due), None):
            self._overlays.draw(role, self._due.pop(role))
            self._schedule()
