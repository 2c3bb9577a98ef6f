"""Decides what the dock and the overlays show. It knows no Qt, and never waits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_shir.api import Blinding, Diagnosis, Match, Recommender
from napari_shir.errors import LibraryError, ShirError, UnknownScaleError
from napari_shir.library import Library, SlideRecord
from napari_shir.library.catalogue.database import is_outage
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark, View
from napari_shir.paths.journal import ShowingKind
from napari_shir.slides import Slide, open_slide
from napari_shir.viewer.adviser import Advice
from napari_shir.viewer.blinding import without_file_names
from napari_shir.viewer.chores import collect_left_chores
from napari_shir.viewer.isolation import IsolatedSignal, isolated
from napari_shir.viewer.lanes import Lanes
from napari_shir.viewer.memory import Memory
from napari_shir.viewer.notebook import Notebook
from napari_shir.viewer.painter import Painter
from napari_shir.viewer.reader import prepare
from napari_shir.viewer.reading import Reading
from napari_shir.viewer.recorder import Presence, Recorder
from napari_shir.viewer.saver import Saver
from napari_shir.viewer.stage import Stage
from napari_shir.viewer.tools import Tools
from napari_shir.viewer.workspace import Workspace
from napari_shir.wording import counted

_RETRY_S = 2.0


@dataclass(frozen=True)
class Notice:
    text: str
    is_error: bool = False


class Controller:
    """`tick` drives it: each call collects finished work and samples the camera."""

    def __init__(self, viewer: Any, memory: Memory | None = None) -> None:
        self.advised = IsolatedSignal()  # the advice, a region search, a pin, or their pictures
        self.library_changed = IsolatedSignal()  # another is open
        self.archive_changed = IsolatedSignal()  # its cases, labels or finished paths
        self.reading_changed = IsolatedSignal()  # another reading or slide, or none; or blinding
        self.path_changed = IsolatedSignal()  # the reading's views or marks
        self.viewer, self.memory = viewer, memory or Memory()
        self.lanes = Lanes(self.warn)
        self.stage, self.painter = Stage(viewer), Painter(viewer, self.lanes.open("attention"))
        self.recorder = Recorder(self.stage)
        self.tools = Tools(self.stage, self.painter, self.recorder)
        self.tools.taken_up.connect(self.dismiss_notice)
        self.tools.view_drawn.connect(self._add_view)
        self.tools.failed.connect(self.warn)
        self.workspace: Workspace | None = None
        self.reading: Reading | None = None
        self.needs_scale = False
        self.visiting: Match | None = None  # the match that is open beside the slide
        self.notice: Notice | None = None
        self.notebook = Notebook(self.lanes.open("notebook"))
        self._left: Reading | None = None  # it goes on if the next slide is of its case
        self._wanted_view: View | None = None  # to go to once its slide has opened
        self._concluding = False
        self.saver = Saver(self.lanes, self.warn, self.tell, self._follow_delivery)
        self._saves = self.saver.lane
        self._now_s = 0.0
        self._retry: tuple[float, float | None] | None = None  # when to start again, at what mpp
        self._is_closed = False
        self._openings = self.lanes.open("slides")

    @property
    def advice(self) -> Advice | None:
        return self.workspace.adviser.advice if self.workspace else None

    @property
    def busy(self) -> bool:
        return self.lanes.busy or self.painter.busy or bool(self.workspace and self.workspace.busy)

    @property
    def is_opening(self) -> bool:
        return self._openings.busy

    @property
    def on_screen(self) -> View | None:
        return self.recorder.on_screen

    @property
    def is_on_slide(self) -> bool:
        """Whether the reader's own slide is there to be drawn on and moved."""
        return self.reading is not None and self.stage.is_flat

    @property
    def is_blind(self) -> bool:
        """In blinded mode, until the diagnosis of the slide on the screen is saved."""
        return self.memory.last.blinded and not (self.reading and self.reading.is_finished)

    @property
    def unsaved_status(self) -> str | None:
        """For as long as any work is not where it belongs."""
        problem = self.notebook.problem
        return self.saver.status or (problem and f"Your notes are not being kept. {problem}")

    @property
    def blinding(self) -> Blinding | None:
        """What every search leaves out in blinded mode, also once a diagnosis is saved."""
        last = self.memory.last
        return Blinding(last.reader, last.search) if last.blinded else None

    def tick(self, now_s: float, presence: Presence = Presence()) -> None:  # noqa: B008  (frozen)
        with isolated():
            self.lanes.collect()
        self._now_s = now_s
        self.saver.tick(now_s)
        self.notebook.tick(now_s)
        for outcome in collect_left_chores():
            self.tell(without_file_names(outcome) if self.blinding else outcome)
        if self.stage.follow_layers():
            self._start_reading()
        elif self._retry and now_s >= self._retry[0] and not self._saves.busy:
            self._find_reading(self._retry[1], is_retry=True)
        self.stage.hide_names(self.is_blind, of_others=self.memory.last.blinded)
        if self.workspace:
            with isolated():
                self.workspace.tick(now_s)
        if self.stage.keep_camera():
            self._ignore_this_place()
        if self._concluding or not self.is_on_slide:
            self.tools.cancel_drawing()
        is_browsing = not (self._concluding or self.tools.drawing)
        if self.recorder.tick(self.reading, now_s, presence, is_browsing):
            self._path_changed()
        self.painter.set_comparing(self.visiting is not None)
        self.tools.tick()
        self.painter.tick(now_s, bool(self.workspace and self.workspace.adviser.is_behind))
        if self.workspace:
            self.workspace.guide.tick(self.on_screen if is_browsing else None)
            slide = self.reading.slide if self.reading else None
            self.workspace.scout.tick(now_s, self.recorder.candidate, slide)

    def on_workspace(self, act: Callable[[Workspace], None]) -> Callable[[], None]:
        """A slot for whichever library is open when it is called."""
        return lambda: act(self.workspace) if self.workspace else None

    def resume(self) -> None:
        """Open the last library, unless another has been asked for."""
        if self.workspace is None and not self._saves.busy and (root := self.memory.last.library):
            self._saves.submit(lambda: _reopen(root), self.use_library)

    def open_library(self, root: Path, create: bool = False) -> None:
        self._saves.submit(lambda: Library(root, create), self.use_library)

    def use_library(self, library: Library, recommender: Recommender | None = None) -> None:
        job = None
        if earlier := self.workspace:
            self._leave_reading()
            earlier.close()
            job = earlier.chores.users_job if earlier.library.root != library.root else None
        self.saver.take_up(library)
        self.notebook.drop_removed(library, self._saves)
        self.workspace = workspace = Workspace(library, recommender, self.notebook, self.saver)
        self._left = self._wanted_view = None
        if self.memory.last.library != library.root:
            self.memory.keep(library=library.root, slide_id=None, search="")
        workspace.archive_changed.connect(self.refresh)
        workspace.adviser.advised.connect(self._show_advice)
        workspace.guide.map_changed.connect(self._show_evidence)
        workspace.guide.suggested.connect(self.tools.follow)
        workspace.reports.saved.connect(lambda _report: self.refresh())
        for signal in (workspace.pictures.arrived, workspace.regions.changed):
            signal.connect(self.advised.emit)
        for teller in (workspace.guide, workspace.chores):
            teller.told.connect(self.tell)
        for part in (workspace.guide, workspace.regions, workspace.inquiry, workspace.chores):
            part.failed.connect(self.warn)
        self.library_changed.emit()
        self._start_reading()
        if self.stage.layer is None and not self.is_opening:
            self._reopen_unfinished(library)
        if earlier and job:
            name = earlier.library.root.name
            self.tell(f"{job.title} goes on in {name}. Open that library to follow or cancel it.")

    def open_slide(self, path: Path) -> None:
        self._open(lambda: open_slide(path))

    def open_listed(self, slide_id: int) -> None:
        if workspace := self.workspace:
            self._open(lambda: workspace.library.slide(slide_id).open(), workspace)

    def close_slide(self) -> None:
        """At once, and so that its reading goes on only from what the library then holds."""
        self.stage.clear()
        self.stage.follow_layers()
        self.read_again()

    def refresh(self) -> None:
        """Catch up with a change to the library."""

        def done() -> None:
            if reading is self.reading:
                self._path_changed()

        self._left = None
        if self.workspace:
            self.notebook.drop_removed(self.workspace.library, self._saves)
        if reading := self.reading:
            reading.refresh(done, lambda: self.close_slide() if reading is self.reading else None)
        elif self.workspace:
            self.workspace.inquiry.ask()
        self.archive_changed.emit()

    def set_scale(self, mpp: float) -> None:
        self._start_reading(mpp)

    def set_reader(self, name: str, blinded: bool) -> None:
        earlier = self.memory.last
        self.memory.keep(reader=name.strip() or earlier.reader, blinded=blinded)
        if self.memory.last.reader != earlier.reader:
            self.read_again()
        elif blinded != earlier.blinded:
            self.dismiss_notice()  # it may name a file
            self._reading_changed()

    def set_recording(self, recording: bool) -> None:
        self.recorder.is_paused = not recording

    def read_again(self) -> None:
        """Start another path on this slide."""
        self._leave_reading()
        self._left = None
        self._start_reading()

    def undo(self) -> None:
        if self.reading and self.reading.views:
            self.remove_view(self.reading.views[-1])

    def remove_view(self, view: View) -> None:
        if (reading := self.reading) is None or self._concluding or view not in reading.views:
            return
        if reading.is_finished and len(reading.views) == 1:
            self.tell("A finished path needs a view. Remove the path under its case instead.")
        else:
            reading.remove(view)
            self._ignore_this_place()
            self._path_changed()

    def mark_views(self, marks: Mapping[View, Mark]) -> None:
        if self.reading:
            self.reading.mark(marks)
            self.path_changed.emit()

    def judge(self, match: Match, **changes: bool | None) -> None:
        if self.reading:
            self.reading.judge(match, **changes)
            self.advised.emit()

    def note_showing(
        self, kind: ShowingKind, matches: Sequence[Match], diagnoses: Sequence[Diagnosis] = ()
    ) -> None:
        if self.reading and self.workspace:
            status = self.workspace.adviser.status
            answered = self.advice.views if self.advice else self.reading.views
            model = status.model if status else None
            self.reading.logbook.note_showing(kind, len(answered), model, matches, diagnoses)

    def finish(self, conclusion: Conclusion, on_end: Callable[[ShirError | None], None]) -> None:
        def done() -> None:
            assert reading
            if reading is self.reading:
                self._reading_changed()
            if reading.is_delayed:
                self.tell("Your diagnosis goes into the library as soon as that is back.")
                on_end(None)
                return
            if conclusion.report and reading.case and workspace:
                self.notebook.drop_file(self.notebook.page_of(workspace.library.root, reading))
            added = f" The slide is now case {new.case_id}." if (new := conclusion.new_case) else ""
            self.tell(f"The reading is saved.{added}")
            self.archive_changed.emit()
            on_end(None)

        workspace = self.workspace
        if reading := self.reading:
            self.recorder.leave(reading)
            reading.finish(conclusion, done, on_end)

    def set_concluding(self, concluding: bool) -> None:
        """While the reader writes their diagnosis, the path stays as it is."""
        self._concluding = concluding
        self._ignore_this_place()

    def go_to(self, view: View) -> None:
        """Return to a view of this path. That move is not itself a view."""
        if self.reading and view.slide_id == self.reading.slide.id:
            self.stage.go_to(view.rect)
            self._ignore_this_place()
        else:
            self._wanted_view = view
            self.open_listed(view.slide_id)

    def show_whole_slide(self) -> None:
        self.stage.show_whole_slide()
        self._ignore_this_place()

    def visit(self, match: Match) -> None:
        if match.view and not self.is_blind:
            self.stage.hold_camera()
            self.visiting = match
            self.note_showing(ShowingKind.OPENED, [match])

    def show_own_side(self) -> bool:
        """Move to the reader's side of the open match's pair. False if it is not on this slide."""
        view, reading = self.visiting.query_view if self.visiting else None, self.reading
        self.tools.compared = None
        if not (view and reading and view.slide_id == reading.slide.id and self.stage.is_flat):
            return False
        self.stage.make_detour(view)
        self._ignore_this_place()
        if reading.number_of(view) is None:  # a view of the path has its box already
            self.tools.compared = view.rect
        return True

    def end_visit(self) -> None:
        if self.visiting:
            self.stage.end_detour()
            self.stage.hold_camera()
            self._ignore_this_place()
            self.visiting = self.tools.compared = None

    def tell(self, text: str) -> None:
        self.notice = Notice(text)

    def warn(self, error: ShirError) -> None:
        text = without_file_names(error) if self.memory.last.blinded else str(error)
        self.notice = Notice(text, is_error=True)

    def dismiss_notice(self) -> None:
        self.notice = None

    def secure(self) -> str | None:
        """Put all work where closing cannot lose it. If that cannot be done, it says why."""
        if self.reading:
            self.reading.save_journal()
        problems = [self.saver.secure(), self.notebook.secure()]
        return next(filter(None, problems), None)

    def close(self) -> None:
        """Returns once all work is in its library, or else kept in the user's folder."""
        if self._is_closed:
            return
        self._is_closed = True
        self._leave_reading()
        self.saver.close()
        self.notebook.secure()
        if self.workspace:
            self.workspace.close()
        self.lanes.close()

    def _open(self, opener: Callable[[], Slide], listed_in: Workspace | None = None) -> None:
        def show(slide: Slide) -> None:
            if listed_in not in (None, self.workspace):
                return
            # The overlays take the new slide's units first, or napari warns that they differ.
            self.stage.show(slide, self.painter.lay_over, is_nameless=self.memory.last.blinded)

        self._openings.submit(lambda: prepare(opener()), show, only_if_newest=True)

    def _reopen_unfinished(self, library: Library) -> None:
        slide_id, reader = self.memory.last.slide_id or 0, self.memory.last.reader

        def is_unfinished() -> bool:
            listed = library.has_slide(slide_id)
            return listed and bool(library.paths.unfinished(library.slide(slide_id), reader))

        def reopen(wanted: bool) -> None:
            if wanted and self.stage.layer is None and not self.is_opening:
                self.open_listed(slide_id)

        self._saves.submit(is_unfinished, reopen, only_if_newest=True)

    def _leave_reading(self) -> None:
        """It stays saved, and goes on when its slide is opened again."""
        self.recorder.leave(self.reading)
        self._left, self.reading = self.reading or self._left, None
        self._saves.drop_newest()
        self._retry = None

    def _start_reading(self, mpp: float | None = None) -> None:
        self._leave_reading()
        self.notice, self.needs_scale, self.recorder.is_paused = None, False, False
        self.painter.lay_over(self.stage.layer)
        self._reading_changed()
        self._find_reading(mpp)

    def _find_reading(self, mpp: float | None, is_retry: bool = False) -> None:
        self._retry = None
        if not (self.workspace and (path := self.stage.path)):
            return
        library, left, reader = self.workspace.library, self._left, self.memory.last.reader
        owners = (backlog.owner for backlog in self.saver.backlogs)
        saving = [x for x in owners if isinstance(x, Reading) and x.is_open_in(library, reader)]

        def work() -> tuple[Reading, SlideRecord]:
            slide = library.add_slide(path, mpp)
            self.saver.deliver(library)
            unsaved = (reading for reading in saving if not reading.is_saved)
            goes_on = next((r for r in (left, *unsaved) if r and r.covers(slide)), None)
            return goes_on or Reading(library, self.saver, slide, reader), slide

        def refuse(error: ShirError) -> None:
            self.needs_scale = isinstance(error, UnknownScaleError)
            if is_outage(error):
                self._retry = (self._now_s + _RETRY_S, mpp)
            if not (self.needs_scale or (is_retry and self._retry)):
                self.warn(error)

        self._saves.submit(work, lambda pair: self._take_reading(*pair), refuse, True)

    def _take_reading(self, reading: Reading, slide: SlideRecord) -> None:
        if self.stage.follow_layers():  # the slide changed since the last tick
            self._start_reading()
            return
        is_resumed = reading is not self._left and bool(reading.views)
        self.reading, self._left = reading, None
        reading.move_to(slide)
        self.memory.keep(slide_id=slide.id)
        self.stage.set_scale(slide.mpp)
        self.painter.lay_over(self.stage.layer)
        wanted, self._wanted_view = self._wanted_view, None
        if is_resumed:
            wanted = wanted or reading.views[-1]
            self.tell(f"Your reading goes on, with {counted(len(reading.views), 'view')}.")
        if self.workspace and self.workspace.library.is_read_only:
            self.tell("This library is read-only: you can search it, but nothing is recorded.")
        if wanted and wanted.slide_id == slide.id:
            self.go_to(wanted)
        self._reading_changed()

    def _reading_changed(self) -> None:
        self.end_visit()
        self.tools.start(self.workspace, self.reading)
        if self.reading and not self.is_blind:
            self.reading.unblind()
        elif self.reading and self.stage.names_its_file:
            self.open_listed(self.reading.slide.id)
        if workspace := self.workspace:
            workspace.inquiry.is_muted = self.is_blind
            workspace.inquiry.blinding = workspace.regions.blinding = self.blinding
            with isolated():
                workspace.guide.start(None if self.is_blind else self.reading)
            with isolated():
                workspace.regions.clear()
            with isolated():
                workspace.inquiry.start(self.reading, has_slide=self.stage.layer is not None)
        self.reading_changed.emit()
        self._path_changed()

    def _path_changed(self) -> None:
        if self.workspace:
            with isolated():
                self.workspace.inquiry.ask()
        self.painter.paint_trail(None if self.is_blind else self.reading)
        self.path_changed.emit()

    def _follow_delivery(self) -> None:
        self.resume()  # the last library may have been missing until now
        self.refresh()

    def _add_view(self, view: View) -> None:
        if self.reading:
            self.reading.add(view)
            self._path_changed()

    def _ignore_this_place(self) -> None:
        self.recorder.ignore_this_place(self.reading)

    def _show_advice(self) -> None:
        if self.workspace:
            self.painter.paint_attention(self.workspace, self.reading)
        self.advised.emit()

    def _show_evidence(self) -> None:
        if self.workspace:
            self.painter.paint_evidence(self.workspace, self.reading)


def _reopen(root: Path) -> Library:
    if not Library.exists(root):
        raise LibraryError(
            f"Your last library is not at {root}. Check that its drive is connected, or open "
            "another."
        )
    return Library(root, create=False)
