"""Decoding a TIFF's pixels straight from its tiles or strips.

Each read opens the file again, so threads share no position and no handle outlives its drive.
"""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from napari_shir.slides.pyramid import block_level, block_under
from napari_shir.slides.readers.colour import WHITE, Samples, bits_in_use, colours, to_rgb
from napari_shir.slides.readers.tiff_codecs import tile_decoder
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Pixels, check_piece

# Its warnings quote a slide's metadata, and repeat faults that we report ourselves.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_RAW_BLOCK = (1024, 128)


class Segments:
    """Decodes the tiles or strips of one level, which has one page or a page for each colour."""

    def __init__(self, pages: Sequence[Any]) -> None:
        self.page = page = pages[0].keyframe
        self.size = (page.imagewidth, page.imagelength)
        strip = (page.imagewidth, min(page.rowsperstrip, page.imagelength))
        width, height = (page.tilewidth, page.tilelength) if page.is_tiled else strip
        self.block = (int(width), int(height))  # a corrupt tag can hold a list
        check_piece(self.block)
        self._across = math.ceil(self.size[0] / self.block[0])
        count = self._across * math.ceil(self.size[1] / self.block[1])
        planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._planes = [
            (Path(each.parent.filehandle.path), spans)
            for each in pages
            for spans in segment_spans(each).reshape(planes, count, 2)
        ]
        self.has_gaps = not all(spans.all() for _, spans in self._planes)
        self._decode = tile_decoder(page, self.block)

    def samples(self, block: Rect) -> Samples | None:
        """Decode one tile or strip, or return None where the scanner stored nothing."""
        index = block.y // self.block[1] * self._across + block.x // self.block[0]
        planes = []
        for path, spans in self._planes:
            offset, length = spans[index].tolist()
            if not offset or not length:
                return None
            with path.open("rb", buffering=0) as file:
                file.seek(offset)
                planes.append(self._decode(file.read(length), index))
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)


class UncompressedRows:
    """Reads uncompressed pixels that lie in one run, whatever strips the file declares."""

    block = _RAW_BLOCK

    def __init__(self, series: tifffile.TiffPageSeries, offset: int) -> None:
        self.page = page = series.keyframe
        self.size = (page.imagewidth, page.imagelength)
        self._path, self._offset = Path(page.parent.filehandle.path), offset
        self._dtype = series.dtype.newbyteorder(page.parent.byteorder)
        self._channels = page.shaped[-1]
        self._planes = series.size // (self.size[0] * self.size[1] * self._channels)
        _check_end(offset + series.nbytes, page)

    def samples(self, block: Rect) -> Samples:
        """Read one block, row by row."""
        width, height = self.size
        planes = np.empty((self._planes, block.height, block.width, self._channels), self._dtype)
        with self._path.open("rb", buffering=0) as file:
            for plane, row in np.ndindex(planes.shape[:2]):
                before_px = (plane * height + block.y + row) * width + block.x
                file.seek(self._offset + before_px * self._channels * self._dtype.itemsize)
                file.readinto(planes[plane, row].view(np.uint8).data)
        return np.concatenate(planes, axis=2)


Pieces = Segments | UncompressedRows


def as_levels(stored: Sequence[Pieces], stated_bits: int | None = None) -> list[Level]:
    """Turn a TIFF's stored levels into cached levels of 8-bit RGB."""
    page, coarsest = stored[0].page, stored[-1]
    palette = np.asarray(page.colormap).T if page.photometric == PHOTOMETRIC.PALETTE else None
    if palette is not None:
        bits = 16 if palette.max() > 255 else 8
    elif page.bitspersample == 16:
        read = partial(_samples_at, coarsest, lru_cache(1)(coarsest.samples))
        bits = bits_in_use(coarsest.size, read, stated_bits)
    else:
        bits = page.bitspersample
    is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples

    def level(pieces: Pieces) -> Level:
        def decode(block: Rect) -> Pixels:
            if (samples := pieces.samples(block)) is None:
                return np.full((block.height, block.width, 3), WHITE, np.uint8)
            if palette is not None:
                samples = palette[samples[..., 0].astype(np.uint16)]
            elif page.photometric == PHOTOMETRIC.MINISWHITE:
                samples = 2**bits - 1 - np.minimum(samples[..., :1], 2**bits - 1)
            elif page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):  # padding, not alpha
                samples = samples[..., :-1]
            return to_rgb(samples, bits, WHITE, is_premultiplied)

        return block_level(pieces.size, pieces.block, decode)

    return [level(pieces) for pieces in stored]


def check_complete(tiff: tifffile.TiffFile) -> None:
    """Refuse a file that is cut short. tifffile would quietly stop at the missing page."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    order: Any = "little" if tiff.byteorder == "<" else "big"
    _check_end(int.from_bytes(link, order) + 1, tiff.pages.first)


def is_cut_short(path: Path) -> bool:
    """Say whether a TIFF, of any scanner, points to a page or to pixels past its own end."""
    with path.open("rb") as file:
        header = file.read(16).ljust(16, b"\xff")
    link = header[8:] if b"+" in header[2:4] else header[4:8]
    if int.from_bytes(link, "little" if header[:2] == b"II" else "big") >= path.stat().st_size:
        return True
    # The suffix .ndpi alone would make tifffile read any TIFF's links as longer than they are.
    with suppress(Exception), tifffile.TiffFile(path, is_ndpi=_has_ndpi_tags(path)) as tiff:
        try:
            check_complete(tiff)
            for page in tiff.pages:
                segment_spans(page)
        except EOFError:
            return True
    return False


def _has_ndpi_tags(path: Path) -> bool:
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.is_ndpi


def _samples_at(pieces: Pieces, decode: Callable[[Rect], Samples | None], spot: Rect) -> Samples:
    """Read a spot's samples, which are 0 where the scanner stored nothing."""
    (width, height), rows = pieces.block, []
    for y in range(spot.y - spot.y % height, spot.bottom, height):
        row = []
        for x in range(spot.x - spot.x % width, spot.right, width):
            block = block_under(Rect(x, y, 1, 1), pieces.block, pieces.size)
            left, top = max(x, spot.x) - x, max(y, spot.y) - y
            right, bottom = min(block.right, spot.right) - x, min(block.bottom, spot.bottom) - y
            part = np.zeros((bottom - top, right - left, 3), np.uint16)
            if (samples := decode(block)) is not None:
                part[:] = colours(samples)[top:bottom, left:right]
            row.append(part)
        rows.append(np.hstack(row))
    return np.vstack(rows)


def segment_spans(page: Any) -> np.ndarray[Any, np.dtype[np.int64]]:
    """Return each tile's or strip's offset and length, and refuse one past the file's end."""
    columns = (np.fromiter(own, np.uint64) for own in (page.dataoffsets, page.databytecounts))
    spans = np.stack(list(columns)).T
    _check_end(int(spans.sum(axis=1, dtype=float).max()), page)
    return spans.astype(np.int64)


def _check_end(end: int, page: Any) -> None:
    if end > page.parent.filehandle.size:
        raise EOFError("the file is cut short")
