"""The slide on the screen, as one of napari's layers."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from napari_shir.library import SlideRecord
from napari_shir.slides import Slide, open_slide
from napari_shir.slides.geometry import AS_STORED, Geometry
from napari_shir.viewer.background import Event, Evented, EventLoop, WorkQueue, ignore
from napari_shir.viewer.napari_reader import (
    GEOMETRY_KEY,
    SLIDE_KEY,
    LayerData,
    prepare,
    show_scale_bar,
    slide_layer,
)
from napari_shir.viewer.state.layer_reuse import can_take, put_into
from napari_shir.viewer.state.library import CurrentLibrary

OVERLAY_ROLE = "shir_overlay"  # in a layer's metadata: which overlay it is
_HEAD_START_S = 0.08
# The events of napari's layer list, and of its layers, that can change what the reader sees.
_LAYER_EVENTS = {"inserted", "removed", "reordered", "changed", "visible", "opacity", "blending"}
_LAYER_EVENTS |= {"name", "scale", "translate", "rotate", "affine"}


class CurrentSlide(Evented):
    """Shows one slide at a time, so that what is recorded is what was seen.

    Its watchers also hear of any change to napari's layers or display. A plugin's layers are
    proxies: compare them with `==`, never with `is`.
    """

    def __init__(self, loop: EventLoop, viewer: Any, library: CurrentLibrary) -> None:
        self.viewer = viewer
        self.layer: Any = None
        self.record: SlideRecord | None = None  # the library's, once the slide has a reading
        self.adding = Event()  # with a new slide's layer, which may be the last one's, undrawn
        self.replaced = Event()  # by another slide, or by none
        self.rescaled = Event()
        # Gets the file or id of a slide that is opening, and an event to set once it has its start.
        self.give_head_start: Callable[[Path | int, threading.Event], object] = _give_none
        self._library, self._openings = library, WorkQueue(loop)
        self._preparations = WorkQueue(loop, ignore)  # opening the slide will say what is wrong
        self._prepared: tuple[SlideRecord, Slide] | None = None
        library.closing.connect(self._forget_prepared)
        loop.watch(self.notify, self._openings)
        loop.watch(self.follow_layers, self)
        viewer.layers.events.connect(self._hear_layers)
        viewer.dims.events.ndisplay.connect(self.notify)
        viewer.canvas.grid.events.enabled.connect(self.notify)

    @property
    def path(self) -> Path | None:
        """The slide's file."""
        return None if self.layer is None else Path(self.layer.metadata[SLIDE_KEY])

    @property
    def geometry(self) -> Geometry:
        """How the slide's layer is turned and stretched from its file."""
        return Geometry(*self.layer.metadata.get(GEOMETRY_KEY, AS_STORED))

    @property
    def is_opening(self) -> bool:
        """Whether a slide has been asked for and is not on the screen yet."""
        return self._openings.is_busy

    @property
    def is_flat(self) -> bool:
        """Whether napari shows one 2D picture, and so the screen is a rectangle of the slide."""
        return bool(self.viewer.dims.ndisplay == 2 and not self.viewer.canvas.grid.enabled)

    @property
    def is_usable(self) -> bool:
        """Whether the slide is being read, and can be drawn on and moved."""
        return self.record is not None and self.is_flat

    @property
    def is_covered(self) -> bool:
        """Whether another picture lies over the slide, so that the reader sees that instead."""
        layers = list(self.viewer.layers)
        above = layers[layers.index(self.layer) + 1 :] if self.layer in layers else []
        return any(
            isinstance(x, Image) and x.visible and x.opacity > 0.9 and x.blending != "additive"
            for x in above
            if OVERLAY_ROLE not in x.metadata
        )

    def open(self, path: Path) -> None:
        """Open a file in place of this slide, in the background."""
        self._open(path, lambda: open_slide(path))

    def open_listed(self, slide_id: int) -> None:
        """Open one of the library's slides, unless another library is open by then."""
        if (library := self._library.library) is None:
            return
        prepared = self._prepared

        def read() -> Slide:
            record = library.slide(slide_id)
            return prepared[1] if prepared and prepared[0] == record else record.open()

        if prepared and prepared[0].id == slide_id:
            self._prepared = None
        self._open(slide_id, read, lambda: library is self._library.library)

    def prepare_listed(self, slide_id: int) -> None:
        """Read a slide's first picture in the background, for when it is opened."""
        if library := self._library.library:

            def read() -> tuple[SlideRecord, Slide]:
                return (record := library.slide(slide_id)), prepare(record.open())

            self._preparations.submit_latest(read, partial(setattr, self, "_prepared"))

    def close(self) -> None:
        """Take the slide off the screen at once."""
        self._remove_layer()
        self.follow_layers()

    def follow_layers(self) -> bool:
        """Take up a slide's layer that has been added or shown. Return whether there was one."""
        slides = [layer for layer in self.viewer.layers if SLIDE_KEY in layer.metadata]
        others = [layer for layer in slides if layer.visible and layer != self.layer]
        if not others and (self.layer is None or self.layer in slides):
            return False
        self.layer = others[-1] if others else None
        for layer in slides:
            layer.visible = layer == self.layer
        if self.layer is not None:
            show_scale_bar(self.viewer)
        self.replaced.emit()
        return True

    def set_record(self, record: SlideRecord) -> None:
        """Say which of the library's slides this is. Its scale stands, whatever the file says."""
        self.record, layer = record, self.layer
        if not np.allclose(layer.scale, record.mpp) or str(layer.units[0]) != "micrometer":
            layer.units, layer.scale = ("um", "um"), (record.mpp, record.mpp)
            self.rescaled.emit()

    def _open(
        self,
        source: Path | int,
        read: Callable[[], Slide],
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self.give_head_start(source, has_begun := threading.Event())
        head_start_s = _HEAD_START_S if self.layer is None else 0

        def work() -> Slide:
            slide = prepare(read())
            has_begun.wait(head_start_s)  # making a layer leaves other threads hardly a turn
            return slide

        def show(slide: Slide) -> None:
            if is_wanted():
                self._show(slide_layer(slide))

        self._openings.submit_latest(work, show)

    def _show(self, slide: LayerData) -> None:
        self.follow_layers()
        if (
            self.layer is None
            or self.is_covered
            or not (self.is_flat and can_take(self.layer, slide))
        ):
            self._remove_layer()
            data, settings, _ = slide
            self.adding.emit(layer := Image(data, **settings))
            self.viewer.layers.append(layer)
            self.follow_layers()
        else:
            put_into(self.layer, slide)
            self.adding.emit(self.layer)
            self.viewer.layers.selection.active = self.layer
            self.viewer.status = ""  # it keeps the last slide's name until the mouse moves
            self.notify()
            self.replaced.emit()

    def _forget_prepared(self) -> None:
        self._preparations.drop_latest()
        self._prepared = None

    def _remove_layer(self) -> None:
        if self.layer is not None and self.layer in self.viewer.layers:
            self.viewer.layers.remove(self.layer)

    def _hear_layers(self, event: Any) -> None:
        if event.type in _LAYER_EVENTS:
            self.notify()


def _give_none(_source: Path | int, has_begun: threading.Event) -> None:
    has_begun.set()
