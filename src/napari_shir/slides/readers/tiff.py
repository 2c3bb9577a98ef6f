"""TIFF and OME-TIFF, flat or pyramidal, through tifffile."""

from pathlib import Path
from xml.etree import ElementTree

import tifffile

from napari_shir.slides import source
from napari_shir.slides.readers import tiff_levels
from napari_shir.slides.source import Source, UnsuitableError

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_UM_PER_UNIT = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "\\u00B5m": 1.0, "mm": 1e3}
_UM_PER_TIFF_UNIT: dict[int, float] = {
    tifffile.RESUNIT.INCH: 25_400.0,
    tifffile.RESUNIT.CENTIMETER: 1e4,
    tifffile.RESUNIT.MILLIMETER: 1e3,
    tifffile.RESUNIT.MICROMETER: 1.0,
}
# Editors write these for print. Lower ones give no plausible scale anyway.
_PRINT_DPI = (600, 1200)


def open_tiff(path: Path) -> Source | None:
    """Open the largest image in a TIFF. None for another format."""
    with path.open("rb") as file:
        if file.read(4) not in _SIGNATURES:
            return None
    with tifffile.TiffFile(path) as tiff:
        tiff_levels.check_complete(tiff)
        # Converters keep the label and the macro as further images, at times before the slide.
        index, series = max(enumerate(tiff.series), key=lambda each: _rank(each[1]))
        source.check_one_image(dict(zip(series.axes, series.shape, strict=True)), series.dtype)
        _check_colours(series.keyframe)
        pages = [level.keyframe for level in series.levels]
        source.check_pyramid([(page.imagewidth, page.imagelength) for page in pages])
        mpp = _stated_mpp(tiff, series.keyframe, index)
        levels = tiff_levels.as_levels([_pieces(level) for level in series.levels])
        return Source("ome-tiff" if tiff.is_ome else "tiff", mpp, levels, [path])


def _rank(series: tifffile.TiffPageSeries) -> tuple[bool, int]:
    page = series.keyframe
    return not source.is_label_name(series.name), page.imagewidth * page.imagelength


def _pieces(level: tifffile.TiffPageSeries) -> tiff_levels.Pieces:
    if level.dataoffset is not None and not level.keyframe.is_tiled:
        return tiff_levels.UncompressedRows(level, level.dataoffset)
    return tiff_levels.Segments(list(level.pages))


def _check_colours(page: tifffile.TiffPage) -> None:
    space = tifffile.PHOTOMETRIC(page.photometric).name
    # The JPEG decoder converts YCbCr; no other does.
    decodes_to_rgb = space == "YCBCR" and "JPEG" in tifffile.COMPRESSION(page.compression).name
    if space not in ("RGB", "MINISBLACK", "MINISWHITE", "PALETTE") and not decodes_to_rgb:
        raise UnsuitableError(f"its colour space is {space}. Save it as RGB")
    if page.bitspersample < 8 and space != "PALETTE":
        raise UnsuitableError(f"its samples have {page.bitspersample} bits. Save it with 8")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise UnsuitableError("its compression is not supported. Save it with JPEG or Deflate")


def _stated_mpp(tiff: tifffile.TiffFile, page: tifffile.TiffPage, index: int) -> float | None:
    if tiff.ome_metadata:
        images = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")
        if index < len(images) and "PhysicalSizeX" in (pixels := images[index]).attrib:
            um_per_unit = _UM_PER_UNIT.get(pixels.get("PhysicalSizeXUnit", "µm"))
            return um_per_unit and float(pixels.attrib["PhysicalSizeX"]) * um_per_unit
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    um_per_unit = _UM_PER_UNIT.get(imagej_unit) or _UM_PER_TIFF_UNIT.get(page.resolutionunit)
    px_per_unit = page.resolution[0]
    if page.resolutionunit == tifffile.RESUNIT.INCH and px_per_unit in _PRINT_DPI:
        return None
    return um_per_unit / px_per_unit if um_per_unit and px_per_unit else None
