from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_shir.paths import CameraSample, DwellRule, View
from napari_shir.slides import Rect

HERE = View(1, 0, 0, 1000, 1000, 10)
THERE = View(1, 5000, 0, 1000, 1000, 10)


def rest(view, start_s, end_s, **state):
    """A sample every quarter of a second, from the start to the end inclusive."""
    ticks = range(round(start_s * 4), round(end_s * 4) + 1)
    return [CameraSample(tick / 4, view, **state) for tick in ticks]


def made(samples, earlier=(), rule=None):
    """Each view that the samples make, with its time."""
    rule, path, times = rule or DwellRule(), list(earlier), []
    for sample in samples:
        if view := rule.observe(sample, path):
            path.append(view)
            times.append((sample.time_s, view))
    return times


def test_a_long_rest_makes_one_view_when_the_dwell_time_has_passed():
    assert made(rest(HERE, 0, 10)) == [(0.75, HERE)]


def test_a_place_that_was_only_passed_over_makes_no_view():
    assert made(rest(HERE, 0, 0.5) + rest(THERE, 0.75, 2)) == [(1.5, THERE)]


def test_the_dwell_time_can_be_set():
    assert made(rest(HERE, 0, 10), rule=DwellRule(2)) == [(2, HERE)]


def test_a_view_waits_for_its_picture_to_load():
    assert made(rest(HERE, 0, 3, loaded=False) + rest(HERE, 3.25, 5)) == [(3.25, HERE)]


def test_a_rest_starts_when_the_mouse_button_is_let_go():
    assert made(rest(HERE, 0, 3, button_down=True) + rest(HERE, 3.25, 5)) == [(3.75, HERE)]


def test_an_empty_screen_makes_no_view():
    assert made(rest(None, 0, 5)) == []


@pytest.mark.parametrize(
    ("magnification", "least", "count"),
    [(0.3, None, 1), (2, 3.8, 0), (3.9, 3.8, 1), (None, 3.8, 1)],
)
def test_any_magnification_makes_a_view_unless_the_rule_sets_a_lowest(magnification, least, count):
    rule = DwellRule(min_magnification=least) if least else DwellRule()
    assert len(made(rest(View(1, 0, 0, 9000, 9000, magnification), 0, 2), rule=rule)) == count


def on_screen(x, y, magnification):
    """What 1,000 × 700 screen pixels show around a place on a slide of 16 × 11 mm at 1 µm/px."""
    half_x, half_y = 5000 / magnification, 3500 / magnification
    rect = Rect.from_edges(x - half_x, y - half_y, x + half_x, y + half_y)
    return View.of(1, rect.intersection(Rect(0, 0, 16_000, 11_000)), magnification)


def powers_recorded(stops):
    samples = [s for n, stop in enumerate(stops) for s in rest(on_screen(*stop), 2 * n, 2 * n + 1)]
    return [view.magnification for _, view in made(samples)]


def test_a_closer_look_inside_the_opening_glance_is_a_new_view():
    assert powers_recorded([(8000, 5500, 0.6), (8000, 5500, 2), (3000, 3000, 2)]) == [0.6, 2, 2]


def test_zooming_out_beyond_the_slide_and_wobbling_there_adds_no_view():
    powers = (0.6, 0.35, 0.2, 0.1, 0.5, 0.8, 0.3)
    assert powers_recorded([(8000 + 900 * n, 5500, p) for n, p in enumerate(powers)]) == [0.6]


def test_a_place_between_two_low_power_views_is_no_new_view_as_it_is_at_high_power():
    assert powers_recorded([(x, 5500, 2) for x in (4000, 9000, 6500)]) == [2, 2]
    assert powers_recorded([(x, 5500, 10) for x in (4000, 5000, 4500)]) == [10, 10, 10]


def test_stepping_back_to_an_overview_that_was_never_seen_is_a_new_view():
    assert powers_recorded([(8000, 5500, 2), (8000, 5500, 0.6)]) == [2, 0.6]


@pytest.mark.parametrize(
    ("view", "is_new"),
    [
        (HERE, False),
        (View(1, 300, 0, 1000, 1000, 10), False),
        (View(1, 100, 100, 800, 800, 12.5), False),
        (View(1, 100, 100, 800, 800), False),
        (View(1, 500, 0, 1000, 1000, 10), True),
        (View(1, 250, 250, 500, 500, 20), True),
        (View(1, 250, 250, 500, 500), True),
        (View(2, 0, 0, 1000, 1000, 10), True),
    ],
)
def test_a_place_seen_before_is_new_only_at_another_zoom_or_on_another_slide(view, is_new):
    assert bool(made(rest(view, 0, 2), earlier=[HERE, THERE])) == is_new


def test_an_undone_view_comes_back_only_after_the_reader_leaves_and_returns():
    rule = DwellRule()
    assert made(rest(HERE, 0, 1), rule=rule) == [(0.75, HERE)]
    assert made(rest(HERE, 1.25, 5), rule=rule) == []
    assert made(rest(THERE, 6, 6) + rest(HERE, 7, 8), rule=rule) == [(7.75, HERE)]


def test_a_place_that_the_program_moved_to_makes_no_view():
    rule = DwellRule()
    rule.observe(CameraSample(0, HERE, passive=True), [])
    assert made(rest(HERE, 0, 5) + rest(THERE, 6, 7), rule=rule) == [(6.75, THERE)]


places = st.sampled_from([None, HERE, THERE, View(2, 0, 0, 500, 500, 20)])


@given(st.lists(st.tuples(places, st.integers(1, 8)), max_size=20))
def test_a_path_is_the_places_rested_on_once_each_in_order(stops):
    track = [place for place, ticks in stops for _ in range(ticks)]
    rested_on = [p for n, p in enumerate(track) if p and track[n : n + 4] == [p] * 4]
    views = made(CameraSample(tick / 4, place) for tick, place in enumerate(track))
    assert [view for _, view in views] == list(dict.fromkeys(rested_on))
    assert all(later - earlier >= 0.75 for (earlier, _), (later, _) in pairwise(views))
