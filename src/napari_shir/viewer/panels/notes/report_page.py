"""ReportPage."""

from napari_shir.viewer.panels.host import Panel


class ReportPage(Panel):
    """ReportPage."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()
