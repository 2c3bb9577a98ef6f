"""The choices of a training run."""

from typing import Any

from magicgui.widgets import ComboBox, Container, LineEdit
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QWidget

from napari_shir.library.models.store import EncoderUse
from napari_shir.options import DEFAULT_ENCODER, ENCODER_LICENCES, RECIPE_NOTES
from napari_shir.slides.scale import MODEL_SCALES
from napari_shir.viewer.widgets.basics import column, label
from napari_shir.viewer.widgets.forms import align_captions

_KEPT, _OTHER = "", "other"
_UNKNOWN_LICENCE = "Its licence is shown after training. Many pathology models are non-commercial."


class TrainingForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._in_use: EncoderUse | None = None
        scales = [("Automatic", 0), *((f"{scale:g} µm/px", scale) for scale in MODEL_SCALES)]
        self.recipe = ComboBox(choices=list(RECIPE_NOTES), label="Recipe")
        self.scale = ComboBox(choices=scales, label="Scale")
        self.encoder = ComboBox(choices=lambda _box: self._encoders(), label="Encoder")
        self.other = LineEdit(label="Name")
        self.other.native.setPlaceholderText("timm name, Hugging Face id, or file")
        self.recipe_note, self.licence = label("", "quiet", True), label("", "quiet", True)
        self._form: Container[Any] = Container(
            widgets=[self.recipe, self.scale, self.encoder, self.other]
        )
        self._form.margins = (0, 0, 0, 0)
        self.encoder.native.setMinimumContentsLength(10)  # a long name must not widen the window
        self.encoder.native.setSizeAdjustPolicy(
            self.encoder.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.setLayout(column(self._form.native, self.recipe_note, self.licence))
        self._form.changed.connect(self._explain)
        self._explain()

    @property
    def encoder_name(self) -> str:
        """Empty to keep that of the model in use."""
        return self.other.value.strip() if self.encoder.value == _OTHER else self.encoder.value

    @property
    def is_complete(self) -> bool:
        return self.encoder.value != _OTHER or bool(self.encoder_name)

    def offer(self, in_use: EncoderUse | None) -> None:
        if in_use != self._in_use:
            self._in_use = in_use
            self.encoder.reset_choices()
            self._explain()

    def showEvent(self, event: QShowEvent) -> None:
        align_captions(self._form.native)

    def _encoders(self) -> list[tuple[str, str]]:
        kept = self._in_use.name if self._in_use else DEFAULT_ENCODER
        others = [(name, name) for name in ENCODER_LICENCES if name != kept]
        return [(kept, _KEPT), *others, ("Another…", _OTHER)]

    def _explain(self) -> None:
        self.other.visible = self.encoder.value == _OTHER
        self.recipe_note.setText(f"{self.recipe.value}: {RECIPE_NOTES[self.recipe.value]}")
        kept = self._in_use.licence if self._in_use else ENCODER_LICENCES[DEFAULT_ENCODER]
        licence = {**ENCODER_LICENCES, _KEPT: kept}.get(self.encoder.value)
        self.licence.setText(f"Encoder's licence: {licence}" if licence else _UNKNOWN_LICENCE)
