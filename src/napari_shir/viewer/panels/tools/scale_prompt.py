"""The question of a missing scale."""

from qtpy.QtWidgets import QLineEdit

from napari_shir.errors import ShirError
from napari_shir.slides.scale import parse_mpp
from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.widgets.ui import Banner, button, column

_SCALE_QUESTION = "This slide states no scale. How many µm is a pixel? A 20× scan has about 0.5."


class ScalePrompt(Panel):
    """Asks for the scale of a slide that states none."""

    reveals = models.Reveals.NOTHING

    def __init__(self, reading: models.CurrentReading) -> None:
        super().__init__()
        self._reading, self.field = reading, QLineEdit(placeholderText="µm/px")
        self.banner = Banner(self.field, button("Set", on_click=self._answer))
        self.field.setFixedWidth(64)
        self.field.returnPressed.connect(self._answer)
        self.setLayout(column(self.banner))

    def draw(self) -> None:
        """Ask, with an empty field, for as long as the slide needs a scale."""
        if (is_needed := self._reading.needs_scale) == self.banner.isHidden():
            self.field.clear()  # the last slide's answer is no guess for this one
            self.banner.say(_SCALE_QUESTION if is_needed else None)
        self.setVisible(is_needed)

    def _answer(self) -> None:
        try:
            self._reading.start(parse_mpp(self.field.text()))
        except ShirError as error:
            self.banner.say(str(error), is_error=True)
