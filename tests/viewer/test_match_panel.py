"""A match beside the reader's slide, in a real window."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QCursor, QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_shir.library.erasure.removal import remove_case
from napari_shir.paths import View
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.notes.report_page import ReportPage
from napari_shir.viewer.panels.notes.summaries import ReportSummaries
from windows import LEFT, NO_BUTTON, NO_KEY

pytestmark = pytest.mark.usefixtures("display")


def turn_wheel(widget, notches):
    centre = QPointF(widget.rect().center())
    turn = (QPoint(), QPoint(0, 120 * notches), NO_BUTTON, NO_KEY, Qt.ScrollPhase.NoScrollPhase)
    QApplication.sendEvent(widget, QWheelEvent(centre, centre, *turn, False))


def open_match(window, match):
    window.models.open_match.open(match)
    panel = window.get(MatchPanel)
    window.wait_until(lambda: (x := panel.current) and x.match == match and x.pane.pixels.backdrop)
    return panel


def test_a_match_opens_beside_the_slide_at_its_magnification_and_adds_no_view(
    scripted_window, recommender
):
    window, match = scripted_window, recommender.matches[0]
    models, camera = window.models, window.viewer.scene.camera
    QCursor.setPos(window.dock.mapToGlobal(QPoint(5, 5)))
    models.camera.zoom_to(40)
    window.wait_for_views(2)
    before, width = (*camera.center, camera.zoom), window.canvas.width()

    panel = open_match(window, match)
    window.rest()
    assert np.allclose((*camera.center, camera.zoom), before)
    assert panel.width() == pytest.approx(width / 2, abs=12)
    assert panel.height() >= window.canvas.height()
    assert panel.current.pane.power == pytest.approx(40)
    assert panel.current.pane.centre == QPointF(200, 225)
    assert match.case_id in panel.current.pane.tag
    assert panel.current.diagnosis.full_text == match.labels[0]

    turn_wheel(panel.current.pane, -3)  # so far that a rest would make a view
    window.rest()
    assert models.camera.view.magnification == pytest.approx(40 / 1.25**3, abs=0.01)
    assert panel.current.pane.power == pytest.approx(models.camera.view.magnification)
    window.click(panel.current.fit)
    models.camera.zoom_to(40)
    window.wait_until(lambda: models.camera.view.magnification == 40)
    assert panel.current.pane.power != pytest.approx(40)
    window.click(panel.same)
    window.wait_until(lambda: panel.current.pane.power == pytest.approx(40))

    QCursor.setPos(panel.mapToGlobal(panel.rect().center()))
    window.wait_until(lambda: models.recorder.is_away)
    QCursor.setPos(window.dock.mapToGlobal(QPoint(5, 5)))
    window.click(panel.back)
    window.rest()
    assert not (models.open_match.match or panel.isVisible() or models.recorder.is_away)
    assert window.canvas.width() == width
    assert np.allclose((*camera.center, camera.zoom), before)
    assert len(window.views) == 2

    open_match(window, match)
    models.slide.open_listed(match.view.slide_id)
    window.wait_until(lambda: (r := window.reading) and r.slide.id == match.view.slide_id)
    window.wait_for_views(1)  # the next slide has all the room, and is recorded as any other
    assert not panel.isVisible()
    assert camera.zoom * window.reading.slide.height > 0.9 * window.canvas.height()


def test_a_match_says_how_alike_it_is_with_a_picture_if_its_pair_is_on_another_slide(
    scripted_window, recommender
):
    window, (first, second, third, _) = scripted_window, recommender.matches
    own = window.reading.views[0]
    panel = open_match(window, first.model_copy(update={"query_view": own}))
    assert (panel.current.resemblance.text(), panel.current.own_side.isVisible()) == (
        "Very alike · your view 1",
        False,
    )
    open_match(window, second.model_copy(update={"query_view": third.view}))
    window.wait_until(
        lambda: panel.current.own_side.isVisible() and panel.current.own_side.pixels is not None
    )


def test_a_match_opens_with_no_slide_of_ones_own_and_a_lost_one_says_so(
    open_window, untrained_library, recommender
):
    first, second = recommender.matches[:2]
    untrained_library.reports.set_text(first.case_id, "<b>Glands</b> are crowded.")
    window = open_window(untrained_library, recommender)
    models, reports = window.models, window.get(ReportPage)

    panel = open_match(window, first)
    summaries = window.get(ReportSummaries)
    window.settle()
    assert panel.current.summary.full_text == summaries.get(first.case_id)
    assert (panel.back.text(), panel.same.isVisible()) == ("Close", False)
    window.click(panel.current.next)
    assert panel.current.place.full_text.startswith("Suggested area 1 of")
    window.qtbot.mouseClick(panel.current.report, LEFT)
    window.wait_until(lambda: reports.view and reports.view.case_id == first.case_id)

    remove_case(untrained_library, first.case_id)
    window.wait_until(lambda: not panel.isVisible())
    window.wait_until(lambda: models.visible.notice)
    assert models.visible.notice.error and first.case_id in models.visible.notice.text

    models.notices.dismiss()
    window.wait_until(lambda: not models.visible.notice)
    models.open_match.open(second.model_copy(update={"view": View(9999, 0, 0, 10, 10)}))
    window.wait_until(lambda: models.visible.notice)
    assert models.open_match.match is None
