"""Who is reading, and whether they are blinded."""

from typing import Any

from magicgui.widgets import CheckBox, Container, LineEdit
from qtpy.QtCore import Qt

from napari_shir.viewer.models import CurrentReading, Preferences, Reveals
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets.forms import save_or_cancel
from napari_shir.viewer.widgets.ui import label

_BLINDING = (
    "A blinded reading is recorded as usual. No match, overlay, label, report, table column or "
    "file name is shown until your diagnosis is saved. A score sheet follows the last case."
)


class ReaderDialog(Window):
    """Asks for the reader's name, and turns blinded mode on and off."""

    reveals, needs_library, is_reused = Reveals.NOTHING, False, False

    def __init__(self, preferences: Preferences, reading: CurrentReading) -> None:
        super().__init__(windowTitle="Reader and blinding", minimumWidth=400)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        now = preferences.current
        self.name = LineEdit(value=now.reader, label="My name", tooltip="Kept with each reading.")
        self.blinded = CheckBox(value=now.blinded, text="Read blinded")
        self._form: Container[Any] = Container(widgets=[self.name, self.blinded])
        self.accepted.connect(lambda: reading.set_reader(self.name.value, self.blinded.value))
        buttons = save_or_cancel(self.accept, self.reject)
        self.stack(self._form.native, label(_BLINDING, "quiet", wrap=True), buttons)

    def present(self) -> None:
        """Open it as a modal dialog."""
        self.open()
