"""The numbers and times of a log. What could mean two things is refused."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from napari_shir.errors import TableError

UNITS_S = {"ms": 0.001, "s": 1.0}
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


def parse_number(text: str) -> float:
    plain = text.replace(",", ".").replace("−", "-")
    if not (_NUMBER.fullmatch(plain) and math.fabs(number := float(plain)) < _LARGEST):
        raise TableError(f"{text[:40]!r} is not a plain number, such as 1250.5.")
    return number


def doubtful_number(whole: Iterable[str], fractional: Iterable[str]) -> str | None:
    """A cell such as 1,250, if no other cell tells a decimal mark from a thousands mark.

    `whole` are the cells of pixels and milliseconds, and `fractional` the others.
    """
    whole = list(whole)
    commas = [cell for cell in (*whole, *fractional) if "," in cell]
    if commas and all(map(_GROUPED.fullmatch, commas)):
        return commas[0]
    # No program prints the decimal 1.600 beside a bare 812, nor 1.625 beside 0,5.
    dots = [cell for cell in whole if "." in cell]
    if all(map(_GROUPED.fullmatch, dots)) and any(cell.isdecimal() for cell in whole):
        return next((cell for cell in dots if commas or cell.endswith("0")), None)
    return None


def stated_unit(header: str) -> str | None:
    return next((unit for unit, name in _UNIT_NAMES.items() if name.search(header)), None)


def is_clock_time(text: str) -> bool:
    return ":" in text


def parse_clock_time(text: str) -> tuple[float, datetime | None]:
    """Seconds on some clock, and the moment if the text has a date. With no zone, it is local."""
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + parse_number(clock[3]), None
    try:
        if _ISO_TIME.match(text) and (moment := datetime.fromisoformat(text)).year in _YEARS:
            return moment.timestamp(), moment.astimezone(UTC)
    except (ValueError, OSError):
        pass
    raise TableError(
        f"the time {text[:40]!r} is not like 2025-03-31 14:05:09.250 or 0:05:09.250, and other "
        "forms can be read in two ways."
    )
