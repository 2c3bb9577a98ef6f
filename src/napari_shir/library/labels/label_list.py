"""Keep the library's list of labels: add, rank, rename and merge them, and undo a renaming."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.database import Catalogue, mark_archive_changed
from napari_shir.library.history import changes
from napari_shir.library.history.changes import ChangedField, HistoryKind, HistoryRecord
from napari_shir.library.labels import names
from napari_shir.library.labels.names import label_key, label_keys
from napari_shir.paths import View

VIEW_PLACE = "printf('%d,%d,%d,%d', x, y, views.width, views.height)"
_CASE_OF_PATH = """SELECT case_id FROM views JOIN slides ON slides.id = slide_id
    WHERE path_id = ? ORDER BY views.id LIMIT 1"""


@dataclass(frozen=True)
class ListedLabel:
    """A label on the library's list, with its number of cases."""

    name: str
    cases: int
    severity: int | None  # higher is more severe; None until the user has set it


class LabelList:
    """Edits the labels that the library offers to every reader. It is `Library.label_list`.

    A label that a reader has only typed as their own diagnosis is not on the list.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def all(self) -> list[ListedLabel]:
        """List the labels, the most severe first and then by name."""
        query = """SELECT name, (SELECT count(*) FROM case_labels WHERE label_id = id), severity
            FROM labels WHERE listed ORDER BY severity DESC, key"""
        return [ListedLabel(*row) for row in self._catalogue.rows(query)]

    def names(self) -> list[str]:
        """List the labels' names, in the order of `all`."""
        return [label.name for label in self.all()]

    def add(self, name: str) -> None:
        """Put a label on the list."""
        with self._catalogue.write() as db:
            names.label_id(db, _one_label(name), listed=True)

    def rename(self, old: str, new: str) -> None:
        """Rename a label everywhere. If `new` is already a label, the two are merged."""
        new = _one_label(new)
        with self._catalogue.write() as db:
            _rename_label(db, old, new)
            mark_archive_changed(db)

    def remove(self, name: str) -> None:
        """Take a label that no case or outline has off the list. Paths and views keep it."""
        with self._catalogue.write() as db:
            _require_label(db, name)
            if not names.unlist_unused(db, label_key(name)):
                raise LibraryError(f"{name} is still in use. Merge it into another label instead.")

    def severities(self) -> dict[str, int]:
        """Return the severity of each label that has one."""
        return {label.name: label.severity for label in self.all() if label.severity is not None}

    def set_severity(self, name: str, severity: int | None) -> None:
        """Set or clear a label's severity. Higher is more severe, and labels may tie."""
        with self._catalogue.write() as db:
            values = (severity, _require_label(db, name)["id"])
            db.execute("UPDATE labels SET severity = ?, listed = 1 WHERE id = ?", values)

    def revision(self) -> int:
        """Return a number that changes whenever a label is renamed or that is undone."""
        return self._catalogue.load(names.label_revision)

    def renamed(self, labels: Iterable[str], since_revision: int) -> tuple[str, ...]:
        """Return what each of these labels is called now. After a merge, two may have one name."""
        with self._catalogue.read() as db:
            return tuple(map(names.Renames(db, since_revision).current_name, labels))


def _one_label(text: str) -> str:
    if len(found := names.split_labels(text)) != 1:
        raise LibraryError("A label needs a name, with no ; or | in it.")
    return found[0]


def _require_label(db: sqlite3.Connection, name: str) -> sqlite3.Row:
    if (row := _find_label(db, name)) is None:
        raise LibraryError(f"The library has no label {name}.")
    return row


@dataclass(frozen=True)
class Renaming:
    """What the history stores about a label that was renamed or merged."""

    old: str
    new: str
    severity: int | None
    was_listed: bool
    new_was_listed: bool


def _rename_label(db: sqlite3.Connection, old: str, new: str) -> None:
    """Rename the label `old`, or merge it into `new` if that is another label."""
    source, target = _require_label(db, old), _find_label(db, new)
    if target and target["id"] == source["id"]:
        target = None
    new_was_listed = bool(target and target["listed"])
    if (new := target["name"] if target and new_was_listed else new) == source["name"]:
        return
    was = Renaming(source["name"], new, source["severity"], bool(source["listed"]), new_was_listed)
    kind, records = HistoryKind.RENAME, []
    if target:
        kind, records = HistoryKind.MERGE, _merged_records(db, source["id"], was)
        _merge_rows(db, source["id"], target["id"])
    if not new_was_listed:
        db.execute(
            "UPDATE labels SET name = ?, key = ?, severity = ?, listed = 1 WHERE id = ?",
            (new, label_key(new), was.severity, (target or source)["id"]),
        )
    db.execute("INSERT INTO label_renames (old_key, new_name) VALUES (?, ?)", (label_key(old), new))
    changes.record_entry(db, kind, records, **asdict(was))


def restore_label(db: sqlite3.Connection, entry: sqlite3.Row) -> None:
    """Bring back the label that this entry of the history renamed or merged into another."""
    was, revision = renaming_of(entry), entry["label_revision"]
    _require_last_renaming(db, entry["id"], was)
    old, new = _find_label(db, was.old), _find_label(db, was.new)
    if entry["kind"] == HistoryKind.MERGE:
        restored = names.label_id(db, was.old, listed=was.was_listed)
        query = "UPDATE labels SET severity = coalesce(severity, ?) WHERE id = ?"
        db.execute(query, (was.severity, restored))
    elif new:
        if old and old["id"] != new["id"]:
            if _has_cases(db, old["id"]):
                raise LibraryError(
                    f"{was.old} has become a label again. Rename it first, or merge {was.new} "
                    "into it."
                )
            _merge_rows(db, old["id"], new["id"])
        db.execute(
            "UPDATE labels SET name = ?, key = ?, listed = listed AND ? WHERE id = ?",
            (was.old, label_key(was.old), was.was_listed or _has_cases(db, new["id"]), new["id"]),
        )
    if not was.new_was_listed:  # a model that was trained meanwhile knows it by its new name
        query = "INSERT INTO label_renames (old_key, new_name, undoes) VALUES (?, ?, ?)"
        db.execute(query, (label_key(was.new), was.old, revision))
    db.execute("DELETE FROM label_renames WHERE id = ?", (revision,))


def unlist_new_name(db: sqlite3.Connection, entry: sqlite3.Row) -> None:
    """After undoing a merge, take its target off the list if only the merge had put it there."""
    if not (was := renaming_of(entry)).new_was_listed:
        names.unlist_unused(db, label_key(was.new))


def view_place(view: View) -> str:
    """Write a view's rectangle as the SQL expression `VIEW_PLACE` does."""
    return f"{view.x},{view.y},{view.width},{view.height}"


def renaming_of(entry: sqlite3.Row) -> Renaming:
    """Read the details of a history entry that renamed or merged a label."""
    return Renaming(**json.loads(entry["details"]))


def _require_last_renaming(db: sqlite3.Connection, entry_id: int, was: Renaming) -> None:
    query = """SELECT * FROM history WHERE id > ? AND kind IN (?, ?) AND undone_at IS NULL
        ORDER BY id DESC"""
    for later in db.execute(query, (entry_id, HistoryKind.RENAME, HistoryKind.MERGE)):
        other = renaming_of(later)
        taken = [other.old] if other.new_was_listed else [other.old, other.new]
        if label_keys(taken) & label_keys([was.old, was.new]):
            raise LibraryError(
                f"{other.old} has since become {other.new}. Undo that first: it is change "
                f"{later['id']} in the history."
            )


def _find_label(db: sqlite3.Connection, name: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM labels WHERE key = ?", (label_key(name),)).fetchone()


def _has_cases(db: sqlite3.Connection, label: int) -> bool:
    return bool(db.execute("SELECT 1 FROM case_labels WHERE label_id = ?", (label,)).fetchone())


def _merge_rows(db: sqlite3.Connection, source: int, target: int) -> None:
    for table in names.LABELLED_TABLES:
        merge = f"UPDATE OR REPLACE {table} SET label_id = ? WHERE label_id = ?"
        db.execute(merge, (target, source))
    db.execute("DELETE FROM labels WHERE id = ?", (source,))


def _merged_records(db: sqlite3.Connection, source: int, was: Renaming) -> list[HistoryRecord]:
    """Record how a merge changes each case, path, view and outline that has the label."""

    def labelled(owner: names.Owner) -> list[tuple[str | int, list[str], list[str]]]:
        chosen = f"SELECT {owner}_id FROM {owner}_labels WHERE label_id = ?"
        return [
            (key, list(own), names.distinct_labels(was.new if n == was.old else n for n in own))
            for key, own in names.labels_by_owner(db, owner, chosen, source).items()
        ]

    records = []
    for key, old, new in labelled("case"):
        records.append(HistoryRecord(str(key), ChangedField.LABEL, old, new))
    for key, old, new in labelled("path"):
        (case_id,) = db.execute(_CASE_OF_PATH, (key,)).fetchone()
        field, item = ChangedField.DIAGNOSIS, f"path {key}"
        records.append(HistoryRecord(case_id, field, old, new, item, path_id=int(key)))
    # A view is known by its place, and an outline by its shape: their ids do not last.
    old, new = [was.old], [was.new]
    on_slides = "FROM {} JOIN slides ON slides.id = slide_id WHERE label_id = ?"
    views = f"SELECT case_id, fingerprint, path_id, {VIEW_PLACE} {on_slides.format('views')}"
    for case_id, fingerprint, path_id, place in db.execute(views, (source,)):
        field, item = ChangedField.VIEW_LABEL, f"path {path_id}"
        records.append(HistoryRecord(case_id, field, old, new, item, place, fingerprint, path_id))
    outlines = f"SELECT case_id, fingerprint, polygon {on_slides.format('outlines')}"
    for case_id, fingerprint, polygon in db.execute(outlines, (source,)):
        field, shape = ChangedField.OUTLINE_LABEL, changes.digest(polygon)
        records.append(HistoryRecord(case_id, field, old, new, "", shape, fingerprint))
    return records
