"""Work with the extra columns that cases keep from the user's table."""

from collections.abc import Iterable, Sequence

from napari_shir.library.importing.case_table import header_key
from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.labels.names import label_key, split_labels
from napari_shir.library.records import Case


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
    """Return each case's values in a column as label keys, or None if no case has the column."""
    if not (headers := [h for h in column_names(cases) if header_key(h) == header_key(name)]):
        return None
    return [
        [label_key(value) for h in headers for value in split_labels(case.columns.get(h, ""))]
        for case in cases
    ]
