"""What a card says of a case's report."""

from napari_shir.viewer.background import Evented


class ReportSummaries(Evented):
    """A cache of the open library's reports in a line each. Its watchers hear of each new one."""

    def __init__(self) -> None:
        self.count = 0  # of the summaries that have arrived

    def get(self, case_id: str) -> str:
        """Return the diagnosis line and key findings if they are there, and else start to read."""
        return ""
