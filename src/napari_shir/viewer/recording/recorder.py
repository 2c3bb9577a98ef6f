"""Turns the camera's rests into views, and logs the camera."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from napari_shir.library import is_encodable_stain
from napari_shir.paths import CameraSample, DwellRule
from napari_shir.viewer.background import Event, Evented, EventLoop, Timer
from napari_shir.viewer.canvas.camera import Camera
from napari_shir.viewer.canvas.drawing import DrawingTool
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide

_SAMPLE_S = 0.03
_SPARE_S = 0.2
# Of the dwell: late enough that most glances are over, and early enough for an answer's pictures.
_EARLY_SHARE = 0.5


@dataclass(frozen=True)
class Presence:
    """What only the window knows about the reader."""

    button_down: bool = False
    away: bool = False


class Recorder(Evented):
    """Samples the camera from each move until a rest could have made a view, and then sleeps.

    Whoever sets `presence` calls `wake` when its answer may have changed.
    """

    def __init__(
        self,
        loop: EventLoop,
        slide: CurrentSlide,
        camera: Camera,
        reading: CurrentReading,
        drawing: DrawingTool,
    ) -> None:
        self.rule, self.is_away = DwellRule(), False
        self.presence: Callable[[], Presence] = Presence
        self.sampled = Event()  # with the view on the screen, or None if it could not be recorded
        self.view_expected = Event()  # with the view that this rest will make if it lasts
        self._early_rule = DwellRule()
        self._loop, self._slide, self._camera = loop, slide, camera
        self._reading, self._drawing = reading, drawing
        self._timer, self._awake_until_s = Timer(loop, self.sample), 0.0
        self._last = CameraSample(0, None)
        camera.moved.connect(self.wake)
        reading.leaving.connect(self._end_rest)
        reading.switched.connect(lambda: self._timer.start(0))
        loop.watch(self.wake, slide, reading, drawing)

    @property
    def is_browsing(self) -> bool:
        """Whether the reader is moving over the slide, rather than drawing or concluding."""
        return not (self._reading.is_concluding or self._drawing.sketch)

    def wake(self) -> None:
        """Sample again until any rest that begins now has lasted long enough to be a view."""
        self._awake_until_s = self._loop.clock() + self.rule.dwell_s + _SPARE_S
        self._timer.start_within(_SAMPLE_S)

    def sample(self) -> None:
        """Look at the camera once, and add a view to the reading if the rule makes one."""
        now_s, camera, reading = self._loop.clock(), self._camera, self._reading.reading
        if self._drawing.sketch:  # the place where the drawing ends is no view either
            camera.mark_passive()
        camera.update()
        presence = self.presence()
        self.is_away = presence.away
        sample, view = CameraSample(now_s, None), None
        if reading and not reading.is_finished:
            is_he = is_encodable_stain(reading.slide.stain)
            is_recording = is_he and self.is_browsing and not self._reading.is_paused
            seen = camera.view if is_recording else None
            is_loaded, is_passive = bool(self._slide.layer.loaded), camera.is_passive
            sample = CameraSample(
                now_s, seen, is_loaded, presence.button_down, presence.away, is_passive
            )
            if self._last.away:  # the reader stayed away for as long as there was no sample
                self.rule.observe(replace(self._last, time_s=now_s), reading.views)
            view = self.rule.observe(sample, reading.views)
            self._early_rule.dwell_s = _EARLY_SHARE * self.rule.dwell_s
            if (expected := self._early_rule.observe(sample, reading.views)) and not view:
                self.view_expected.emit(expected)
            # The moment of a view is logged too, so that a crash cannot cut its rest short.
            reading.journal.note_camera(sample, even_if_still=view is not None)
        if view:
            self._reading.add_view(view)
        self._reading.save_journal_soon()
        self.sampled.emit(sample.view)
        if sample != replace(self._last, time_s=now_s) or sample.button_down or not sample.loaded:
            self.wake()
        elif now_s < self._awake_until_s:
            self._timer.start(_SAMPLE_S)
        self._last = sample

    def _end_rest(self) -> None:
        self._last = CameraSample(self._loop.clock(), None)
        for rule in (self.rule, self._early_rule):
            rule.observe(self._last, ())
        if (reading := self._reading.reading) and not reading.is_finished:
            reading.journal.note_camera(self._last)
            self.wake()
