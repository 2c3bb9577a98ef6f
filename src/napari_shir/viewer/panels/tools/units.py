"""Keeps the plugin's layers in one unit, also on a slide that has no scale. It knows no Qt."""

from typing import Any

from napari_shir.viewer import models
from napari_shir.viewer.napari_reader import SLIDE_KEY
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.outlines.layer import OUTLINES_KEY
from napari_shir.viewer.state.slide import OVERLAY_ROLE

_OWN_UNITS = "shir_own_units"  # in a slide's metadata, while it has those of another


class LayerUnits:
    """Gives the overlays and the hidden slides the units of the slide that is shown.

    A slide with no scale is in pixels. File > Open leaves the last slide in napari's list, and
    napari warns at its next frame if any two layers differ, hidden or not.
    """

    def __init__(self, host: PanelHost, slide: models.CurrentSlide) -> None:
        self._slide, self._layers = slide, slide.viewer.layers
        # napari draws that frame in its own handler of this event.
        self._layers.events.inserted.connect(self._hear_insertion, position="first")
        slide.replaced.connect(self._follow_slide)
        slide.rescaled.connect(self._follow_slide)
        host.closing.connect(self._release)

    def _hear_insertion(self, event: Any) -> None:
        if SLIDE_KEY in event.value.metadata:
            self._follow(event.value)

    def _follow_slide(self) -> None:
        if self._slide.layer is not None:
            self._follow(self._slide.layer)

    def _follow(self, shown: Any) -> None:
        shown.units = shown.metadata.pop(_OWN_UNITS, shown.units)
        for layer in self._layers:
            is_ours = any(key in layer.metadata for key in (SLIDE_KEY, OVERLAY_ROLE, OUTLINES_KEY))
            if is_ours and layer.units != shown.units:
                if SLIDE_KEY in layer.metadata:
                    layer.metadata.setdefault(_OWN_UNITS, layer.units)
                layer.units = shown.units

    def _release(self) -> None:
        self._layers.events.inserted.disconnect(self._hear_insertion)
        for layer in self._layers:  # or a scale bar in µm could be drawn for a slide with no scale
            if _OWN_UNITS in layer.metadata:
                layer.units = layer.metadata.pop(_OWN_UNITS)
