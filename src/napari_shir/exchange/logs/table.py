"""Read another viewer's log as timed viewports. A value that could mean two things is refused."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from napari_shir.errors import TableError
from napari_shir.exchange.logs.columns import CORNERED, SIZED, ZOOMS, LogLayout, viewport_fields
from napari_shir.library import label_key
from napari_shir.library.importing.headers import header_key
from napari_shir.library.importing.packed_list import PackedList
from napari_shir.library.importing.sheet import Cells, Sheet
from napari_shir.progress import Progress
from napari_shir.slides import Rect
from napari_shir.wording import listing

_QUPATH_HEADERS = {"timestamp", "canvaswidth", "canvasheight"}
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null"}
_TWO_CORNERS = " Two opposite corners are x and y, with x2 and y2."
_LARGEST_PX = 2**30
_SMALLEST_PX = 8  # a log with no larger viewport is not in pixels
_SAME_EDGE_PX = 2
_ZOOM_RANGE = (1e-5, 1e6)
_ROWS_A_REPORT = 1000
_UNITS_S = {"ms": 0.001, "s": 1.0}
_UNIT_NAMES = {
    "ms": re.compile(r"(?i:(^|[\W_])(ms|msecs?|millis(econds?)?)\W*$)|[a-z]Ms$"),
    "s": re.compile(r"(?i:(^|[\W_])(s|secs?|seconds?)\W*$)|[a-z]Sec(ond)?s?$"),
}
_ANGLES_RAD = {"radians": 1.0, "degrees": math.pi / 180, "ignore": 0.0}
_ANGLE_NAMES = {
    "radians": re.compile(r"(?i)rad(ians?)?\W*$"),
    "degrees": re.compile(r"(?i)(deg(rees?)?|°)\W*$"),
}
_FULL_TURN_RAD = 6.3  # with room for rounding
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d):([0-5]\d([.,]\d+)?)")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_AS_ISO_DATE = {  # the other forms that cannot be read in two ways
    re.compile(r"^(\d{4})/(\d\d)/(\d\d)"): r"\1-\2-\3",
    re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})"): r"\3-\2-\1",
}
_LARGEST = 1e15
_YEARS = range(1970, 2200)

Rows = PackedList[tuple[int, dict[str, str]]]  # each row's number, and its cells by field


class LogFrame(NamedTuple):
    """What was on the screen at one moment of a log."""

    time_s: float
    at: datetime | None
    rect: Rect  # on the slide; around the viewport, if that is turned
    magnification: float | None
    downsample: float | None  # the slide's pixels for each of the screen's


@dataclass(frozen=True)
class Track:
    """One reader's frames, in one sitting."""

    reader: str
    frames: PackedList[LogFrame]


def _is_qupath(header: Cells) -> bool:
    return set(map(header_key, header)) >= _QUPATH_HEADERS


def read_tracks(file: Path, sheet: Sheet, layout: LogLayout, progress: Progress) -> list[Track]:
    """Parse a log's rows into one track for each reader and sitting."""
    positions = _checked_positions(file, sheet.header, layout)
    rows = _of_one_image(file, _viewport_rows(file, sheet, positions), layout.image)
    if both := differing_viewports(sheet, layout):
        raise TableError(
            f"{file} has two rectangles that differ: {'; and '.join(map(listing, both))}. Say "
            "which is the viewport with --column x=HEADER."
        )
    time_header = sheet.header[positions["time"]]
    unit = _time_unit(file, sheet.header, time_header, rows.first[1]["time"], layout)
    if ambiguous := _ambiguous_number(rows, unit):
        number = next(number for number, row in rows if ambiguous in row.values())
        raise TableError(
            f"{file}, row {number}: {ambiguous[:40]} may be a decimal or thousands. Save the log "
            "with decimal points and no thousands separators."
        )
    angle_rad = _angle_unit(file, sheet.header, positions, rows, layout)
    tracks: dict[tuple[str, str], Track] = {}
    for done, (number, row) in enumerate(rows):
        if done % _ROWS_A_REPORT == 0:
            progress("Reading the log", done, len(rows))
        reader = row.get("reader", "")
        sitting = (label_key(reader), row.get("trial", ""))  # letter case makes no new reader
        if sitting not in tracks:
            tracks[sitting] = Track(reader, PackedList())
        frames = tracks[sitting].frames
        try:
            frame = _frame(row, unit, angle_rad, layout.screen_width_px)
            if frames and frame.time_s < frames.last.time_s:
                raise TableError("its time goes back. Sort by time, and keep one sitting a file.")
        except TableError as error:
            raise TableError(f"{file}, row {number}: {error}") from None
        frames.append(frame)
    rects = (frame.rect for track in tracks.values() for frame in track.frames)
    if all(max(rect.width, rect.height) < _SMALLEST_PX for rect in rects):
        raise TableError(
            f"Every viewport of {file} is under {_SMALLEST_PX} px across. If they are fractions "
            "of the slide or millimetres, convert them to full-resolution pixels."
        )
    return list(tracks.values())


def _checked_positions(file: Path, header: Cells, layout: LogLayout) -> dict[str, int]:
    positions, keys = layout.positions(header), list(map(header_key, header))
    has = f"It has: {listing([name for name in header if name])}."
    if layout.columns.keys() & {"width", "height"} and layout.columns.keys() & {"x2", "y2"}:
        raise TableError("Name the columns for width and height, or for x2 and y2, but not both.")
    has_neither = not positions.keys() & {"width", "height", "x2", "y2"}
    for name in (*layout.columns, "time", *viewport_fields(positions)):
        if name in layout.columns and name not in positions:
            raise TableError(f"{file} has no column {layout.columns[name]}. {has}")
        if name not in positions:
            corners = _TWO_CORNERS * (has_neither and name != "time")
            raise TableError(
                f"{file} has no column for a viewport's {name}. {has} If it is a log, say which "
                f"that is with --column {name}=HEADER.{corners}"
            )
        if keys.count(keys[positions[name]]) > 1:
            raise TableError(f"{file} has two columns for {name}. Rename or remove one.")
    return positions


def differing_viewports(sheet: Sheet, layout: LogLayout) -> list[Cells]:
    """Return the headers of two rectangles that differ in some row, unless the user chose one."""
    taken, *others = layout.viewports(sheet.header)
    apart = (form for form in others if len({*form.values()} - {*taken.values()}) == len(SIZED))
    if not (other := next(apart, None)) or layout.columns.keys() & {*SIZED, *CORNERED}:
        return []
    for _, cells in sheet.rows:
        with suppress(TableError, IndexError):  # one is no rectangle, or the row is refused later
            first, second = (
                _viewport({name: cells[at] for name, at in form.items()}) for form in (taken, other)
            )
            if math.dist(first, second) > _SAME_EDGE_PX:
                return [[sheet.header[at] for at in form.values()] for form in (taken, other)]
    return []


def _viewport_rows(file: Path, sheet: Sheet, positions: Mapping[str, int]) -> Rows:
    """Keep the rows that have a viewport. The others hold units, or events with no movement."""
    # A decimal comma splits the cursor's cells in QuPath's old CSV, after those that matter.
    may_overflow = _is_qupath(sheet.header)
    rows, viewport = Rows(), viewport_fields(positions)
    for place, (number, cells) in enumerate(sheet.rows):
        if any(cells[len(sheet.header) :]) and not may_overflow:
            raise TableError(
                f"{file}, row {number}: it has more cells than the header. Quote any that hold "
                "a comma."
            )
        row = {name: cells[at] if at < len(cells) else "" for name, at in positions.items()}
        is_units = place == 0 and not any(
            re.search(r"\d", row[name]) for name in ("time", *viewport)
        )
        if not (is_units or all(row[name].casefold() in _BLANKS for name in viewport)):
            rows.append((number, row))
    if not rows:
        raise TableError(f"{file} has a header but no viewport.")
    return rows


def _of_one_image(file: Path, rows: Rows, wanted: str | None) -> Rows:
    images = list(dict.fromkeys(row.get("image", "") for _, row in rows))
    if wanted and images == [""]:
        raise TableError(f"{file} has no column of images. Do without --image.")
    if (wanted and wanted not in images) or (not wanted and len(images) > 1):
        raise TableError(
            f"{file} covers these images: {listing(images)}. Say which is this slide with --image."
        )
    return Rows(own for own in rows if own[1]["image"] == wanted) if len(images) > 1 else rows


def _time_unit(file: Path, header: Cells, name: str, first: str, layout: LogLayout) -> str | None:
    """Return the unit of the log's times, or None if they are clock times such as 0:05:09."""
    if layout.time_unit not in (None, *_UNITS_S):
        raise TableError(f"--time-unit is ms or s, not {layout.time_unit}.")
    if ":" in first:
        return None
    is_qupath_time = _is_qupath(header) and header_key(name) == "timestamp"
    named = (unit for unit, pattern in _UNIT_NAMES.items() if pattern.search(name))
    if unit := layout.time_unit or ("ms" if is_qupath_time else next(named, None)):
        return unit
    raise TableError(
        f"{file} does not say whether its column {name} counts in ms or in s. Say which with "
        "--time-unit."
    )


def _angle_unit(
    file: Path, header: Cells, positions: Mapping[str, int], rows: Rows, layout: LogLayout
) -> float:
    """Return the radians in one unit of the log's rotations, or 0 if it has none to apply."""
    if layout.rotation not in (None, *_ANGLES_RAD):
        raise TableError(f"--rotation is radians, degrees or ignore, not {layout.rotation}.")
    if "rotation" not in positions:
        return 0.0
    name = header[positions["rotation"]]
    named = (unit for unit, pattern in _ANGLE_NAMES.items() if pattern.search(name))
    if unit := layout.rotation or next(named, "radians" if _is_qupath(header) else None):
        return _ANGLES_RAD[unit]
    largest, are_whole = 0.0, True
    for _, row in rows:
        with suppress(TableError):  # the row is refused later, with its number
            angle = abs(_parse_number(row["rotation"]))
            largest, are_whole = max(largest, angle), are_whole and angle.is_integer()
    if largest > _FULL_TURN_RAD:
        return _ANGLES_RAD["degrees"]
    if largest and are_whole:
        raise TableError(
            f"{file} does not say whether its column {name} counts in radians or in degrees. Say "
            "which with --rotation."
        )
    return _ANGLES_RAD["radians"]


def _frame(
    row: Mapping[str, str], unit: str | None, angle_rad: float, screen_width_px: int | None
) -> LogFrame:
    if unit:
        time_s, at = _number(row, "time") * _UNITS_S[unit], None
    else:
        time_s, at = _parse_clock_time(row["time"])
    x, y, width, height = _viewport(row)
    zoom, screen_px = _zoom(row, "zoom_scale"), _zoom(row, "canvas_width") or screen_width_px
    downsample = (
        _zoom(row, "downsample") or (zoom and 1 / zoom) or (screen_px and max(width, 1) / screen_px)
    )
    rect = Rect.from_edges(x, y, x + width, y + height)
    if angle_rad and row["rotation"].casefold() not in _BLANKS:
        rect = _turned(rect, _number(row, "rotation") * angle_rad)
    return LogFrame(time_s, at, rect, _zoom(row, "magnification"), downsample)


def _viewport(row: Mapping[str, str]) -> tuple[float, float, float, float]:
    """Return a row's left edge, top edge, width and height, before any rotation."""
    x, y = _number(row, "x"), _number(row, "y")
    if "x2" in row:
        x2, y2 = _number(row, "x2"), _number(row, "y2")
        x, y, width, height = min(x, x2), min(y, y2), abs(x2 - x), abs(y2 - y)
    else:
        width, height = _number(row, "width"), _number(row, "height")
    if min(width, height) <= 0 or max(abs(x), abs(y), width, height) > _LARGEST_PX:
        raise TableError(f"{width:g} × {height:g} px at {x:g}, {y:g} is not a viewport.")
    return x, y, width, height


def _turned(rect: Rect, angle_rad: float) -> Rect:
    """Return the upright rectangle around one that is turned about its centre."""
    along, across = abs(math.cos(angle_rad)), abs(math.sin(angle_rad))
    width = round(rect.width * along + rect.height * across)
    height = round(rect.width * across + rect.height * along)
    x, y = rect.x + (rect.width - width) // 2, rect.y + (rect.height - height) // 2
    return Rect(x, y, width, height)


def _number(row: Mapping[str, str], name: str) -> float:
    try:
        return _parse_number(row[name].rstrip("xX×") if name == "magnification" else row[name])
    except TableError as error:
        raise TableError(f"its {name} {error}") from None


def _zoom(row: Mapping[str, str], name: str) -> float | None:
    if row.get(name, "").casefold() in _BLANKS:
        return None
    if (value := _number(row, name)) <= 0:
        raise TableError(f"its {name} is {value:g}, and must be above 0.")
    if not _ZOOM_RANGE[0] <= value <= _ZOOM_RANGE[1]:
        raise TableError(f"its {name} is {value:g}, which no viewer shows. Check that column.")
    return value


def _parse_number(text: str) -> float:
    plain = text.replace(",", ".").replace("−", "-")
    if not (_NUMBER.fullmatch(plain) and math.fabs(number := float(plain)) < _LARGEST):
        raise TableError(f"{text[:40]!r} is not a plain number, such as 1250.5.")
    return number


def _ambiguous_number(rows: Rows, unit: str | None) -> str | None:
    """Find a cell such as 1,250, if no other cell tells a decimal mark from a thousands mark."""
    whole_fields = (
        *viewport_fields(rows.first[1]),
        "canvas_width",
        *(["time"] if unit == "ms" else []),
    )
    fractional_fields = (*ZOOMS, *(["time"] if unit == "s" else []))

    def cells(fields: tuple[str, ...], mark: str) -> Iterator[str]:
        return (cell for _, row in rows for name in fields if mark in (cell := row.get(name, "")))

    every = (*whole_fields, *fractional_fields)
    if (comma := next(cells(every, ","), None)) and all(map(_GROUPED.fullmatch, cells(every, ","))):
        return next(cells(whole_fields, ","), comma)
    # No program prints the decimal 1.600 beside a bare 812, nor 1.625 beside 0,5.
    dot = next((cell for cell in cells(whole_fields, ".") if comma or cell.endswith("0")), None)
    is_grouped = dot and all(map(_GROUPED.fullmatch, cells(whole_fields, ".")))
    return dot if is_grouped and any(map(str.isdecimal, cells(whole_fields, ""))) else None


def _parse_clock_time(text: str) -> tuple[float, datetime | None]:
    """Parse a time as seconds, and as a moment if it has a date. With no zone, it is local."""
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + _parse_number(clock[3]), None
    iso = text
    for form, replacement in () if _ISO_TIME.match(text) else _AS_ISO_DATE.items():
        iso = form.sub(replacement, iso)
    try:
        if _ISO_TIME.match(iso) and (moment := datetime.fromisoformat(iso)).year in _YEARS:
            return moment.timestamp(), moment.astimezone(UTC)
    except (ValueError, OSError, OverflowError):
        pass
    raise TableError(
        f"the time {text[:40]!r} is not like 2025-03-31 14:05:09.250 or 0:05:09.250, and other "
        "forms can be read in two ways."
    )
