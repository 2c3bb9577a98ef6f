"""Read a case table. Each row is a slide, and rows with the same `case_id` make one case.

Cases keep the table's extra columns, and the functions at the end work with those.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from unicodedata import normalize

from napari_shir.errors import ShirError, TableError
from napari_shir.library.importing.entries import CaseEntry, SlideEntry
from napari_shir.library.importing.file_finder import FeatureFinder, FileFinder, slide_name
from napari_shir.library.importing.headers import NO_COLUMN, choose_columns, header_score
from napari_shir.library.importing.headers import header_key as header_key  # for filters too
from napari_shir.library.importing.patients.grouping import infer_patients
from napari_shir.library.importing.problems import Problems
from napari_shir.library.importing.sheet import Cells, Sheet, read_sheet
from napari_shir.library.labels.names import label_keys, split_labels, value_key
from napari_shir.library.labels.numbers import has_fractions, plain_number
from napari_shir.library.records import Case
from napari_shir.library.stains import names_a_stain
from napari_shir.progress import Progress, no_progress
from napari_shir.reports import checked_report, read_report
from napari_shir.slides.features.formats import is_feature_file
from napari_shir.slides.scale import parse_mpp

# How spreadsheets, the GDC and TCGA spell "no value".
_BLANKS = {"#n/a", "'--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}
# These can be an id or a site's code, so they mean "no value" only in the other fields.
_BLANK_WORDS = {"na", "n/a", "nan", "null", "-", "--"}
_ID_FIELDS = ("case_id", "patient_id")
# What a spreadsheet leaves of a failed formula, and of a long number that it has rounded.
_SPOILT = re.compile(r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)|\d([.,]\d+)?E\+(?!00)\d\d")
_ROWS_A_REPORT = 200


@dataclass(frozen=True)
class CaseTable:
    """A table's cells, and the column that holds each field."""

    path: Path
    header: Cells
    rows: list[tuple[int, Cells]]
    positions: dict[str, int]  # of each field that has a column
    rivals: dict[str, list[str]]  # the headers that claim a field equally, so that it has none
    notes: list[str]  # on columns that were chosen by a laboratory's header, or passed over
    feature_folder: Path | None = None  # where features are found by name

    @property
    def has_slides_or_reports(self) -> bool:
        """Whether the table has a column that leads to slides, features or reports."""
        by_name = {"case_id"} if self.feature_folder else set()
        return bool(
            self.positions.keys() & {"slide", "features", "report", "report_file", *by_name}
        )


def open_case_table(
    path: Path,
    columns: Mapping[str, str] | None = None,
    library_columns: Iterable[str] = (),
    feature_folder: Path | None = None,
) -> CaseTable:
    """Read a table and match its headers to fields, as `choose_columns` does.

    `columns` maps fields to headers, to override the usual names. An empty header, or "none", means
    no column. Files of features are looked for by name under `feature_folder`.
    """
    columns = columns or {}
    sheet = read_sheet(path, lambda row: header_score(row, columns))
    if not (rows := list(sheet.rows)):
        raise TableError(f"{path} has a header but no rows.")
    # TCGA's clinical tables have a second header, and then a row of codes.
    is_tcga = len(rows) > 2 and rows[1][1][0].startswith("CDE_ID:")
    rows = rows[2:] if is_tcga else rows
    names_features = FeatureFinder(path.parent, feature_folder).is_named_by
    choice = choose_columns(Sheet(sheet.header, rows), columns, library_columns, names_features)
    for name in columns.values():
        if header_key(name) not in ("", NO_COLUMN, *map(header_key, sheet.header)):
            raise TableError(f"{path} has no column {name}. {_list_headers(sheet.header)}")
    return CaseTable(
        path, sheet.header, rows, choice.positions, choice.rivals, choice.notes, feature_folder
    )


def read_case_table(
    table: CaseTable,
    problems: Problems,
    slide_folder: Path | None = None,
    progress: Progress = no_progress,
) -> list[CaseEntry]:
    """Turn a table's rows into cases, and add the bad rows to `problems`.

    A bad row adds no slide. What it says of its case still counts if the case has a good row too.
    """
    _check_columns(table)
    finder = FileFinder(table.path.parent, slide_folder)
    feature_finder = FeatureFinder(table.path.parent, table.feature_folder)
    width, others = len(table.header), _other_columns(table)
    whole = _columns_of_whole_numbers(table, others)
    cases: dict[object, CaseEntry] = {}

    def add_row(place: str, cells: Cells) -> None:
        if any(cells[width:]):
            raise TableError("it has more cells than the header. Quote any that hold a comma.")
        cells = ["" if cell.casefold() in _BLANKS else cell for cell in cells]
        cells += [""] * (width - len(cells))
        plain = [plain_number(cell) if n in whole else cell for n, cell in enumerate(cells)]
        row = _field_values(plain, table.positions)
        slides_of_row = cache(partial(_slides_of_row, place, row, table, finder, feature_finder))
        case = case_of(row, slides_of_row)
        if case.id_is_stated:
            case.written_id = case.written_id or cells[table.positions["case_id"]]
        _merge_row(case, row)
        for position, name in others.items():
            if plain[position]:
                case.columns[name] = _joined(case.columns.get(name), plain[position], "; ")
        _merge_report(case, row, finder)
        slides = slides_of_row()
        if not (slides or row["report"] or row["report_file"]):
            raise TableError(_why_empty(row, table))
        case.slides += slides
        case.places += [slide.place for slide in slides] or [place]

    def case_of(row: Mapping[str, str], slides: Callable[[], list[SlideEntry]]) -> CaseEntry:
        if row["case_id"]:
            return cases.setdefault(row["case_id"], CaseEntry(row["case_id"], id_is_stated=True))
        if "case_id" in table.positions:
            raise TableError(f"its {table.header[table.positions['case_id']]} is empty.")
        if not slides():
            raise TableError("it names neither a case nor a slide.")
        path = slides()[0].path
        return cases.setdefault(path, CaseEntry(slide_name(path), id_is_stated=False))

    for done, (number, cells) in enumerate(table.rows, 1):
        try:
            add_row(f"row {number}", cells)
        except (ShirError, OSError) as error:
            problems.add(f"row {number}", error)
        if done % _ROWS_A_REPORT == 0 or done == len(table.rows) > _ROWS_A_REPORT:
            progress("Checking rows", done, len(table.rows))
    read = [case for case in cases.values() if case.places]
    has_features = any(slide.features for case in read for slide in case.slides)
    feature_finder.require_a_match(has_features or bool(problems))
    if unnamed := [case for case in read if case.slides and not case.id_is_stated]:
        paths = finder.parts([case.slides[0].path for case in unnamed])
        infer_patients(unnamed, paths, label_keys({n for case in read for n in case.labels}))
    return read


def _slides_of_row(
    place: str,
    row: Mapping[str, str],
    table: CaseTable,
    finder: FileFinder,
    features: FeatureFinder,
) -> list[SlideEntry]:
    """Find a row's slide and its features. A case's id alone can lead to several files of those."""
    image, named = row["slide"], row["features"]
    if not named and is_feature_file(Path(image)):  # as in STAMP's table of slides
        image, named = "", image
    found: list[Path] = []
    if named:
        found = [features.named(named)]
    elif features.folder and image:
        found = list(filter(None, [features.of_slide(finder.beside_table(image))]))
    elif features.folder and row["case_id"] and not table.positions.keys() & {"slide", "features"}:
        found = features.of_case(row["case_id"])
    if not (image or found):
        return []
    stain = row["stain"] if names_a_stain(row["stain"]) else None
    entry = partial(SlideEntry, mpp=parse_mpp(row["mpp"]) if row["mpp"] else None, stain=stain)
    if not found:
        return [entry(place, finder.slide(image))]
    if image and (path := finder.slide_if_here(image)):
        return [entry(place, path, features=found[0])]
    places = [f"{place}, {path.name}" for path in found] if len(found) > 1 else [place]
    pairs = zip(places, found, strict=True)
    return [entry(own, path, features=path, absent_image=image) for own, path in pairs]


def _why_empty(row: Mapping[str, str], table: CaseTable) -> str:
    if "features" in table.positions:
        return "it has no features, slide or report. Fill one in, or remove the row."
    if table.feature_folder and "slide" not in table.positions:
        return (
            f"no file of features for {row['case_id']} is under {table.feature_folder}. Add it, "
            "or remove the row."
        )
    return "it has neither a slide nor a report. Fill one in, or remove the row."


def _list_headers(header: Cells) -> str:
    return f"It has: {', '.join(filter(None, header[:30]))[:500]}."


def _check_columns(table: CaseTable) -> None:
    for field, headers in table.rivals.items():
        raise TableError(
            f"{table.path} has {'two' if len(headers) == 2 else 'several'} columns for {field}: "
            f"{' and '.join(headers)}. Choose one with --column {field}=HEADER, or rename "
            f"the other{'s' * (len(headers) > 2)}."
        )
    if not table.has_slides_or_reports:
        raise TableError(
            f"{table.path} has no slide column and no report column. {_list_headers(table.header)} "
            "If one of those names the slides, say so with --column slide=NAME. For features, "
            "use --column features=NAME or --features FOLDER."
        )


def _other_columns(table: CaseTable) -> dict[int, str]:
    """Name the columns that are not fields, by position. `Site` and `site` are one column."""
    spellings: dict[str, str] = {}
    return {
        position: spellings.setdefault(header_key(name), name)
        for position, name in enumerate(table.header)
        if name and position not in table.positions.values()
    }


def _columns_of_whole_numbers(table: CaseTable, others: Iterable[int]) -> set[int]:
    """Find the ids' and the user's own columns in which 12.0 is how pandas has written 12."""
    fields = ["patient_id"] if _has_two_cases_of_one_number(table) else _ID_FIELDS
    ids = [table.positions[field] for field in fields if field in table.positions]
    return {
        position
        for position in (*ids, *others)
        if not has_fractions(row[position] for _, row in table.rows if position < len(row))
    }


def _has_two_cases_of_one_number(table: CaseTable) -> bool:
    """Tell whether case ids such as 12 and 12.0 have different patients or labels."""
    stated: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for _, cells in table.rows:
        row = {field: cells[at] for field, at in table.positions.items() if at < len(cells)}
        case_id = row.get("case_id", "")
        for field in ("patient_id", "label"):
            if values := set(map(value_key, split_labels(row.get(field, "")))):
                stated[plain_number(case_id), field][case_id] |= values
    return any(len(set(map(frozenset, by_id.values()))) > 1 for by_id in stated.values())


def _field_values(cells: Cells, positions: dict[str, int]) -> defaultdict[str, str]:
    values = ((field, cells[position]) for field, position in positions.items())
    stated = {f: v for f, v in values if f in _ID_FIELDS or v.casefold() not in _BLANK_WORDS}
    row = defaultdict(str, stated)
    if spoilt := next(filter(_SPOILT.fullmatch, row.values()), None):
        raise TableError(f"the spreadsheet has spoilt a cell, leaving {spoilt}. Type it as text.")
    row["fold"] = plain_number(normalize("NFKC", row["fold"]))  # pandas writes 1 as 1.0
    return row


def _merge_row(case: CaseEntry, row: Mapping[str, str]) -> None:
    for field in ("patient_id", "fold"):
        earlier = getattr(case, field)
        if earlier and row[field] and earlier != row[field]:
            raise TableError(
                f"case {case.case_id} has {field} {row[field]} here, but {earlier} further up."
            )
        setattr(case, field, earlier or row[field] or None)
    case.labels += split_labels(row["label"])


def _merge_report(case: CaseEntry, row: Mapping[str, str], finder: FileFinder) -> None:
    file_text = row["report_file"] and read_report(finder.beside_table(row["report_file"]))
    for text in filter(None, (checked_report(row["report"], "its report"), file_text)):
        case.report = _joined(case.report, text, "\n\n")


def _joined(earlier: str | None, value: str, separator: str) -> str:
    """Append a value to those that a case's earlier rows gave, unless it is among them."""
    if earlier and f"{separator}{value}{separator}" in f"{separator}{earlier}{separator}":
        return earlier
    return f"{earlier}{separator}{value}" if earlier else value


def column_names(cases: Iterable[Case]) -> list[str]:
    """List the names of all columns that these cases have, sorted."""
    return sorted({name for case in cases for name in case.columns})


def respell_columns(entries: Sequence[CaseEntry], cases: Iterable[Case]) -> None:
    """Give incoming columns the library's spelling, so that `site` joins an existing `Site`."""
    spellings = {header_key(name): name for name in column_names(cases)}
    names = {name for entry in entries for name in entry.columns}
    spelled = {name: spellings.get(header_key(name), name) for name in names}
    for entry in entries:
        entry.columns = {spelled[name]: value for name, value in entry.columns.items()}


def column_values(cases: Sequence[Case], name: str) -> list[list[str]] | None:
    """Return each case's values in a column as keys, or None if no case has the column."""
    if not (headers := [h for h in column_names(cases) if header_key(h) == header_key(name)]):
        return None
    return [
        [value_key(value) for h in headers for value in split_labels(case.columns.get(h, ""))]
        for case in cases
    ]
