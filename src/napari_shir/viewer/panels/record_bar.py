"""Record, pause, undo and finish, and what is being recorded."""

from functools import partial

from napari_shir.library import is_encodable_stain
from napari_shir.viewer import models
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets.ui import Line, button, column, label, row
from napari_shir.wording import counted, power


class RecordBar(Panel):
    """The reading's buttons, over a line that says what is recorded, or why nothing is."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        host: PanelHost,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
        recorder: models.Recorder,
        drawing: models.DrawingTool,
        recommendations: models.Recommendations,
        evidence: models.EvidenceSearch,
        open_match: models.OpenMatch,
        visible: models.VisibleState,
    ) -> None:
        super().__init__()
        self._library, self._slide, self._camera, self._reading = library, slide, camera, reading
        self._recorder, self._drawing, self._recommendations = recorder, drawing, recommendations
        self._evidence, self._open_match, self._visible = evidence, open_match, visible
        self.record = button("Record", on_click=self._record_or_pause)
        self.undo = button("Undo", "Remove the last view from your route.", reading.undo)
        finish = partial(host.open, FinishDialog)
        self.finish = button("Finish…", "Save this reading with your diagnosis (D).", finish)
        tip = "Go to the strongest evidence that you have not examined."
        self.look_next = button("Look next", tip, evidence.look_next)
        self.lamp = label("●", toolTip="Recording", styleSheet="color: rgb(230, 70, 70)")
        self.hint = Line()
        buttons = row(self.record, self.undo, self.finish, self.look_next, stretch=-1)
        self.setLayout(column(buttons, row(self.lamp, self.hint, stretch=1), spacing=2))

    def draw(self) -> None:
        """Set the buttons, the lamp and the hint by the state of the reading."""
        reading = self._reading.reading
        is_open = reading is not None and not reading.is_finished
        is_on = is_open and not self._reading.is_paused
        self.record.setEnabled(reading is not None)
        self.record.setText("Pause" if is_on else "Record" if is_open or not reading else "Reread")
        is_he = reading is not None and is_encodable_stain(reading.slide.stain)
        is_held_up = self._drawing.sketch or self._recorder.is_away
        self.lamp.setVisible(is_on and is_he and not is_held_up)
        self.undo.setEnabled(bool(is_open and reading and reading.views))
        self.finish.setEnabled(is_open)
        self.look_next.setEnabled(self._slide.is_usable and not self._visible.is_blind)
        self.hint.set(self._hint())

    def _hint(self) -> str:
        reading, slide, view = self._reading.reading, self._slide, self._camera.view
        if self._library.library is None:
            return "Open a library, or make a new one."
        if slide.layer is None:
            return "Opening the slide…" if slide.is_opening else "Open a slide, or choose a case."
        if reading is None:
            return "Nothing is recorded on this slide yet."
        if not is_encodable_stain(reading.slide.stain):
            return f"This slide is {self._visible.stain}. Only H&E is recorded."
        refined_share, is_away = self._recommendations.refined_share, self._recorder.is_away
        states = {
            "finished": reading.is_finished,
            "not recording": self._drawing.sketch
            or self._reading.is_paused
            or self._reading.is_concluding,
            "paused in 3D and grid display": not slide.is_flat,
            "paused: another image covers the slide": view is None and slide.is_covered,
            f"refining: {refined_share or 0:.0%}": refined_share is not None,
            "paused on the match": is_away and self._open_match.match,
            "paused on the gallery": is_away and self._open_match.is_gallery_open,
            "paused while you are away": is_away,
            "move to record": self._evidence.suggestion,
            "rest to record one": not reading.views,
            "searching…": self._recommendations.is_behind,
            "mapping…": self._evidence.is_mapping,
        }
        parts = [counted(len(reading.views), "view")]
        if view and view.magnification:
            parts.append(power(view.magnification))
        return " · ".join(parts + [text for text, holds in states.items() if holds][:1])

    def _record_or_pause(self) -> None:
        if (reading := self._reading.reading) and reading.is_finished:
            self._reading.read_again()
        else:
            self._reading.is_paused = not self._reading.is_paused
