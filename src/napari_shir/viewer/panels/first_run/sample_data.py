"""The sample under napari's File > Open Sample."""

import napari
from qtpy.QtCore import QTimer

from napari_shir.library import Library
from napari_shir.samples.cohort import write_unseen_slide
from napari_shir.samples.library import SLIDES_NAME
from napari_shir.slides import open_slide
from napari_shir.viewer.dock import PLUGIN
from napari_shir.viewer.first_run import sample
from napari_shir.viewer.reader import LayerData, show_scale_bar, slide_layer


def open_sample() -> list[LayerData]:
    """napari waits for a layer, so one slide is drawn now, and the dock draws the others."""
    slide = open_slide(write_unseen_slide(sample.sample_folder() / SLIDES_NAME))
    if viewer := napari.current_viewer():
        frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Similar cases")
        frame.show()
        sample.switch_library(dock.controller, Library(sample.sample_root()))
        dock.controller.stage.clear()
        # Only once the layer is there: the drawing would slow napari while it waits for that.
        QTimer.singleShot(0, dock.first_run.open_sample)
        show_scale_bar(viewer)
    return [slide_layer(slide)]
