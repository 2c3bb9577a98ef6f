"""The reader's notes and draft reports, kept apart for each case, in the user's own folder."""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from napari_shir.library import Library
from napari_shir.library.cases.case_list import slides_of
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.user_files import user_folder, write_privately

_RETRY_S = 2.0


@dataclass(frozen=True)
class Page:
    """Whose notes: a case's, those of a slide that has no case, or (with neither) nobody's."""

    library: Path
    reader: str = ""
    case_id: str | None = None
    fingerprint: str | None = None
    is_report: bool = False  # a draft of the case's report

    @property
    def case(self) -> tuple[Path, str] | None:
        """Its library and id."""
        return (self.library, self.case_id) if self.case_id else None

    @property
    def is_loose(self) -> bool:
        return not (self.case or self.fingerprint)


@dataclass(frozen=True)
class _Note:
    """What one file holds."""

    version: Literal[1]
    page: Page
    text: str
    slides: tuple[str, ...]  # fingerprints: a removed case's id may go to another patient


_NOTE = TypeAdapter(_Note)


class Notebook:
    """A note lasts until it is cleared, or its case is removed."""

    def __init__(self, lane: Lane) -> None:
        self.problem: str | None = None  # why some notes are not in the folder
        self._lane, self._folder = lane, user_folder("notes")
        self._notes: dict[Page, _Note] = {}
        self._slides: dict[Page, tuple[str, ...]] = {}  # of the pages that have been turned to
        self._unwritten: dict[Page, _Note | None] = {}
        self._editing, self._writing = threading.Lock(), threading.Lock()
        self._next_try_s = 0.0
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValidationError):  # a later version's is left for that version
                note = _NOTE.validate_json(file.read_bytes())
                self._notes[note.page] = note

    def page_of(self, root: Path, reading: Reading, is_report: bool = False) -> Page:
        """A slide that has joined a case brings its notes along."""
        slide = reading.slide
        page = own = Page(root, reading.reader, None, slide.fingerprint, is_report)
        if slide.case_id is not None:
            page = replace(own, case_id=slide.case_id, fingerprint=None)
        self._slides[page] = slides = reading.fingerprints
        if (note := self._notes.get(page)) and set(note.slides).isdisjoint(slides):
            self.write(page, "")
        if page != own:
            self.move(own, page)
        return page

    def read(self, page: Page) -> str:
        return self._notes[page].text if page in self._notes else ""

    def write(self, page: Page, text: str) -> None:
        if text != self.read(page):
            self._notes[page] = note = _Note(1, page, text, self._slides.get(page, ()))
            self._file(page, note if text.strip() else None)

    def append(self, page: Page, text: str) -> None:
        if text.strip():
            self.write(page, f"{self.read(page).rstrip()}\n\n{text}".lstrip())

    def move(self, source: Page, target: Page) -> None:
        self.append(target, self.read(source))
        self.write(source, "")

    def drop_file(self, page: Page) -> None:
        """The library has the text now. It stays in its box for as long as the dock is open."""
        self._file(page, None)

    def drop_removed(self, library: Library, lane: Lane) -> None:
        """Forget the notes on this library's cases and slides that have been removed."""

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
            lane.submit(lambda: list(filter(is_removed, notes)), drop, lambda error: None)

    def tick(self, now_s: float) -> None:
        if self.problem and now_s >= self._next_try_s and not self._lane.busy:
            self._next_try_s = now_s + _RETRY_S
            self._lane.submit(self.secure)

    def secure(self) -> str | None:
        """Bring the folder up to date. If that cannot be done, it says why."""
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
        self._lane.submit(self.secure, only_if_newest=True)
