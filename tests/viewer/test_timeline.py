"""What replay makes of a path and its journal."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from cohorts import CARCINOMA
from napari_shir.library.paths import Conclusion
from napari_shir.paths import CameraSample, View
from napari_shir.paths.journal import ShowingKind
from napari_shir.viewer.panels.compare.replay import MOST_PREFIXES, ReplayedPath, answer_at
from napari_shir.viewer.panels.compare.timeline import LONGEST_PAUSE_S, Timeline, TimeSource

A, B, C = (View(1, x, 0, 100, 100, 10) for x in (0, 200, 400))
HOUR_S = 3600


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def steps(timeline):
    positions = [position := timeline.step(-1, 1)]
    while (position := timeline.step(position, 1)) < timeline.length_s:
        positions.append(position)
    return [(timeline.camera(p).x, timeline.view_count(p)) for p in positions]


def test_an_hour_away_is_short_in_play_and_is_not_time_on_the_slide():
    log = [
        CameraSample(0, A, at=at(0)),
        CameraSample(5, A, away=True, at=at(5)),
        CameraSample(5 + HOUR_S, B, at=at(5 + HOUR_S)),  # passed over
        CameraSample(5.5 + HOUR_S, C, at=at(5.5 + HOUR_S)),
        CameraSample(8 + HOUR_S, None, at=at(8 + HOUR_S)),
    ]
    timeline = Timeline([replace(A, seen_at=at(1)), replace(C, seen_at=at(6.5 + HOUR_S))], log)
    assert timeline.length_s < 5 * LONGEST_PAUSE_S
    assert timeline.clock_s(timeline.length_s) == 8 + HOUR_S
    assert timeline.looking_s == 8
    assert steps(timeline) == [(A.x, 1), (C.x, 2)]
    passing = timeline.position_at(at(5.2 + HOUR_S))
    assert (timeline.camera(passing), timeline.view_count(passing)) == (B, 1)
    assert timeline.camera(timeline.length_s) == C


def test_a_view_keeps_its_place_when_the_logs_clock_stood_still():
    log = [CameraSample(0, A, at=at(0)), CameraSample(1, B, at=at(HOUR_S))]
    assert steps(Timeline([replace(A, seen_at=at(30))], log)) == [(A.x, 1)]


def test_views_without_times_are_found_in_the_log_by_their_place():
    log = [CameraSample(seconds, view) for seconds, view in enumerate([C, A, B, C, None])]
    assert steps(Timeline([A, C], log)) == [(A.x, 1), (C.x, 2)]


@pytest.mark.parametrize(
    ("seconds", "source", "looking_s"),
    [
        ((0, 1, 61), TimeSource.TIMES, 61),
        ((0, 0, 0), TimeSource.EVEN, None),
        ((9, None, 2), TimeSource.EVEN, None),
    ],
)
def test_without_a_log_every_view_is_played(seconds, source, looking_s):
    moments = [None if second is None else at(second) for second in seconds]
    views = [replace(view, seen_at=m) for view, m in zip((A, B, C), moments, strict=True)]
    timeline = Timeline(views, ())
    assert (timeline.source, timeline.looking_s) == (source, looking_s)
    assert steps(timeline) == [(A.x, 1), (B.x, 2), (C.x, 3)]


def test_only_what_was_shown_before_the_diagnosis_is_replayed(desk, recommender):
    models, result = desk.models, recommender.recommend()
    desk.rest_on(200, 200, zoom=4)
    desk.rest_on(600, 600, zoom=4)
    models.recommendations.log_shown(ShowingKind.MATCHES, result.matches, result.differential)
    desk.rest_on(200, 700, zoom=4)
    models.reading.finish(Conclusion((CARCINOMA,)), lambda error: None)
    desk.settle()
    models.recommendations.log_shown(ShowingKind.MATCHES, result.matches[:1])
    models.reading.reading.save_journal()
    desk.settle()

    path = desk.library.paths.all()[-1]
    replayed = ReplayedPath.read(desk.library, path)
    timeline, (shown,) = replayed.timeline, replayed.shown
    assert [timeline.camera(p).rect for p in timeline.view_positions] == [
        view.rect for view in path.views
    ]
    assert timeline.view_count(shown.position_s) == 2
    assert answer_at(replayed.shown, timeline.view_positions[0], ShowingKind.MATCHES) is None
    assert [match.labels for match in shown.matches] == [m.labels for m in result.matches]
    assert replayed.prefixes_to_compute() == []


def test_a_long_path_is_computed_at_spread_prefixes_up_to_its_end(untrained_library):
    path = untrained_library.paths.all()[0]
    replayed = ReplayedPath.read(untrained_library, replace(path, views=path.views[:1] * 5000))
    prefixes = replayed.prefixes_to_compute()
    assert (prefixes[0], prefixes[-1], len(set(prefixes))) == (1, 5000, MOST_PREFIXES)
