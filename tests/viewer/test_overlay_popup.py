"""The overlays' popup and keys, on a desk with no napari window."""

import pytest
from qtpy.QtCore import Qt

from cohorts import CARCINOMA
from napari_shir.viewer.panels.compare.overlay_popup import NEEDS_MODEL, OverlayPopup
from napari_shir.viewer.panels.compare.overview import SlideMap

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def popup(desk, dock):
    popup = desk.use_dock(dock).host.open(OverlayPopup)
    desk.wait_until(lambda: popup.choice.count() == 3)
    return popup


def captions(popup):
    return [x.caption.full_text for x in popup.thumbnails if x.isVisible()]


def test_a_labels_evidence_is_chosen_and_its_strongest_places_lead_there(qtbot, desk, popup):
    qtbot.keyClick(popup.choice, Qt.Key.Key_Down)
    popup.whole_slide.click()
    desk.settle()
    assert (desk.models.evidence.label, captions(popup)) == (CARCINOMA, ["Place 1", "Place 2"])
    qtbot.mouseClick(popup.thumbnails[0], LEFT)
    assert desk.viewer.scene.camera.center[-2:] == pytest.approx((672, 644), abs=20)
    assert not popup.isVisible()


def test_the_three_most_attended_views_lead_back_there(qtbot, desk, popup):
    for x, y in ((200, 200), (600, 200), (200, 600), (600, 600)):
        desk.rest_on(x, y, zoom=4)
    assert captions(popup) == ["View 4 · 40%", "View 3 · 30%", "View 2 · 20%"]
    qtbot.mouseClick(popup.thumbnails[1], LEFT)
    assert desk.models.camera.view.rect == desk.views[2].rect


def test_the_switches_and_the_slider_set_the_overlays(desk, popup):
    overlays = desk.models.overlays
    popup.hidden.click()
    assert not overlays.is_shown
    popup.opacity.setValue(80)
    popup.trail.click()
    desk.settle()
    assert (overlays.opacity, overlays.has_trail) == (0.8, True)
    assert (popup.filled.isChecked(), popup.hidden.isChecked()) == (True, False)


def test_a_glance_at_everything_examines_nothing(desk, popup):
    desk.rest_on(448, 448, zoom=0.5)
    assert popup.coverage.text() == "Tissue examined: 0%. Only screened: 100%."
    desk.rest_on(448, 448, zoom=2)
    assert 10 < int(popup.coverage.text().split()[2][:-2]) < 40


def test_with_no_model_it_and_the_key_say_why_there_is_no_heatmap(desk, popup):
    desk.recommender.trained = False
    desk.wait_until(lambda: not popup.choice.isVisible(), step_s=1)
    assert (popup.meaning.text(), popup.trail.isVisible()) == (NEEDS_MODEL, True)
    desk.get(SlideMap).toggle_filled()
    desk.settle()
    assert (desk.notice.text, desk.models.overlays.is_filled) == (NEEDS_MODEL, False)


def test_it_closes_with_its_slide_and_stays_closed_to_a_blinded_reader(desk, popup, cohort):
    desk.open(cohort.table.parent / "N0.tiff")
    assert not popup.isVisible()
    desk.models.reading.set_reader("trainee", blinded=True)
    assert desk.host.open(OverlayPopup) is None
