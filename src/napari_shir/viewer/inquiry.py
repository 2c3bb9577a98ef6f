"""What is asked beside the path: the notes, how much they count, the filter and the order."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.options import Blinding, Order, SearchOptions
from napari_shir.viewer.adviser import Adviser
from napari_shir.viewer.filter_choices import filter_choices
from napari_shir.viewer.isolation import isolated
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.notebook import Notebook, Page
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.report_file import read_text_file

PAUSE_S = 0.6


class Inquiry:
    rewritten = Signal()  # the text has changed, and not by typing
    choices_arrived = Signal(dict)
    failed = Signal(ShirError)

    def __init__(self, library: Library, adviser: Adviser, notebook: Notebook) -> None:
        self.page: Page | None = None  # None while it is not known whose slide is showing
        self.text_weight: float | None = None  # None for the validated one
        self.where: dict[str, tuple[str, ...]] = {}
        self.order: Order = "diagnosis"
        self.is_muted = False  # in a blinded reading, nothing is even asked
        self.blinding: Blinding | None = None
        self.lane = Lane("notes", self.failed.emit)
        self._library, self._adviser, self._notebook = library, adviser, notebook
        self._reading: Reading | None = None
        self._now_s = 0.0
        self._due_s: float | None = None
        self._offers_loose = False

    @property
    def text(self) -> str:
        return self._notebook.read(self.page) if self.page else ""

    @property
    def has_text(self) -> bool:
        return bool(self.text.strip())

    @property
    def has_both_sides(self) -> bool:
        return self.has_text and bool(self._reading and self._reading.views)

    @property
    def is_searching(self) -> bool:
        return self._due_s is not None or self._adviser.is_behind

    @property
    def offers_loose_notes(self) -> bool:
        """Notes written with no slide open join a slide only when the reader says so."""
        return self._offers_loose and self._reading is not None

    def start(self, reading: Reading | None, has_slide: bool) -> None:
        """Turn to this slide's notes. The last slide's matches go at once."""
        if self.page is not None:
            self._offers_loose = self.page.is_loose and self.has_text
        self._reading = reading
        self.lane.drop_newest()
        if reading:
            self.page = self._notebook.page_of(self._library.root, reading)
        else:
            self.page = None if has_slide else Page(self._library.root)
        with isolated():
            self._adviser.ask(())
        self.rewritten.emit()

    def ask(self) -> None:
        self._due_s, reading = None, self._reading
        options = SearchOptions(
            text_weight=self.text_weight if self.has_both_sides else None,
            where={name: ";".join(values) for name, values in self.where.items()},
            slide_id=reading.slide.id if reading else None,
            blinding=self.blinding,
            order=self.order,
        )
        if self.is_muted:
            self._adviser.ask(())
        else:
            self._adviser.ask(reading.views if reading else (), self.text.strip(), options)

    def write(self, text: str) -> None:
        if self.page:
            self._notebook.write(self.page, text)
            self._due_s = self._now_s + PAUSE_S

    def load(self, path: Path) -> None:
        """Add a file's text to the notes that are open now, whichever are open once it is read."""
        if (page := self.page) is None:
            return

        def add(text: str) -> None:
            self._notebook.append(page, text)
            if page == self.page:
                self.rewritten.emit()
                self.ask()

        self.lane.submit(lambda: read_text_file(path), add)

    def answer_offer(self, accepted: bool) -> None:
        if accepted and self.offers_loose_notes and self.page:
            self._notebook.move(Page(self._library.root), self.page)
            self.rewritten.emit()
            self.ask()
        self._offers_loose = False

    def weigh(self, text_weight: float | None) -> None:
        self.text_weight = text_weight
        self.ask()

    def order_by_look(self, is_by_look: bool) -> None:
        """By resemblance alone, or else with the likeliest diagnoses first."""
        self.order = "resemblance" if is_by_look else "diagnosis"
        self.ask()

    def narrow(self, name: str, values: Sequence[str]) -> None:
        """With no values, the condition on this name is lifted."""
        self.where = {k: v for k, v in (self.where | {name: tuple(values)}).items() if v}
        self.ask()

    def clear_filter(self) -> None:
        self.where = {}
        self.ask()

    def list_choices(self) -> None:
        work = partial(filter_choices, self._library, self.blinding)
        self.lane.submit(work, self.choices_arrived.emit, only_if_newest=True)

    def tick(self, now_s: float) -> None:
        self._now_s = now_s
        self.lane.collect()
        if self._due_s is not None and now_s >= self._due_s:
            self.ask()
