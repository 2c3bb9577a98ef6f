"""The plugin's keys and its dock, as the reader meets them after other clicks."""

from qtpy.QtCore import Qt

from napari_shir.viewer.canvas.overlays import is_trail
from napari_shir.viewer.dock import PLUGIN
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.path import PathPage


def test_the_keys_work_whatever_was_clicked_last(scripted_window):
    window = scripted_window
    models, press = window.models, window.qtbot.keyClick

    def power_is(wanted):
        return lambda: round(models.camera.view.magnification) == wanted

    window.wait_until(lambda: any(map(is_trail, window.viewer.layers)) and not models.loop.is_busy)
    window.viewer.layers.selection.active = trail = next(filter(is_trail, window.viewer.layers))
    window.wait_until(lambda: "PgDn" in trail.help)
    press(window.canvas, Qt.Key.Key_2)
    assert trail.mode == "pan_zoom"
    window.wait_until(power_is(4))

    window.host.open(PathPage)
    press(window.get(PathPage).list, Qt.Key.Key_4)
    window.wait_until(power_is(20))
    for widget, case_id in (
        (window.get(PathPage).label, "C0"),
        (window.get(MatchesPage).results.list, "C1"),
    ):
        reading = models.reading.reading
        press(widget, Qt.Key.Key_PageDown)
        assert not reading.marks
        window.wait_until(lambda wanted=case_id: window.get(Worklist).current == wanted)


def test_a_dock_that_is_opened_again_has_its_whole_height(open_window):
    window = open_window()
    window.viewer.window.remove_dock_widget(window.dock)
    _, window.dock = window.viewer.window.add_plugin_dock_widget(PLUGIN, "Similar cases")
    layout = window.dock.layout()
    assert layout.itemAt(layout.count() - 1).spacerItem() is None
