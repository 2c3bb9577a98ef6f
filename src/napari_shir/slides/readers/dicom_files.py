"""Which DICOM files make one slide: those of one series in one folder."""

import logging
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

# Their warnings quote the values that they dislike, which can name the patient.
for _library in ("pydicom", "wsidicom"):
    warnings.filterwarnings("ignore", module=_library)
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False

_PREAMBLE_BYTES = 128
_WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_NEEDED_TAG = 0x0048_0007  # the per-frame tables that follow can take seconds to parse


@dataclass(frozen=True)
class _Header:
    series: str
    instance: str
    area_px: int  # 0 for a label, an overview or a thumbnail


def is_dicom(path: Path) -> bool:
    """Archives often name their files by number, with no suffix."""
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
    """The files of each slide that lies directly in a folder, finest level first.

    Labels, overviews and other kinds of DICOM are left out. A damaged file stands alone, so that
    opening it reports the damage.
    """
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and is_dicom(path) and path.is_file():
            header = _header(path)
            if header.area_px:
                series[header.series].append((-header.area_px, header.instance, path))
    return [[path for *_, path in sorted(members)] for members in series.values()]


def slide_of(member: Path) -> list[Path]:
    """The files of the slide that any one file belongs to, be it the label; or none."""
    series = _header(member).series
    found = (files for files in dicom_slides(member.parent) if _header(files[0]).series == series)
    return next(found, [])


def _header(path: Path) -> _Header:
    status = path.stat()
    return _read_header(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=65_536)  # opening one slide reads the headers of all its neighbours
def _read_header(path: Path, size: int, modified_ns: int) -> _Header:
    from pydicom.filereader import read_partial  # slow to import, and other formats do without

    try:
        with path.open("rb") as file:
            tags = read_partial(file, lambda tag, vr, length: tag > _LAST_NEEDED_TAG)
            if len(tags) and tags.file_meta.MediaStorageSOPClassUID != _WHOLE_SLIDE_IMAGE:
                return _Header(str(path), "", 0)
            area_px = tags.TotalPixelMatrixColumns * tags.TotalPixelMatrixRows
            is_level = "VOLUME" in tags.ImageType
            return _Header(tags.SeriesInstanceUID, tags.SOPInstanceUID, area_px * is_level)
    except Exception:  # a damaged header fails in many ways
        return _Header(str(path), "", 1)
