"""The toolbar over the canvas' top left corner."""

from functools import partial

from qtpy.QtWidgets import QBoxLayout, QLayout

from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import MEASURE_KEY, POWER_KEYS
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.canvas_panel import INSET_PX, CanvasPanel
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.tools.arrow_keys import ArrowKeys
from napari_shir.viewer.panels.tools.correction import SlideCorrection
from napari_shir.viewer.panels.tools.correction_dialog import CorrectionDialog
from napari_shir.viewer.panels.tools.linked_panel import LinkedSlidePanel
from napari_shir.viewer.panels.tools.measurement_overlay import MeasurementOverlay
from napari_shir.viewer.panels.tools.measuring import Measure, Measuring
from napari_shir.viewer.panels.tools.tray import SlideTray
from napari_shir.viewer.panels.tools.units import LayerUnits
from napari_shir.viewer.widgets import ui

_ROW_NEEDS_PX = 600  # of the canvas, with the overview at its top right
_PARTS = (ArrowKeys, LayerUnits, SlideCorrection, MeasurementOverlay, LinkedSlidePanel)


class SlideTools(CanvasPanel):
    """A row of buttons, or a column on a narrow canvas. It also starts this package's parts."""

    def __init__(
        self,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        camera: models.Camera,
        keys: models.Keys,
        measuring: Measuring,
        tray: SlideTray,
    ) -> None:
        super().__init__(host, napari)
        self._slide, self._measuring, self._tray = slide, measuring, tray
        for part in _PARTS:
            host.get(part)
        for key, power in POWER_KEYS.items():
            keys.bind(key, partial(camera.zoom_on_mouse, power))
        tip = f"Measure a length (key {MEASURE_KEY})."
        self.ruler = ui.toggle("Ruler", tip, partial(measuring.toggle, Measure.LENGTH))
        self.area = ui.toggle("Area", "Measure an area.", partial(measuring.toggle, Measure.AREA))
        tip = "Correct this slide's scale or stain."
        self.correct = ui.button("", tip, partial(host.open, CorrectionDialog), "toggle")
        self.slides = ui.toggle(
            "Slides", "Show or fold the tray of this case's slides.", tray.toggle
        )
        tip = "Show or hide napari's own panels, with the list of layers."
        self.panels = ui.toggle("Panels", tip, napari.toggle_layer_panels)
        buttons = (self.ruler, self.area, self.correct, self.slides, self.panels)
        self.setLayout(ui.row(*buttons, stretch=-1, spacing=2, margins=(3, 3, 3, 3)))
        self.layout().setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        tray.changed.connect(self.draw)

    def draw(self) -> None:
        """Show which tool is in hand, and enable those that apply."""
        self.ruler.setChecked(self._measuring.tool is Measure.LENGTH)
        self.area.setChecked(self._measuring.tool is Measure.AREA)
        for control in (self.ruler, self.area, self.correct):
            control.setVisible(self._slide.layer is not None)
            control.setEnabled(self._slide.is_usable)
        self.slides.setVisible(bool(self._tray.slides))
        self.slides.setChecked(not self._tray.is_folded)
        self.panels.setChecked(self._napari.are_layer_panels_shown)
        self.setVisible(self.is_on_canvas)
        self.arrange()

    def arrange(self) -> None:
        """Keep clear of the overview."""
        if self.is_on_canvas:
            fits, ways = self.parentWidget().width() >= _ROW_NEEDS_PX, QBoxLayout.Direction
            self.correct.setText("Scale, stain…" if fits else "Scale…")
            self.layout().setDirection(ways.LeftToRight if fits else ways.TopToBottom)
            self.move(INSET_PX, INSET_PX)
