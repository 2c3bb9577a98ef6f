"""The form that ends a reading."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit

from napari_shir.errors import ShirError
from napari_shir.library.importing.case_folder import slide_name
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import Purpose
from napari_shir.viewer.models import CurrentReading, Reveals, SearchQuery, VisibleState
from napari_shir.viewer.panels.host import PanelHost, Window
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.outlines.labelling import OutlineLabelling
from napari_shir.viewer.widgets.forms import save_or_cancel
from napari_shir.viewer.widgets.label_picker import LabelPicker
from napari_shir.viewer.widgets.ui import Banner, label

_PURPOSES = {
    "Diagnosis (the model learns from it)": Purpose.DIAGNOSTIC,
    "Teaching or a study (only stored)": Purpose.TEACHING,
    "Curiosity (only stored)": Purpose.CURIOSITY,
}


class FinishDialog(Window):
    """Asks for the reader's diagnosis, and whether the archive should take it too."""

    reveals, is_reused = Reveals.NOTHING, False

    def __init__(
        self,
        host: PanelHost,
        visible: VisibleState,
        current: CurrentReading,
        query: SearchQuery,
        outlines: OutlineLabelling,
    ) -> None:
        super().__init__(windowTitle="Finish reading", minimumWidth=440)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        reading, is_blind = current.reading, visible.is_blind
        assert reading, "Finish… is enabled only for a reading"
        self._current, self._reading = current, reading
        self._case, self._notes, self._is_blind = reading.case, query.text, is_blind
        self._is_closed = False  # Qt then deletes it, though a save may yet report back
        # Only outlines tick a label: the model's guess must not become the reader's by default.
        self.diagnosis = LabelPicker(reading.labels, outlines.path_labels)
        self.purpose = QComboBox()
        self.purpose.addItems(list(_PURPOSES))
        offer = "Set as case diagnosis" if self._case else "Add this slide to the archive as a case"
        self.to_archive = QCheckBox(offer)
        self.case_id = QLineEdit()
        self.patient_id = QLineEdit(placeholderText="If the patient has other cases")
        self.keep_notes = QCheckBox("Keep my notes as the case's report")
        self.problem = Banner()
        self._buttons = save_or_cancel(self.submit, self.reject)

        form = QFormLayout(self)
        form.setSpacing(8)
        form.addRow("My diagnosis", self.diagnosis)
        form.addRow("Read for", self.purpose)
        if is_blind:  # a test of the reader: it does not touch the archive unless they say so
            self.purpose.setCurrentIndex(list(_PURPOSES.values()).index(Purpose.TEACHING))
        else:
            self._offer_the_archive(form)
        form.addRow(self.problem)
        form.addRow(self._buttons)
        self.diagnosis.setFocus()
        self.accepted.connect(lambda: host.open(MatchesPage))

    def present(self) -> None:
        """Tell the reading that it is being concluded, and open as a modal dialog."""
        self._current.set_concluding(True)
        self.open()

    def draw(self) -> None:
        """Close the form if its reading is no longer the one on the screen."""
        if self._current.reading is not self._reading:  # a slide that was still opening has arrived
            self.done(self.DialogCode.Rejected)

    def _offer_the_archive(self, form: QFormLayout) -> None:
        self.case_id.setText(slide_name(self._reading.slide.path))
        form.addRow(self.to_archive)
        if self._case:
            labels = "; ".join(self._case.labels) or "no diagnosis"
            form.addRow(label(f"Case {self._case.case_id} now has: {labels}.", "quiet", wrap=True))
        else:
            for name, field in (("Case id", self.case_id), ("Patient id", self.patient_id)):
                form.addRow(name, field)
                field.setEnabled(False)
                self.to_archive.toggled.connect(field.setEnabled)
        if self._notes.strip() and not (self._case and self._case.has_report):
            form.addRow(self.keep_notes)
            if self._case is None:  # only a case can have a report
                self.keep_notes.setEnabled(False)
                self.to_archive.toggled.connect(self.keep_notes.setEnabled)

    def submit(self) -> None:
        """Save what has been entered, or say what is missing."""
        diagnosis = self.diagnosis.labels
        to_archive = self.to_archive.isChecked()
        if (to_archive or self._is_blind) and not diagnosis:
            self.problem.say("Give a diagnosis first.", is_error=True)
            return
        new_case = NewCase(self.case_id.text(), self.patient_id.text())
        keeps_notes = self.keep_notes.isEnabled() and self.keep_notes.isChecked()
        self._buttons.setEnabled(False)
        conclusion = Conclusion(
            diagnosis,
            _PURPOSES[self.purpose.currentText()],
            set_case_diagnosis=to_archive and self._case is not None,
            new_case=new_case if to_archive and self._case is None else None,
            report=self._notes if keeps_notes else "",
        )
        self._current.finish(conclusion, self._end)

    def reject(self) -> None:
        """Close without saving, unless a save is under way."""
        if self._buttons.isEnabled():  # a save that is under way will report back here
            super().reject()

    def done(self, result: int) -> None:
        """Close, and tell the reading that it is no longer being concluded."""
        self._is_closed = True
        self._current.set_concluding(False)
        super().done(result)

    def _end(self, error: ShirError | None) -> None:
        """Close, or stay open with what was typed and say why it could not be saved."""
        if self._is_closed:
            return
        self._buttons.setEnabled(True)
        if error:
            self.problem.say(str(error), is_error=True)
        else:
            self.accept()
