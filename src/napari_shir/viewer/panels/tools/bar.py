"""SlideTools."""

from functools import partial

from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import POWER_KEYS
from napari_shir.viewer.panels.host import Panel


class SlideTools(Panel):
    """SlideTools."""

    def __init__(self, keys: models.Keys, camera: models.Camera) -> None:
        super().__init__()
        self.hide()
        for key, power in POWER_KEYS.items():
            keys.bind(key, partial(camera.zoom_to, power))
