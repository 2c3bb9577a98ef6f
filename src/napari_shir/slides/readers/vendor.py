"""Scanner formats, through OpenSlide."""

import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_shir.slides.readers.colour import to_rgb
from napari_shir.slides.readers.openslide_process import call_openslide, close_slide
from napari_shir.slides.readers.tiff_levels import Segments, as_levels, check_complete
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Pixels, Size, Source, check_piece

_PLAIN_IMAGES = (".png", ".jpg", ".jpeg")  # not worth starting OpenSlide for
_slide_keys = itertools.count()


def open_vendor(path: Path) -> Source | None:
    """Open a scanner's file through OpenSlide. None for a format that it should not read."""
    if path.suffix.lower() in _PLAIN_IMAGES:
        return None
    # tifffile and OpenSlide are both slow to read a large slide's tile offsets, so they overlap.
    with ThreadPoolExecutor(1, "shir-open") as pool:
        early = pool.submit(_stored_levels, path) if path.suffix.lower() == ".svs" else None
        described = call_openslide("describe", key := next(_slide_keys), str(path))
    if described is None:
        return None
    scan = _OpenSlideFile(key, path, described)
    mpp, vendor = scan.properties.get("openslide.mpp-x"), scan.properties["openslide.vendor"]
    levels = [_OpenSlideLevel(scan, index) for index in range(len(scan.level_sizes))]
    source = Source(vendor, float(mpp) if mpp else None, levels, [path])
    if vendor != "aperio":
        return source
    quick = _direct_levels(early.result() if early else _stored_levels(path), levels)
    # At an uneven ratio OpenSlide shifts pixels by a fraction, and stored features depend on it.
    same = [
        direct if level.downsample.is_integer() else level
        for direct, level in zip(quick, levels, strict=True)
    ]
    return replace(source, levels=same, quick_levels=quick)


class _OpenSlideFile:
    """A slide that OpenSlide's process holds open under a key."""

    def __init__(self, key: int, path: Path, described: dict[str, Any]) -> None:
        weakref.finalize(self, close_slide, key)
        self._key, self._path = key, str(path)
        self.properties = properties = described["properties"]
        self.level_sizes, self.downsamples = described["level_sizes"], described["downsamples"]
        background = properties.get("openslide.background-color", "FFFFFF")
        self._background = tuple(bytes.fromhex(background))
        # Some scanners store a mostly empty canvas; the slide is the part inside its bounds.
        canvas_width, canvas_height = self.level_sizes[0]
        self.bounds = Rect(
            int(properties.get("openslide.bounds-x", 0)),
            int(properties.get("openslide.bounds-y", 0)),
            int(properties.get("openslide.bounds-width", canvas_width)),
            int(properties.get("openslide.bounds-height", canvas_height)),
        )

    def read(self, corner: tuple[int, int], level: int, size: Size) -> Pixels:
        rgba = call_openslide("read", self._key, self._path, corner, level, size)
        samples = np.frombuffer(rgba, np.uint8).reshape(size[1], size[0], 4)
        return to_rgb(samples, background=self._background)


class _OpenSlideLevel:
    in_strips = False

    def __init__(self, scan: _OpenSlideFile, index: int) -> None:
        self._scan, self._index = scan, index
        (width, height), canvas, bounds = scan.level_sizes[index], scan.level_sizes[0], scan.bounds
        self.size = (
            max(1, round(width * bounds.width / canvas[0])),
            max(1, round(height * bounds.height / canvas[1])),
        )
        self.downsample = scan.downsamples[index]
        tile = f"openslide.level[{index}].tile-"
        tile_width, tile_height = (scan.properties.get(tile + s, 1) for s in ("width", "height"))
        check_piece((int(tile_width), int(tile_height)))

    def read(self, rect: Rect) -> Pixels:
        bounds = self._scan.bounds
        x, y = (round(start * self.downsample) for start in (rect.x, rect.y))
        return self._scan.read((bounds.x + x, bounds.y + y), self._index, (rect.width, rect.height))


def _stored_levels(path: Path) -> dict[Size, Segments]:
    with tifffile.TiffFile(path) as tiff:
        check_complete(tiff)
        pages = [page for page in tiff.pages if page.aspage().is_tiled]
        # Reversed, so that the first focal plane of each size is the one kept.
        return {each.size: each for each in (Segments([page]) for page in reversed(pages))}


def _direct_levels(stored: dict[Size, Segments], levels: list[_OpenSlideLevel]) -> list[Level]:
    """Read an SVS's JPEG tiles as a plain TIFF's, which is several times faster than OpenSlide."""

    def direct(level: Level) -> Level:
        tiles = stored.get(level.size)
        # OpenSlide fills a missing tile from the next finer level.
        if tiles and tiles.page.compression == tifffile.COMPRESSION.JPEG and not tiles.has_gaps:
            return as_levels([tiles])[0]
        return level

    return [direct(level) for level in levels]
