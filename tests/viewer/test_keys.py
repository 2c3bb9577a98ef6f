"""The plugin's keys and its dock, as the reader meets them after other clicks."""

from napari.utils.notifications import notification_manager
from PIL import Image
from qtpy.QtCore import QPoint, Qt

from napari_shir.viewer.canvas.overlays import TRAIL, is_trail
from napari_shir.viewer.dock import PLUGIN
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.tools.measurement_overlay import MeasurementOverlay
from napari_shir.viewer.panels.tools.measuring import Measuring
from napari_shir.viewer.panels.tools.scale_prompt import ScalePrompt
from windows import LEFT


def test_the_keys_work_whatever_was_clicked_last(scripted_window, tmp_path):
    window = scripted_window
    models, press = window.models, window.qtbot.keyClick

    def power_is(wanted):
        return lambda: round(models.camera.view.magnification) == wanted

    models.overlays.add(TRAIL)
    window.wait_until(lambda: any(map(is_trail, window.viewer.layers)) and not models.loop.is_busy)
    window.viewer.layers.selection.active = trail = next(filter(is_trail, window.viewer.layers))
    window.wait_until(lambda: "PgDn" in trail.help)
    press(window.canvas, Qt.Key.Key_2)
    assert trail.mode == "pan_zoom"
    window.wait_until(power_is(4))

    window.host.open(PathPage)
    press(window.get(PathPage).list, Qt.Key.Key_4)
    window.wait_until(power_is(20))
    x, _ = models.camera.centre.place
    press(window.canvas, Qt.Key.Key_Left)
    assert models.camera.centre.place[0] < x

    press(window.canvas, Qt.Key.Key_M)
    start, before = window.canvas.rect().center(), models.camera.centre
    window.qtbot.mousePress(window.canvas, LEFT, pos=start)
    window.qtbot.mouseRelease(window.canvas, LEFT, pos=start + QPoint(120, 160))
    assert (window.get(Measuring).text, models.camera.centre) == ("100 µm", before)
    overlay = window.get(MeasurementOverlay)
    window.wait_until(overlay.isVisible)
    press(window.canvas, Qt.Key.Key_Up)
    on_line = start + QPoint(60, 80 + round(window.canvas.height() / 10))
    assert overlay.grab().toImage().pixelColor(on_line).yellow() > 120
    for widget, case_id in (
        (window.get(PathPage).label, "C0"),
        (window.get(MatchesPage).results.list, "C1"),
    ):
        reading = models.reading.reading
        press(widget, Qt.Key.Key_PageDown)
        assert not reading.marks
        window.wait_until(lambda wanted=case_id: window.get(Worklist).current == wanted)

    # File > Open keeps the last slide's layer, which is in µm.
    Image.new("RGB", (300, 300), "purple").save(tmp_path / "field.png")
    earlier = len(notification_manager.records)
    window.viewer.open(tmp_path / "field.png", plugin=PLUGIN)
    window.wait_until(window.get(ScalePrompt).isVisible)
    window.qtbot.keyClicks(window.get(ScalePrompt).field, "0,5 um\r")
    window.wait_until(lambda: window.reading)
    window.screen()
    assert notification_manager.records[earlier:] == []


def test_a_dock_that_is_opened_again_has_its_whole_height(open_window):
    window = open_window()
    window.viewer.window.remove_dock_widget(window.dock)
    _, window.dock = window.viewer.window.add_plugin_dock_widget(PLUGIN, "Similar cases")
    layout = window.dock.layout()
    assert layout.itemAt(layout.count() - 1).spacerItem() is None
