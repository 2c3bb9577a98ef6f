"""Keeps the plugin's layers in one unit, also on a slide that has no scale. It knows no Qt."""

from typing import Any

from napari_shir.viewer import models
from napari_shir.viewer.napari_reader import SLIDE_KEY, slide_read
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.outlines.layer import OUTLINES_KEY
from napari_shir.viewer.state.slide import OVERLAY_ROLE

_OWN_UNITS = "shir_own_units"  # in a slide's metadata, while it may have those of another


class LayerUnits:
    """Gives the overlays and the hidden slides the units of the slide that is shown.

    A slide with no scale is in pixels. File > Open leaves the last slide in napari's list, and
    napari warns as it adds the new one if any two layers differ, hidden or not.
    """

    def __init__(self, host: PanelHost, slide: models.CurrentSlide) -> None:
        self._slide, self._layers = slide, slide.viewer.layers
        slide_read.connect(self._hear_reader)
        slide.adding.connect(lambda layer: self._give(layer.units))
        slide.replaced.connect(self._follow_slide)
        slide.rescaled.connect(self._follow_slide)
        host.closing.connect(self._release)

    def _hear_reader(self, event: Any) -> None:
        if any(layer in event.viewer.layers for layer in self._layers):  # it is for this window
            self._give(event.units)

    def _follow_slide(self) -> None:
        if (shown := self._slide.layer) is not None:
            self._give(shown.metadata.get(_OWN_UNITS, shown.units))
            shown.metadata.pop(_OWN_UNITS, None)

    def _give(self, units: Any) -> None:
        for layer in self._layers:
            if SLIDE_KEY in layer.metadata:
                layer.metadata.setdefault(_OWN_UNITS, layer.units)
            if any(key in layer.metadata for key in (SLIDE_KEY, OVERLAY_ROLE, OUTLINES_KEY)):
                layer.units = units

    def _release(self) -> None:
        slide_read.disconnect(self._hear_reader)
        for layer in self._layers:  # or a scale bar in µm could be drawn for a slide with no scale
            if _OWN_UNITS in layer.metadata:
                layer.units = layer.metadata.pop(_OWN_UNITS)
