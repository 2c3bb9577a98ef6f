"""Read the cells of a CSV, TSV or Excel file, and find which row is its header."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from napari_shir.errors import TableError
from napari_shir.library.importing.packed_list import PackedList
from napari_shir.reports import decode_text

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_TABLE_BYTES = 500_000_000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 30

Cells = list[str]
HeaderScore = Callable[[Cells], int]  # how many of a row's cells name a known column


@dataclass(frozen=True)
class Sheet:
    """A table's header, and the rows under it that are not empty."""

    header: Cells
    rows: Collection[tuple[int, Cells]]  # with each row's number, as a spreadsheet shows it


def read_sheet(path: Path, score: HeaderScore) -> Sheet:
    """Read a table, choosing the delimiter or worksheet and the header that `score` best."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"{path} is over {MAX_TABLE_BYTES // 10**6} MB. Split the table.")
    is_workbook = path.suffix.lower() in _WORKBOOK_SUFFIXES
    rows = _workbook_rows(path, score) if is_workbook else _text_rows(path, score)
    numbered = ((number, row) for number, row in enumerate(rows, 1) if any(row))
    if not (first := list(islice(numbered, _HEADER_SEARCH_ROWS))):
        raise TableError(f"{path} is empty.")
    widest = max(_filled(row) for _, row in first)
    # Where no name is known, a title is still told from the header by its few cells.
    header_number, header = max(first, key=lambda r: (score(r[1]), 2 * _filled(r[1]) > widest))
    under = ((n, row) for n, row in chain(first, numbered) if n > header_number and row != header)
    return Sheet(header, PackedList(under))


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _best_score(rows: Iterable[Cells], score: HeaderScore) -> tuple[int, int]:
    best = (0, 0)
    with suppress(csv.Error):  # a wrong delimiter can make the quotes look wrong
        for row in islice(filter(any, rows), _HEADER_SEARCH_ROWS):
            best = max(best, (score(row), len(row)))
    return best


def _text_rows(path: Path, score: HeaderScore) -> Iterator[Cells]:
    content = decode_text(path).encode()  # as a StringIO, it would take four bytes a character
    csv.field_size_limit(MAX_TABLE_BYTES)  # a cell can hold a whole report

    def split(delimiter: str) -> Iterator[Cells]:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        return ([cell.strip() for cell in row] for row in reader)

    count = 0
    try:
        for row in split(max(_DELIMITERS, key=lambda d: _best_score(split(d), score))):
            yield row
            count += 1
    except csv.Error as error:
        raise TableError(f"{path}, row {count + 1}: a quote is misplaced ({error}).") from error


def _workbook_rows(path: Path, score: HeaderScore) -> list[Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    merges = path.suffix.lower() != ".ods"  # Calamine cannot read merged cells in ODS
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: _worksheet_rows(book.get_sheet_by_name(name, load_merged_cells=merges), merges)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise TableError(f"{path} cannot be read as a workbook: {error}.") from error
    scores = {name: _best_score(rows, score)[0] for name, rows in sheets.items()}
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise TableError(
            f"{path} has cases on several sheets ({', '.join(best)}). Save each as its own file."
        )
    return sheets[best[0]]


def _worksheet_rows(sheet: "CalamineSheet", merges: bool) -> list[Cells]:
    rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged down over several rows is stored in the first, and meant for all.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _cell_text(value: object) -> str:
    # A spreadsheet holds the id 7 as 7.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
