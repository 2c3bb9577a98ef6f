"""The library's list of labels: adding, renaming, merging, and their order of severity."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.library.labels.names import (
    Renames,
    label_id,
    label_key,
    label_revision,
    split_labels,
    unlist_unused,
)
from napari_shir.library.labels.renaming import rename_label


@dataclass(frozen=True)
class ListedLabel:
    name: str
    cases: int
    severity: int | None  # higher is more severe; None until the user has set it


class LabelList:
    """The labels that the library offers to everyone. One that a reader has only typed is not."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def all(self) -> list[ListedLabel]:
        """The most severe first, and then by name."""
        with self._catalogue.read() as db:
            rows = db.execute(
                "SELECT name, (SELECT count(*) FROM case_labels WHERE label_id = id), severity "
                "FROM labels WHERE listed ORDER BY severity DESC, key"
            )
            return [ListedLabel(*row) for row in rows]

    def names(self) -> list[str]:
        return [label.name for label in self.all()]

    def add(self, name: str) -> None:
        with self._catalogue.write() as db:
            label_id(db, _one_label(name), listed=True)

    def rename(self, old: str, new: str) -> None:
        """Everywhere. If `new` is already a label, the two become one."""
        new = _one_label(new)
        with self._catalogue.write() as db:
            _require_label(db, old)
            rename_label(db, old, new)
            mark_archive_changed(db)

    def remove(self, name: str) -> None:
        """Only a label that no case or outline has. Paths and views that have it keep it."""
        with self._catalogue.write() as db:
            _require_label(db, name)
            if not unlist_unused(db, label_key(name)):
                raise LibraryError(f"{name} is still in use. Merge it into another label instead.")

    def severities(self) -> dict[str, int]:
        """Of the labels that have one."""
        return {label.name: label.severity for label in self.all() if label.severity is not None}

    def set_severity(self, name: str, severity: int | None) -> None:
        """Higher is more severe, and labels may be equally so."""
        with self._catalogue.write() as db:
            values = (severity, _require_label(db, name))
            db.execute("UPDATE labels SET severity = ?, listed = 1 WHERE id = ?", values)

    def revision(self) -> int:
        """Changes with each renaming, and with its undoing."""
        with self._catalogue.read() as db:
            return label_revision(db)

    def renamed(self, names: Iterable[str], since_revision: int) -> tuple[str, ...]:
        """What each is called now. After a merge, two may have one name."""
        with self._catalogue.read() as db:
            return tuple(map(Renames(db, since_revision).present, names))


def _one_label(text: str) -> str:
    if len(names := split_labels(text)) != 1:
        raise LibraryError("A label needs a name, with no ; or | in it.")
    return names[0]


def _require_label(db: sqlite3.Connection, name: str) -> int:
    row = db.execute("SELECT id FROM labels WHERE key = ?", (label_key(name),)).fetchone()
    if row is None:
        raise LibraryError(f"The library has no label {name}.")
    return row[0]
