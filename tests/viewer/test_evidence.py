"""The evidence map over the slide, and "look next"."""

import threading

import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir.errors import ModelError
from napari_shir.viewer.canvas.overlays import CONTOURS, HEATMAP


def level_at(desk, x, y):
    """The highest nearby, since a gland's lumen stays clear."""
    layer, steps = desk.viewer.layers[HEATMAP], (-10, 0, 10)
    return max(layer.get_value((y + i, x + j), world=True) or 0 for i in steps for j in steps)


def centre(desk):
    y, x = desk.viewer.scene.camera.center[-2:]
    return x + 0.5, y + 0.5


def look_next(desk):
    desk.models.evidence.look_next()
    desk.settle()


def choose(desk, label):
    desk.models.evidence.choose(label)
    desk.settle()


@pytest.fixture
def evidence(desk):
    """After one view, away from both foci of the scripted map."""
    evidence = desk.models.evidence
    desk.wait_until(lambda: evidence.labels)
    desk.models.overlays.set_filled(True)
    desk.rest_on(750, 150, zoom=4)
    return evidence


@pytest.fixture
def half_mapped(desk, evidence):
    """The third of the whole slide's four requests is waiting."""
    desk.recommender.may_map = threading.Semaphore(2)
    evidence.choose(CARCINOMA)
    evidence.set_whole_slide(True)
    desk.wait_until(lambda: len(desk.recommender.maps_asked) == 3 and level_at(desk, 224, 192))
    yield
    desk.recommender.may_map.release(10)


def test_evidence_takes_attentions_place_and_gives_it_back(desk, evidence):
    choose(desk, CARCINOMA)
    assert (level_at(desk, 644, 672), level_at(desk, 750, 150)) == (250, 20)
    choose(desk, None)
    assert (level_at(desk, 644, 672), level_at(desk, 750, 150)) == (0, 255)


def test_the_map_and_its_contours_line_up_with_the_slide(desk, evidence):
    choose(desk, CARCINOMA)
    assert [level_at(desk, x, 672) for x in (590, 630, 660, 700)] == [20, 250, 250, 20]
    assert [level_at(desk, 644, y) for y in (612, 655, 690, 730)] == [20, 250, 250, 20]
    corners = desk.viewer.layers[CONTOURS].data[:, 0]
    focus = corners[corners[:, 0] > 448]
    assert (focus.min(0) + focus.max(0)) / 2 == pytest.approx((672, 644), abs=15)


def test_low_evidence_is_clear(desk, evidence):
    choose(desk, CARCINOMA)
    low, high = desk.viewer.layers[HEATMAP].colormap.map([0.3, 0.9])[:, 3]
    assert low == 0 and high > 0.85


def test_the_map_of_the_tissue_seen_follows_the_path(desk, evidence):
    choose(desk, NORMAL)
    desk.rest_on(300, 600)
    assert desk.recommender.maps_asked[-1] == (NORMAL, tuple(desk.views))
    assert len(desk.recommender.maps_asked) == 2
    desk.models.reading.undo()
    desk.models.reading.undo()
    desk.settle()
    assert not desk.viewer.layers[HEATMAP].data.any()


def test_a_whole_slide_is_painted_as_it_comes_and_holds_up_no_advice(desk, evidence, half_mapped):
    assert evidence.progress().endswith("50%")
    assert (level_at(desk, 224, 192), level_at(desk, 644, 672)) == (200, 0)
    desk.look_at(300, 600)
    desk.rest()
    desk.wait_until(lambda: len(desk.answer.views) == 2)


def test_a_stopped_map_asks_no_more_and_can_go_on(desk, evidence, half_mapped):
    evidence.stop()
    desk.recommender.may_map.release(10)
    desk.settle()
    assert (evidence.progress(), len(desk.recommender.maps_asked)) == ("Mapping stopped at 75%.", 3)
    evidence.resume()
    desk.settle()
    assert (evidence.progress(), level_at(desk, 644, 672)) == (None, 250)


def test_no_late_map_or_label_reaches_the_next_slide(desk, evidence, half_mapped, cohort):
    desk.models.slide.open(cohort.table.parent / "N0.tiff")
    desk.wait_until(lambda: (r := desk.reading) and r.slide.path.name == "N0.tiff")
    desk.recommender.may_map.release(10)
    desk.settle()
    assert set(desk.viewer.layers[HEATMAP].data.flat) <= {0, 255}  # the scripted attention
    assert (evidence.label, evidence.map, evidence.is_whole_slide) == (None, None, False)


def test_a_map_that_fails_says_why_and_is_not_asked_for_again(desk, evidence):
    desk.recommender.map_error = ModelError("No weights.")
    choose(desk, CARCINOMA)
    desk.rest(60)
    assert (desk.notice.text, len(desk.recommender.maps_asked)) == ("No weights.", 1)


def test_a_new_model_maps_again(desk, evidence):
    choose(desk, CARCINOMA)
    desk.recommender.levels[:], desk.recommender.model = 99, "newer"
    desk.wait_until(lambda: level_at(desk, 644, 672) == 99, step_s=0.1)
    assert len(desk.recommender.maps_asked) == 2


def test_look_next_visits_the_leading_diagnosis_foci_in_order_and_records_none(desk, evidence):
    for focus in ((644, 672), (224, 192)):
        look_next(desk)
        desk.rest(5)
        assert centre(desk) == pytest.approx(focus, abs=3)
        assert f"strongest evidence for {CARCINOMA}" in evidence.suggestion
    assert desk.viewer.scene.camera.zoom == pytest.approx(2)
    assert (len(desk.views), evidence.label) == (1, None)
    desk.rest_on(200, 700)
    assert (len(desk.views), evidence.suggestion) == (2, None)


def test_look_next_passes_over_views_and_says_when_little_or_nothing_is_left(desk, evidence):
    desk.rest_on(644, 672)
    desk.rest_on(224, 192)
    look_next(desk)
    assert "weak" in evidence.suggestion
    for y in (200, 700):
        for x in (100, 800):
            desk.rest_on(x, y, zoom=1)
    look_next(desk)
    assert "Nothing is left" in desk.notice.text
    assert centre(desk) == pytest.approx((800, 700))


def test_look_next_leads_to_what_was_only_glanced_at_or_screened(desk, evidence):
    desk.rest_on(644, 672, zoom=0.9)
    desk.rest_on(448, 448, zoom=0.5)
    look_next(desk)
    assert centre(desk) == pytest.approx((644, 672), abs=3)
    assert desk.models.camera.view.magnification == pytest.approx(20)


def test_look_next_follows_the_chosen_label(desk, evidence):
    choose(desk, NORMAL)
    look_next(desk)
    assert NORMAL in evidence.suggestion


def test_look_next_does_not_move_a_reader_who_has_read_on(desk, evidence):
    evidence.look_next()
    desk.look_at(300, 600)
    desk.settle()
    assert centre(desk) == pytest.approx((300, 600))
    assert "ready" in desk.notice.text


def test_stopping_gives_up_looking_next(desk, evidence):
    evidence.look_next()
    desk.rest(0)
    evidence.stop()
    desk.settle()
    assert (centre(desk), evidence.progress()) == (pytest.approx((750, 150)), None)


def test_with_no_diagnosis_to_follow_look_next_goes_from_one_dark_place_to_another(desk, evidence):
    desk.recommender.unfamiliar = True
    desk.rest_on(300, 600)
    look_next(desk)
    first = desk.models.camera.view
    assert "no leading diagnosis" in evidence.suggestion
    desk.recommender.trained = False
    desk.wait_until(lambda: not evidence.labels, step_s=0.1)
    look_next(desk)
    assert "no trained model" in evidence.suggestion
    assert not desk.models.camera.view.rect.is_much_like(first.rect, 0.7)
    assert not desk.recommender.maps_asked
