"""What is asked: which tissue, the notes and how much they count, the filter and the order."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from napari_shir.errors import ShirError
from napari_shir.options import Order, SearchOptions
from napari_shir.paths import NO_MARK, View
from napari_shir.reports import read_report
from napari_shir.viewer.background import Event, Evented, EventLoop, Timer, WorkQueue
from napari_shir.viewer.blinding import Disclosure, Reveals
from napari_shir.viewer.recording.notes import Notebook, Page
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide

TYPING_PAUSE_S = 0.6


class Scope(Enum):
    """Which of the reader's tissue is searched by. Each value is its name in the dock."""

    SLIDE = "Whole slide"
    PATH = "My route"
    VIEW = "This view"
    STARS = "My starred views"


class SearchQuery(Evented):
    """The reader's side of a search. The notes follow the slide's case."""

    def __init__(
        self,
        loop: EventLoop,
        library: CurrentLibrary,
        slide: CurrentSlide,
        reading: CurrentReading,
        disclosure: Disclosure,
        notebook: Notebook,
    ) -> None:
        self.scope = Scope.PATH
        self.rested_view: View | None = None  # for `Scope.VIEW`; `ViewFollower` keeps it
        self.page: Page | None = None  # None while it is not known whose slide is showing
        self.text_weight: float | None = None  # None for the validated one
        self.where: dict[str, tuple[str, ...]] = {}
        self.order: Order = "diagnosis"
        self.is_typing = False  # the notes have changed since the last search
        self.is_box_open = False  # the notes' box takes room from the matches
        self.edited = Event()  # it is time to search again
        self.rewritten = Event()  # the text has changed, and not by typing
        self._library, self._slide, self._reading = library, slide, reading
        self._disclosure, self._notebook = disclosure, notebook
        self._files, self._typing_timer = WorkQueue(loop), Timer(loop, self.edited.emit)
        self._offers_loose = False
        library.closing.connect(self._forget_library)
        reading.switched.connect(self._turn_page)
        reading.switched.connect(lambda: setattr(self, "rested_view", None))
        loop.watch(self._follow_stars, reading)

    @property
    def text(self) -> str:
        """The notes on the open case."""
        return self._notebook.read(self.page) if self.page else ""

    @property
    def views(self) -> tuple[View, ...]:
        """The tissue to search by. The whole slide stands in for a scope that has none yet."""
        if (reading := self._disclosure.reading) is None:
            return ()
        chosen = {
            Scope.PATH: tuple(reading.views),
            Scope.VIEW: (self.rested_view,) if self.rested_view else (),
            Scope.STARS: self.starred_views,
        }
        return chosen.get(self.scope) or (View.of(reading.slide.id, reading.slide.bounds),)

    @property
    def starred_views(self) -> tuple[View, ...]:
        """The views of the path that have a star."""
        if (reading := self._disclosure.reading) is None:
            return ()
        return tuple(view for view in reading.views if reading.marks.get(view, NO_MARK).starred)

    @property
    def has_both_sides(self) -> bool:
        """Whether there are both notes and tissue to search by."""
        return bool(self.text.strip() and self._reading.reading)

    @property
    def offers_loose_notes(self) -> bool:
        """Whether to ask if notes that were written with no slide open belong to this one."""
        return self._offers_loose and self._reading.reading is not None

    def take_text(self) -> str:
        """Return the text for a search that starts now, and so end any pause in typing."""
        self._typing_timer.stop()
        self.is_typing = False
        return self.text.strip() if self._disclosure.allows(Reveals.OPEN_CASE) else ""

    def options(self) -> SearchOptions:
        """Return the options for a search that starts now."""
        reading = self._reading.reading
        return SearchOptions(
            text_weight=self.text_weight if self.has_both_sides else None,
            where={name: ";".join(values) for name, values in self.where.items()},
            slide_id=reading.slide.id if reading else None,
            blinding=self._disclosure.exclusions,
            order=self.order,
        )

    def write(self, text: str) -> None:
        """Take the notes as they are typed, and search once the typing pauses."""
        if self.page:
            self._notebook.write(self.page, text)
            self._typing_timer.start(TYPING_PAUSE_S)
            self.is_typing = True
            self.notify()

    def load(self, path: Path) -> None:
        """Add a file's text to the notes that are open now, whichever are open once it is read."""
        if (page := self.page) is None:
            return

        def add(text: str) -> None:
            self._notebook.append(page, text)
            if page == self.page:
                self._announce_new_text()

        self._files.submit(lambda: read_text_file(path), add)

    def answer_offer(self, accepted: bool) -> None:
        """Move the loose notes to this slide, or leave them where they are."""
        if accepted and self.offers_loose_notes and self.page:
            self._notebook.move(Page(self.page.library), self.page)
            self._announce_new_text()
        self._offers_loose = False
        self.notify()

    def weigh(self, text_weight: float | None) -> None:
        """Set how much the text counts beside the image, from 0 to 1."""
        self.text_weight = text_weight
        self.edited.emit()

    def order_by_look(self, is_by_look: bool) -> None:
        """Order by resemblance alone, or else with the likeliest diagnoses first."""
        self.order = "resemblance" if is_by_look else "diagnosis"
        self.edited.emit()

    def narrow(self, name: str, values: Sequence[str]) -> None:
        """Keep only cases with one of these values. With none, the condition is lifted."""
        self.where = {k: v for k, v in (self.where | {name: tuple(values)}).items() if v}
        self.edited.emit()

    def clear_filter(self) -> None:
        """Lift every condition."""
        self.where = {}
        self.edited.emit()

    def _follow_stars(self) -> None:
        if self.scope is Scope.STARS and not self.starred_views:
            self.scope = Scope.PATH

    def _announce_new_text(self) -> None:
        self.notify()
        self.rewritten.emit()
        self.edited.emit()

    def _turn_page(self) -> None:
        library, reading = self._library.library, self._reading.reading
        if self.page is not None:
            self._offers_loose = self.page.is_loose and bool(self.text.strip())
        if reading:
            self.page = self._notebook.page_of(reading)
        else:
            self.page = Page(library.root) if library and self._slide.layer is None else None
        self.rewritten.emit()

    def _forget_library(self) -> None:
        self._files.restart()
        self.page = self.text_weight = None
        self.where, self.order, self._offers_loose = {}, "diagnosis", False


def read_text_file(path: Path) -> str:
    """Return the text of a text file or a PDF. Raises `ShirError` if it has none."""
    try:
        text = read_report(path)
    except ShirError as error:
        message = str(error)  # worded to follow a table's row number
        raise ShirError(f"T{message[1:]}" if message.startswith("the ") else message) from error
    if not text:
        raise ShirError(f"{path} holds no text.")
    return text
