"""ArchiveWindow."""

from napari_shir.viewer.panels.host import Window


class ArchiveWindow(Window):
    """ArchiveWindow."""

    def __init__(self) -> None:
        super().__init__()
