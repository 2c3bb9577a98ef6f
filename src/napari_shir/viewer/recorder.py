"""From the camera to a reading's log and views."""

from dataclasses import dataclass

from napari_shir.library.records import is_encodable_stain
from napari_shir.paths import CameraSample, DwellRule, View
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.stage import Stage

_JOURNAL_SAVE_S = 2.0


@dataclass(frozen=True)
class Presence:
    """What only the window knows."""

    button_down: bool = False
    away: bool = False


class Recorder:
    def __init__(self, stage: Stage) -> None:
        self.rule = DwellRule()
        self.is_paused = False
        self.is_away = False
        self.on_screen: View | None = None
        self.candidate: View | None = None  # the same, if the reader's moves are being recorded
        self._stage = stage
        self._passive: View | None = None
        self._now_s = self._next_save_s = 0.0

    def tick(
        self, reading: Reading | None, now_s: float, presence: Presence, is_browsing: bool
    ) -> bool:
        """True if the reading has a new view."""
        self._now_s, self.is_away = now_s, presence.away
        self.on_screen = self._stage.view(reading.slide) if reading else None
        if self.on_screen != self._passive:
            self._passive = None
        self.candidate = None
        if reading is None:
            return False
        view = None
        if not reading.is_finished:
            is_on = is_browsing and not self.is_paused and is_encodable_stain(reading.slide.stain)
            sample = CameraSample(
                now_s,
                self.on_screen if is_on else None,
                bool(self._stage.layer.loaded),
                presence.button_down,
                presence.away,
                passive=self._passive is not None,
            )
            self.candidate, view = sample.view, self.rule.observe(sample, reading.views)
            # The moment of a view is logged too, so that a crash cannot cut its rest short.
            reading.logbook.note_camera(sample, even_if_still=view is not None)
        if view:
            reading.add(view)
        elif now_s >= self._next_save_s and reading.has_new_log:
            self._next_save_s = now_s + _JOURNAL_SAVE_S
            reading.save_journal()
        return view is not None

    def ignore_this_place(self, reading: Reading | None) -> None:
        """Make no view of a place that the reader did not move to themselves."""
        self.on_screen = self._passive = self._stage.view(reading.slide) if reading else None

    def leave(self, reading: Reading | None) -> None:
        """End the rest that is under way, in the rule and in the log."""
        sample = CameraSample(self._now_s, None)
        self.rule.observe(sample, ())
        self.on_screen = None
        if reading:
            if not reading.is_finished:
                reading.logbook.note_camera(sample)
            reading.save_journal()
