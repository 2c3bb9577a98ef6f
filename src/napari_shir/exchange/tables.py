"""Write an export as CSV tables, and read the table of views back as an export."""

import csv
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from napari_shir.errors import TableError
from napari_shir.exchange.document import (
    FORMAT,
    VERSION,
    Document,
    ExportedCase,
    ExportedPath,
    ExportedSlide,
    ExportedView,
    check_version,
    checked_document,
    first_error,
)
from napari_shir.library.importing.case_table import header_key
from napari_shir.library.importing.sheet import Cells, Sheet
from napari_shir.library.labels.names import split_labels

Row = dict[str, object]
Part = TypeVar("Part", bound=BaseModel)

# A cell that starts with one of these gets an apostrophe, or a spreadsheet could run it.
_GUARDED = ("'", "=", "+", "-", "@", "\t", "\r", "\n")
_RECTANGLE = ("x", "y", "width", "height", "magnification")
# For each part of a row of views: its fields, and the columns that hold them.
_PATH = {"uid": "path_uid"} | {
    name: name for name in ("reader", "diagnosis", "purpose", "origin", "blinded", "finished_at")
}
_LATER_COLUMNS = ("confidence", "amended_at", "amended_diagnosis")  # earlier exports lack them
_PATH |= {name: name for name in _LATER_COLUMNS}
_CASE = {"case_id": "case_id", "patient_id": "patient_id", "labels": "case_labels", "fold": "fold"}
_SLIDE = {
    "name": "slide",
    "fingerprint": "fingerprint",
    "width": "slide_width",
    "height": "slide_height",
    "mpp": "mpp",
    "stain": "stain",
}
_VIEW = {name: name for name in (*_RECTANGLE, "seen_at", "starred", "note")}
_VIEW |= {"label": "view_label"}
_VIEW_HEADERS = (
    *chain.from_iterable(part.values() for part in (_PATH, _CASE, _SLIDE, _VIEW)),
    "view",
    "pseudonymised",
    "format_version",
)
EXPORT_HEADERS = frozenset(map(header_key, _VIEW_HEADERS))


def view_rows(document: Document) -> Iterator[Row]:
    """Yield a row for each view, with its path, case and slide."""
    slides = {slide.id: slide for slide in document.slides}
    for path, case in document.paths_with_cases():
        start = path.started_at
        for number, view in enumerate(path.views, 1):
            yield {
                "path_uid": path.uid,
                "view": number,
                **_cells(view, _VIEW),
                "time_s": _seconds(start, view.seen_at),
                **_cells(case, _CASE),
                **_cells(path, _PATH),
                **_cells(slides[view.slide_id], _SLIDE),
                "pseudonymised": document.pseudonymised,
                "format_version": VERSION,
            }


def showing_rows(document: Document) -> Iterator[Row]:
    """Yield a row for each match and each diagnosis that was shown."""
    for path, case in document.paths_with_cases():
        start = path.started_at
        for number, shown in enumerate(path.showings, 1):
            common = _path_cells(path, case) | {
                "showing": number,
                "time_s": _seconds(start, shown.at),
            }
            common |= shown.model_dump(include={"at", "kind", "view_count", "model"})
            blank = dict.fromkeys(("matched_case_id", "score", "label", "share", "count"))
            for rank, match in enumerate(shown.matches, 1):
                found = {"matched_case_id": match.case_id, "score": match.score}
                yield common | {"item": "match", "rank": rank} | blank | found
            for rank, diagnosis in enumerate(shown.differential, 1):
                yield common | {"item": "diagnosis", "rank": rank} | blank | diagnosis.model_dump()


def verdict_rows(document: Document) -> Iterator[Row]:
    """Yield a row for each match that a reader pinned or rated."""
    for path, case in document.paths_with_cases():
        for verdict in path.verdicts:
            cells = verdict.model_dump(include={"pinned", "useful", "score"})
            yield _path_cells(path, case) | {"matched_case_id": verdict.case_id} | cells


def camera_rows(document: Document) -> Iterator[Row]:
    """Yield a row for each sample of the camera."""
    names = {slide.id: slide.name for slide in document.slides}
    for path, case in document.paths_with_cases():
        for sample in path.camera:
            slide = {"slide": names[sample.view.slide_id] if sample.view else None}
            place = _cells(sample.view, {name: name for name in _RECTANGLE})
            yield _path_cells(path, case) | slide | place | sample.model_dump(exclude={"view"})


TABLES: dict[str, Callable[[Document], Iterator[Row]]] = {
    "views": view_rows,
    "showings": showing_rows,
    "verdicts": verdict_rows,
    "camera": camera_rows,
}


def write_table(rows: Iterable[Row], file: Path, encoding: str = "utf-8-sig") -> int:
    """Write rows as CSV and return their number. Excel needs the default byte order mark."""
    count = 0
    with file.open("w", newline="", encoding=encoding) as stream:
        writer = csv.writer(stream)
        for count, row in enumerate(rows, 1):
            if count == 1:
                writer.writerow(row)
            writer.writerow(map(_cell_text, row.values()))
    return count


def is_export(header: Cells) -> bool:
    """Tell whether a table is one of our exports, and not another viewer's log."""
    return header_key("path_uid") in map(header_key, header)


def read_view_table(file: Path, sheet: Sheet) -> Document:
    """Rebuild an export from its table of views, whose rows may be in any order."""
    positions = {header_key(name): position for position, name in enumerate(sheet.header)}

    def text(cells: Cells, column: str) -> str:
        position = positions.get(header_key(column), len(cells))
        return cells[position].removeprefix("'") if position < len(cells) else ""

    def part(kind: type[Part], cells: Cells, columns: dict[str, str], **more: object) -> Part:
        values = {f: _field_value(f, text(cells, c)) for f, c in columns.items() if text(cells, c)}
        return kind.model_validate(values | more)

    for version in {text(cells, "format_version") for _, cells in sheet.rows}:
        check_version(file, int(version) if version.isdecimal() else None)
    required = (name for name in _VIEW_HEADERS if name not in _LATER_COLUMNS)
    if lacking := [name for name in required if header_key(name) not in positions]:
        raise TableError(
            f"{file} has no column {lacking[0]}. Import the whole table of views, or the JSON."
        )
    cases: dict[str, ExportedCase] = {}
    slides: dict[str, ExportedSlide] = {}
    paths: dict[str, ExportedPath] = {}
    views: dict[str, dict[int, ExportedView]] = {}
    for number, cells in sheet.rows:
        try:
            if case_id := text(cells, "case_id"):
                cases.setdefault(case_id, part(ExportedCase, cells, _CASE))
            slide = part(ExportedSlide, cells, _SLIDE, id=len(slides), case_id=case_id or None)
            slide = slides.setdefault(slide.fingerprint, slide)
            view = part(ExportedView, cells, _VIEW, slide_id=slide.id)
            path = part(ExportedPath, cells, _PATH, views=[view])
            order = part(_ViewPosition, cells, {"view": "view"}).view
        except ValidationError as error:
            raise TableError(f"{file}, row {number}: {first_error(error)}.") from None
        paths.setdefault(path.uid, path)
        if views.setdefault(path.uid, {}).setdefault(order, view) != view:
            raise TableError(f"{file}, row {number}: its path already has a view {order}.")
    content = {
        "format": FORMAT,
        "version": VERSION,
        "pseudonymised": all(text(c, "pseudonymised").lower() == "true" for _, c in sheet.rows),
        "cases": list(cases.values()),
        "slides": list(slides.values()),
        "paths": [  # the rows may have been sorted by any column
            path.model_copy(update={"views": [view for _, view in sorted(views[uid].items())]})
            for uid, path in paths.items()
        ],
    }
    return checked_document(file, content)


class _ViewPosition(BaseModel):
    view: int


def _path_cells(path: ExportedPath, case: ExportedCase | None) -> Row:
    return {"path_uid": path.uid, "case_id": case and case.case_id, "reader": path.reader}


def _cells(part: BaseModel | None, columns: dict[str, str]) -> Row:
    return {column: getattr(part, field) if part else None for field, column in columns.items()}


def _seconds(start: datetime | None, time: datetime | None) -> float | None:
    return round((time - start).total_seconds(), 3) if start and time else None


def _cell_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, str) and value.lstrip(" ").startswith(_GUARDED):
        return f"'{value}"
    return value


def _field_value(field: str, text: str) -> Any:
    if field in ("labels", "diagnosis", "amended_diagnosis"):
        return split_labels(text)
    return text.replace(",", ".") if field in ("mpp", "magnification") else text
