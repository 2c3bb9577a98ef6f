"""ScoreSheet."""

from napari_shir.viewer.panels.host import Window


class ScoreSheet(Window):
    """ScoreSheet."""

    def __init__(self) -> None:
        super().__init__()
