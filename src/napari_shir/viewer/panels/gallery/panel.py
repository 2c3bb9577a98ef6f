"""Gallery."""

from napari_shir.viewer.panels.host import Panel


class Gallery(Panel):
    """Gallery."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()
