"""The one control that chooses which of the reader's tissue is searched by."""

from functools import partial

from qtpy.QtWidgets import QMenu

from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.search.query import Scope
from napari_shir.viewer.widgets import ui

_TIPS = {
    Scope.SLIDE: "Search by all of this slide's tissue.",
    Scope.PATH: "Search by the places where you have rested.",
    Scope.VIEW: "Search by what is on the screen, as you move.",
}


class ScopeBar(Panel):
    """Chooses the whole slide, the path or this view; and from its menu, stars or an outline."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        visible: models.VisibleState,
        slide: models.CurrentSlide,
        reading: models.CurrentReading,
        query: models.SearchQuery,
        regions: models.RegionSearch,
    ) -> None:
        super().__init__()
        self._visible, self._slide, self._query, self._regions = visible, slide, query, regions
        self.choices = {
            scope: ui.toggle(scope.value, tip, partial(self._choose, scope))
            for scope, tip in _TIPS.items()
        }
        self.menu = QMenu(self)
        self.stars = ui.action(self.menu, Scope.STARS.value, partial(self._choose, Scope.STARS))
        self.draw_region = ui.action(self.menu, "Draw an outline", regions.draw)
        self.more = ui.toggle("", "Search by your starred views, or by an outline.", self._offer)
        controls = (*self.choices.values(), self.more)
        for control in controls:
            control.setFixedHeight(22)
        self.setLayout(ui.row(*controls, stretch=-1, spacing=2))

    def draw(self) -> None:
        """Light the choice that the matches are for."""
        scope = None if self._visible.region else self._query.scope
        self.setVisible(self._visible.reading is not None)
        for own, choice in self.choices.items():
            choice.setChecked(own is scope)
        self.more.setChecked(scope not in self.choices)
        self.more.setText({None: "Outline ▾", Scope.STARS: "Stars ▾"}.get(scope, "More ▾"))
        self.stars.setEnabled(bool(self._query.starred_views))
        self.draw_region.setEnabled(self._slide.is_usable)

    def _choose(self, scope: Scope) -> None:
        self._regions.clear()
        self._query.scope = scope
        self.draw()  # a click on the lit choice has put it out

    def _offer(self) -> None:
        self.draw()
        ui.pop_up(self.menu, self.more)
