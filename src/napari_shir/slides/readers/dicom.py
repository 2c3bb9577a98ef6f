"""DICOM slides, read through OpenSlide or, where OpenSlide refuses them, through wsidicom.

The files of one series in one folder make one slide.
"""

import logging
import warnings
import weakref
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_shir.slides.pyramid import block_level
from napari_shir.slides.readers.colour import Samples, bits_in_use, to_rgb
from napari_shir.slides.readers.openslide_process import OpenSlideError
from napari_shir.slides.readers.vendor import open_vendor
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Source, UnsuitableError, check_piece

# Their warnings quote the values that they dislike, which can name the patient.
for _library in ("pydicom", "wsidicom"):
    warnings.filterwarnings("ignore", module=_library)
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False

_PREAMBLE_BYTES = 128
_WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_NEEDED_TAG = 0x0048_0007  # the per-frame tables that follow can take seconds to parse


def open_dicom(path: Path) -> Source | None:
    """Open a DICOM slide from its folder or from any of its files. None for another format."""
    if (files := dicom_members(path)) is None:
        return None
    source = None
    with suppress(OpenSlideError):  # YBR_FULL colour, grey, JPEG-LS and others
        source = open_vendor(files[0])
    # Coarser levels can be made again or dropped, so the finest alone is the slide's identity.
    return replace(source, files=files[:1]) if source else _through_wsidicom(files)


def dicom_members(path: Path) -> list[Path] | None:
    """List the files of the slide that a folder or file belongs to, finest level first."""
    if not path.is_dir():
        if not is_dicom(path):
            return None
        series = _header(path).series  # the file may be the slide's label
        for files in dicom_slides(path.parent):
            if _header(files[0]).series == series:
                return files
        raise UnsuitableError(
            "it is DICOM, but no whole-slide image of its series is in its folder. "
            "Copy all of the slide's files into one folder"
        )
    slides = dicom_slides(path)
    if len(slides) > 1:
        raise UnsuitableError(
            f"it holds {len(slides)} DICOM slides or damaged files. Give one file of the slide"
        )
    return slides[0] if slides else None


def _through_wsidicom(files: list[Path]) -> Source:
    from wsidicom import WsiDicom  # slow to import, and most slides do without

    try:
        dicom = WsiDicom.open(files)
        mpp = float(dicom.mpp.width)
    except Exception:  # its errors quote the slide's metadata
        cause = "its DICOM data is incomplete, or of a kind that is not supported"
        raise ValueError(cause) from None

    def samples(level: Any, rect: Rect) -> Samples:
        size = (rect.width, rect.height)
        return np.asarray(dicom.read_region((rect.x, rect.y), level.level, size, as_array=True))

    for level in (stored := list(dicom.levels)):
        check_piece(level.tile_size.to_tuple())
    bits = 8
    if stored[0].default_instance.image_data.bits > 8:
        bits = bits_in_use(stored[-1].size.to_tuple(), lambda spot: samples(stored[-1], spot))

    def cached(level: Any) -> Level:
        size, tile = level.size.to_tuple(), level.tile_size.to_tuple()
        return block_level(size, tile, lambda block: to_rgb(samples(level, block), bits))

    weakref.finalize(samples, dicom.close)
    return Source("dicom", mpp, [cached(level) for level in stored], files[:1])


@dataclass(frozen=True)
class _DicomHeader:
    series: str
    instance: str
    area_px: int  # 0 for a label, an overview or a thumbnail


def is_dicom(path: Path) -> bool:
    """Say whether a file is DICOM. Files that have no suffix are judged by their content."""
    suffix = path.suffix.lower()
    if suffix == ".dcm" or suffix[1:].isalpha():
        return suffix == ".dcm"
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(_PREAMBLE_BYTES + 4)[_PREAMBLE_BYTES:] == b"DICM"
    except OSError:
        return False


def dicom_slides(folder: Path) -> list[list[Path]]:
    """List the files of each slide that lies directly in a folder, finest level first.

    Labels, overviews and other kinds of DICOM are left out. A damaged file is listed as a slide of
    its own, so that opening it reports the damage.
    """
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and is_dicom(path) and path.is_file():
            header = _header(path)
            if header.area_px:
                series[header.series].append((-header.area_px, header.instance, path))
    return [[path for *_, path in sorted(members)] for members in series.values()]


def _header(path: Path) -> _DicomHeader:
    status = path.stat()
    return _read_header(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=65_536)  # opening one slide reads the headers of all its neighbours
def _read_header(path: Path, size: int, modified_ns: int) -> _DicomHeader:
    from pydicom.filereader import read_partial  # slow to import, and other formats do without

    try:
        with path.open("rb") as file:
            tags = read_partial(file, lambda tag, vr, length: tag > _LAST_NEEDED_TAG)
            if len(tags) and tags.file_meta.MediaStorageSOPClassUID != _WHOLE_SLIDE_IMAGE:
                return _DicomHeader(str(path), "", 0)
            area_px = tags.TotalPixelMatrixColumns * tags.TotalPixelMatrixRows
            is_level = "VOLUME" in tags.ImageType
            return _DicomHeader(tags.SeriesInstanceUID, tags.SOPInstanceUID, area_px * is_level)
    except Exception:  # a damaged header fails in many ways
        return _DicomHeader(str(path), "", 1)
