"""The dialog for a slide's scale and stain."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QLineEdit

from napari_shir.errors import ShirError
from napari_shir.library import is_encodable_stain
from napari_shir.library.records import DEFAULT_STAIN, OTHER_STAIN
from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.panels.tools.correction import SlideCorrection, read_scale
from napari_shir.viewer.panels.tools.measuring import length_text
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.forms import save_or_cancel

_STAINS = (DEFAULT_STAIN, "IHC", "PAS", "Giemsa", "Trichrome", OTHER_STAIN)
_EXPLANATION = (
    "A 20× scan has about 0.5 µm a pixel, and a 40× scan about 0.25. Only H&E is compared with "
    "other cases. The change is for all readers, and the library's history can undo it."
)


class CorrectionDialog(Window):
    """Corrects the open slide's scale and stain. It stays open until they are saved."""

    reveals, is_reused = models.Reveals.NOTHING, False

    def __init__(
        self,
        notices: models.Notices,
        slide: models.CurrentSlide,
        disclosure: models.Disclosure,
        visible: models.VisibleState,
        correction: SlideCorrection,
    ) -> None:
        super().__init__(windowTitle="Scale and stain", minimumWidth=380)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._slide, self._disclosure, self._correction = slide, disclosure, correction
        self._subject, self._was_blind, self._is_open = slide.record, visible.is_blind, True
        self._notices, self._visible, record = notices, visible, slide.record
        self._scale_text = f"{record.mpp:g}" if record else ""
        is_he = record is not None and is_encodable_stain(record.stain)
        self._stain_text = DEFAULT_STAIN if is_he else visible.stain
        self.scale, self.extent = QLineEdit(self._scale_text), ui.label(role="quiet")
        self.stain = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.stain.addItems(_STAINS)
        self.stain.setCurrentText(self._stain_text)
        self.stain.setCompleter(None)  # or "P" for "P53" would become "PAS"
        self.problem, self._buttons = ui.Banner(), save_or_cancel(self.submit, self.reject)
        form = QFormLayout()
        form.addRow("µm a pixel", self.scale)
        form.addRow("", self.extent)
        form.addRow("Stain", self.stain)
        self.stack(form, ui.label(_EXPLANATION, "quiet", wrap=True), self.problem, self._buttons)
        self.scale.textChanged.connect(self._show_extent)
        self.finished.connect(self._note_closed)
        self._show_extent()

    def present(self) -> None:
        """Open it as a modal dialog."""
        self.open()
        self.scale.selectAll()

    def draw(self) -> None:
        """Close if it is no longer about the slide on the screen, or blinding has begun."""
        now, subject = self._slide.record, self._subject
        is_same = now and subject and now.fingerprint == subject.fingerprint
        if self.isVisible() and (not is_same or self._visible.is_blind != self._was_blind):
            self.reject()

    def submit(self) -> None:
        """Save what has been changed, or say why that cannot be done."""
        scale, stain = self.scale.text(), self.stain.currentText()
        try:
            mpp = None if scale == self._scale_text else read_scale(scale)
        except ShirError as error:
            self._refuse(error)
            return
        self._buttons.setEnabled(False)
        changed_stain = None if stain == self._stain_text else stain
        self._correction.save(mpp, changed_stain, self._close_if_open, self._refuse)

    def _show_extent(self) -> None:
        """Say how large the slide would be, by which a wrong scale is easily seen."""
        try:
            mpp, slide = read_scale(self.scale.text()), self._subject
        except ShirError:
            slide = None
        sides = [length_text(side * mpp) for side in (slide.width, slide.height)] if slide else []
        self.extent.setText(f"The scan is then {' × '.join(sides)}." if sides else "")

    def _note_closed(self) -> None:
        self._is_open = False

    def _close_if_open(self) -> None:
        if self._is_open:
            self.accept()

    def _refuse(self, error: ShirError) -> None:
        if self._is_open:
            self._buttons.setEnabled(True)
            self.problem.say(self._disclosure.censor(error), is_error=True)
        else:
            self._notices.warn(error)
