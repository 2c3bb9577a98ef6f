"""What the windows of a case, the labels and the history read and write. It knows no Qt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari_shir.errors import ShirError
from napari_shir.library import Case, Library, SlideRecord
from napari_shir.library.cases.case_list import CaseKey, has_case, slides_of
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.library.history.changes import Change
from napari_shir.library.history.store import HistoryEntry, Undone
from napari_shir.library.labels.label_list import ListedLabel
from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.background import Event, Evented, ignore
from napari_shir.viewer.models import CurrentLibrary, CurrentReading, Notices, SaveQueue
from napari_shir.wording import counted

ResultHandler = Callable[[Any], object]
_MOST_ENTRIES, _MOST_CHANGES, _KEPT_NAMED = 500, 1_000, 3


class LibraryEditor(Evented):
    """Keeps what one window shows up to date while it is open, and makes that window's changes.

    A subclass overrides `_read`, and passes each of its changes to `_change`.
    """

    def __init__(
        self, notices: Notices, saves: SaveQueue, library: CurrentLibrary, reading: CurrentReading
    ) -> None:
        self.contents: Any = None  # what `_read` last returned, while it is open
        self.message, self.is_error = "", False
        self.loaded = Event()
        self.gone = Event()  # what it showed has been removed, or its library is being closed
        self._notices, self._library, self._reading = notices, library, reading
        self._queue, self._is_open, self._task = saves.new_edit_queue(), False, ""
        library.edited.connect(self._reload)
        library.closing.connect(self.gone.emit)

    def open(self, task: str = "") -> None:
        """Start to follow the library. `task` is the message whenever there is no other."""
        self._is_open, self._task, self.message, self.is_error = True, task, task, False
        self._reload()

    def close(self) -> None:
        """Stop following the library. Changes that are under way are still made."""
        self._is_open, self.contents = False, None
        self._queue.drop_latest()

    def _read(self, library: Library) -> Any:
        """Read the contents, off the Qt thread. Return None if they have been removed."""
        raise NotImplementedError

    def _change(self, act: Callable[[Library], Any], on_done: ResultHandler = ignore) -> None:
        def done(result: object) -> None:
            self.message, self.is_error = self._task, False
            on_done(result)
            self._library.refresh()

        def refuse(error: ShirError) -> None:
            if self._is_open:
                self.message, self.is_error = str(error), True
            else:
                self._notices.warn(error)

        if library := self._library.library:
            self._queue.submit(partial(act, library), done, refuse)

    def _reload(self) -> None:
        def take(contents: Any) -> None:
            self.contents = contents
            self.notify()  # also if they are equal, since the window may be waiting for them
            (self.gone if contents is None else self.loaded).emit()

        if self._is_open and (library := self._library.library):
            self._queue.submit_latest(partial(self._read, library), take)


@dataclass(frozen=True)
class Removal:
    """Something to remove from the library, with the question to ask first."""

    question: str
    act: Callable[[Library], None]
    slide_ids: frozenset[int] = frozenset()  # that go


@dataclass(frozen=True)
class CaseDetails:
    """A case with its slides and paths, each by id."""

    case: Case | None  # None for a slide that belongs to no case
    slides: dict[int, SlideRecord]
    paths: dict[int, BrowsingPath]
    outline_counts: dict[int, int]  # by slide
    label_names: list[str]  # all of the library's

    def case_removal(self) -> Removal:
        """Describe the removal of the whole case."""
        case = self.case
        assert case, "a slide of no case is offered only its own removal"
        parts = [counted(len(self.slides), "slide"), counted(len(self.paths), "route")]
        parts.append(counted(sum(self.outline_counts.values()), "outline"))
        *others, last = parts + ["its report"] * case.has_report
        return Removal(
            f"Remove case {case.case_id} from the library?\n\nWith it go {', '.join(others)} and "
            f"{last}. It will never be recommended. The slides' files stay where they are.",
            lambda library: remove_case(library, case.case_id),
            frozenset(self.slides),
        )

    def slide_removal(self, slide_id: int) -> Removal:
        """Describe the removal of one slide."""
        on_it = [[view.slide_id == slide_id for view in x.views] for x in self.paths.values()]
        outlines = counted(self.outline_counts.get(slide_id, 0), "outline")
        views, paths = counted(sum(map(sum, on_it)), "view"), counted(sum(map(all, on_it)), "route")
        return Removal(
            f"Remove {self.slides[slide_id].path.name} from the library?\n\nWith it go {outlines}, "
            f"{views} on it and {paths} with no other view. Its file stays where it is.",
            lambda library: remove_slide(library, slide_id),
            frozenset({slide_id}),
        )

    def path_removal(self, path_id: int) -> Removal:
        """Describe the removal of one path."""
        path = self.paths[path_id]
        views = counted(len(path.views), "view")
        if path.origin is Origin.PROPOSED:
            question = (
                f"Remove the automatic route, with its {views}?\n\nThe case's tissue is still "
                "searched, but it is trained on only through a diagnostic reading."
            )
        else:
            question = (
                f"Remove the route of {path.reader or 'an unnamed reader'}?\n\nWith it go its "
                f"{views} and their notes, its diagnosis, and its logs."
            )
        return Removal(question, lambda library: remove_path(library, path_id))


class CaseEditor(LibraryEditor):
    """Reads the `CaseDetails` of the case at `key`, saves its labels, and removes its parts."""

    key: CaseKey = ""

    def save_labels(self, case_id: str, labels: tuple[str, ...]) -> None:
        """Replace a case's labels."""

        def done(_result: object) -> None:
            self.message = "Saved." + " With no label, this case is not recommended." * (not labels)

        self._change(lambda library: library.set_case_labels(case_id, labels), done)

    def remove(self, removal: Removal) -> None:
        """Carry out a removal that the user has confirmed."""
        reading = self._reading.reading
        if reading is None or reading.slide.id in removal.slide_ids:
            self._reading.close_slide()
        self._change(removal.act)

    def _read(self, library: Library) -> CaseDetails | None:
        slides = slides_of(library, key := self.key)
        if isinstance(key, str) and has_case(library, key):
            case, paths = library.case(key), library.paths.of_case(key)
        elif isinstance(key, int) and slides:
            case, paths = None, library.paths.of_slide(slides[0])
        else:
            return None
        return CaseDetails(
            case,
            {slide.id: slide for slide in slides},
            {path.id: path for path in paths},
            library.outlines.counts(slide.id for slide in slides),
            library.label_list.names(),
        )


class LabelsEditor(LibraryEditor):
    """Edits the library's list of labels."""

    def add(self, name: str, on_done: ResultHandler) -> None:
        """Add a label."""
        self._change(lambda library: library.label_list.add(name), on_done)

    def rename(self, old: str, new: str, on_done: ResultHandler) -> None:
        """Rename a label, or merge it into the one that has the new name."""
        self._change(lambda library: library.label_list.rename(old, new), on_done)

    def remove(self, name: str) -> None:
        """Remove a label. The library refuses one that is in use."""
        self._change(lambda library: library.label_list.remove(name))

    def set_severity(self, name: str, severity: int | None) -> None:
        """Set or clear a label's severity."""
        self._change(lambda library: library.label_list.set_severity(name, severity))

    def _read(self, library: Library) -> list[ListedLabel]:
        return library.label_list.all()


@dataclass(frozen=True)
class ShownHistory:
    """The newest entries of the history, by id, with the first changes of the chosen one."""

    entries: dict[int, HistoryEntry]
    chosen: HistoryEntry | None
    changes: list[Change]


class HistoryEditor(LibraryEditor):
    """Reads the history and undoes its entries. It opens on the newest that can be undone."""

    _chosen_id: int | None = None

    def choose(self, entry_id: int | None) -> None:
        """Read the changes of this entry."""
        self._chosen_id = entry_id
        self._reload()

    def undo(self, entry_id: int) -> None:
        """Put back what an entry replaced."""
        self._change(lambda library: library.history.undo(entry_id), self._tell_undone)

    def close(self) -> None:
        """Also forget the choice."""
        self._chosen_id = None
        super().close()

    def _read(self, library: Library) -> ShownHistory:
        entries = {entry.id: entry for entry in library.history.entries(_MOST_ENTRIES)}
        newest = next((entry for entry in entries.values() if not entry.undone), None)
        shown = (contents := self.contents) and contents.chosen  # it stays once it is undone
        chosen = entries.get(self._chosen_id or (shown.id if shown else 0), newest)
        changes = library.history.changes(chosen.id, _MOST_CHANGES) if chosen else []
        return ShownHistory(entries, chosen, changes)

    def _tell_undone(self, undone: Undone) -> None:
        self.message = f"Undid change {undone.entry.id}."
        if kept := undone.kept:
            named = "; ".join(change.title for change in kept[:_KEPT_NAMED])
            named += " and more" * (len(kept) > _KEPT_NAMED)
            reason = "because they were read or changed since"
            self.message += f" Kept {len(kept):,} as they are, {reason}: {named}."
