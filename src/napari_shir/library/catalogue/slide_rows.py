"""The catalogue's rows for slides."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from napari_shir.errors import LibraryError
from napari_shir.library.catalogue.coordinates import move_coordinates
from napari_shir.library.catalogue.database import Catalogue, library_root, mark_archive_changed
from napari_shir.library.catalogue.locations import candidate_paths, location_of, slide_ids_at
from napari_shir.library.catalogue.path_rows import IS_GLANCE
from napari_shir.library.importing.patients.names import PatientBasis, name_hint
from napari_shir.library.records import DEFAULT_STAIN, OTHER_STAIN, SlideRecord, is_encodable_stain
from napari_shir.slides import FeatureFile, FeatureKind, SlideFile
from napari_shir.slides.features.file import Placement
from napari_shir.slides.geometry import AS_STORED, Geometry
from napari_shir.slides.identity import content_key, holds_slide

_REVISION_COLUMNS = "width, height, geometry, revision"

_SLIDES = """SELECT case_id, id, stain,
    fingerprint, mpp, json_extract(features, '$.fingerprint'), revision
    FROM slides WHERE case_id IN (SELECT value FROM json_each(?)) AND NOT replaced"""
# The cases' features are all of one kind. From the newest, the query meets few replaced slides.
FEATURE_KIND = """SELECT json_extract(features, '$.encoder', '$.channels') FROM slides
    WHERE features IS NOT NULL AND +case_id IS NOT NULL AND NOT replaced ORDER BY id DESC LIMIT 1"""


def select_slides(db: sqlite3.Connection, where: str = "1", *values: object) -> list[SlideRecord]:
    """Load the slides that meet an SQL condition, in the order of their ids."""
    root = library_root(db)
    rows = db.execute(
        "SELECT location, fingerprint, width, height, mpp, id, stain, case_id, replaced, features, "
        f"geometry, revision FROM slides WHERE {where} ORDER BY id",
        values,
    )
    return [
        SlideRecord(
            locate(place, root, key),
            key,
            width,
            height,
            mpp,
            number,
            stain,
            case,
            bool(old),
            features=_feature_file(features, root) if features else None,
            geometry=Geometry(*json.loads(turn)) if turn else AS_STORED,
            revision=rev,
        )
        for place, key, width, height, mpp, number, stain, case, old, features, turn, rev in rows
    ]


def set_features(db: sqlite3.Connection, slide_id: int, features: FeatureFile | None) -> None:
    """Give a slide its file of features, or take that away."""
    stored = stored_features(db, features)
    db.execute("UPDATE slides SET features = ? WHERE id = ?", (stored, slide_id))


def stored_features(db: sqlite3.Connection, features: FeatureFile | None) -> str | None:
    """Describe a file of features as the JSON of the column `features`."""
    if features is None:
        return None
    stated = vars(features) | features.kind._asdict()
    stated["location"] = location_of(stated.pop("path"), library_root(db))
    del stated["kind"]
    return json.dumps(stated)


def _feature_file(stored: str, root: Path) -> FeatureFile:
    stated = json.loads(stored)
    path = locate(stated.pop("location"), root, stated["fingerprint"])
    kind = FeatureKind(stated.pop("encoder"), stated.pop("channels"))
    return FeatureFile(path, kind=kind, placement=Placement(*stated.pop("placement")), **stated)


def feature_kind(db: sqlite3.Connection) -> FeatureKind | None:
    """Return the kind of the features that the cases have, or None if pixels are compared."""
    found = db.execute(FEATURE_KIND).fetchone()
    return FeatureKind(*json.loads(found[0])) if found else None


def slide_with_features(db: sqlite3.Connection, fingerprint: str) -> SlideRecord | None:
    """Load the slide whose file of features has this fingerprint, unless it has been replaced."""
    query = "features IS NOT NULL AND json_extract(features, '$.fingerprint') = ? AND NOT replaced"
    found = select_slides(db, query, fingerprint)
    return max(found, key=lambda slide: slide.case_id is not None, default=None)


def feature_locations(db: sqlite3.Connection) -> dict[int, str]:
    """Return the stored location of each slide's features, by the slide's id."""
    query = "SELECT id, json_extract(features, '$.location') FROM slides WHERE features IS NOT NULL"
    return dict(db.execute(query).fetchall())


def move_features(catalogue: Catalogue, moves: Mapping[int, Path]) -> None:
    """Record where the features of the slides with these ids are now, in one transaction."""
    query = """UPDATE slides SET features = json_set(features, '$.location', :place),
        location = iif(json_extract(features, '$.fingerprint') = fingerprint, :place, location)
        WHERE id = :id"""
    with catalogue.write() as db:
        for slide_id, path in moves.items():
            db.execute(query, {"place": location_of(path, library_root(db)), "id": slide_id})
        mark_archive_changed(db)


def needed_slides(db: sqlite3.Connection) -> list[SlideRecord]:
    """Load the slides with a case, a reading or an outline. The others were only opened."""
    needed = f"""case_id IS NOT NULL
        OR EXISTS (SELECT 1 FROM views WHERE slide_id = slides.id AND NOT {IS_GLANCE})
        OR EXISTS (SELECT 1 FROM outlines WHERE slide_id = slides.id)"""
    return select_slides(db, needed)


def slide_locations(db: sqlite3.Connection) -> dict[int, str]:
    """Return each slide's stored location, by its id."""
    return dict(db.execute("SELECT id, location FROM slides").fetchall())


def move_slides(catalogue: Catalogue, moves: Mapping[int, Path]) -> None:
    """Record where the slides with these ids are now, in a transaction of its own."""
    with catalogue.write() as db:
        rows = [(location_of(path, library_root(db)), key) for key, path in moves.items()]
        db.executemany("UPDATE slides SET location = ? WHERE id = ?", rows)
        mark_archive_changed(db)


def slides_at(db: sqlite3.Connection, path: Path, where: str, *values: object) -> list[SlideRecord]:
    """Load the slides listed at this path that meet `where`, whatever the file holds now."""
    ids = slide_ids_at(db, library_root(db), path, where, *values)
    return [require_slide(db, key) for key in ids]


def case_named_like(db: sqlite3.Connection, name: str) -> str | None:
    """Find the first case with a slide that shares this name's barcode or accession number."""
    if (hint := name_hint(name)) is None or hint.basis is PatientBasis.FILE_NAME:
        return None
    rows = db.execute(
        "SELECT location, case_id FROM slides WHERE +case_id IS NOT NULL AND location LIKE ?",
        (f"%{hint.key.rpartition('-')[2]}%",),  # the serial number, which every spelling has
    )
    hints = ((name_hint(location.rpartition("/")[2]), case_id) for location, case_id in rows)
    return next((case_id for own, case_id in hints if own and own.key == hint.key), None)


def find_slide(db: sqlite3.Connection, slide_fingerprint: str) -> SlideRecord | None:
    """Load the slide with this fingerprint, if the library has it."""
    return next(iter(select_slides(db, "fingerprint = ?", slide_fingerprint)), None)


def require_slide(db: sqlite3.Connection, slide_id: int) -> SlideRecord:
    """Load one slide, or raise a `LibraryError` if there is none with this id."""
    if not (found := select_slides(db, "id = ?", slide_id)):
        raise LibraryError(f"The library has no slide {slide_id}. Add it with add_slide.")
    return found[0]


def save_slide(db: sqlite3.Connection, file: SlideFile) -> SlideRecord:
    """Add a slide, or update the location, scale, features and revision of one that is listed.

    A `file` without features leaves the listed slide's as they are.
    """
    known, root = find_slide(db, file.fingerprint), library_root(db)
    if known is None:
        location, stored = location_of(file.path, root), stored_features(db, file.features)
        db.execute(
            "INSERT INTO slides (fingerprint, location, mpp, stain, features, "
            f"{_REVISION_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (file.fingerprint, location, file.mpp, DEFAULT_STAIN, stored, *_revision_cells(file)),
        )
    else:
        known = save_revision(db, known, file)
        path, features = _path_to_keep(known, file), file.features or known.features
        if features and known.features:
            features = replace(features, path=_path_to_keep(known.features, features))
        if (path, file.mpp, features) == (known.path, known.mpp, known.features):
            return known
        query = "UPDATE slides SET location = ?, mpp = ?, features = ? WHERE id = ?"
        db.execute(
            query, (location_of(path, root), file.mpp, stored_features(db, features), known.id)
        )
        mark_archive_changed(db)
    return select_slides(db, "fingerprint = ?", file.fingerprint)[0]


def save_revision(db: sqlite3.Connection, known: SlideRecord, file: SlideFile) -> SlideRecord:
    """Take on a newer revision of a listed slide. What was drawn on it stays on the same tissue."""
    if file.revision <= known.revision:
        return known
    if file.geometry != known.geometry:
        move_coordinates(db, known.id, known.geometry, file.geometry)
    query = f"UPDATE slides SET ({_REVISION_COLUMNS}) = (?, ?, ?, ?) WHERE id = ?"
    db.execute(query, (*_revision_cells(file), known.id))
    mark_archive_changed(db)
    return require_slide(db, known.id)


def _revision_cells(file: SlideFile) -> tuple[int, int, str | None, int]:
    geometry = None if file.geometry == AS_STORED else json.dumps(file.geometry)
    return file.width, file.height, geometry, file.revision


def _path_to_keep(known: SlideFile | FeatureFile, given: SlideFile | FeatureFile) -> Path:
    """Opening a copy, perhaps on a stick, must not point the archive away from the original."""
    is_copy = known.fingerprint == given.fingerprint and known.path != given.path
    return known.path if is_copy and holds_slide(known.path, known.fingerprint) else given.path


def mark_other_stain(db: sqlite3.Connection, slide_id: int) -> None:
    """Record that a slide does not look like H&E, unless a table has settled its stain."""
    query = "UPDATE slides SET stain = ? WHERE id = ? AND stain = ?"
    if db.execute(query, (OTHER_STAIN, slide_id, DEFAULT_STAIN)).rowcount:
        mark_archive_changed(db)


def locate(location: str, root: Path, fingerprint: str) -> Path:
    """Choose the path at which a slide is most likely to be now.

    Nothing is written, so machines that mount one share under different names can all use it.
    """
    beside, *original = candidate_paths(location, root)
    if not original:
        return beside
    if (size := _size(original[0])) is None:  # if both are missing, name the likelier place
        return beside if _size(beside.parent) is not None else original[0]
    if (own_size := _size(beside)) is None:
        return original[0]
    # If the sizes differ, one file is half copied, a rescan, or another slide of the same name.
    return beside if own_size == size or not holds_slide(original[0], fingerprint) else original[0]


def _size(path: Path) -> int | None:
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except OSError:
        return None


def slide_keys(db: sqlite3.Connection, case_ids: Sequence[str]) -> list[tuple[str, int, str]]:
    """List the case, the id and the content key of these cases' H&E slides that are not replaced.

    That is far cheaper than a `SlideRecord`, whose path needs a look at the disk.
    """
    found = db.execute(_SLIDES, [json.dumps(case_ids)])
    found.row_factory = None
    return [(x[0], x[1], content_key(*x[3:])) for x in found if is_encodable_stain(x[2])]


def slides_of_cases(catalogue: Catalogue, case_ids: Sequence[str]) -> list[SlideRecord]:
    """Load all slides of a few cases, whatever their stain."""
    chosen = "case_id IN (SELECT value FROM json_each(?))"
    return catalogue.load(select_slides, chosen, json.dumps(case_ids))
