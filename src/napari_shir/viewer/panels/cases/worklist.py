"""The cases that the search finds, in the order in which they are read. It knows no Qt."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from hashlib import blake2b

from psygnal import Signal

from napari_shir.library import Library, SlideRecord
from napari_shir.library.cases.case_list import (
    NO_CASE,
    CaseKey,
    CaseList,
    blinded_cases,
    key_of,
    list_cases,
    slides_of,
    withheld_cases,
)
from napari_shir.library.records import is_encodable_stain
from napari_shir.viewer.controller import Controller

_DIGITS = re.compile(r"\d+")
_STATES = {None: "unread", False: "open", True: "done"}


@dataclass(frozen=True)
class _Order:
    """Whose list it is. Nothing loaded for one is shown for another."""

    library: Library
    reader: str
    is_blinded: bool

    def rank(self, key: CaseKey) -> str:
        if isinstance(key, int):
            return f"1{key:020}"  # after the cases
        if self.is_blinded:  # ids are often sorted by diagnosis
            return "0" + blake2b(f"{self.reader}\n{key}".encode(), digest_size=8).hexdigest()
        padded = _DIGITS.sub(lambda number: number[0].zfill(12), key.casefold())
        return f"0{padded}\0{key}"  # so that 2 precedes 10

    def load(self) -> tuple[CaseList, dict[str, bool]]:
        cases = (blinded_cases if self.is_blinded else list_cases)(self.library)
        cases.sort(self.rank)
        return cases, self.library.paths.progress(self.reader)


class Worklist:
    changed = Signal()  # the rows
    moved = Signal()  # the case on the screen, its slides, or its state
    opened = Signal()  # a case with a slide
    report_asked = Signal(str)

    def __init__(self, controller: Controller) -> None:
        self.rows = CaseList()
        self.total: int | None = None  # before the search; None until it is loaded
        self.current: CaseKey | None = None  # on the screen
        self.slides: list[SlideRecord] = []  # of the current case
        self._controller = controller
        self._loads, self._searches, self._lookups = (
            controller.lanes.open(name) for name in ("cases", "case search", "case slides")
        )
        self._order: _Order | None = None
        self._cases: CaseList | None = None
        self._progress: dict[str, bool] = {}
        self._noted: dict[str, bool | None] = {}  # since the list was loaded
        self._withheld: frozenset[str] | None = None  # until it is loaded
        self._is_stale = False
        self._slide: SlideRecord | None = None
        # Steps count from here, even if that case has left the list or could not be opened.
        self._last_asked: CaseKey | None = None
        self._awaited_slide_id: int | None = None
        controller.library_changed.connect(self.tick)
        controller.reading_changed.connect(self.tick)
        controller.archive_changed.connect(self._reload)
        controller.path_changed.connect(self._note_progress)

    @property
    def is_blinded(self) -> bool:
        return self._controller.memory.last.blinded

    @property
    def search(self) -> str:
        return self._controller.memory.last.search

    @property
    def place(self) -> int | None:
        """The row of the case on the screen."""
        return self.row_of(self.current)

    @property
    def heading(self) -> str:
        if self.current is None:
            return ""
        if self.is_blinded:
            return "Blinded slide" if self.place is None else self.title(self.place)
        return (
            self._slide.path.name if self._slide and not self._slide.case_id else f"{self.current}"
        )

    @property
    def slide_names(self) -> list[str]:
        def name(number: int, slide: SlideRecord) -> str:
            stain = "" if is_encodable_stain(slide.stain) else f" ({slide.stain})"
            return f"Slide {number}" + ("" if self.is_blinded else f" · {slide.path.name}{stain}")

        return [name(number, slide) for number, slide in enumerate(self.slides, 1)]

    @property
    def slide_position(self) -> int:
        """Of the slide on the screen among `slides`, or -1."""
        ids = [slide.id for slide in self.slides]
        return ids.index(self._slide.id) if self._slide and self._slide.id in ids else -1

    def title(self, row: int) -> str:
        return f"Case {row + 1}" if self.is_blinded else self.rows[row].title

    def labels(self, row: int) -> str:
        return "" if self.is_blinded else self.rows[row].labels

    def state(self, row: int) -> str:
        case = self.rows[row]
        if isinstance(case.key, int):
            return NO_CASE
        if case.first_slide_id is None:
            return "report" if case.has_report else "empty"
        stored = self._progress.get(case.key)
        return _STATES[stored or self._noted.get(case.key, stored)]

    def is_withheld(self, case_id: str) -> bool:
        """Whether a card would give away a case that the blinded reader has yet to diagnose.

        Searches leave those cases out, but a pin may be older than the blinding.
        """
        return self.is_blinded and (self._withheld is None or case_id in self._withheld)

    def row_of(self, key: CaseKey | None) -> int | None:
        if key is None or (order := self._order) is None:
            return None
        row = bisect_left(self.rows, order.rank(key), key=lambda case: order.rank(case.key))
        return row if row < len(self.rows) and self.rows[row].key == key else None

    def row_at(self, by: int) -> int | None:
        """Where a step leads. From outside the list, the first step forward is to its start."""
        if self._last_asked is None or (order := self._order) is None:
            row = by - 1
        else:
            find = bisect_right if by > 0 else bisect_left
            edge = find(self.rows, order.rank(self._last_asked), key=lambda x: order.rank(x.key))
            row = edge + by - (by > 0)
        return row if 0 <= row < len(self.rows) else None

    def tick(self) -> None:
        workspace, last = self._controller.workspace, self._controller.memory.last
        order = _Order(workspace.library, last.reader, last.blinded) if workspace else None
        if order != self._order:
            self._start_afresh(order)
        if order and self._is_stale and not self._loads.busy:  # an import changes it constantly
            self._is_stale = False
            self._loads.submit(order.load, lambda x: self._take_cases(*x), only_if_newest=True)
        self._follow_reading()

    def set_search(self, search: str) -> None:
        if not self.is_blinded and search != self.search:
            self._controller.memory.keep(search=search)
            self._last_asked = None
            self._filter()

    def step(self, by: int) -> None:
        if (row := self.row_at(by)) is not None:
            self.open(row)
        elif self.rows:
            self._controller.tell(f"The worklist has no {'next' if by > 0 else 'previous'} case.")

    def open(self, row: int) -> None:
        case, controller = self.rows[row], self._controller
        self._last_asked = case.key
        if case.first_slide_id is None:
            controller.close_slide()  # or it would pass for this case's
            self._show(case.key, None)
            if case.has_report:
                self.report_asked.emit(case.title)
            else:
                controller.tell("This case has no slide and no report.")
        elif case.key != self.current or controller.is_opening or controller.reading is None:
            self._awaited_slide_id = case.first_slide_id
            controller.open_listed(case.first_slide_id)
        self.moved.emit()
        if case.first_slide_id is not None:  # a list of reports stays in sight
            self.opened.emit()

    def open_slide(self, position: int) -> None:
        if position != self.slide_position or self._controller.is_opening:
            self._controller.open_listed(self.slides[position].id)

    def _start_afresh(self, order: _Order | None) -> None:
        for lane in (self._loads, self._searches, self._lookups):
            lane.drop_newest()
        self._order, self._is_stale = order, True
        self._cases, self.rows, self.total, self._progress = None, CaseList(), None, {}
        self._last_asked = self.current = self._slide = self._withheld = None
        self.slides, self._noted = [], {}
        self.changed.emit()

    def _reload(self) -> None:
        self._is_stale = True
        self._look_up_slides()
        self.tick()

    def _take_cases(self, cases: CaseList, progress: dict[str, bool]) -> None:
        self._cases, self._progress, self._noted = cases, progress, {}
        self._note_progress()
        self._filter()

    def _filter(self) -> None:
        if (cases := self._cases) is None or (order := self._order) is None:
            return
        search = self.search

        def find() -> tuple[CaseList, frozenset[str] | None]:
            rows, library = cases.search(search), order.library
            return rows, withheld_cases(library, order.reader, rows) if order.is_blinded else None

        def take(found: tuple[CaseList, frozenset[str] | None]) -> None:
            (self.rows, self._withheld), self.total = found, len(cases)
            is_listed_case = isinstance(self.current, str) and self.place is not None
            if self._last_asked is None and is_listed_case:
                self._last_asked = self.current
            self.changed.emit()

        self._searches.submit(find, take, only_if_newest=True)

    def _follow_reading(self) -> None:
        controller = self._controller
        slide = controller.reading.slide if controller.reading else None
        if slide == self._slide:
            return
        if slide is None and controller.stage.layer is not None and not controller.needs_scale:
            return  # between two slides; the bar would flicker
        self._show(key_of(slide) if slide else None, slide)
        if slide and not slide.case_id and self.place is None and not self.is_blinded:
            self._is_stale = True  # opening a slide adds it to the library
        if slide and not controller.is_opening:
            # A look at a slide of no case does not lose the reader their place.
            if slide.id != self._awaited_slide_id and slide.case_id and self.place is not None:
                self._last_asked = self.current  # it was opened some other way
            self._awaited_slide_id = None
        self.moved.emit()

    def _show(self, key: CaseKey | None, slide: SlideRecord | None) -> None:
        earlier, self.current, self._slide = self.current, key, slide
        if key != earlier:
            self.slides = []
            self._look_up_slides()

    def _look_up_slides(self) -> None:
        def take(slides: list[SlideRecord]) -> None:
            if key == self.current:
                self.slides = slides
                self.moved.emit()

        if (order := self._order) and (key := self.current) is not None:
            self._lookups.submit(lambda: slides_of(order.library, key), take, only_if_newest=True)

    def _note_progress(self) -> None:
        """The open reading's, which may not be in the library yet."""
        if (reading := self._controller.reading) and (case_id := reading.slide.case_id):
            self._noted[case_id] = reading.is_finished if reading.views else None
            self.moved.emit()
