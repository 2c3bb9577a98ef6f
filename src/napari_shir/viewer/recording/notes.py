"""The reader's notes and draft reports, kept apart for each case, in the user's own folder."""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from napari_shir.library.cases.case_list import slides_of
from napari_shir.viewer.background import Evented, EventLoop, Timer, WorkQueue, ignore
from napari_shir.viewer.background.save_queue import SaveQueue
from napari_shir.viewer.background.unsaved_files import user_folder, write_privately
from napari_shir.viewer.recording.reading import Reading
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading

_RETRY_S = 2.0


@dataclass(frozen=True)
class Page:
    """Whose notes: a case's, those of a slide that has no case, or (with neither) nobody's.

    A note's file is named after this class's `repr`, so renaming it or a field needs a migration.
    """

    library: Path
    reader: str = ""
    case_id: str | None = None
    fingerprint: str | None = None
    is_report: bool = False  # a draft of the case's report

    @property
    def is_loose(self) -> bool:
        """Whether the notes were written with no slide open."""
        return not (self.case_id or self.fingerprint)


@dataclass(frozen=True)
class _Note:
    """What one file holds."""

    version: Literal[1]
    page: Page
    text: str
    slides: tuple[str, ...]  # fingerprints: a removed case's id may go to another patient


_NOTE = TypeAdapter(_Note)


class Notebook(Evented):
    """Holds all of this user's notes. Each lasts until it is cleared, or its case is removed."""

    def __init__(
        self, loop: EventLoop, saves: SaveQueue, library: CurrentLibrary, reading: CurrentReading
    ) -> None:
        self.problem: str | None = None  # why some notes are not in the folder
        self._library, self._folder = library, user_folder("notes")
        self._writes, self._checks = WorkQueue(loop), saves.new_queue(ignore)
        self._retry_timer = Timer(loop, self._write_soon)
        self._notes: dict[Page, _Note] = {}
        self._slides: dict[Page, tuple[str, ...]] = {}  # of the pages that have been turned to
        self._unwritten: dict[Page, _Note | None] = {}
        self._editing, self._writing = threading.Lock(), threading.Lock()
        library.opened.connect(self._drop_removed)
        library.edited.connect(self._drop_removed)
        reading.saved.connect(self._drop_file_if_reported)
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValidationError):  # a later version's is left for that version
                note = _NOTE.validate_json(file.read_bytes())
                self._notes[note.page] = note

    def page_of(self, reading: Reading, is_report: bool = False) -> Page:
        """Return the page of a reading's case. A slide that has joined a case brings its notes."""
        slide = reading.slide
        page = own = Page(reading.library.root, reading.reader, None, slide.fingerprint, is_report)
        if slide.case_id is not None:
            page = replace(own, case_id=slide.case_id, fingerprint=None)
        self._slides[page] = slides = reading.fingerprints
        if (note := self._notes.get(page)) and set(note.slides).isdisjoint(slides):
            self.write(page, "")
        if page != own:
            self.move(own, page)
        return page

    def read(self, page: Page) -> str:
        """Return a page's text."""
        return self._notes[page].text if page in self._notes else ""

    def write(self, page: Page, text: str) -> None:
        """Replace a page's text."""
        if text != self.read(page):
            self._notes[page] = note = _Note(1, page, text, self._slides.get(page, ()))
            self._file(page, note if text.strip() else None)

    def append(self, page: Page, text: str) -> None:
        """Add a paragraph to a page."""
        if text.strip():
            self.write(page, f"{self.read(page).rstrip()}\n\n{text}".lstrip())

    def move(self, source: Page, target: Page) -> None:
        """Add one page's text to another, and clear the first."""
        self.append(target, self.read(source))
        self.write(source, "")

    def secure(self) -> str | None:
        """Bring the folder up to date. If that cannot be done, return why."""
        with self._writing:
            try:
                for page, note in self._unwritten.copy().items():
                    name = hashlib.sha256(repr(page).encode()).hexdigest()[:32]
                    if note:
                        write_privately(self._folder / f"{name}.json", _NOTE.dump_json(note))
                    else:
                        with suppress(FileNotFoundError, NotADirectoryError):
                            (self._folder / f"{name}.json").unlink()
                    with self._editing:
                        if self._unwritten[page] is note:
                            del self._unwritten[page]
                self.problem = None
            except OSError as error:
                self.problem = f"{self._folder} cannot be written ({error.strerror})."
            return self.problem

    def _file(self, page: Page, note: _Note | None) -> None:
        with self._editing:
            self._unwritten[page] = note
        self._write_soon()

    def _write_soon(self) -> None:
        self._writes.submit_latest(self.secure, self._retry_after)

    def _retry_after(self, problem: str | None) -> None:
        if problem:
            self._retry_timer.start(_RETRY_S)

    def _drop_file_if_reported(self, reading: Reading) -> None:
        """Notes that the library has as a report stay in their box only until the dock closes."""
        if reading.conclusion and reading.conclusion.report and reading.case:
            self._file(self.page_of(reading), None)

    def _drop_removed(self) -> None:
        """Forget the notes on the library's cases and slides that have been removed."""
        if (library := self._library.library) is None:
            return

        def is_removed(note: _Note) -> bool:
            if (case_id := note.page.case_id) is None:
                return library.find_slide(note.page.fingerprint or "") is None
            return {s.fingerprint for s in slides_of(library, case_id)}.isdisjoint(note.slides)

        def drop(removed: Iterable[_Note]) -> None:
            for note in removed:
                if (now := self._notes.get(note.page)) and now.slides == note.slides:
                    self.write(note.page, "")

        own = [x for x in self._notes.values() if x.page.library == library.root and x.text]
        if notes := [note for note in own if not note.page.is_loose]:
            self._checks.submit(lambda: list(filter(is_removed, notes)), drop)
