"""The cases that the search finds, in the order in which they are read. It knows no Qt."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial

from napari_shir.library import Library, SlideRecord
from napari_shir.library.cases.case_list import (
    CaseCounts,
    CaseKey,
    CaseList,
    count_cases,
    key_of,
    slides_of,
)
from napari_shir.library.cases.sets import Members
from napari_shir.viewer import models
from napari_shir.viewer.background import Event, Evented, WorkQueue
from napari_shir.viewer.blinding import CaseNames
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.state.notices import Notice
from napari_shir.wording import NO_PICTURE

# A glance is a view, so a reading that has begun may be no more than that.
_STATES = {None: "unread", False: "opened", True: "done"}
Progress = dict[CaseKey, bool]  # whether each reading that has begun is finished


class Worklist(Evented):
    """Lists the library's cases for this reader, and steps through them.

    `rows` and `slides` hold real names and labels. To show any of them, go through `names`.
    """

    def __init__(
        self,
        loop: models.EventLoop,
        preferences: models.Preferences,
        notices: models.Notices,
        library: models.CurrentLibrary,
        slide: models.CurrentSlide,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        keys: models.Keys,
        reports: Reports,
    ) -> None:
        self.opened = Event()  # the reader has asked for a case that has a slide
        self._preferences, self._notices, self._reports = preferences, notices, reports
        self._screen, self._reading, self._disclosure = slide, reading, disclosure
        self._loads, self._searches, self._lookups = (WorkQueue(loop) for _ in range(3))
        self._awaited_slide_id: int | None = None
        self._start_afresh(None)
        keys.bind("PageDown", partial(self.step, 1))
        keys.bind("PageUp", partial(self.step, -1))
        library.edited.connect(self._reload)
        reading.switched.connect(self._update)  # at once, since blinding may have begun
        reading.views_changed.connect(self._note_progress)
        loop.watch(self._update, disclosure, slide, self._loads)

    def _start_afresh(self, names: CaseNames | None) -> None:
        """Forget everything: nothing that was loaded for one reader is shown to another."""
        for queue in (self._loads, self._searches, self._lookups):
            queue.restart()
        self.names, self.rows, self._is_stale = names, CaseList(), True
        self.cases: CaseList | None = None  # before the search; None until it is loaded
        self.counts: CaseCounts | None = None  # of the whole library; likewise
        self.total: int | None = None  # the library's cases, once `rows` are loaded
        self.lacks_set = False  # the search names a set that the library does not have
        self.current: CaseKey | None = None  # on the screen
        self.slide: SlideRecord | None = None  # likewise
        self.slides: list[SlideRecord] = []  # of the current case
        self.is_between = False  # another slide is on the screen, and its case is not known yet
        # Steps count from here, even if that case has left the list or could not be opened.
        self.last_asked: CaseKey | None = None
        self._progress: Progress = {}
        self._noted: dict[CaseKey, bool | None] = {}  # progress since the list was loaded

    @property
    def is_blinded(self) -> bool:
        """Whether the list is a blinded reader's, who can neither see nor change its search."""
        return self._disclosure.exclusions is not None

    @property
    def search(self) -> str:
        """The words that a case must have to be listed."""
        return self._preferences.current.search

    @property
    def sets(self) -> Members:
        """The library's sets. A blinded reader gets none, since a name may be a diagnosis."""
        return {} if self.is_blinded else self.rows.sets

    @property
    def case_count(self) -> int:
        """How many of the `rows` are cases. The slides of no case come after them."""
        return bisect_left(self.rows, True, key=lambda case: isinstance(case.key, int))

    @property
    def place(self) -> int | None:
        """The row of the case on the screen."""
        return self.row_of(self.current)

    @property
    def heading(self) -> str:
        """What to call the case on the screen."""
        if self.names is None or self.current is None:
            return ""
        name = self.slide.path.name if self.slide and not self.slide.case_id else self.current
        return self.names.title(f"{name}", self.place)

    @property
    def slide_position(self) -> int:
        """The position of the slide on the screen among `slides`, or -1."""
        ids = [slide.id for slide in self.slides]
        return ids.index(self.slide.id) if self.slide and self.slide.id in ids else -1

    def state_of(self, key: CaseKey) -> str:
        """Return how far this reader has come with a case that has a slide, or a slide of none."""
        stored = self._progress.get(key)
        return _STATES[stored or self._noted.get(key, stored)]

    def row_of(self, key: CaseKey | None) -> int | None:
        """Return the row of a case, or None if it is not listed."""
        row = self._bisect(bisect_left, key)
        return row if row < len(self.rows) and self.rows[row].key == key else None

    def row_at(self, by: int) -> int | None:
        """Return where a step leads. From outside the list, one step forward is its start."""
        row = self._bisect(bisect_right if by > 0 else bisect_left, self.last_asked) + by - (by > 0)
        return row if 0 <= row < len(self.rows) else None

    def set_search(self, search: str) -> None:
        """List the cases that these words find."""
        if not self.is_blinded and search != self.search:
            self._preferences.update(search=search)
            self.last_asked = None
            self._filter()

    def step(self, by: int) -> None:
        """Open the case that is this many rows further on, or say that there is none."""
        if (row := self.row_at(by)) is not None:
            self.open(row)
        elif self.rows:
            self._notices.tell(f"The worklist has no {'next' if by > 0 else 'previous'} case.")

    def open(self, row: int) -> None:
        """Open a case's first slide, or its report if it has no slide."""
        case = self.rows[row]
        self.last_asked = case.key
        if case.first_slide_id is None:
            self._reading.close_slide()  # or it would pass for this case's
            self._set_current(case.key, None)
            if case.has_report:
                self._reports.open(case.title)
            if case.features_only:
                self._notices.tell(NO_PICTURE)
            elif not case.has_report:
                self._notices.tell("This case has no slide and no report.")
            return  # without `opened`, so that a list of reports stays in sight
        if case.key != self.current or self._screen.is_opening or self._reading.reading is None:
            self._awaited_slide_id = case.first_slide_id
            self._screen.open_listed(case.first_slide_id)
        self.opened.emit()

    def open_slide(self, position: int) -> None:
        """Turn to another of the current case's `slides`."""
        if position != self.slide_position or self._screen.is_opening:
            self._screen.open_listed(self.slides[position].id)

    def _bisect(self, find: Callable[..., int], key: CaseKey | None) -> int:
        if key is None or (names := self.names) is None:
            return 0
        return find(self.rows, names.rank(key), key=lambda case: names.rank(case.key))

    def _reload(self) -> None:
        self._is_stale = True
        self._look_up_slides()
        self._update()

    def _update(self) -> None:
        if (names := self._disclosure.case_names) != self.names:
            self._start_afresh(names)
        self._follow_reading()
        if names and self._is_stale and not self._loads.is_busy:  # an import changes it constantly
            self._is_stale = False
            self._loads.submit(partial(_load, names), self._take)

    def _take(self, loaded: tuple[CaseList, CaseCounts, Progress]) -> None:
        (self.cases, self.counts, self._progress), self._noted = loaded, {}
        self._note_progress()
        self._filter()

    def _filter(self) -> None:
        def take(rows: CaseList) -> None:
            self.rows, self.lacks_set = rows, rows.lacks_set(search)
            self.total = self.counts.cases if self.counts else None
            if self.last_asked is None and isinstance(self.current, str) and self.place is not None:
                self.last_asked = self.current

        if self.cases is not None:
            self._searches.submit_latest(partial(self.cases.search, search := self.search), take)

    def _follow_reading(self) -> None:
        slide = reading.slide if (reading := self._reading.reading) else None
        is_sought = (
            slide is None and self._screen.layer is not None and not self._reading.needs_scale
        )
        self.is_between = bool(is_sought and self.slide and self.slide.path != self._screen.path)
        if slide == self.slide or is_sought:  # the bar would flicker between two slides
            return
        self._set_current(key_of(slide) if slide else None, slide)
        if slide and self._notices.current == Notice(NO_PICTURE):  # it was of another case
            self._notices.dismiss()
        if slide and not slide.case_id and self.place is None and not self.is_blinded:
            self._is_stale = True  # opening a slide adds it to the library
        if slide and not self._screen.is_opening:
            # A look at a slide of no case does not lose the reader their place.
            if slide.id != self._awaited_slide_id and slide.case_id and self.place is not None:
                self.last_asked = self.current  # it was opened some other way
            self._awaited_slide_id = None

    def _set_current(self, key: CaseKey | None, slide: SlideRecord | None) -> None:
        earlier, self.current, self.slide = self.current, key, slide
        if key != earlier:
            self.slides = []
            self._look_up_slides()

    def _look_up_slides(self) -> None:
        self._lookups.drop_latest()
        if self.names and self.current is not None:
            read = partial(_slides_with_image, self.names.library, self.current)
            self._lookups.submit_latest(read, partial(setattr, self, "slides"))

    def _note_progress(self) -> None:
        """Note the open reading's progress, which may not be in the library yet."""
        if (reading := self._reading.reading) and (reading.blinded or not self.is_blinded):
            begun = False if reading.views else None
            self._noted[key_of(reading.slide)] = reading.is_finished or begun
            self.notify()


def _slides_with_image(library: Library, key: CaseKey) -> list[SlideRecord]:
    return [slide for slide in slides_of(library, key) if slide.has_image]


def _load(names: CaseNames) -> tuple[CaseList, CaseCounts, Progress]:
    paths = names.library.paths
    progress = paths.progress(names.reader, names.is_blinded) | paths.slide_progress(names.reader)
    return names.load(), count_cases(names.library), progress
