"""Reading a slide for the screen: a level at every zoom, decoded on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from napari_shir.errors import SlideError
from napari_shir.slides.pyramid import LevelArray, assemble, with_half_steps, with_overviews
from napari_shir.slides.rect import Rect
from napari_shir.slides.slide import Slide
from napari_shir.slides.source import Level, Pixels

UNREADABLE_GREY = 128
# They name no file, since a name can tell a blinded reader the diagnosis.
_DAMAGED = "Part of this slide is damaged, and is shown in grey. Restore the file from its source."
_GONE = (
    "This slide's file has been moved, replaced or unplugged, so it is shown in grey. "
    "Put it back, or open it again."
)
_TASK = (512, 512)
_STRIP_TASK_ROWS = 256
_PATCH = (256, 256)

_decoders = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "slide-decoder")


class Display:
    """Gives the viewer a slide's `levels`, in which what cannot be read is grey, not an error.

    `report` is called once for each kind of fault, on the thread that asked for the pixels.
    """

    def __init__(self, slide: Slide, report: Callable[[str], None]) -> None:
        self._slide, self._report = slide, report
        self._reported: set[str] = set()
        self._stored = [_GreyWhereDamaged(level) for level in slide.quick_levels]
        self.levels = [
            LevelArray(level.size, partial(self._read, level))
            for level in with_overviews(with_half_steps(self._stored))
        ]

    def _read(self, level: Level, rect: Rect) -> Pixels:
        try:
            self._slide.check_unchanged()
        except SlideError:
            self._report_once(_GONE)
            return _grey(rect)
        task = (level.size[0], _STRIP_TASK_ROWS) if level.in_strips else _TASK
        pixels = assemble(rect, task, level.read, _decoders.map)
        if any(stored.unreadable for stored in self._stored):
            self._report_once(_DAMAGED)
        return pixels

    def _report_once(self, message: str) -> None:
        if message not in self._reported:
            self._reported.add(message)
            self._report(message)


class _GreyWhereDamaged:
    """A level that returns grey for each patch that fails to decode, and does not retry it."""

    def __init__(self, level: Level) -> None:
        self.size, self.in_strips = level.size, level.in_strips
        self.unreadable: set[tuple[int, int]] = set()
        self._level = level

    def read(self, rect: Rect) -> Pixels:
        if not self.unreadable:
            with suppress(Exception):  # each codec has its own error types
                return self._level.read(rect)
        return assemble(rect, _PATCH, self._read_patch)

    def _read_patch(self, part: Rect) -> Pixels:
        patch = (part.x // _PATCH[0], part.y // _PATCH[1])
        if patch not in self.unreadable:
            with suppress(Exception):
                return self._level.read(part)
            self.unreadable.add(patch)
        return _grey(part)


def _grey(rect: Rect) -> Pixels:
    return np.full((rect.height, rect.width, 3), UNREADABLE_GREY, np.uint8)
