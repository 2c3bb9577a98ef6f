"""The overview in the corner of a real canvas, with the overlays' keys."""

import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_shir.paths import View
from napari_shir.viewer.canvas.overlays import HEATMAP, TRAIL
from napari_shir.viewer.panels.compare.overlay_popup import OverlayPopup
from napari_shir.viewer.panels.compare.overview import SlideMap
from napari_shir.viewer.widgets.figures import Area, Target, Tint
from windows import LEFT, NO_BUTTON, NO_KEY


def test_the_overview_moves_the_camera_and_shows_what_the_reader_may_see(scripted_window):
    window, overview = scripted_window, scripted_window.get(SlideMap)
    models, small, layers = window.models, overview.map, window.viewer.layers

    def kinds():
        return [type(figure) for figure in small.figures]

    window.click(overview.powers[40])
    window.wait_until(lambda: overview.power.text() == "40×" and small.pixels.detail)
    assert window.canvas.rect().contains(overview.geometry())
    assert overview.geometry().right() > window.canvas.width() - 10

    middle, quarter = small.rect().center(), QPoint(0, small.height() // 4)
    window.qtbot.mousePress(small, LEFT, pos=middle)
    window.qtbot.mouseMove(small, middle + quarter)
    window.qtbot.mouseRelease(small, LEFT, pos=middle + quarter)
    turn = (QPoint(), QPoint(0, 120), NO_BUTTON, NO_KEY, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(small, QWheelEvent(QPointF(middle), QPointF(middle), *turn))
    window.wait_until(lambda: window.views[-1].rect.y > 448)  # the rest there has made a view
    window.settle()
    assert window.viewer.scene.camera.center[-2:] == pytest.approx((672, 448), abs=10)
    heat, _, examined, here = small.figures
    last = window.views[-1].rect
    assert (type(heat), here.rect) == (Tint, models.camera.view.rect)
    assert overview.power.text() == "40×"
    assert (last.right, last.bottom) in examined.rings[-1]

    for key, role in ((Qt.Key.Key_F, HEATMAP), (Qt.Key.Key_T, TRAIL)):
        window.qtbot.keyClick(window.canvas, key)
        assert layers[role].visible
    window.click(overview.overlay)
    popup = window.get(OverlayPopup)
    assert popup.isVisible() and popup.filled.isChecked() and popup.trail.isChecked()
    popup.close()

    window.toggle_overlays()
    window.click(overview.fold)
    window.wait_until(lambda: overview.height() < 40 and kinds() == [Target])
    models.open_match.pointed = View(window.reading.slide.id, 10, 10, 50, 50)
    window.wait_until(lambda: small.isVisible() and kinds() == [Target, Target])
    models.open_match.point_at(None)
    window.click(overview.fold)

    window.canvas.setMaximumWidth(400)
    window.wait_until(lambda: max(overview.width(), overview.height()) < 150)
    window.toggle_overlays()
    window.wait_until(lambda: Area in kinds())
    models.reading.set_reader(window.reading.reader, blinded=True)
    window.wait_until(lambda: kinds() == [Target] and not overview.overlay.isEnabled())
