"""Reads what an answer's cards will show, before that answer is shown."""

from napari_shir.api import Recommendation
from napari_shir.viewer import models
from napari_shir.viewer.panels.matches.lists import contenders_first
from napari_shir.viewer.panels.notes.summaries import ReportSummaries


class CardPreloader:
    """Fills the caches of pictures and summaries. It does so by itself for an early answer."""

    def __init__(
        self,
        recommendations: models.Recommendations,
        thumbnails: models.Thumbnails,
        summaries: ReportSummaries,
    ) -> None:
        self._thumbnails, self._summaries = thumbnails, summaries
        recommendations.early.answered.connect(self.load)

    def load(self, result: Recommendation) -> None:
        """Start reading for each of its cards, from the top down."""
        for match in contenders_first(result):
            if view := match.pictured_view:
                self._thumbnails.get(view)
            if match.has_report:
                self._summaries.get(match.case_id)
