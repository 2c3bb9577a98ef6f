"""A path with all that replay shows of it, and what was recommended along it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from napari_shir.api import Blinding, Recommender, SearchOptions
from napari_shir.errors import LibraryError
from napari_shir.library import Library, SlideRecord
from napari_shir.paths import BrowsingPath, Origin, Showing
from napari_shir.paths.journal import ShowingKind, ShownDiagnosis
from napari_shir.paths.overlap import Overlap, overlap
from napari_shir.viewer.panels.compare.timeline import Timeline
from napari_shir.wording import counted

MOST_PREFIXES = 100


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


def answer_at(
    answers: Sequence[TimedAnswer], position_s: float, *kinds: ShowingKind
) -> TimedAnswer | None:
    """Return the latest answer of these kinds that had been given by this position."""
    so_far = (a for a in reversed(answers) if a.position_s <= position_s and a.kind in kinds)
    return next(so_far, None)


def reader_name(path: BrowsingPath) -> str:
    """Say whose path it is."""
    return "Proposed path" if path.origin is Origin.PROPOSED else path.reader or "Unnamed reader"


def diagnosis_text(path: BrowsingPath) -> str:
    """Say the reader's diagnosis, or why there is none."""
    is_open = not path.finished and path.origin is Origin.RECORDED
    return "; ".join(path.diagnosis) or ("not finished" if is_open else "no diagnosis")


def describe(path: BrowsingPath) -> str:
    """Describe a path in one line, to choose it by."""
    began = path.views[0].seen_at or path.finished_at
    is_read = path.origin is not Origin.PROPOSED
    parts = (
        reader_name(path),
        f"{began.astimezone():%Y-%m-%d %H:%M}" if began and is_read else None,
        counted(len(path.views), "view"),
        "blinded" if path.blinded else None,
        diagnosis_text(path) if is_read else None,
    )
    return " · ".join(filter(None, parts))


def clock_text(seconds: float) -> str:
    """Write a duration as minutes and seconds."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
