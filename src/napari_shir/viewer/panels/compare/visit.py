"""What is shown of a match: its case, its report's start and its path."""

from collections.abc import Mapping
from dataclasses import dataclass

from napari_shir.library import Case, Library, SlideRecord
from napari_shir.paths import BrowsingPath, Origin, Purpose, View
from napari_shir.paths.view import NO_MARK

_REPORT_START_CHARACTERS = 600


@dataclass(frozen=True)
class Stop:
    view: View
    number: int | None  # in the path
    caption: str


@dataclass(frozen=True)
class Visit:
    case: Case
    report_start: str
    slides: Mapping[int, SlideRecord]
    views: tuple[View, ...]  # of its path
    stops: tuple[Stop, ...]  # those views, after the matching region if it is none of them
    first_stop: int

    @classmethod
    def read(cls, library: Library, case_id: str, matched: View) -> "Visit":
        case = library.case(case_id)
        slides = {slide_id: library.slide(slide_id) for slide_id in case.slide_ids}
        slides[matched.slide_id] = library.slide(matched.slide_id)

        def place_in(path: BrowsingPath) -> int | None:
            places = [(view.slide_id, view.rect) for view in path.views]
            place = (matched.slide_id, matched.rect)
            return places.index(place) if place in places else None

        def stop(view: View, number: int | None, *words: str | None) -> Stop:
            slide = f"slide {list(slides).index(view.slide_id) + 1} of {len(slides)}"
            parts = (words[0], slide if len(slides) > 1 else None, *words[1:])
            return Stop(view, number, " · ".join(filter(None, parts)))

        path = max(
            (
                p
                for p in library.paths.of_case(case_id)
                if _is_searched(p) and all(view.slide_id in slides for view in p.views)
            ),
            key=lambda p: (place_in(p) is not None, p.origin is not Origin.PROPOSED, p.id),
            default=None,
        )
        views, place = (path.views, place_in(path)) if path else ((), None)
        stops = [stop(matched, None, "Matching region")] if place is None else []
        for number, view in enumerate(views, 1):
            mark = path.marks.get(view, NO_MARK) if path else NO_MARK
            noun = "Proposed view" if path and path.origin is Origin.PROPOSED else "View"
            name = f"{'★ ' * mark.starred}{noun} {number} of {len(views)}"
            is_match = "the match" if number - 1 == place else None
            stops.append(stop(view, number, name, is_match, mark.label, mark.note))
        report = (library.reports.text(case_id) or "")[:_REPORT_START_CHARACTERS]
        return cls(case, report, slides, views, tuple(stops), place or 0)


def _is_searched(path: BrowsingPath) -> bool:
    return path.origin is Origin.PROPOSED or (path.finished and path.purpose is Purpose.DIAGNOSTIC)
