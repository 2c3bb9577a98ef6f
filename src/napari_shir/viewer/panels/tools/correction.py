"""Correcting the scale and the stain of the slide on the screen. It knows no Qt."""

import re
from functools import partial

from napari_shir.library import SlideRecord
from napari_shir.slides.scale import parse_mpp
from napari_shir.viewer import models
from napari_shir.viewer.background import Callback
from napari_shir.viewer.background.workers import ErrorHandler

_UNIT = re.compile(
    r"\s*(mpp|([µμu]m?|microns?|micromet(re|er)s?)(\s*(/|per)\s*(px|pixel))?)$", re.IGNORECASE
)


def read_scale(typed: str) -> float:
    """Read a scale as people type it, such as "0,25", "0.25 µm/px" or "1.0E+00"."""
    return parse_mpp(_UNIT.sub("", typed.strip()))


class SlideCorrection:
    """Saves a correction, and keeps the slide on the screen at the library's scale.

    That also follows an undo in the history, a colleague's correction and an import.
    """

    def __init__(
        self,
        preferences: models.Preferences,
        saves: models.SaveQueue,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
    ) -> None:
        self._preferences, self._library, self._edits = preferences, library, saves.new_edit_queue()
        self._slide, self._camera, self._reading = slide, camera, reading
        reading.views_changed.connect(self._follow_library)

    def save(
        self, mpp: float | None, stain: str | None, on_done: Callback, on_error: ErrorHandler
    ) -> None:
        """Correct the open slide in the background. A value of None stays as it is."""

        def done(_slide: SlideRecord) -> None:
            if mpp:
                self._preferences.update(last_mpp=mpp)
            self._library.refresh()
            on_done()

        if reading := self._reading.reading:
            correct = partial(reading.library.correct_slide, reading.slide.id)
            self._edits.submit(partial(correct, mpp, stain, reading.reader), done, on_error)

    def _follow_library(self) -> None:
        reading, shown, camera = self._reading.reading, self._slide.record, self._camera
        if not (reading and shown and reading.slide.id == shown.id and reading.slide != shown):
            return
        centre = camera.centre
        self._slide.set_record(reading.slide)
        if reading.slide.mpp != shown.mpp:  # the same tissue stays on the screen
            camera.move_to(centre)
            camera.mark_passive()
