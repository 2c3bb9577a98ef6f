"""OwnReading."""

from napari_shir.viewer.panels.host import Panel


class OwnReading(Panel):
    """OwnReading."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()
