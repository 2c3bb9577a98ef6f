"""What the replay window shows: a case's paths, the chosen one or two, and their answers."""

from dataclasses import dataclass, replace
from functools import partial

from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.paths import BrowsingPath
from napari_shir.viewer.background.events import Event, Evented, EventLoop
from napari_shir.viewer.background.save_queue import SaveQueue
from napari_shir.viewer.background.workers import WorkQueue
from napari_shir.viewer.blinding import Disclosure, Reveals
from napari_shir.viewer.panels.compare.replayed_path import PathPair, ReplayedPath, TimedAnswer
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.notices import Notices
from napari_shir.viewer.state.preferences import Preferences
from napari_shir.viewer.state.reading import CurrentReading

_OTHER_CASE = "In blinded mode, only the case that you have just finished can be replayed."
_NO_PATH = "This slide has no path to replay yet."


@dataclass(frozen=True)
class AnswerSeries:
    """The answers along the replayed path: those that were logged, or those computed so far."""

    answers: tuple[TimedAnswer, ...] = ()
    is_computed: bool = False
    remark: str = ""  # on how the computing goes


class Replay(Evented):
    """Loads paths to replay or compare. It only reads the library, and never moves the camera."""

    def __init__(
        self,
        loop: EventLoop,
        preferences: Preferences,
        notices: Notices,
        saves: SaveQueue,
        library: CurrentLibrary,
        reading: CurrentReading,
        disclosure: Disclosure,
    ) -> None:
        self.paths: list[BrowsingPath] = []  # to choose from; empty while replay is closed
        self.first_id: int | None = None
        self.second_id: int | None = None  # of the path that the first is compared with
        self.path: ReplayedPath | None = None  # once read, if only one path is chosen
        self.pair: PathPair | None = None  # once read, if two are
        self.series = AnswerSeries()
        self.problem: str | None = None
        self.opened, self.closed = Event(), Event()
        self._preferences, self._notices = preferences, notices
        self._library, self._disclosure = library, disclosure
        self._listings = saves.new_queue()  # so that it sees the open reading's last views
        # These are apart, so that a model that is still loading holds up no other path.
        self._reads, self._requests = WorkQueue(loop, self.fail), WorkQueue(loop)
        self._slide_id = 0  # whose paths are listed, with those of its case
        self._opened_under: object = None
        library.closing.connect(self.close)
        library.edited.connect(self._catch_up)
        reading.switched.connect(self._close_if_blinding_changed)

    @property
    def is_blinded(self) -> bool:
        """Whether replay is limited to the case just finished, and names no case."""
        return not self._disclosure.allows(Reveals.ARCHIVE)

    def open(self, path_id: int | None = None) -> None:
        """List the paths of this path's case, or of the open slide's, and then emit `opened`."""
        library, reading = self._library.library, self._disclosure.reading
        if library is None or (reading is None and path_id is None):
            return
        if reading:
            reading.save_journal()
        self._opened_under, is_blinded = self._terms(), self.is_blinded
        own_slide_id = reading.slide.id if reading else 0

        def work() -> tuple[int, list[BrowsingPath]]:
            slide_id = own_slide_id
            if path_id is not None and not is_blinded:
                slide_id = library.paths.get(path_id).views[0].slide_id
            return slide_id, _paths_on(library, slide_id)

        self._listings.submit_latest(work, lambda found: self._take_listing(path_id, *found))

    def choose(self, first_id: int | None, second_id: int | None = None) -> None:
        """Read one of the listed paths to play it, or two to compare them."""
        self._reads.drop_latest()
        self._requests.drop_latest()
        self.first_id, self.second_id = first_id, None if second_id == first_id else second_id
        self.path = self.pair = self.problem = None
        self.series, library = AnswerSeries(), self._library.library
        if library and first_id:
            listed = {path.id: path for path in self.paths}
            if self.second_id:
                both = partial(PathPair.read, library, listed[first_id], listed[self.second_id])
                self._reads.submit_latest(both, partial(setattr, self, "pair"))
            else:
                read = partial(ReplayedPath.read, library, listed[first_id])
                self._reads.submit_latest(read, self._play)

    def close(self) -> None:
        """Drop the paths and any work on them, and emit `closed`."""
        self._listings.drop_latest()
        if self.paths:
            self.paths = []
            self.choose(None)
            self.closed.emit()

    def fail(self, error: ShirError) -> None:
        """Say in the window what has gone wrong."""
        self.problem = self._disclosure.censor(error)

    def _terms(self) -> object:
        """In blinded mode, replay lasts only as long as the finished reading that it opened on."""
        return self.is_blinded and [self._disclosure.reading]

    def _close_if_blinding_changed(self) -> None:
        if self._terms() != self._opened_under:
            self.close()

    def _take_listing(self, path_id: int | None, slide_id: int, paths: list[BrowsingPath]) -> None:
        if path_id is not None and path_id not in [path.id for path in paths]:
            self._notices.tell(_OTHER_CASE)
        elif not paths:
            self._notices.tell(_NO_PATH)
        else:
            own = [path for path in paths if path.reader == self._preferences.current.reader]
            self.paths, self._slide_id = paths, slide_id
            self.choose(path_id or (own or paths)[-1].id)
            self.opened.emit()

    def _catch_up(self) -> None:
        """A path that has been removed is not left on the screen."""

        def take(paths: list[BrowsingPath]) -> None:
            if self.first_id not in [path.id for path in paths]:
                self.close()
            elif paths != self.paths:
                self.paths = paths
                self.choose(self.first_id)

        if (library := self._library.library) and self.paths and not self._listings.is_busy:
            self._listings.submit_latest(partial(_paths_on, library, self._slide_id), take)

    def _play(self, path: ReplayedPath) -> None:
        if self.is_blinded:  # what another reader was shown counts this one's unread cases
            path = replace(path, shown=())
        self.path, self.series = path, AnswerSeries(path.shown)
        if prefixes := path.prefixes_to_compute():
            self._compute(path, prefixes, ())

    def _compute(
        self, path: ReplayedPath, prefixes: list[int], done: tuple[TimedAnswer, ...]
    ) -> None:
        """Ask for one prefix at a time, so that the chart grows and another path can take over."""
        is_done = len(done) == len(prefixes)
        remark = "" if is_done else f"Working: {len(done)} of {len(prefixes)}…"
        if is_done and not any(answer.differential for answer in done):
            remark = "It offers no diagnosis for these views."
        self.series = AnswerSeries(done, is_computed=True, remark=remark)

        def fail(error: ShirError) -> None:
            self.series = replace(self.series, remark="It could not be finished.")
            self.fail(error)

        if (model := self._library.recommender) and not is_done:
            ask = partial(path.compute, model, prefixes[len(done)], self._disclosure.exclusions)
            self._requests.submit_latest(
                ask, lambda answer: self._compute(path, prefixes, (*done, answer)), fail
            )


def _paths_on(library: Library, slide_id: int) -> list[BrowsingPath]:
    return library.paths.of_slide(library.slide(slide_id)) if library.has_slide(slide_id) else []
