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
from napari_shir.viewer.compare.timeline import Timeline
from napari_shir.wording import counted

MOST_PREFIXES = 100


@dataclass(frozen=True)
class Listed:
    case_id: str
    score: float
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Answer:
    """Recommendations, which stand from this position of the timeline on."""

    position_s: float
    kind: ShowingKind
    matches: tuple[Listed, ...]
    differential: tuple[ShownDiagnosis, ...]


@dataclass(frozen=True)
class History:
    path: BrowsingPath
    slides: Mapping[int, SlideRecord]
    timeline: Timeline
    shown: tuple[Answer, ...]  # before the diagnosis

    @classmethod
    def read(cls, library: Library, path: BrowsingPath) -> "History":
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

        def answer(showing: Showing) -> Answer:
            if (position_s := timeline.position_at(showing.at)) is None:
                position_s = [0.0, *timeline.view_positions][: showing.view_count + 1][-1]
            listed = (
                Listed(m.case_id, m.score, labels.get(m.case_id, ())) for m in showing.matches
            )
            return Answer(position_s, showing.kind, tuple(listed), showing.differential)

        shown = sorted(map(answer, showings), key=lambda answer: answer.position_s)
        return cls(path, slides, timeline, tuple(shown))

    def prefixes_to_compute(self) -> list[int]:
        """Their lengths. None if the log says what the reader was shown."""
        if any(answer.kind is ShowingKind.MATCHES for answer in self.shown):
            return []
        count = len(self.path.views)
        return np.linspace(1, count, min(count, MOST_PREFIXES)).round().astype(int).tolist()

    def compute(
        self, recommender: Recommender, view_count: int, blinding: Blinding | None = None
    ) -> Answer:
        options = SearchOptions(blinding=blinding) if blinding else None
        result = recommender.recommend(self.path.views[:view_count], options=options)
        return Answer(
            self.timeline.view_positions[view_count - 1],
            ShowingKind.MATCHES,
            tuple(Listed(match.case_id, match.score, match.labels) for match in result.matches),
            tuple(ShownDiagnosis(d.label, d.share, d.count) for d in result.differential),
        )


def standing(answers: Sequence[Answer], position_s: float, *kinds: ShowingKind) -> Answer | None:
    """The latest of these kinds."""
    so_far = (a for a in reversed(answers) if a.position_s <= position_s and a.kind in kinds)
    return next(so_far, None)


def reader_name(path: BrowsingPath) -> str:
    return "Proposed path" if path.origin is Origin.PROPOSED else path.reader or "Unnamed reader"


def diagnosis_text(path: BrowsingPath) -> str:
    is_open = not path.finished and path.origin is Origin.RECORDED
    return "; ".join(path.diagnosis) or ("not finished" if is_open else "no diagnosis")


def describe(path: BrowsingPath) -> str:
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
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
