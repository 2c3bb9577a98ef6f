"""DICOM slides: through OpenSlide, or through wsidicom where OpenSlide refuses them."""

import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_shir.slides.blocks import BlockLevel
from napari_shir.slides.readers.colour import Samples, bits_in_use, to_rgb
from napari_shir.slides.readers.dicom_files import dicom_slides, is_dicom, slide_of
from napari_shir.slides.readers.openslide_process import OpenSlideError
from napari_shir.slides.readers.vendor import open_vendor
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Source, UnsuitableError, check_piece


def open_dicom(path: Path) -> Source | None:
    if (files := dicom_members(path)) is None:
        return None
    source = None
    with suppress(OpenSlideError):  # YBR_FULL colour, grey, JPEG-LS and others
        source = open_vendor(files[0])
    # Coarser levels can be made again or dropped, so the finest alone is the slide's identity.
    return replace(source, files=files[:1]) if source else _through_wsidicom(files)


def dicom_members(path: Path) -> list[Path] | None:
    """The levels' files of the slide that a folder or any one file stands for, finest first."""
    if not path.is_dir():
        if not is_dicom(path):
            return None
        if files := slide_of(path):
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
        raise ValueError(
            "its DICOM data is incomplete, or of a kind that is not supported"
        ) from None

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
        return BlockLevel(size, tile, lambda block: to_rgb(samples(level, block), bits))

    weakref.finalize(samples, dicom.close)
    return Source("dicom", mpp, [cached(level) for level in stored], files[:1])
