"""The path that is being recorded, saved as it grows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from napari_shir.api import Match
from napari_shir.errors import LibraryError, ShirError
from napari_shir.library import Case, Library, SlideRecord
from napari_shir.library.cases.case_list import key_of, slides_of
from napari_shir.library.catalogue.database import is_outage
from napari_shir.library.paths import Conclusion
from napari_shir.paths import BrowsingPath, Mark, View
from napari_shir.paths.view import NO_MARK
from napari_shir.viewer.backlog import Backlog, Save
from napari_shir.viewer.changes import ReadingState, SlideMark, finish_late
from napari_shir.viewer.logbook import Logbook, Snapshot
from napari_shir.viewer.saver import Saver

_NO_VIEW = "This reading has no view, so there is nothing to save."


@dataclass(frozen=True)
class _Facts:
    """What the library holds now of this reading."""

    slide: SlideRecord
    case: Case | None
    labels: list[str]
    path: BrowsingPath | None
    pins: dict[str, Match]
    slides: list[SlideRecord]  # of its case


@dataclass(frozen=True)
class _Ending:
    """A diagnosis that has been given, and who waits to hear that it is safe."""

    conclusion: Conclusion
    at: datetime
    on_done: Callable[[], None]
    on_error: Callable[[ShirError], None]


class Reading:
    """One reader's path over a slide, or over several of one case."""

    def __init__(self, library: Library, saver: Saver, slide: SlideRecord, reader: str) -> None:
        """Takes up the reader's unfinished path, so make it on the lane."""
        self._library, self._saver, self._lane, self.reader = library, saver, saver.lane, reader
        path = None if library.is_read_only else library.paths.unfinished(slide, reader)
        self._path_id = path.id if path else None  # only the lane touches it
        self._has_ended, self._stored_edits = False, 0  # only the lane changes them
        self._met = set(path.views if path else ())
        self._slides: dict[int, SlideMark] = {}
        self._backlog = Backlog(library, "This reading", self)
        self._edits = 0
        self._ending: _Ending | None = None
        self.logbook = Logbook(library, self._path_id)
        self._logged = self.logbook.snapshot()
        self.views: list[View] = list(path.views) if path else []
        self.marks: dict[View, Mark] = dict(path.marks) if path else {}
        self.blinded = path.blinded if path else True  # until something is shown
        self.conclusion: Conclusion | None = None  # once it is saved, or kept until it can be
        self._take(self._read_facts(slide.id))

    @property
    def is_finished(self) -> bool:
        return self.conclusion is not None

    @property
    def is_saved(self) -> bool:
        """Whether the library has all that `save` has been given."""
        return not self._backlog.saves

    @property
    def is_delayed(self) -> bool:
        """Whether its diagnosis waits for the library to be back."""
        return self.is_finished and not self._has_ended

    @property
    def has_new_log(self) -> bool:
        return bool(self.views) and self.logbook.snapshot() != self._logged

    def covers(self, slide: SlideRecord) -> bool:
        return slide.id == self.slide.id or bool(self.case and slide.case_id == self.case.case_id)

    def is_open_in(self, library: Library, reader: str) -> bool:
        return (self._library.root, self.reader, self.is_finished) == (library.root, reader, False)

    def move_to(self, slide: SlideRecord) -> None:
        """Go on with a slide that it covers."""
        self.slide = slide
        self._slides[slide.id] = SlideMark(slide.fingerprint, slide.mpp)

    def add(self, view: View) -> None:
        self.views.append(replace(view, seen_at=datetime.now(UTC)))
        self.save()

    def remove(self, view: View) -> None:
        self.views.remove(view)
        self.marks.pop(view, None)
        self.save()

    def mark(self, marks: Mapping[View, Mark]) -> None:
        merged = {**self.marks, **marks}
        self.marks = {
            view: merged[view] for view in self.views if merged.get(view, NO_MARK) != NO_MARK
        }
        self.save()

    def unblind(self) -> None:
        if self.blinded and not self.is_finished:
            self.blinded = False
            self.save()

    def number_of(self, place: View) -> int | None:
        """Which view of the path, counted from 1, has this rectangle."""
        numbered = enumerate(self.views, 1)
        return next(
            (n for n, v in numbered if (v.slide_id, v.rect) == (place.slide_id, place.rect)), None
        )

    def judge(self, match: Match, **changes: bool | None) -> None:
        """Set a match's `pinned` or `useful`."""
        if self.logbook.judge(match, **changes).pinned:
            self.pins.setdefault(match.case_id, match)
        else:
            self.pins.pop(match.case_id, None)
        self.save_journal()

    def save(self) -> None:
        self._edits += 1
        self._met.update(self.views)
        self.save_journal()

    def save_journal(self) -> None:
        """With whatever else is not saved yet."""
        if self._library.is_read_only or not self._met:
            return
        ending, edits, slide_id = self._ending, self._edits, self.slide.id
        self._logged = logged = self.logbook.snapshot()
        state = ReadingState(
            self.reader,
            self.blinded,
            tuple(self.views),
            tuple(self.marks.items()),
            tuple(self._met),
            self.logbook.journal(),
            dict(self._slides),
            ending.conclusion if ending else None,
            ending.at if ending else None,
            self._has_ended,
        )

        def write() -> _Facts | None:
            self._store(state, edits, logged)
            if ending is None or self._has_ended or ending is not self._ending:
                return None
            self._conclude(ending)
            return self._read_facts(slide_id)

        def done(facts: _Facts | None) -> None:
            if facts and facts.slide.id == self.slide.id:
                self._take(facts)
            self._accept(ending)

        def refuse(error: ShirError) -> None:
            if ending and ending is self._ending and not self.is_finished:
                self._ending = None
                ending.on_error(error)
            elif self.is_delayed:  # it was refused just as the reader was let go on
                self.save()
            else:
                self._saver.warn(error)

        save = Save(state, write, done, refuse, on_delayed=lambda: self._accept(ending))
        self._saver.save(self._backlog, save, replaces=True)

    def finish(
        self,
        conclusion: Conclusion,
        on_done: Callable[[], None],
        on_error: Callable[[ShirError], None],
    ) -> None:
        """`on_done` also follows when the diagnosis must wait for the library to be back."""
        try:
            self._library.require_writable("this reading cannot be saved")
            if not self.views:
                raise LibraryError(_NO_VIEW)
        except LibraryError as error:
            on_error(error)
        else:
            self._ending = _Ending(conclusion, datetime.now(UTC), on_done, on_error)
            self.save()

    def refresh(self, on_done: Callable[[], None], on_slide_gone: Callable[[], None]) -> None:
        """Follow what has been renamed or removed in the library."""
        slide_id, before = self.slide.id, (list(self.views), self.marks, dict(self.pins))

        def work() -> tuple[_Facts, bool] | None:
            had_path = self._path_id is not None
            if not self._library.has_slide(slide_id):
                return None
            return self._read_facts(slide_id), had_path

        def done(result: tuple[_Facts, bool] | None) -> None:
            if self.slide.id != slide_id or (self.views, self.marks, self.pins) != before:
                self.refresh(on_done, on_slide_gone)  # what was read is already out of date
            elif result is None:
                on_slide_gone()
            else:
                self._follow(*result)
                on_done()

        self._lane.submit(work, done)

    def _follow(self, facts: _Facts, had_path: bool) -> None:
        self._take(facts)
        # Views whose save has failed are still only here, and must stay.
        if had_path and self.is_saved:
            self.views = list(facts.path.views) if facts.path else []
            self._met.update(self.views)
            self.marks = dict(facts.path.marks) if facts.path else {}

    def _accept(self, ending: _Ending | None) -> None:
        if ending and ending is self._ending and not self.is_finished:
            self.conclusion = ending.conclusion
            ending.on_done()

    def _store(self, state: ReadingState, edits: int, logged: Snapshot) -> None:
        """On the lane."""
        if edits != self._stored_edits:
            try:
                self._store_views(state, state.views)
            except LibraryError as error:
                if is_outage(error):
                    raise
                # One of its slides has been removed, or the finished path itself.
                self._path_id = None if self._has_ended else self._path_id
                left = [view for view in state.views if self._library.has_slide(view.slide_id)]
                self._store_views(state, left)
            self._stored_edits = edits
        self.logbook.store(self._path_id, logged)

    def _store_views(self, state: ReadingState, views: Sequence[View]) -> None:
        paths, marks = self._library.paths, dict(state.marks)
        if not self._has_ended:
            self._path_id = paths.record(
                self._path_id, views, self.reader, marks, state.blinded, state.met
            )
        elif self._path_id is not None:
            paths.revise(self._path_id, views, marks)

    def _conclude(self, ending: _Ending) -> None:
        """On the lane."""
        if (path_id := self._path_id) is None:
            self._has_ended = self.is_finished
            raise LibraryError(_NO_VIEW)
        if self.is_finished:
            refusal = finish_late(self._library, path_id, ending.conclusion, ending.at)
        else:
            self._library.paths.finish(path_id, ending.conclusion, ending.at)
            refusal = None
        self._has_ended = True
        if refusal:
            raise refusal

    def _read_facts(self, slide_id: int) -> _Facts:
        library, slide = self._library, self._library.slide(slide_id)
        path = next((p for p in library.paths.of_slide(slide) if p.id == self._path_id), None)
        pins = {}
        for verdict in self.logbook.pinned():
            with suppress(LibraryError):  # the case has been removed
                case = library.case(verdict.case_id)
                pins[case.case_id] = Match(
                    case_id=case.case_id,
                    score=verdict.score,
                    labels=case.labels,
                    view=verdict.view,
                    has_report=case.has_report,
                )
        own_case = library.case(slide.case_id) if slide.case_id else None
        slides = slides_of(library, key_of(slide))
        return _Facts(slide, own_case, library.label_list.names(), path, pins, slides)

    def _take(self, facts: _Facts) -> None:
        self.slide, self.case, self.labels = facts.slide, facts.case, facts.labels
        self.pins = facts.pins
        self.fingerprints = tuple(slide.fingerprint for slide in facts.slides)
        self._slides |= {x.id: SlideMark(x.fingerprint, x.mpp) for x in facts.slides}
