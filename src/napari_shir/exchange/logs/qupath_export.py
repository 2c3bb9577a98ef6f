"""The log that QuPath 0.4 to 0.7 writes from its Export button, which has no line breaks.

Each row's last cell runs into the next row's timestamp: `0.0` and `1534` give `0.01534`.
"""

import re
from itertools import islice
from pathlib import Path

from napari_shir.errors import TableError
from napari_shir.library.importing.packed_list import PackedList
from napari_shir.library.importing.sheet import MAX_TABLE_BYTES, Cells, Sheet
from napari_shir.reports import decode_text

# For each column that can come last, how QuPath writes its values.
_LAST_CELLS = {
    "Rotation": re.compile(r"-?\d+\.(0|\d*[1-9])(E-?\d+)?"),
    "Cursor Y": re.compile(r"[-−]?(0|[1-9]\d*)?([.,]\d?[1-9])?"),
    "Active tool": re.compile(r"\D*"),
    "Eye fixated": re.compile(r"true|false|"),
    "T": re.compile(r"0|[1-9]\d*"),
}
_HEADER = re.compile(rf"(Timestamp\tX\t[^\d\r\n]*\t({'|'.join(_LAST_CELLS)}))(?=\d)")
_CELL = re.compile(r"\t([^\t]*)")
_HEADER_BYTES = 400
_MOST_TIME_DIGITS = 13
_ADVICE = "Export the recording again, or give a copy with a row a line."


def read_qupath_export(file: Path) -> Sheet | None:
    """Split QuPath's log into rows, or return None if the file is anything else."""
    with file.open("rb") as stream:
        header = _HEADER.match(stream.read(_HEADER_BYTES).decode("utf-8-sig", "replace"))
    if header is None or file.stat().st_size > MAX_TABLE_BYTES:
        return None
    names = header[1].split("\t")
    text = decode_text(file).lstrip("\ufeff").strip("\r\n")
    stride, start = len(names) - 1, header.end()
    count, rest = divmod(text.count("\t", start), stride)
    if rest:
        raise TableError(f"{file} has no line breaks, and its rows differ in length. {_ADVICE}")
    rows, cells = PackedList[tuple[int, Cells]](), (x[1] for x in _CELL.finditer(text, start))
    time, final = text[start : text.find("\t", start)], text[text.rfind("\t") + 1 :]
    earlier = final
    for done in range(1, count + 1):
        row = [time, *islice(cells, stride)]
        if done < count:
            if not (split := _split(row, header[2], (earlier, final))):
                raise TableError(
                    f"{file} has no line breaks, and the end of row {done + 1} cannot be "
                    f"found. {_ADVICE}"
                )
            earlier, time = split
            row[-1] = earlier
        rows.append((done + 1, row))
    return Sheet(names, rows)


def _split(row: Cells, column: str, likely: tuple[str, ...]) -> tuple[str, str] | None:
    """Split a row's last cell from the next timestamp, taking the earliest time that fits."""
    joined = row[-1]
    if not row[0].isdecimal() or len(row[0]) > _MOST_TIME_DIGITS:
        return None
    fits = [
        (cell, time)
        for digits in range(1, min(len(joined), _MOST_TIME_DIGITS) + 1)
        if re.fullmatch(r"0|[1-9]\d*", time := joined[-digits:])
        and int(time) >= int(row[0])
        and _LAST_CELLS[column].fullmatch(cell := joined[:-digits])
    ]
    if column == "Cursor Y":
        fits = [fit for fit in fits if bool(fit[0]) == bool(row[-2])]  # as Cursor X is
        best = [fit for fit in fits if _is_in_view(fit[0], row)]
    else:  # a rotation or a time point seldom changes
        best = [fit for fit in fits if fit[0] in (*likely, "0.0", "0")]
    return next(iter(best or fits), None)


def _is_in_view(cursor_y: str, row: Cells) -> bool:
    try:
        y, top, height = float(cursor_y.replace(",", ".")), float(row[2]), float(row[4])
    except ValueError:
        return False
    return top - 1 <= y <= top + height + 1
