"""What is read from the library for the open match: its case, its report's start and its path."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from napari_shir.api import Match
from napari_shir.errors import ShirError
from napari_shir.library import Case, Library, SlideRecord
from napari_shir.paths import BrowsingPath, Origin, Purpose, View
from napari_shir.paths.view import NO_MARK
from napari_shir.viewer.background.events import Evented, EventLoop
from napari_shir.viewer.background.workers import WorkQueue
from napari_shir.viewer.search.open_match import OpenMatch
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.notices import Notices

_REPORT_START_CHARACTERS = 600


@dataclass(frozen=True)
class CaptionedView:
    """One of the places that the reader can step through in a matched case."""

    view: View
    number: int | None  # in the path
    caption: str


@dataclass(frozen=True)
class MatchedCase:
    """All that is shown of a match's case."""

    case: Case
    report_start: str
    slides: Mapping[int, SlideRecord]
    views: tuple[View, ...]  # of its path
    steps: tuple[CaptionedView, ...]  # those views, after the matching region if it is none of them
    first_step: int

    @classmethod
    def read(cls, library: Library, case_id: str, matched: View) -> "MatchedCase":
        """Read a case, with the path that best explains the match. This belongs on a worker."""
        case = library.case(case_id)
        slides = {slide_id: library.slide(slide_id) for slide_id in case.slide_ids}
        slides[matched.slide_id] = library.slide(matched.slide_id)

        def place_in(path: BrowsingPath) -> int | None:
            places = [(view.slide_id, view.rect) for view in path.views]
            place = (matched.slide_id, matched.rect)
            return places.index(place) if place in places else None

        def step(view: View, number: int | None, *words: str | None) -> CaptionedView:
            slide = f"slide {list(slides).index(view.slide_id) + 1} of {len(slides)}"
            parts = (words[0], slide if len(slides) > 1 else None, *words[1:])
            return CaptionedView(view, number, " · ".join(filter(None, parts)))

        searched = filter(_is_searched, library.paths.of_case(case_id))
        path = max(
            (p for p in searched if all(view.slide_id in slides for view in p.views)),
            key=lambda p: (place_in(p) is not None, p.origin is not Origin.PROPOSED, p.id),
            default=None,
        )
        views, place = (path.views, place_in(path)) if path else ((), None)
        steps = [step(matched, None, "Matching region")] if place is None else []
        for number, view in enumerate(views, 1):
            mark = path.marks.get(view, NO_MARK) if path else NO_MARK
            noun = "Proposed view" if path and path.origin is Origin.PROPOSED else "View"
            name = f"{'★ ' * mark.starred}{noun} {number} of {len(views)}"
            is_match = "the match" if number - 1 == place else None
            steps.append(step(view, number, name, is_match, mark.label, mark.note))
        report = (library.reports.text(case_id) or "")[:_REPORT_START_CHARACTERS]
        return cls(case, report, slides, views, tuple(steps), place or 0)


class MatchedCaseLoader(Evented):
    """Holds the open match's case once it has been read, and keeps it up to date."""

    def __init__(
        self, loop: EventLoop, notices: Notices, library: CurrentLibrary, open_match: OpenMatch
    ) -> None:
        self.case: MatchedCase | None = None
        self._notices, self._library, self._open_match = notices, library, open_match
        self._match: Match | None = None
        self._reads = WorkQueue(loop, self.give_up)
        library.edited.connect(self._read)  # the case may have another diagnosis, or be removed
        loop.watch(self._follow_match, open_match)

    def give_up(self, error: ShirError) -> None:
        """Close the match, and tell the reader why it cannot be shown."""
        self._notices.warn(error)
        self._open_match.close()

    def _follow_match(self) -> None:
        if self._open_match.match != self._match:
            self._match, self.case = self._open_match.match, None
            self._read()

    def _read(self) -> None:
        self._reads.drop_latest()
        if (match := self._match) and match.view and (library := self._library.library):
            read = partial(MatchedCase.read, library, match.case_id, match.view)
            self._reads.submit_latest(read, partial(setattr, self, "case"))


def _is_searched(path: BrowsingPath) -> bool:
    return path.origin is Origin.PROPOSED or (path.finished and path.purpose is Purpose.DIAGNOSTIC)
