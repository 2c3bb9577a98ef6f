"""What replay shows, and the model that loads it: a case's paths, and the answers along them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_shir.api import Blinding, Recommender, SearchOptions
from napari_shir.errors import LibraryError, ShirError
from napari_shir.library import Library, SlideRecord
from napari_shir.paths import BrowsingPath, Origin, Showing, ShowingKind, ShownDiagnosis
from napari_shir.paths.overlap import MissedStar, Overlap, missed_stars, overlap
from napari_shir.viewer import models
from napari_shir.viewer.background import Event, Evented, WorkQueue
from napari_shir.viewer.panels.compare.timeline import Timeline

MOST_PREFIXES = 100
_OTHER_CASE = "In blinded mode, only the case that you have just finished can be replayed."
_NO_PATH = "This slide has no route to replay yet."


@dataclass(frozen=True)
class ReplayedMatch:
    """A match as replay lists it."""

    case_id: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class TimedAnswer:
    """What was recommended, from this position of the timeline until the next answer."""

    position_s: float
    kind: ShowingKind
    matches: tuple[ReplayedMatch, ...]
    differential: tuple[ShownDiagnosis, ...]


@dataclass(frozen=True)
class ReplayedPath:
    """A path with its slides, its timeline, and the answers that its reader was shown."""

    path: BrowsingPath
    slides: Mapping[int, SlideRecord]
    timeline: Timeline
    shown: tuple[TimedAnswer, ...]  # before the diagnosis

    @classmethod
    def read(cls, library: Library, path: BrowsingPath) -> "ReplayedPath":
        """Read the path's journal and slides. This belongs off the Qt thread."""
        journal = library.journal.of(path.id)
        end = path.finished_at
        showings = [showing for showing in journal.showings if end is None or showing.at <= end]
        timeline = Timeline(path.views, journal.camera, [showing.at for showing in showings])
        views = filter(None, [*path.views, *(sample.view for sample in journal.camera)])
        slides = {key: library.slide(key) for key in dict.fromkeys(v.slide_id for v in views)}
        labels: dict[str, tuple[str, ...]] = {}
        for case_id in {match.case_id for showing in showings for match in showing.matches}:
            with suppress(LibraryError):  # the case has been removed
                labels[case_id] = library.case(case_id).labels

        def answer(showing: Showing) -> TimedAnswer:
            if (position_s := timeline.position_at(showing.at)) is None:
                position_s = [0.0, *timeline.view_positions][: showing.view_count + 1][-1]
            listed = (ReplayedMatch(m.case_id, labels.get(m.case_id, ())) for m in showing.matches)
            return TimedAnswer(position_s, showing.kind, tuple(listed), showing.differential)

        shown = sorted(map(answer, showings), key=lambda answer: answer.position_s)
        return cls(path, slides, timeline, tuple(shown))

    def prefixes_to_compute(self) -> list[int]:
        """Return the numbers of views to ask the model about: none if answers were logged."""
        if any(answer.kind is ShowingKind.MATCHES for answer in self.shown):
            return []
        count = len(self.path.views)
        return np.linspace(1, count, min(count, MOST_PREFIXES)).round().astype(int).tolist()

    def compute(
        self, model: Recommender, view_count: int, blinding: Blinding | None
    ) -> TimedAnswer:
        """Ask the model about the path's first views. This belongs off the Qt thread."""
        options = SearchOptions(blinding=blinding) if blinding else None
        result = model.recommend(self.path.views[:view_count], options=options)
        return TimedAnswer(
            self.timeline.view_positions[view_count - 1],
            ShowingKind.MATCHES,
            tuple(ReplayedMatch(match.case_id, match.labels) for match in result.matches),
            tuple(ShownDiagnosis(d.label, d.share, d.count) for d in result.differential),
        )


@dataclass(frozen=True)
class PathPair:
    """Two paths that are compared, with their slides and their overlap."""

    first: ReplayedPath
    second: ReplayedPath
    slides: Mapping[int, SlideRecord]
    overlap: Overlap

    @classmethod
    def read(cls, library: Library, *paths: BrowsingPath) -> "PathPair":
        """Read two paths and measure their overlap. This belongs off the Qt thread."""
        first, second = (ReplayedPath.read(library, path) for path in paths)
        slides = {**first.slides, **second.slides}
        mpps = {key: slide.mpp for key, slide in slides.items()}
        return cls(first, second, slides, overlap(first.path.views, second.path.views, mpps))

    def missed(self, starrer: ReplayedPath, other: ReplayedPath) -> list[MissedStar]:
        """List what one of the two paths starred, and the other saw less closely or not at all."""
        mpps = {key: slide.mpp for key, slide in self.slides.items()}
        return missed_stars(starrer.path, other.path.views, mpps)


def reader_name(path: BrowsingPath) -> str:
    """Say whose path it is."""
    return "Automatic route" if path.origin is Origin.PROPOSED else path.reader or "Unnamed reader"


def diagnosis_text(path: BrowsingPath) -> str:
    """Say the reader's diagnosis, or why there is none."""
    is_open = not path.finished and path.origin is Origin.RECORDED
    return "; ".join(path.diagnosis) or ("not finished" if is_open else "no diagnosis")


def answer_at(
    answers: Sequence[TimedAnswer], position_s: float, *kinds: ShowingKind
) -> TimedAnswer | None:
    """Return the latest answer of these kinds that had been given by this position."""
    so_far = (a for a in reversed(answers) if a.position_s <= position_s and a.kind in kinds)
    return next(so_far, None)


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
        loop: models.EventLoop,
        preferences: models.Preferences,
        notices: models.Notices,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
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
        self._listings = WorkQueue(loop)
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
        return not self._disclosure.allows(models.Reveals.ARCHIVE)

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
