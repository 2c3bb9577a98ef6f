"""Store a log as camera samples, with the views that the dwell rule finds in them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from napari_shir.errors import LibraryError, TableError
from napari_shir.exchange.document import ExchangeResult, Rule
from napari_shir.exchange.logs.columns import LogLayout
from napari_shir.exchange.logs.table import Track
from napari_shir.exchange.selection import find_listed_slide
from napari_shir.library import Library, SlideRecord, is_encodable_stain
from napari_shir.library.catalogue import path_rows
from napari_shir.library.catalogue.database import mark_archive_changed
from napari_shir.library.catalogue.slide_rows import save_slide
from napari_shir.library.importing.batch import ImportBatch
from napari_shir.library.journal import extend_journal
from napari_shir.paths import BrowsingPath, Journal, Origin, Purpose, View
from napari_shir.paths.dwell import CameraSample, derive_views
from napari_shir.progress import Progress
from napari_shir.slides import SlideFile, describe_slide, magnification
from napari_shir.slides.identity import by_sample
from napari_shir.wording import counted

_UNLISTED = 0  # a slide's id until the library has it
_SAMPLES_AT_ONCE = 10_000


@dataclass(frozen=True)
class LogOptions:
    """What another viewer's log does not say about itself.

    Args:
        slide: The slide that was read, as a file or the name of one in the library.
        mpp: The µm/px of a slide that is new to the library and states none.
        reader: The reader's name, in place of any in the log.
        purpose: Why the slide was read. By default, teaching, which is not searched or trained on.
        diagnosis: The reader's diagnosis.
        rule: How camera samples become views.
        layout: How to read the log's columns.
    """

    slide: str | Path | None = None
    mpp: float | None = None
    reader: str = ""
    purpose: Purpose | None = None
    diagnosis: Sequence[str] = ()
    rule: Rule = field(default_factory=Rule)
    layout: LogLayout = field(default_factory=LogLayout)


class _Sitting(NamedTuple):
    """One track of a log, with the views that were found in it."""

    track: Track
    views: Sequence[View]


def store_tracks(
    root: Path, file: Path, tracks: list[Track], options: LogOptions, progress: Progress
) -> ExchangeResult:
    """Add a path for each track that has a view, or update one that was imported before."""
    slide = _logged_slide(root, file, options)
    readers = {track.reader for track in tracks}
    if len(readers) > 1 and (options.reader or options.diagnosis):
        raise TableError(
            f"{file} has {len(readers)} readers, so --reader and --diagnosis cannot apply to it."
        )
    sittings = []
    for done, track in enumerate(tracks, 1):
        _require_on_slide(file, track, slide)
        views = derive_views(_camera(track, slide), options.rule.dwell_rule())
        sittings.append(_Sitting(track, views))
        progress("Finding views", done, len(tracks))
    if not (viewed := [sitting for sitting in sittings if sitting.views]):
        why = _why_no_view(sittings[0].track, slide, options)
        raise TableError(f"{file} has no view, so nothing was added. {why}")

    library = Library(root)
    added, revised, differing = [], 0, 0
    with library.catalogue.write() as db:
        record = slide if isinstance(slide, SlideRecord) else save_slide(db, slide)
        batch = ImportBatch(db)
        for sitting in viewed:
            if stored := path_rows.find_path(db, uid := _uid(slide, sitting.track)):
                revised += batch.revise_path(
                    stored, options.reader, options.purpose, options.diagnosis
                )
                differing += [v.rect for v in stored.views] != [v.rect for v in sitting.views]
            else:
                added.append(_add_path(batch, uid, sitting, record, options))
        batch.record(file)
        if added or revised:
            mark_archive_changed(db)

    notes = list(map(str, batch.renames.applied))
    if known := len(viewed) - len(added):
        change = " Its reader, purpose or diagnosis is now as given." if revised else ""
        notes.append(f"Already in the library: {counted(known, 'path')}.{change}")
    if differing:
        notes.append(
            f"This rule finds other views for {counted(differing, 'path')}, but the stored views "
            "stay. To replace them, remove the path and import the log again."
        )
    if empty := len(sittings) - len(viewed):
        notes.append(f"Left out: {counted(empty, 'sitting')} with no view.")
    if added:
        notes += _warnings(library, record, added, options)
    views_added = sum(len(path.views) for path in added)
    what = f"{counted(len(added), 'path')}, {counted(views_added, 'view')}" if added else "nothing"
    return ExchangeResult(f"Added {what}.", len(added), views_added, tuple(notes))


def _logged_slide(root: Path, file: Path, options: LogOptions) -> SlideFile:
    if not options.slide:
        raise TableError(f"{file} is a log, which does not name its slide. Give it with --slide.")
    known = {s.fingerprint: s for s in (Library(root).slides() if Library.exists(root) else ())}
    slide = find_listed_slide(list(known.values()), options.slide) or describe_slide(
        options.slide, None, by_sample(known.values()), options.mpp
    )
    if (record := known.get(slide.fingerprint)) and not is_encodable_stain(record.stain):
        raise LibraryError(f"{record.path} is {record.stain}. Only H&E joins a path.")
    return record or slide


def _camera(track: Track, slide: SlideFile, slide_id: int = _UNLISTED) -> Iterator[CameraSample]:
    """Make samples of frames as the viewer does: clipped to the slide, and only on change."""
    start_s, count, bounds = track.frames.first.time_s, len(track.frames), slide.bounds
    before = None
    for number, frame in enumerate(track.frames, 1):
        power = frame.magnification or (
            frame.downsample and round(magnification(frame.downsample * slide.mpp), 3)
        )
        rect = slide.geometry.shown_rect(frame.rect).intersection(bounds)
        shown = (rect, power) if rect else None
        if shown != before or number in (1, count):
            view = View.of(slide_id, rect, power) if rect else None
            yield CameraSample(round(frame.time_s - start_s, 6), view, at=frame.at)
        before = shown


def _require_on_slide(file: Path, track: Track, slide: SlideFile) -> None:
    stored = slide.stored_bounds  # other viewers count in the file's own pixels
    if 2 * sum(not f.rect.intersection(stored) for f in track.frames) > len(track.frames):
        raise TableError(
            f"Most of {file} lies outside {slide.path.name}, which is {stored.width:,} × "
            f"{stored.height:,} px. Check that it is this slide's log, in full-resolution pixels."
        )


def _why_no_view(track: Track, slide: SlideFile, options: LogOptions) -> str:
    rule, camera = options.rule, _camera(track, slide)
    if derive_views(camera, rule.model_copy(update={"min_magnification": 0}).dwell_rule()):
        return (
            f"The camera rests only below {rule.min_magnification:g}×. To take such views, lower "
            "--min-magnification."
        )
    length_s = round(track.frames.last.time_s - track.frames.first.time_s, 6)
    return (
        f"In its {length_s:g} s the camera never rests for {rule.dwell_s:g} s. Check "
        "--time-unit, or lower --dwell."
    )


def _uid(slide: SlideFile, track: Track) -> str:
    """Derive a path's uid from its content, so a log is recognised under any name or format."""
    digest, start_s = hashlib.sha256(slide.fingerprint.encode()), track.frames.first.time_s
    for frame in track.frames:
        rect, time_ms = frame.rect, round((frame.time_s - start_s) * 1000)
        digest.update(f";{time_ms},{rect.x},{rect.y},{rect.width},{rect.height}".encode())
    return digest.hexdigest()[:32]


def _add_path(
    batch: ImportBatch, uid: str, sitting: _Sitting, slide: SlideRecord, options: LogOptions
) -> BrowsingPath:
    track, views = sitting
    path = BrowsingPath(
        id=0,
        case_id=slide.case_id,
        origin=Origin.IMPORTED,
        purpose=options.purpose or Purpose.TEACHING,
        reader=options.reader or track.reader,
        finished_at=track.frames.last.at or datetime.now(UTC),
        diagnosis=tuple(options.diagnosis),
        views=tuple(replace(view, slide_id=slide.id) for view in views),
        uid=uid,
    )
    path_id, camera = batch.add_path(path, Journal()), _camera(track, slide, slide.id)
    while samples := tuple(islice(camera, _SAMPLES_AT_ONCE)):
        extend_journal(batch.db, path_id, Journal(samples))
    if any(frame.magnification for frame in track.frames):
        path_rows.mark_magnification_stated(batch.db, path_id)
    return path


def _warnings(
    library: Library, slide: SlideRecord, added: list[BrowsingPath], options: LogOptions
) -> list[str]:
    notes = []
    if not (slide.case_id and library.case(slide.case_id).labels):
        notes.append("The slide is in no diagnosed case, so it is not searched or trained on yet.")
    if options.purpose is None:
        notes.append(
            "Kept for teaching: stored, but not searched or trained on. If this was a diagnostic "
            "reading, import it again with --purpose diagnostic."
        )
    if any(view.magnification is None for path in added for view in path.views):
        notes.append(
            "The log has no zoom, so its views have no magnification"
            f"{', and --min-magnification left none out' * bool(options.rule.min_magnification)}. "
            "To give them one, remove the path and import the log again with --screen-width."
        )
    return notes
