"""Scanner formats, through OpenSlide."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_shir.slides.readers.colour import rgb_profile, to_rgb
from napari_shir.slides.readers.openslide_process import HeldFile, OpenSlideError
from napari_shir.slides.readers.tiff_levels import (
    Segments,
    as_levels,
    check_complete,
    segment_spans,
)
from napari_shir.slides.readers.tiff_tags import stated_orientation
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Pixels, Size, Source, check_piece


def open_vendor(path: Path) -> Source | None:
    """Open a scanner's file through OpenSlide. None for a format that it should not read."""
    file = HeldFile("OpenSlide", path)
    # tifffile and OpenSlide are both slow to read a large slide's tile offsets, so they overlap.
    with ThreadPoolExecutor(1, "shir-open") as pool:
        early = pool.submit(_stored_levels, path) if path.suffix.lower() == ".svs" else None
        described = file.call("describe")
    if described is None:
        return None
    scan = _OpenSlideFile(file, described)
    vendor = scan.properties["openslide.vendor"]
    mpp, mpp_down = (float(scan.properties.get(f"openslide.mpp-{a}", 0)) or None for a in "xy")
    levels = [scan.level(index) for index in range(len(scan.level_sizes))]
    canvas = Rect(-scan.bounds.x, -scan.bounds.y, *scan.level_sizes[0])
    profile = rgb_profile(described["icc_profile"])
    source = Source(
        vendor, mpp, levels, [path], canvas=canvas, mpp_down=mpp_down, icc_profile=profile
    )
    if vendor != "aperio":
        return source
    stored, orientation = early.result() if early else _stored_levels(path)
    quick = [_direct_level(level, stored.get(level.size)) for level in levels]
    # At an uneven ratio OpenSlide shifts pixels by a fraction, and stored features depend on it.
    same = [
        direct if downsample.is_integer() else level
        for direct, level, downsample in zip(quick, levels, scan.downsamples, strict=True)
    ]
    return replace(source, levels=same, quick_levels=quick, orientation=orientation)


class _OpenSlideFile:
    """The levels of a slide that OpenSlide has described."""

    def __init__(self, file: HeldFile, described: dict[str, Any]) -> None:
        self._file = file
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

    def level(self, index: int) -> Level:
        (width, height), canvas, bounds = self.level_sizes[index], self.level_sizes[0], self.bounds
        tile = f"openslide.level[{index}].tile-"
        tile_width, tile_height = (self.properties.get(tile + s, 1) for s in ("width", "height"))
        check_piece((int(tile_width), int(tile_height)))
        size = round(width * bounds.width / canvas[0]), round(height * bounds.height / canvas[1])
        return Level((max(1, size[0]), max(1, size[1])), partial(self._read, index))

    def _read(self, index: int, rect: Rect) -> Pixels:
        x, y = (round(start * self.downsamples[index]) for start in (rect.x, rect.y))
        corner, size = (self.bounds.x + x, self.bounds.y + y), (rect.width, rect.height)
        rgba = self._file.call("read", corner, index, size)
        samples = np.frombuffer(rgba, np.uint8).reshape(rect.height, rect.width, 4)
        return to_rgb(samples, background=self._background)


def _stored_levels(path: Path) -> tuple[dict[Size, Segments], int]:
    """Return an SVS's levels that are in JPEG, and its orientation."""
    with tifffile.TiffFile(path) as tiff:
        check_complete(tiff)
        pages = [page.aspage() for page in tiff.pages if page.aspage().is_tiled]
        if any(page.bitspersample > 8 for page in pages):
            raise OpenSlideError("OpenSlide would show only the high bits")
        levels: dict[Size, Segments] = {}
        for page in pages:  # either branch refuses a file that is cut short
            if page.compression == tifffile.COMPRESSION.JPEG:
                tiles = Segments([page])
                levels.setdefault(tiles.size, tiles)  # the first focal plane of each size
            else:
                segment_spans(page)
        return levels, stated_orientation(tiff.pages.first.tags.valueof("Orientation"))


def _direct_level(level: Level, tiles: Segments | None) -> Level:
    """Read an SVS's JPEG tiles as a plain TIFF's, which is several times faster than OpenSlide."""
    # OpenSlide fills a missing tile from the next finer level.
    if tiles and not tiles.has_gaps:
        return as_levels([tiles])[0]
    return level
