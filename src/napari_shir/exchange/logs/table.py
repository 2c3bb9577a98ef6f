"""Read another viewer's log as timed viewports. A value that could mean two things is refused."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from napari_shir.errors import TableError
from napari_shir.library import label_key
from napari_shir.library.importing.headers import header_key, usual_headers
from napari_shir.library.importing.sheet import Cells, Sheet
from napari_shir.progress import Progress
from napari_shir.slides import Rect
from napari_shir.wording import listing

_TIMES = [
    f"{name}{unit}" for name in ("time", "timestamp", "t") for unit in ("ms", "(ms)", "s", "(s)")
]
# Each field, with the other headers that stand for it: QuPath's, PathoGaze's and common ones.
LOG_FIELDS: dict[str, tuple[str, ...]] = {
    "time": ("relativeTimestamp(ms)", *_TIMES, "Timestamp"),
    "x": ("ViewportUpperLeftX(px)",),
    "y": ("ViewportUpperLeftY(px)", "ViewportAreaUpperLeftY(px)"),
    "width": ("ViewportWidth(px)",),
    "height": ("ViewportHeight(px)",),
    "magnification": (),
    "downsample": ("Downsample factor",),
    "zoom_scale": (),
    "canvas_width": ("screen_width",),
    "reader": ("participantID",),
    "image": ("experimentImageName", "imageID", "slide"),
    "trial": ("trialID",),
}
RECTANGLE = ("x", "y", "width", "height")
REQUIRED_FIELDS = ("time", *RECTANGLE)
_ZOOMS = ("magnification", "downsample", "zoom_scale")
_QUPATH_HEADERS = {"timestamp", "canvaswidth", "canvasheight"}
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null"}
_LARGEST_PX = 2**30
_ROWS_A_REPORT = 1000
_UNITS_S = {"ms": 0.001, "s": 1.0}
_UNIT_NAMES = {
    "ms": re.compile(r"(?i:(^|[\W_])(ms|msecs?|millis(econds?)?)\W*$)|[a-z]Ms$"),
    "s": re.compile(r"(?i:(^|[\W_])(s|secs?|seconds?)\W*$)|[a-z]Sec(ond)?s?$"),
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d([.,]\d+)?)")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_LARGEST = 1e15
_YEARS = range(1970, 2200)

Rows = list[tuple[int, dict[str, str]]]  # each row's number, and its cells by field


@dataclass(frozen=True)
class LogLayout:
    """How to read a log whose header does not say enough.

    Args:
        columns: The log's header for each field that has an unusual one.
        time_unit: The unit of its times, "ms" or "s".
        image: Which image to take from a log that covers several.
        screen_width_px: The width of the viewer, for a log that has no zoom.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    time_unit: str | None = None
    image: str | None = None
    screen_width_px: int | None = None

    def accepted_headers(self) -> dict[str, tuple[str, ...]]:
        """Return the headers that may stand for each field, the preferred one first."""
        usual = usual_headers(LOG_FIELDS, dict(sorted(self.columns.items())))
        return usual | {name: (header,) for name, header in self.columns.items()}

    def positions(self, header: Cells) -> dict[str, int]:
        """Find the column of each field that this header has."""
        keys = list(map(header_key, header))
        return {
            name: keys.index(found[0])
            for name, accepted in self.accepted_headers().items()
            if (found := [key for key in map(header_key, accepted) if key in keys])
        }


@dataclass(frozen=True)
class LogFrame:
    """What was on the screen at one moment of a log."""

    time_s: float
    at: datetime | None
    rect: Rect
    magnification: float | None
    downsample: float | None  # the slide's pixels for each of the screen's


@dataclass(frozen=True)
class Track:
    """One reader's frames, in one sitting."""

    reader: str
    frames: list[LogFrame]


def _is_qupath(header: Cells) -> bool:
    return set(map(header_key, header)) >= _QUPATH_HEADERS


def read_tracks(file: Path, sheet: Sheet, layout: LogLayout, progress: Progress) -> list[Track]:
    """Parse a log's rows into one track for each reader and sitting."""
    positions = _checked_positions(file, sheet.header, layout)
    rows = _of_one_image(file, _viewport_rows(file, sheet, positions), layout.image)
    time_header = sheet.header[positions["time"]]
    unit = _time_unit(file, sheet.header, time_header, rows[0][1]["time"], layout)
    if ambiguous := _ambiguous_number(rows, unit):
        number = next(number for number, row in rows if ambiguous in row.values())
        raise TableError(
            f"{file}, row {number}: {ambiguous} may be a decimal or thousands. Save the log with "
            "decimal points and no thousands separators."
        )
    tracks: dict[tuple[str, str], Track] = {}
    for done, (number, row) in enumerate(rows):
        if done % _ROWS_A_REPORT == 0:
            progress("Reading the log", done, len(rows))
        reader = row.get("reader", "")
        sitting = (label_key(reader), row.get("trial", ""))  # letter case makes no new reader
        frames = tracks.setdefault(sitting, Track(reader, [])).frames
        try:
            frame = _frame(row, unit, layout.screen_width_px)
            if frames and frame.time_s < frames[-1].time_s:
                raise TableError("its time goes back. Sort by time, and keep one sitting a file.")
        except TableError as error:
            raise TableError(f"{file}, row {number}: {error}") from None
        frames.append(frame)
    return list(tracks.values())


def _checked_positions(file: Path, header: Cells, layout: LogLayout) -> dict[str, int]:
    positions, keys = layout.positions(header), list(map(header_key, header))
    has = f"It has: {listing([name for name in header if name])}."
    for name in (*layout.columns, *REQUIRED_FIELDS):
        if name in layout.columns and name not in positions:
            raise TableError(f"{file} has no column {layout.columns[name]}. {has}")
        if name not in positions:
            raise TableError(
                f"{file} has no column for a viewport's {name}. {has} If it is a log, say which "
                f"that is with --column {name}=HEADER."
            )
        if keys.count(keys[positions[name]]) > 1:
            raise TableError(f"{file} has two columns for {name}. Rename or remove one.")
    return positions


def _viewport_rows(file: Path, sheet: Sheet, positions: Mapping[str, int]) -> Rows:
    """Keep the rows that have a viewport. The others log events that do not move the camera."""
    # A decimal comma splits the cursor's cells in QuPath's old CSV, after those that matter.
    may_overflow = _is_qupath(sheet.header)
    rows = []
    for number, cells in sheet.rows:
        if any(cells[len(sheet.header) :]) and not may_overflow:
            raise TableError(
                f"{file}, row {number}: it has more cells than the header. Quote any that hold "
                "a comma."
            )
        row = {name: cells[at] if at < len(cells) else "" for name, at in positions.items()}
        if not all(row[name].casefold() in _BLANKS for name in RECTANGLE):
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
    return [(number, row) for number, row in rows if not wanted or row["image"] == wanted]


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


def _frame(row: Mapping[str, str], unit: str | None, screen_width_px: int | None) -> LogFrame:
    def number(name: str) -> float:
        try:
            return _parse_number(row[name].rstrip("xX×") if name == "magnification" else row[name])
        except TableError as error:
            raise TableError(f"its {name} {error}") from None

    def positive(name: str) -> float | None:
        if row.get(name, "").casefold() in _BLANKS:
            return None
        if (value := number(name)) <= 0:
            raise TableError(f"its {name} is {value:g}, and must be above 0.")
        return value

    time_s, at = (number("time") * _UNITS_S[unit], None) if unit else _parse_clock_time(row["time"])
    x, y, width, height = map(number, RECTANGLE)
    if min(width, height) <= 0 or max(abs(x), abs(y), width, height) > _LARGEST_PX:
        raise TableError(f"{width:g} × {height:g} px at {x:g}, {y:g} is not a viewport.")
    zoom, screen_px = positive("zoom_scale"), positive("canvas_width") or screen_width_px
    downsample = positive("downsample") or (zoom and 1 / zoom) or (screen_px and width / screen_px)
    rect = Rect.from_edges(x, y, x + width, y + height)
    return LogFrame(time_s, at, rect, positive("magnification"), downsample)


def _parse_number(text: str) -> float:
    plain = text.replace(",", ".").replace("−", "-")
    if not (_NUMBER.fullmatch(plain) and math.fabs(number := float(plain)) < _LARGEST):
        raise TableError(f"{text[:40]!r} is not a plain number, such as 1250.5.")
    return number


def _ambiguous_number(rows: Rows, unit: str | None) -> str | None:
    """Find a cell such as 1,250, if no other cell tells a decimal mark from a thousands mark."""
    whole_fields = (*RECTANGLE, "canvas_width", *(["time"] if unit == "ms" else []))
    fractional_fields = (*_ZOOMS, *(["time"] if unit == "s" else []))
    whole = [row.get(name, "") for _, row in rows for name in whole_fields]
    fractional = [row.get(name, "") for _, row in rows for name in fractional_fields]
    commas = [cell for cell in (*whole, *fractional) if "," in cell]
    if commas and all(map(_GROUPED.fullmatch, commas)):
        return commas[0]
    # No program prints the decimal 1.600 beside a bare 812, nor 1.625 beside 0,5.
    dots = [cell for cell in whole if "." in cell]
    if all(map(_GROUPED.fullmatch, dots)) and any(cell.isdecimal() for cell in whole):
        return next((cell for cell in dots if commas or cell.endswith("0")), None)
    return None


def _parse_clock_time(text: str) -> tuple[float, datetime | None]:
    """Parse a time as seconds, and as a moment if it has a date. With no zone, it is local."""
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + _parse_number(clock[3]), None
    try:
        if _ISO_TIME.match(text) and (moment := datetime.fromisoformat(text)).year in _YEARS:
            return moment.timestamp(), moment.astimezone(UTC)
    except (ValueError, OSError):
        pass
    raise TableError(
        f"the time {text[:40]!r} is not like 2025-03-31 14:05:09.250 or 0:05:09.250, and other "
        "forms can be read in two ways."
    )
