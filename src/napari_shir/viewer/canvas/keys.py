"""The plugin's keys, bound through napari for as long as the dock is open."""

from enum import IntEnum
from typing import Any

from napari_shir.viewer.background import Callback, Evented, EventLoop
from napari_shir.viewer.state.slide import OVERLAY_ROLE, CurrentSlide

POWER_KEYS = {"1": 2, "2": 4, "3": 10, "4": 20, "5": 40}
OVERLAYS_KEY = "H"
MEASURE_KEY = "M"
_HELP = (
    "1-5 zoom · arrows pan · M measure · S star · D diagnose · H overlays · F heatmap · T trail · "
    "G gallery · N/P matches · PgUp/PgDn cases"
)


class Escape(IntEnum):
    """What Esc can end. Of those that are under way, it ends the first."""

    DRAWING = 1
    MEASUREMENT = 2
    REPORT = 3
    BESIDE_SLIDE = 4  # a match
    GALLERY = 5
    OTHER_SLIDE = 6  # of the same case, beside the reader's


class Keys(Evented):
    """Binds keys on the viewer, and on the slide and its overlays.

    napari asks the selected layer first, which would take 2 for its transform mode.
    """

    def __init__(self, loop: EventLoop, slide: CurrentSlide) -> None:
        self._viewer, self._slide = slide.viewer, slide
        self._actions: dict[str, Callback] = {}
        self._layers: list[Any] = []
        self._escapes: dict[Escape, Callback] = {}
        self.can_escape = False  # otherwise Esc is napari's
        loop.watch(self._follow_layers, slide)

    def bind(self, key: str, action: Callback) -> None:
        """Call `action` when the key is pressed. The key is named as napari names it."""
        self._actions[key] = action
        for owner in (self._viewer, *self._layers):
            self._bind(owner, key)

    def set_escape(self, what: Escape, end: Callback | None) -> None:
        """Say how Esc ends something that is under way, or with None that it is over."""
        self._escapes.pop(what, None)
        self._escapes |= {what: end} if end else {}
        self.can_escape = bool(self._escapes)

    def escape(self) -> None:
        """Do what Esc does now."""
        if self._escapes:
            self._escapes[min(self._escapes)]()

    def release(self) -> None:
        """Give every key back to napari."""
        for owner in (self._viewer, *self._layers):
            if owner.help == _HELP:
                owner.help = ""
            for key in self._actions:
                owner.bind_key(key, None, overwrite=True)

    def _follow_layers(self) -> None:
        earlier, slide = self._layers, self._slide.layer
        self._layers = [x for x in self._viewer.layers if x == slide or OVERLAY_ROLE in x.metadata]
        for layer in self._layers:
            if layer not in earlier:
                for key in self._actions:
                    self._bind(layer, key)
                layer.help = self._viewer.help = _HELP

    def _bind(self, owner: Any, key: str) -> None:
        owner.bind_key(key, lambda _owner: self._actions[key](), overwrite=True)
