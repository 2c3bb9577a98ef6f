"""The question of a missing scale."""

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_shir.errors import ShirError
from napari_shir.viewer import models
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.panels.tools.correction import read_scale
from napari_shir.viewer.widgets.event_filter import EventFilter
from napari_shir.viewer.widgets.ui import Banner, button, column

_QUESTION = "This slide states no scale. How many µm is a pixel?"
_HINT = "A 20× scan has about 0.5."
_OFFER = "You last gave {:g}. Press Set if that is right here too."


class ScalePrompt(Panel):
    """Asks for the scale of a slide that states none, and offers the one that was typed last."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        loop: models.EventLoop,
        preferences: models.Preferences,
        napari: NapariWindow,
        reading: models.CurrentReading,
    ) -> None:
        super().__init__()
        self._loop, self._preferences, self._napari = loop, preferences, napari
        self._reading, self.field = reading, QLineEdit(placeholderText="µm/px")
        self.banner = Banner(self.field, button("Set", on_click=self._answer))
        self.field.setFixedWidth(64)
        self.field.returnPressed.connect(self._answer)
        self.setLayout(column(self.banner))
        EventFilter(self, self._hear_field, self.field)

    def draw(self) -> None:
        """Ask for as long as the slide needs a scale. An offer counts once it is confirmed."""
        is_needed, was_needed = self._reading.needs_scale, not self.banner.isHidden()
        if was_needed and not is_needed:
            if self.field.hasFocus() and self._napari.canvas:
                self._napari.canvas.setFocus()  # or Qt gives the keys to the next button
            self.banner.say(None)
        self.setVisible(is_needed)
        if is_needed and not was_needed:
            last = self._preferences.current.last_mpp
            self.banner.say(f"{_QUESTION} {_OFFER.format(last) if last else _HINT}")
            self.field.setText(f"{last:g}" if last else "")
            self.field.selectAll()
            self.field.setFocus()

    def _answer(self) -> None:
        try:
            mpp = read_scale(self.field.text())
        except ShirError as error:
            self.banner.say(str(error), is_error=True)
        else:
            self._preferences.update(last_mpp=mpp)
            self._reading.start(mpp)

    def _hear_field(self, event: QEvent) -> None:
        is_lost = event.type() == QEvent.Type.FocusOut
        if is_lost and event.reason() == Qt.FocusReason.OtherFocusReason:
            self._loop.call_soon(self._take_focus_back)

    def _take_focus_back(self) -> None:
        """Each of napari's notices takes the keys, as it comes and as it goes."""
        focused, window = QApplication.focusWidget(), self._napari.window
        is_naparis = focused and window and window.centralWidget().isAncestorOf(focused)
        if is_naparis and self._reading.needs_scale:
            self.field.setFocus()
